import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pyspark.ml.linalg import Vectors
from pyspark.sql import Row

from sparkcart import CARTClassificationModel, CARTRegressionModel, SparkCartError, Tree
from sparkcart.ml.persistence import stage_from_json, stage_to_json
from tests.ml.made_models import bushy_tree, chain_tree, made_fit, made_model, on_vector
from tests.random_trees import COLUMNS, MOMENTS, plain_leaf, random_rows, random_tree
from tests.tree.test_subtrees import fit_of


@pytest.mark.parametrize("classes", [(), ("no", "yes"), (False, True)])
def test_one_row_or_dict_is_scored_as_the_splits_spell(classes):
    tree = random_tree(5, 30, classes, surrogates=True)
    model = made_model(tree)
    for row in random_rows(5, 25).to_pylist():
        leaf = plain_leaf(tree, row)
        assert model.predictLeaf(row) == model.predictLeaf(Row(unused=object(), **row)) == leaf
        assert model.predict(row) == tree.predictions[leaf]
        assert type(model.predict(row)) is type((*classes, 0.0)[0])
        assert not classes or model.predictProbability(row) == Vectors.dense(tree.value[leaf])


def test_a_naive_timestamp_is_in_the_local_zone_as_pyspark_collects_it(monkeypatch):
    tree = random_tree(0, 1, columns=[(*COLUMNS[6][:3], [MOMENTS[1]])])
    with monkeypatch.context() as patched:
        patched.setenv("TZ", "UTC-2")  # two hours ahead
        time.tzset()
        leaves = [made_model(tree).predictLeaf({"moment": MOMENTS[1].replace(hour=hour)}) for hour in (3, 4)]
    time.tzset()
    assert leaves == [1, 2]


def test_a_pandas_timestamp_needs_its_zone():
    model = made_model(random_tree(0, 1, columns=[(*COLUMNS[6][:3], [MOMENTS[1]])]))
    rows = [pd.Series({"moment": pd.Timestamp(MOMENTS[1].replace(hour=hour))}) for hour in (10, 11)]
    assert [model.predictLeaf(row, timeZone="Asia/Tokyo") for row in rows] == [1, 2]
    with pytest.raises(SparkCartError, match="timeZone="):
        model.predict(rows[0])


def test_one_vector_is_scored_alone_or_in_its_column():
    plain = bushy_tree(16)
    leaf = plain_leaf(plain, {"x0": 0.0, "x1": 0.9, "x2": 0.0, "x3": 0.7})
    model, vector = made_model(on_vector(plain)), Vectors.sparse(4, {1: 0.9, 3: 0.7})
    assert model.predictLeaf(vector) == model.predictLeaf(Row(features=vector)) == leaf
    assert made_model(plain).predictLeaf(Vectors.dense(vector.toArray())) == leaf


@pytest.mark.parametrize(
    ("value", "words"),
    [(Vectors.dense(1, 2), "2 values.*1 features"), ({}, "'x'"), ({"x": "1"}, "was double"), ("x", "Row or dict")],
)
def test_a_value_that_cannot_be_scored_is_refused(value, words):
    with pytest.raises(SparkCartError, match=words):
        made_model(chain_tree(2)).predict(value)


def test_thresholds_relabel_everything_that_predicts():
    tree = replace(chain_tree(1), value=np.array([[0.8, 0.2], [1, 0], [0.7, 0.3]]), label=np.zeros(3, np.int64))
    model = made_model(tree)
    for thresholds, expected in [([0.75, 0.25], [0, 1]), ([0.5, 0.5], [0, 0]), ([1, 0], [0, 1]), (None, [0, 0])]:
        model.setThresholds(thresholds)
        assert [model.predict({"x": x}) for x in (0, 1)] == expected
        assert Tree.fromJSON(model.toJSON()).label[1:].tolist() == model.nodes().prediction[1:].tolist() == expected
    with pytest.raises(SparkCartError, match="one for each of the 2 classes"):
        model.setThresholds([0.2, 0.3, 0.5])


def test_pruning_goes_both_ways_and_leaves_the_model_alone():
    model = made_model(random_tree(0), leafCol="leaf", thresholds=[0.3, 0.7])
    assert model.numNodes == 25
    stump = model.prune(0.5)
    assert (stump.numNodes, stump.depth, stump.getLeafCol(), stump.summary.pruning) == (3, 1, "leaf", "ccpAlpha")
    assert stump.prune(0).numNodes == model.numNodes == 25


def test_a_model_describes_itself():
    model = made_model(random_tree(0))
    assert (model.classes, model.numClasses, model.numFeatures) == (["no", "yes"], 2, len(COLUMNS))
    assert model.featureNames[0] == "x" and sum(model.featureImportances) == pytest.approx(1)
    assert model.summary.rowsWithoutLabel == model.summary.rows_without_label == 3
    assert "an identifier" in str(model.summary) and "numNodes=25" in repr(model)
    assert list(model.pruningPath().leaves) == [13, 1]


def test_exports_and_reports_are_reached_from_the_model():
    model = made_model(bushy_tree(4))
    assert model.toSQL("duckdb", "leaf", compact=True).startswith('CASE WHEN "x')
    assert "<TreeModel" in model.toPMML() and "digraph" in model.toDot() and "</html>" in model.report()
    assert "x" in model.toDebugString and "<" in model._repr_html_() and len(model.gains()) == 4


def test_a_model_takes_only_its_own_kind_of_fit():
    with pytest.raises(SparkCartError, match="CARTRegressor"):
        CARTRegressionModel(made_fit(random_tree(0)))


def off_the_path(model):
    return model.prune(leaves=min(set(range(1, 21)) - set(model.pruningPath().leaves)))


@pytest.mark.parametrize("resize", [off_the_path, lambda model: model.collapse([1, 5])])
def test_a_resized_model_is_saved_and_described_as_it_is(resize):
    whole = CARTClassificationModel(fit_of(random_tree(4, 20))).prune(0.0)
    resized = resize(whole)
    model = stage_from_json(stage_to_json(resized))
    assert model.fitted.off_path is not None and model.numLeaves < whole.numLeaves
    assert model.toJSON() == resized.toJSON() and model.toSQL() == resized.toSQL() != whole.toSQL()
    assert (model.getCcpAlpha(), whole.getCcpAlpha()) == (None, 0)

    (chosen,) = model.pruningPath().query("chosen").itertuples()
    leaves = model.nodes().query("isLeaf")
    assert (chosen.leaves, chosen.risk) == (len(leaves), pytest.approx(leaves.risk.sum()))
    (line,) = [line for line in repr(model.summary).splitlines() if "<- chosen" in line]
    assert line.split()[:2] == ["-", str(len(leaves))]
    assert f"{len(leaves)} of the 21 leaves grown" in model.report()
    assert model.prune(0.0).toJSON() == whole.toJSON()


@pytest.mark.parametrize(
    ("resize", "words"),
    [
        (lambda model: model.prune(), "either alpha or leaves"),
        (lambda model: model.prune(0.1, leaves=2), "either alpha or leaves"),
        (lambda model: model.prune(leaves=99), "from 1 to 13"),
        (lambda model: model.collapse(-1), "no node -1"),
        (lambda model: model.collapse("12"), "no node '12'"),
    ],
)
def test_an_impossible_size_or_node_is_refused(resize, words):
    with pytest.raises(SparkCartError, match=words):
        resize(made_model(random_tree(0)))

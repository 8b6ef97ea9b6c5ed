import json
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from sparkcart import SparkCartError
from sparkcart.fit.builder import HandBuilder, builder_settings
from sparkcart.fit.by_hand import AskedSplit
from sparkcart.fit.metrics import FitMetrics
from sparkcart.fit.training_table import prepare_table
from tests.fits import fit_table, prepared
from tests.oracle import assert_same_tree, best_gain, both_paths, gain, mixed_table


def building(table, regression=False, **given):
    source, plan, settings = prepared(table, regression, **given)
    settings = builder_settings(settings)
    return HandBuilder(prepare_table(source, plan, settings, [], FitMetrics()), settings)


def split(builder, node, feature=None, threshold=None, levels=None, missing=None):
    return builder.split(node, feature, AskedSplit(threshold, levels, missing=missing))


@both_paths
@pytest.mark.parametrize("classes", [0, 2])
def test_candidates_are_each_columns_best_split(classes, path):
    table = mixed_table(0, 500, classes)
    builder = building(table, not classes, minInstancesPerNode=1, **path)
    left, _ = split(builder, 0, "noise", 0.6)
    here = table[table.noise <= 0.6]
    y, w = here.label.to_numpy(), np.ones(len(here))
    expected = {name: best_gain(here[name], y, w, "gini" if classes else "lsd") for name in table.columns[:-1]}
    listed = builder.candidates(left)
    assert [row["feature"] for row in listed] == sorted(expected, key=expected.get, reverse=True)
    assert {row["feature"]: row["gain"] for row in listed} == pytest.approx(expected)
    row = next(row for row in listed if row["feature"] == "skewed")
    low = here.label[here.skewed <= row["threshold"]]
    assert (row["leftCount"], row["leftRate" if classes else "leftMean"]) == (len(low), pytest.approx(low.mean()))


@both_paths
def test_given_splits_ignore_size_limits_and_learn_the_missing_side(path):
    table = mixed_table(1, 500, 0)
    builder = building(table, True, minInstancesPerNode=400, **path)
    _, right = split(builder, 0, "colour", levels=["b"])
    split(builder, right, "normal")
    tree, y, w = builder.fitted().tree, table.label.to_numpy(), np.ones(500)
    options = [(table.colour == "b").to_numpy() | (table.colour.isna().to_numpy() & joined) for joined in (False, True)]
    assert tree.gain[0] == pytest.approx(max(gain(y, w, left, "lsd") for left in options))
    assert (
        len(tree) == 5 and tree.count[tree.is_leaf].tolist() == np.bincount(tree.leaves(table))[tree.is_leaf].tolist()
    )


@both_paths
def test_grow_collapse_and_undo(path):
    table = mixed_table(2, 500)
    builder = building(table, maxDepth=4, **path)
    left, right = split(builder, 0)
    below = split(builder, right)
    builder.grow(left, 2)
    assert builder.ids()[5:7].tolist() == list(below) and builder.fitted().tree.depths.max() == 3
    builder.grow(0, None)
    whole = builder.fitted().tree
    np.testing.assert_array_equal(whole.leaves(table), fit_table(table, maxDepth=4, pruning="none").tree.leaves(table))
    builder.collapse(left)
    assert builder.fitted().tree.is_leaf[1]
    builder.undo()
    assert_same_tree(builder.fitted().tree, whole)


@both_paths
@pytest.mark.parametrize("missing", ["learn", "surrogate"])
def test_directives_replay_and_survive_pruning(missing, path):
    table = mixed_table(3, 500).assign(
        day=[date(2020, 1, 1 + i % 28) for i in range(500)],
        price=[Decimal(i % 50) / 100 for i in range(500)],
        size=["S", "M", "L", "XL"] * 125,
    )
    settings = {"missing": missing, "ordinalCols": {"size": ["S", "M", "L", "XL"]}, "maxRunnerUps": 0, **path}
    builder = building(table, **settings)
    left, right = split(builder, 0, "day", "2020-01-15")
    split(builder, split(builder, left, "colour")[0], "size", levels=["S", "M"])
    split(builder, split(builder, right, "price", 0.255)[1], "few", missing="right")
    directives = json.loads(json.dumps(builder.directives(), allow_nan=False))

    replayed = fit_table(table, directives=directives, maxDepth=0, pruning="none", **settings)
    assert_same_tree(replayed.tree, builder.fitted().tree)
    pruned = fit_table(table, directives=json.dumps(directives), numFolds=2, maxDepth=5, maxBins=4, **settings)
    assert len(pruned.grown) > 11 and len(pruned.at(np.inf).tree) == 11 and pruned.path.leaves[-1] == 6


@pytest.mark.parametrize(
    ("directive", "message"),
    [
        ({"feature": "gone", "threshold": 1}, "node 7.*'gone'"),
        ({"feature": "skewed", "threshold": 1e99}, "node 7.*sends no rows right"),
        ({"feature": "colour", "threshold": 1}, "node 7.*takes levels"),
        ({"feature": "colour", "levels": ["zz"]}, "node 7.*no level 'zz'"),
        ({"feature": "few", "threshold": "many"}, "node 7.*finite number"),
        ({"feature": "few", "threshold": 1, "path": "LR"}, "node 7.*parent"),
        ({"feature": "few", "treshold": 1}, "treshold"),
    ],
)
def test_a_directive_that_does_not_fit_names_its_node(directive, message):
    with pytest.raises(SparkCartError, match=message):
        fit_table(mixed_table(0, 100), directives={"splits": [{"node": 7, "path": ""} | directive]})


def test_steps_that_cannot_be_taken_change_nothing():
    builder = building(pd.DataFrame({"x": [1.0, 2.0], "label": [0, 1]}))
    with pytest.raises(SparkCartError, match="no step to undo"):
        builder.undo()
    split(builder, 0)
    for node, message in ((0, "split already"), (1, "No such split gains"), (9, "no node 9")):
        with pytest.raises(SparkCartError, match=message):
            split(builder, node)
    assert len(builder.fitted().tree) == 3


@both_paths
@pytest.mark.parametrize("mode", ["learn", "surrogate"])
@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize(("feature", "asked"), [("few", {}), ("few", {"threshold": 2}), ("colour", {"levels": ["a"]})])
def test_missing_rows_go_where_they_are_asked_to(feature, asked, side, mode, path):
    table = mixed_table(4, 300)
    builder = building(table, missing=mode, **path)
    children = dict(zip(("left", "right"), split(builder, 0, feature, missing=side, **asked)))
    replayed = fit_table(table, directives=builder.directives(), maxDepth=0, missing=mode).tree
    for tree in (builder.fitted().tree, replayed):
        leaves = tree.leaves(table)
        assert set(leaves[table[feature].isna()]) == {children[side]}
        assert tree.count[1:].tolist() == np.bincount(leaves)[1:].tolist()
    if not asked:
        assert children[side] not in leaves[table[feature].notna()]


@both_paths
def test_directives_learn_their_missing_side_from_the_growing_rows_alone(path):
    # The few growing rows that lack x belong left, and the many held ones right.
    rows = [(1.0, 0, False), (2.0, 1, False)] * 50 + [(np.nan, 0, False)] * 10 + [(np.nan, 1, True)] * 200
    table = pd.DataFrame(rows, columns=["x", "label", "held"])
    settings = {"directives": {"splits": [{"path": "", "feature": "x", "threshold": 1.5}]}, "maxDepth": 0, **path}
    tree = fit_table(table, validationIndicatorCol="held", **settings).tree
    assert tree.count.tolist() == [310, 260, 50]
    assert tree.gain[0] == pytest.approx(2 * 60 / 110 * 50 / 110)
    # In either fold the other's missing rows point the wrong way, so every one of them is misjudged.
    folded = table.assign(held=np.where(table.x.isna(), table.held, np.arange(310) % 4 < 2))
    assert fit_table(folded, foldCol="held", pruningLoss="cost", **settings).path.validation_risk[0] == pytest.approx(
        210 / 310
    )


@both_paths
def test_a_directive_may_leave_a_fold_one_side_empty(path):
    table = mixed_table(5, 200, 0, missing=0)
    directives = {"splits": [{"path": "", "feature": "normal", "threshold": table.normal.min()}]}
    fitted = fit_table(table, True, directives=directives, missing="surrogate", numFolds=3, maxDepth=2, **path)
    assert fitted.tree.count[1] == 1 and np.isfinite(fitted.path.validation_risk).all()

import math
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from pyspark.ml.linalg import Vectors

from sparkcart import SparkCartError
from sparkcart.report.drift import InputCounts, drift_table, inputs_table
from sparkcart.spark.evaluation import drift
from sparkcart.spark.evaluation.drift import InputWatch
from sparkcart.tree.schema import Feature, Kind
from tests.ml.made_models import bushy_tree, chain_tree, made_model, numeric_tree, on_vector
from tests.random_trees import CODED_COLUMNS, plain_leaf, random_rows, random_tree
from tests.spark.test_scoring import EVERY_TYPE, STEPPABLE, allow_only, frame_of


def plain_counts(feature, values):
    """The rows with an unseen level, and with a missing value."""
    values = [value.replace(tzinfo=None) if hasattr(value, "tzinfo") else value for value in values]
    present = [
        value for value in values if value is not None and value == value and value not in feature.missing_values
    ]
    return sum(feature.has_levels and value not in feature.levels for value in present), len(values) - len(present)


@pytest.mark.parametrize("way", ["case", "steps", "python"])
def test_counts_and_index_are_those_of_the_rows(spark, tmp_path, monkeypatch, way):
    allow_only(monkeypatch, way)
    if way == "python":
        monkeypatch.setattr(drift, "_MAX_LISTED_LEVELS", 0)
    columns = [*(STEPPABLE if way == "steps" else EVERY_TYPE), *CODED_COLUMNS]
    tree, rows = random_tree(5, 60 if way == "python" else 15, columns=columns), random_rows(5, 400, columns)
    df = frame_of(spark, rows, tmp_path)
    table = made_model(tree, unseenLevels="error").drift(df)

    features = [tree.features[column] for column in tree.structure.columns()]
    expected = [(feature.name, *plain_counts(feature, rows[feature.name].to_pylist())) for feature in features]
    assert list(zip(table.feature, table.unseenRows, table.missingRows)) == expected
    assert table.missingShare.tolist() == (table.missingRows / 400).tolist()

    reached, index = Counter(plain_leaf(tree, row) for row in rows.to_pylist()), 0
    for leaf in np.flatnonzero(tree.is_leaf):
        then = tree.count[leaf] / tree.count[0]
        now = reached[leaf] / 400 or min(0.5 / 400, then)
        index += (now - then) * math.log(now / then)
    assert table.attrs["psi"] == pytest.approx(index) == pytest.approx(table.psi.sum(), rel=0.01)

    watch = InputWatch(df, tree)
    watch.df.write.format("noop").mode("append").save()
    assert watch.df.schema == df.schema
    assert watch.table().drop(columns="unseenExample").equals(table.drop(columns="psi"))


def test_the_index_goes_to_the_column_that_moved():
    tree = replace(
        numeric_tree(np.array([1, 3, 5, -1, -1, -1, -1]), [1, 0, 2], [0.5] * 3, "abc"),
        count=np.array([100, 40, 60, 10, 30, 30, 30]),
    )
    table = drift_table(tree, InputCounts(200, [0] * 3, [0] * 3), np.array([0, 0, 0, 40, 120, 20, 20]))
    assert table.psi.tolist() == pytest.approx([0, table.attrs["psi"], 0])
    assert table.attrs["psi"] == pytest.approx(0.4 * math.log(2) + 0.4 * math.log(3))


@pytest.mark.parametrize(
    ("training_share", "missing", "is_new"),
    [(0.0, 0, False), (0.0, 1, True), (None, 1, True), (0.2, 220, False), (0.2, 300, True), (0.2, 0, False)],
)
def test_missing_values_are_new_only_beyond_chance(training_share, missing, is_new):
    tree = chain_tree(1)
    tree = replace(tree, features=(replace(tree.features[0], missing_share=training_share),), count=tree.count * 5000)
    assert inputs_table(tree, InputCounts(1000, [0], [missing])).hasNewMissing.tolist() == [is_new]


def test_frequencies_count_as_rows_and_wider_types_are_read(spark):
    tree = random_tree(0, 3, columns=[(Feature("zip", Kind.NOMINAL, "int", (7, 10)), None, [], [])])
    df = spark.sql("VALUES (7D, 5), (7.5D, 2), (double('nan'), 3), (NULL, 0) AS t(zip, n)")
    model = made_model(tree, frequencyCol="n")
    assert model.drift(df)[["unseenShare", "missingShare"]].to_numpy().tolist() == [[0.2, 0.3]]
    assert model.drift(df.drop("n"))[["unseenShare", "missingShare"]].to_numpy().tolist() == [[0.25, 0.5]]
    with pytest.raises(SparkCartError, match="does not in 3 of the rows"):
        model.drift(df.selectExpr("zip", "nullif(n - 3, 0) AS n"))
    with pytest.raises(SparkCartError, match="has none"):
        model.drift(df.limit(0))


def test_slots_and_a_single_leaf(spark):
    df = spark.createDataFrame([(Vectors.sparse(2, {1: math.nan}),), (Vectors.dense(1, 1),), (None,)], ["features"])
    assert made_model(on_vector(bushy_tree(8, 2))).drift(df).missingRows.tolist() == [1, 2]
    table = made_model(bushy_tree(1)).drift(df)
    assert (len(table), table.attrs["psi"], table.attrs["rows"]) == (0, 0, 3)

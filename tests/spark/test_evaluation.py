from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyspark.sql import functions as F

from sparkcart import CARTClassifier, SparkCartError
from sparkcart.report.evaluation import evaluate_tree
from tests.ml.made_models import bushy_tree, made_model
from tests.random_trees import COLUMNS, random_rows, random_tree
from tests.report.row_statistics import row_statistics

PLAIN = [COLUMNS[0], COLUMNS[1], COLUMNS[8]]


def labelled(spark, labels, rows=200):
    random = np.random.default_rng(0)
    table = random_rows(0, rows, PLAIN)
    more = {"y": [labels[i] for i in random.integers(len(labels), size=rows)]}
    more |= {"w.x": random.choice([0, 0.5, 2], rows), "f": random.integers(4, size=rows), "prediction": [0] * rows}
    for name, values in more.items():
        table = table.append_column(name, pa.array(values))
    return table, spark.createDataFrame(table.to_pylist())


@pytest.mark.parametrize(
    "labels", [("no", "yes", "Yes", None), (-1.5, 0.25, 3.0, np.nan, None)], ids=["text", "number"]
)
def test_a_frequency_is_that_many_rows_and_a_zero_is_none(spark, labels):
    tree = random_tree(1, classes=labels[:2] if labels[0] == "no" else (), columns=PLAIN)
    table, df = labelled(spark, labels)
    copies = table.take(np.repeat(np.arange(len(table)), table["f"].to_numpy() * (table["w.x"].to_numpy() > 0)))
    kept = copies.filter(pa.compute.invert(copies["y"].is_null(nan_is_null=True)))
    expected = evaluate_tree(row_statistics(tree, tree.leaves(kept), kept["y"].to_pylist(), kept["w.x"]), tree, False)

    model = made_model(tree, weightCol="W.x", frequencyCol="f")
    actual = model.evaluate(df)
    assert (actual.rows, actual.rowsWithoutLabel) == (len(kept), len(copies) - len(kept))
    for name in expected.keys() - {"rowsWithoutLabel", "weightCol", "frequencyCol", "byClass"}:
        assert actual[name] == (pytest.approx(expected[name]) if isinstance(actual[name], float) else expected[name])
    gains = model.gains(df)
    assert gains.rows.tolist() == np.bincount(tree.leaves(kept), minlength=len(tree))[gains.leaf].tolist()


def test_a_report_reads_the_table_once_and_needs_no_weights(spark):
    reads = spark.sparkContext.accumulator(0)

    def counted(batches):
        for batch in batches:
            reads.add(len(batch))
            yield batch

    df = spark.range(0, 500, 1, 1).select(F.rand(1).alias("x0"), (F.col("id") % 2).alias("label"))
    page = made_model(bushy_tree(8, 1), weightCol="w").report(df.mapInArrow(counted, df.schema))
    assert "Evaluated<small>500 rows" in page
    assert reads.value == 500


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"w": "-1"}, "weightCol 'w' holds -1.0"),
        ({"w": "cast(null as double)"}, "weightCol 'w' holds a null or NaN"),
        ({"w": "'heavy'"}, "weightCol 'w' is string, but must be numeric"),
        ({"f": "1.5"}, "frequencyCol 'f' holds 1.5, but must hold whole numbers"),
        ({"y": "double('inf')"}, "labelCol 'y' holds inf"),
        ({"y": "'1'"}, "labelCol 'y' is string, but must be numeric"),
        ({"y": "null"}, "nothing to evaluate"),
        ({"w": "0"}, "nothing to evaluate"),
    ],
)
def test_bad_rows_are_named(spark, changed, message):
    columns = {"y": "1", "w": "1", "f": "1"} | changed
    df = spark.range(0, 3, 1, 1).selectExpr(*(f"{value} as {name}" for name, value in columns.items()))
    with pytest.raises(SparkCartError, match=message):
        made_model(random_tree(0, 0, ()), weightCol="w", frequencyCol="f").evaluate(df)


def test_wide_integer_classes_stay_apart_beside_a_null(spark):
    tree = random_tree(0, 0, (2**53, 2**53 + 1))
    model = made_model(replace(tree, target=replace(tree.target, dtype="bigint")))
    actual = model.evaluate(spark.createDataFrame([(2**53,), (2**53 + 1,), (2**53 + 1,), (None,)], "y bigint"))
    assert actual.byClass.rows.tolist() == [1, 2]


def test_deciles_of_the_training_rows_need_no_table(spark):
    df = spark.range(0, 600, 1, 1).selectExpr("id % 30 AS x", "pmod(hash(id), 30) < id % 30 AS label")
    model = CARTClassifier(maxDepth=3, pruning="none").fit(df)
    deciles = model.gains(df, bins=10)
    assert deciles.rows.tolist() == [60] * 10
    assert deciles.events.sum() == pytest.approx(df.where("label").count())
    pd.testing.assert_frame_equal(model.gains(bins=10), deciles)


def test_a_report_names_each_sample_and_the_one_at_fault(spark):
    df = spark.range(0, 50, 1, 1).selectExpr("id / 50 AS x0", "id % 2 AS label")
    model = made_model(bushy_tree(4, 1))
    page = model.report({"test": df, 2025: df.limit(20)})
    assert page.index("test<small>50 rows") < page.index("2025<small>20 rows")
    with pytest.raises(SparkCartError, match=r"In the sample 'new': .*label"):
        model.report({"new": df.drop("label")})
    with pytest.raises(SparkCartError, match="both named '2025'"):
        model.report({2025: df, "2025": df})

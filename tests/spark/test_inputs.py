"""Which columns become inputs, and that a model scores what it was fitted on."""

import numpy as np
import pytest
from pyspark.ml import Pipeline
from pyspark.ml.feature import OneHotEncoder, StringIndexer, VectorAssembler
from pyspark.ml.functions import array_to_vector
from pyspark.ml.linalg import Vectors

from sparkcart import CARTClassifier, CARTRegressor, SparkCartError, Tree

FULL = {"pruning": "none", "minInstancesPerNode": 1}


def column(frame, name="prediction"):
    return [row[0] for row in frame.select(name).collect()]


def assembled(frame, names, output="features"):
    return VectorAssembler(inputCols=list(names), outputCol=output).transform(frame)


def assert_every_scorer_gives_the_label(model, frame):
    labels = column(frame, "label")
    rows = model.explain(model.transform(frame)).collect()
    assert [row.prediction for row in rows] == labels
    assert [model.predict(row) for row in rows] == labels
    assert Tree.fromJSON(model.toJSON()).predict(frame.toPandas()).tolist() == labels
    positive = model.classes[model.tree.target.positive]
    explained = [row.baseline + sum(row.contributions.values()) for row in rows]
    assert explained == pytest.approx([float(label == positive) for label in labels])


@pytest.mark.parametrize(
    ("name", "element", "settings", "inputs"),
    [
        ("features", "float", {}, ["features_0", "features_1"]),
        ("scores", "int", {}, ["scores_0", "scores_1", "batch"]),
        ("scores", "decimal(4,1)", {"featuresCols": ["batch", "scores"]}, ["batch", "scores_0", "scores_1"]),
        ("scores", "double", {"featuresCol": "scores", "categoricalCols": ["scores"]}, ["scores_0", "scores_1"]),
    ],
)
def test_an_array_of_numbers_is_a_vector(spark, name, element, settings, inputs):
    values = f"cast(array(0, if(id % 10 = 0, NULL, id % 10)) AS array<{element}>) AS {name}"
    frame = spark.range(0, 40, 1, 1).selectExpr(values, "id div 20 AS batch", "int(id % 10 < 5) AS label")
    model = CARTClassifier(**FULL, **settings).fit(frame)
    assert model.featureNames == inputs
    assert_every_scorer_gives_the_label(model, frame)


def test_a_vector_under_another_name_is_an_input_and_an_array_may_stand_in_for_it(spark):
    arrays = spark.range(0, 20, 1, 1).selectExpr("array(id % 2, 0D) AS v", "id div 4 AS x", "id % 2 AS label")
    vectors = arrays.withColumn("v", array_to_vector("v"))
    model = CARTClassifier(**FULL).fit(vectors)
    assert model.featureNames == ["v_0", "v_1", "x"]
    assert_every_scorer_gives_the_label(model, vectors)
    assert column(model.transform(arrays)) == column(arrays, "label")


def test_leftover_vectors_bring_back_neither_the_label_nor_an_excluded_column(spark):
    frame = spark.range(20).selectExpr("id % 3 AS a", "id % 2 AS secret", "id % 5 AS gone", "id % 2 AS label")
    frame = assembled(assembled(frame, ["a", "secret", "gone", "label"], "all"), ["a"], "copy").drop("gone")
    frame = frame.selectExpr("*", "array(label, 1 - label) AS probability")
    model = CARTRegressor(excludeCols=["secret"]).fit(frame)
    assert model.featureNames == ["a", "gone"]
    assert model.summary.excludedColumns.keys() == {"secret", "copy", "probability"}


@pytest.mark.parametrize("value", ["named_struct('a', id)", "map('a', id)", "array('a')", "array(array(id))", "X'00'"])
def test_a_column_that_cannot_be_read_is_refused_until_it_is_excluded(spark, value):
    frame = spark.range(4).selectExpr("id AS x", f"{value} AS nested", "id % 2 AS label")
    with pytest.raises(SparkCartError, match=r"'nested'.*excludeCols"):
        CARTClassifier().fit(frame)
    assert CARTClassifier(excludeCols=["nested"], **FULL).fit(frame).featureNames == ["x"]


@pytest.mark.parametrize("value", ["array_repeat(1D, int(id))", "cast(array() AS array<int>)"])
def test_arrays_of_no_fixed_size_are_refused(spark, value):
    with pytest.raises(SparkCartError, match="'ragged'"):
        CARTClassifier().fit(spark.range(4).selectExpr("id AS x", f"{value} AS ragged", "id % 2 AS label"))


@pytest.mark.parametrize("left_out", ["a", "c"])
def test_a_vector_with_a_slot_left_out(spark, left_out):
    frame = spark.range(0, 30, 1, 1).selectExpr("id % 3 AS a", "id % 2 AS b", "id % 5 AS c", "id % 2 AS label")
    frame = assembled(frame, "abc").select("features", "label")
    model = CARTClassifier(excludeCols=[left_out], **FULL).fit(frame)
    assert_every_scorer_gives_the_label(model, frame)
    assert [model.predict([1 - b, b, 1 - b]) for b in (0, 1)] == [0, 1]
    assert [model.predict([b if name == "b" else 1 - b for name in model.featureNames]) for b in (0, 1)] == [0, 1]
    for wrong in (Vectors.dense(0, 1), [0], np.zeros(4)):
        with pytest.raises(SparkCartError, match="vectors of 3 values"):
            model.predict(wrong)


def test_one_hot_slots_may_differ_only_in_case(spark):
    frame = spark.createDataFrame([("UK", 0)] * 6 + [("uk", 1)] * 5 + [("FR", 0)] * 4, "country string, label int")
    stages = [StringIndexer(inputCol="country", outputCol="index"), OneHotEncoder(inputCol="index", outputCol="hot")]
    frame = assembled(Pipeline(stages=stages).fit(frame).transform(frame), ["hot"])
    model = CARTClassifier(excludeCols=["hot_UK"], **FULL).fit(frame)
    assert model.featureNames == ["hot_uk"]
    model = CARTClassifier(**FULL).fit(frame)
    assert_every_scorer_gives_the_label(model, frame)
    with pytest.raises(SparkCartError, match="only 'hot_UK'"):
        model.predict({"hot_UK": 1.0})


def test_slots_may_share_a_name_exactly(spark):
    frame = spark.range(0, 20, 1, 1).selectExpr("array(id % 3, id % 2) AS features", "id % 2 AS label")
    twins = {"ml_attr": {"attrs": {"numeric": [{"idx": 0, "name": "x"}, {"idx": 1, "name": "x"}]}}}
    frame = frame.withColumn("features", array_to_vector("features")).withMetadata("features", twins)
    model = CARTClassifier(**FULL).fit(frame)
    assert model.featureNames == ["x (features_0)", "x (features_1)"]
    assert_every_scorer_gives_the_label(model, frame)


def test_sparks_sql_and_rules_read_an_array(spark):
    frame = spark.range(0, 20, 1, 1).selectExpr("array(0F, float(id % 4)) AS features", "int(id % 4 < 2) AS label")
    model = CARTClassifier(**FULL).fit(frame)
    assert column(frame.selectExpr(f"{model.toSQL()} AS prediction")) == column(frame, "label")
    assert [frame.where(rule).count() for rule in model.nodes().rule] == [20, 10, 10]

import math
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pytest
from chispa import assert_column_equality
from pyspark.ml.feature import StringIndexer, VectorAssembler
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions as F

from sparkcart import CARTClassifier, CARTRegressor, SparkCartError
from sparkcart.spark.cluster import LOCAL_FILES, partition_keys
from tests.fits import fit_table
from tests.learn.oracle import assert_same_tree, mixed_table

TEXTBOOK = {"pruning": "none", "minInstancesPerNode": 1}
WIDE = Decimal("12345678901234567890.0000000001")

# type, two neighbouring values, the threshold between them
NEIGHBOURS = [
    ("double", 1.5e308, 1.7e308, 1.6e308),
    ("double", 1 + 2**-52, 1 + 2**-51, 1 + 2**-52),
    ("double", -math.inf, math.inf, -math.inf),
    ("double", 2.0, math.inf, 2.0),
    ("float", 0.25, 0.75, 0.5),
    ("tinyint", -3, 0, Decimal("-1.5")),
    ("bigint", 2**63 - 2, 2**63 - 1, Decimal("9223372036854775806.5")),
    ("decimal(9,2)", Decimal("0.10"), Decimal("0.11"), Decimal("0.105")),
    ("decimal(38,18)", Decimal("1000.25"), Decimal("1000.26"), Decimal("1000.255")),
    ("decimal(38,10)", WIDE, Decimal("12345678901234567890.0000000002"), Decimal("12345678901234567890.00000000015")),
    ("date", date(1969, 12, 28), date(1970, 1, 2), date(1969, 12, 30)),
    ("timestamp", datetime(2021, 3, 28, tzinfo=UTC), datetime(2021, 3, 29, tzinfo=UTC), datetime(2021, 3, 28, 12)),
    ("timestamp_ntz", datetime(2021, 3, 28), datetime(2021, 3, 28, 0, 0, 0, 1), datetime(2021, 3, 28)),
]


def frame_of(spark, table):
    schema = ", ".join(f"{name} {'string' if name == 'colour' else 'double'}" for name in table)
    rows = table.astype({name: float for name in table if name != "colour"}).astype(object).where(table.notna(), None)
    return spark.createDataFrame(rows.to_numpy().tolist(), schema)


def test_each_type_keeps_neighbouring_values_apart(spark):
    schema = ", ".join(f"`c.{i}${{x}}` {case[0]}" for i, case in enumerate(NEIGHBOURS))
    rows = [[case[side] for case in NEIGHBOURS] + [label] for side, label in ((1, "a"), (2, "b"))]
    spark.conf.set("spark.sql.variable.substitute", "false")
    frame = spark.createDataFrame([*rows, [None] * len(NEIGHBOURS) + ["b"]], schema + ", label string")
    spark.conf.unset("spark.sql.variable.substitute")
    model = CARTClassifier(maxRunnerUps=99, **TEXTBOOK).fit(frame)
    assert model.tree.thresholds.tolist() == [case[3] for case in NEIGHBOURS]
    assert_column_equality(model.transform(frame), "prediction", "label")


@pytest.mark.parametrize("local_files", ["true", "false"])
def test_a_divided_table_gives_the_in_memory_tree(spark, monkeypatch, local_files):
    monkeypatch.setattr("sparkcart.learn.table.passes._LEAST_DIVIDED_KEYS", 0)
    monkeypatch.setattr("sparkcart.learn.table.passes._PARTS", 2)
    frame = spark.range(0, 3000, 1, 2).selectExpr("double(id % 200) as x", "id % 200 + sin(id) as label")
    estimator = CARTRegressor(maxDepth=2, maxRunnerUps=0, pruning="none")
    spark.conf.set(LOCAL_FILES, local_files)
    try:
        model = estimator.fit(frame, {estimator.maxMemoryInMB: 0.015})
    finally:
        spark.conf.unset(LOCAL_FILES)
    assert "divide" in [phase.name for phase in model.summary.phases]
    assert_same_tree(model.tree, estimator.fit(frame).tree)


@pytest.mark.parametrize("home", ["files", "cache", "stagingDir"])
def test_the_distributed_path_gives_the_in_memory_tree(spark, tmp_path, home):
    table = mixed_table(0, 6000, 0)
    settings = {"maxDepth": 6, "pruning": "holdout", "missing": "learn" if home == "files" else "surrogate"}
    staging = {"stagingDir": str(tmp_path)} if home == "stagingDir" else {}
    spark.conf.set(LOCAL_FILES, str(home == "files").lower())
    try:
        model = CARTRegressor(maxMemoryInMB=0.2, **settings, **staging).fit(frame_of(spark, table).repartition(5))
    finally:
        spark.conf.unset(LOCAL_FILES)
    assert_same_tree(model.tree, fit_table(table, True, **settings).tree)
    passes = {phase.name: phase.passes for phase in model.fitted.summary.phases}
    assert passes["read"] == passes["grow subtrees"] == 1 and passes["count"] >= 1
    assert not list(tmp_path.iterdir())


def test_many_tasks_notes_are_merged_on_executors(spark, monkeypatch):
    monkeypatch.setattr("sparkcart.spark.store.FAN_IN", 2)
    table = mixed_table(1, 500, 0)
    model = CARTRegressor(maxDepth=3).fit(frame_of(spark, table).repartition(5))
    assert_same_tree(model.tree, fit_table(table, True, maxDepth=3).tree)


def test_each_bucket_gets_its_own_partition(spark):
    keys = spark.createDataFrame([(key,) for key in partition_keys(37)], "key bigint")
    assert [row[0] for row in keys.select(F.expr("pmod(hash(key), 37)")).collect()] == list(range(37))


def test_a_vectors_metadata_gives_names_and_levels(spark):
    frame = frame_of(spark, mixed_table(2, 400, missing=0))
    indexed = (
        StringIndexer(inputCol="colour", outputCol="hue", stringOrderType="alphabetAsc").fit(frame).transform(frame)
    )
    assembled = VectorAssembler(inputCols=["normal", "skewed", "few", "noise", "hue"], outputCol="features").transform(
        indexed
    )
    model = CARTClassifier(maxDepth=4, **TEXTBOOK).fit(assembled)
    assert model.featureNames == ["normal", "skewed", "few", "noise", "hue"]
    assert model.tree.features[4].level_names == tuple("abcdef")
    assert_same_tree(model.tree, CARTClassifier(maxDepth=4, **TEXTBOOK).fit(frame).tree)


def test_sparse_vectors_without_metadata(spark):
    rows = [(Vectors.sparse(3, {2: 4.0}), 1), (Vectors.dense(0, 0, 1), 0), (Vectors.sparse(3, {}), 0)]
    primary = CARTClassifier(**TEXTBOOK).fit(spark.createDataFrame(rows, ["features", "label"])).tree.split(0).primary
    assert (primary.feature.name, primary.threshold) == ("features_2", 2.5)
    for bad, message in ((Vectors.dense(1.0), "a vector of 1 values"), (None, "a null")):
        with pytest.raises(SparkCartError, match=f"'features' holds {message}"):
            CARTClassifier().fit(spark.createDataFrame([*rows, (bad, 0)], ["features", "label"]))


def test_default_inputs_leave_out_what_cannot_be_one(spark, caplog):
    frame = spark.range(200).selectExpr(
        "id % 7 as x",
        "cast(id as string) as key",
        "if(id % 2 = 0, 'yes', 'no') as churn",
        "if(id % 3 = 0, 'yes', 'no') as partner",
        "null as nothing",
        "1.0 as w",
        "id as dropped",
        "rand(0) as CrossValidator_0123456789ab_rand",
    )
    frame = StringIndexer(inputCol="churn", outputCol="label").fit(frame).transform(frame)
    with caplog.at_level("INFO", "sparkcart"):
        model = CARTClassifier(weightCol="W", excludeCols=["Dropped"], categoricalCols=["x"]).fit(frame)
    assert model.featureNames == ["x", "partner"] and model.tree.features[0].levels == tuple(range(7))
    assert all(repr(name) in caplog.text for name in set(frame.columns) - {"x", "partner", "label"})


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (CARTClassifier(labelCol="lable"), "labelCol names 'lable'.*Did you mean 'label'"),
        (CARTRegressor(), "is string, but must be numeric.*CARTClassifier"),
        (CARTClassifier(featuresCols=["nothing"]), "'nothing', which is void"),
        (CARTClassifier(featuresCols=["x", "label"]), "which is the label"),
        (CARTClassifier(featuresCol="x"), "must be an MLlib vector"),
        (CARTClassifier(excludeCols=["y"]), "excludeCols names 'y'"),
        (CARTClassifier(excludeCols=["x", "day"]), "no input column"),
        (CARTClassifier(categoricalCols=["day"]), "'day', which is a date"),
        (CARTClassifier(ordinalCols={"x": [1, "many"]}), "lists 'many' for 'x'"),
        (CARTClassifier(validationIndicatorCol="x"), "must be boolean"),
        (CARTClassifier(monotone={"z": 1}), "monotone names 'z'"),
    ],
)
def test_bad_settings_are_named_before_any_job(spark, estimator, message):
    frame = spark.range(3).selectExpr(
        "id + cast(raise_error('read') as int) as x", "null as nothing", "current_date() as day", "'a' as label"
    )
    with pytest.raises(SparkCartError, match=message):
        estimator.fit(frame)


@pytest.mark.parametrize("rows", ["false", "id < 0"])
def test_an_empty_table_is_named(spark, rows):
    with pytest.raises(SparkCartError, match="no rows"):
        CARTClassifier().fit(spark.range(3).selectExpr("id", "1 as label").where(rows))


def test_the_builder_on_spark(spark):
    table = mixed_table(3, 400)
    frame = frame_of(spark, table)
    with CARTClassifier().interactive(frame) as builder:
        best = builder.candidates(0).iloc[0]
        left, right = builder.split(0, feature="noise", threshold=0.5)
        builder.split(right, feature="colour", levels=["a"])
        builder.grow(left, levels=1)
        assert builder.nodes().id.tolist() == [0, 1, 2, 5, 6, 3, 4]
        assert "noise" in builder._repr_html_()
        model, directives = builder.model(), builder.directives()
    assert best.gain == pytest.approx(fit_table(table, pruning="none").tree.gain[0])
    assert model.numNodes == 7 and model.nodes()["count"][1] == np.sum(table.noise <= 0.5)
    assert CARTClassifier(directives=directives).fit(frame).prune(1).numNodes == 5
    with pytest.raises(SparkCartError, match="closed"):
        builder.undo()

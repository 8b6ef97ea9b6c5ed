import math
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.ml.feature import IndexToString
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions as F

from sparkcart import SparkCartError
from sparkcart.spark.scoring import native as scoring_native
from sparkcart.tree.schema import Feature, Kind
from tests.ml.made_models import bushy_tree, chain_tree, made_model, on_vector
from tests.random_trees import CODED_COLUMNS, COLUMNS, MOMENTS, plain_leaf, random_rows, random_tree

CODES = (Feature("code", Kind.NOMINAL, "float", (0.0, 0.5, 7.0)), pa.float32(), [-0.0, 0.5, 7.0, 3.0, math.nan], [])
CLOCK = (Feature("clock", Kind.TIMESTAMP, "timestamp_ntz"), pa.timestamp("us"), MOMENTS, MOMENTS[:-1])
EVERY_TYPE = [*COLUMNS, CODES, CLOCK]
# Steps compare doubles, so they take no threshold that a double cannot tell from its neighbours.
STEPPABLE = [
    (feature, kind, values, [cut for cut in cuts if not isinstance(cut, Decimal) or cut < 1000])
    for feature, kind, values, cuts in [*COLUMNS, CODES]
]


def frame_of(spark, table, folder):
    pq.write_table(table, folder / "rows.parquet")
    return spark.read.parquet(str(folder / "rows.parquet"))


def way_of(scored):
    plan = scored._jdf.queryExecution().analyzed().toJSON()  # its text would leave out a wide table's last columns
    return "python" if "cart_scores" in plan else "steps" if "StringSplit" in plan else "case"


def allow_only(monkeypatch, way):
    monkeypatch.setattr(scoring_native, "_MAX_CASE_READS", 10_000 if way == "case" else -1)
    monkeypatch.setattr(scoring_native, "_LEAST_STEPPED_BYTES", 0)
    if way == "python":
        monkeypatch.setattr(scoring_native, "plan_steps", lambda inputs: None)


@pytest.fixture
def configured(spark):
    changed = []
    yield lambda key, value: (changed.append(key), spark.conf.set(key, value))
    for key in changed:
        spark.conf.unset(key)


@pytest.mark.parametrize("way", ["case", "steps", "python"])
@pytest.mark.parametrize(("seed", "classes"), [(0, ("${x}'", "é\\")), (1, ())])
def test_each_way_reaches_the_leaves_that_the_splits_spell(
    spark, tmp_path, monkeypatch, configured, way, seed, classes
):
    allow_only(monkeypatch, way)
    configured("spark.sql.session.timeZone", ["Europe/London", "Asia/Kathmandu"][seed])
    configured("spark.sql.ansi.enabled", bool(seed))
    columns = STEPPABLE if way == "steps" else EVERY_TYPE
    tree, rows = random_tree(seed, 20 if seed else 40, classes, bool(seed), columns), random_rows(seed, 600, columns)
    model = made_model(tree, leafCol="leaf", **({} if classes else {"varianceCol": "spread"}))
    scored = model.transform(frame_of(spark, rows, tmp_path))
    assert way_of(scored) == way
    assert scored.columns[: rows.num_columns] == rows.column_names

    outputs = scored.select(scored.columns[rows.num_columns :]).collect()
    leaves = [plain_leaf(tree, row) for row in rows.to_pylist()]
    assert [row.leaf for row in outputs] == leaves
    assert [row.prediction for row in outputs] == tree.predictions[leaves].tolist()
    if classes:
        assert [row.probability for row in outputs] == [Vectors.dense(shares) for shares in tree.value[leaves]]
        assert all(row.rawPrediction == row.probability for row in outputs)
    else:
        assert [row.spread for row in outputs] == tree.variance[leaves].tolist()


@pytest.mark.parametrize("way", ["case", "steps", "python"])
@pytest.mark.parametrize("surrogates", [False, True])
def test_each_way_takes_codes_for_missing(spark, tmp_path, monkeypatch, way, surrogates):
    allow_only(monkeypatch, way)
    tree, rows = random_tree(3, 25, surrogates=surrogates, columns=CODED_COLUMNS), random_rows(3, 600, CODED_COLUMNS)
    scored = made_model(tree, leafCol="leaf").transform(frame_of(spark, rows, tmp_path))
    assert way_of(scored) == way
    assert [row.leaf for row in scored.select("leaf").collect()] == [plain_leaf(tree, row) for row in rows.to_pylist()]


@pytest.mark.parametrize("way", ["steps", "python"])
def test_a_slot_may_have_codes_even_one_that_a_sparse_vector_leaves_out(spark, monkeypatch, way):
    allow_only(monkeypatch, way)
    tree, values = on_vector(bushy_tree(16)), np.random.default_rng(0).choice([0, 0.3, 0.7, 9], (60, 4))
    coded = [replace(feature, missing_values=(0.0, 9.0)) for feature in tree.features[:3]]
    tree = replace(tree, features=(*coded, tree.features[3]))
    vectors = [(Vectors.sparse(4, {i: x for i, x in enumerate(row) if x}),) for row in values]
    scored = made_model(tree, leafCol="leaf").transform(spark.createDataFrame(vectors, ["features"]))
    assert way_of(scored) == way
    expected = [plain_leaf(tree, {f"x{i}": x for i, x in enumerate(row)}) for row in values]
    assert [row.leaf for row in scored.collect()] == expected


def test_a_code_follows_its_name_when_an_indexer_is_fitted_again(spark):
    feature = Feature("job", Kind.NOMINAL, "double", (0.0, 1.0, 2.0), ("a", "b", "?"), missing_values=(2.0,))
    tree = random_tree(1, 6, columns=[(feature, None, [], [])])
    metadata = {"ml_attr": {"type": "nominal", "vals": ["?", "a", "b"]}}
    frame = spark.sql("VALUES (0D), (1D), (2D) AS t(job)").withMetadata("job", metadata)
    expected = [plain_leaf(tree, {"job": index}) for index in (None, 0.0, 1.0)]
    assert len(set(expected)) > 1
    assert [row.leaf for row in made_model(tree, leafCol="leaf").transform(frame).collect()] == expected


@pytest.mark.parametrize(
    ("make", "way"),
    [
        (lambda: bushy_tree(1), "case"),
        (lambda: bushy_tree(32), "case"),
        (lambda: bushy_tree(1024), "steps"),
        (lambda: bushy_tree(100_000), "python"),
        (lambda: chain_tree(3000), "python"),
    ],
)
def test_trees_of_any_size_score_and_can_be_filtered_on(spark, tmp_path, monkeypatch, make, way):
    monkeypatch.setattr(scoring_native, "_LEAST_STEPPED_BYTES", 0)
    tree, random = make(), np.random.default_rng(0)
    rows = pa.table({"x": random.random(300) * 3100, **{f"x{i}": random.random(300) for i in range(4)}})
    scored = made_model(tree, leafCol="leaf").transform(frame_of(spark, rows, tmp_path))
    leaves = tree.leaves(rows)
    kept = scored.where(F.col("prediction") == tree.predictions[leaves[0]]).select("leaf").collect()
    assert [row.leaf for row in kept] == leaves[tree.label[leaves] == tree.label[leaves[0]]].tolist()
    assert way_of(scored) == way


@pytest.mark.parametrize(("rows", "way"), [(10, "python"), (10**9, "steps")])
def test_a_middling_tree_is_scored_by_the_tables_size(spark, rows, way):
    frame = spark.range(rows).selectExpr(*(f"double(id) AS x{i}" for i in range(4)))
    assert way_of(made_model(bushy_tree(1024)).transform(frame)) == way


def test_sizing_a_table_does_not_hide_a_later_cache_from_it(spark):
    frame = spark.range(10).selectExpr(*(f"double(id) AS x{i}" for i in range(4)))
    made_model(bushy_tree(1024)).transform(frame)
    plan = frame.cache()._jdf.queryExecution().optimizedPlan().toString()
    frame.unpersist()
    assert "InMemoryRelation" in plan


def test_a_widened_float_matches_its_level_in_a_middling_tree(spark, monkeypatch):
    allow_only(monkeypatch, "steps")
    tree = random_tree(0, 1, columns=[(Feature("rate", Kind.NOMINAL, "double", (0.1, 0.2)), None, [], [])])
    frame = spark.sql("SELECT double(rate) AS rate FROM VALUES (0.1F), (0.2F) AS t(rate)")
    scored = made_model(tree, leafCol="leaf").transform(frame)
    assert [row.leaf for row in scored.collect()] == [plain_leaf(tree, {"rate": rate}) for rate in (0.1, 0.2)]


def test_decimal_levels_score_in_a_middling_tree(spark, tmp_path, monkeypatch):
    allow_only(monkeypatch, "steps")
    rates = [Decimal("0.50"), Decimal("1.25"), Decimal("10.00")]
    columns = [(Feature("rate", Kind.NOMINAL, "decimal(9,2)", tuple(rates)), pa.decimal128(9, 2), rates, [])]
    tree, rows = random_tree(0, 3, columns=columns), random_rows(0, 20, columns)
    scored = made_model(tree, leafCol="leaf").transform(frame_of(spark, rows, tmp_path))
    assert [row.leaf for row in scored.collect()] == [plain_leaf(tree, row) for row in rows.to_pylist()]


def test_widened_types_compare_exactly(spark, tmp_path):
    columns = [column for column in COLUMNS if column[0].name in ("x", 'big "n"', "price${x}", "zip")]
    tree = random_tree(2, 30, columns=columns)
    rows = random_rows(2, 300, columns).set_column(1, 'big "n"', pa.array([-1.5, 0.5, 2.5, 2.6, math.nan] * 60))
    kinds = [pa.float64(), pa.float64(), pa.decimal128(38, 20), pa.int64()]
    rows = rows.cast(pa.schema(zip(rows.column_names, kinds)))
    scored = made_model(tree, leafCol="leaf").transform(frame_of(spark, rows, tmp_path))
    assert [row.leaf for row in scored.collect()] == [plain_leaf(tree, row) for row in rows.to_pylist()]


@pytest.mark.parametrize("way", ["steps", "python"])
@pytest.mark.parametrize("beside_a_column", [False, True])
def test_dense_sparse_and_null_vectors(spark, monkeypatch, way, beside_a_column):
    allow_only(monkeypatch, way)
    plain, random = bushy_tree(16), np.random.default_rng(0)
    values = random.random((40, 4)) * random.choice([0, 0, 1, 1, 1, np.nan], (40, 4))
    sparse = [Vectors.sparse(4, {i: x for i, x in enumerate(row) if x}) for row in values[:20]]
    columns = {f"x{i}": [*values[:, i].tolist(), None] for i in range(4)}
    vectors = [*sparse, *map(Vectors.dense, values[20:]), None]
    frame = spark.createDataFrame(list(zip(vectors, columns["x0"])), ["v", "x0"])
    tree = on_vector(plain, "v")
    if beside_a_column:
        tree = replace(tree, features=(plain.features[0], *tree.features[1:]))
    model, expected = (
        made_model(tree, leafCol="leaf"),
        [plain_leaf(plain, row) for row in pa.table(columns).to_pylist()],
    )
    scored = model.transform(frame)
    assert way_of(scored) == way
    assert [row.leaf for row in scored.collect()] == tree.leaves(frame.toPandas()).tolist() == expected
    with pytest.raises(Exception, match="vectors of 4 values"):
        model.transform(spark.createDataFrame([(Vectors.sparse(3, {}), 0.0)], ["v", "x0"])).collect()


def test_names_follow_sparks_case_rule_and_other_columns_are_untouched(spark, configured):
    model = made_model(chain_tree(2), leafCol="leaf", probabilityCol="", rawPredictionCol="", predictionCol="")
    frame = spark.range(1).selectExpr("1 AS twin", "2 AS twin", "9 AS X", "9007199254740993 AS `a.b`")
    scored = model.transform(frame)
    assert scored.schema.fields[:4] == frame.schema.fields
    assert tuple(scored.first()) == (1, 2, 9, 2**53 + 1, 4)
    configured("spark.sql.caseSensitive", True)
    with pytest.raises(SparkCartError, match="'x'"):
        model.transform(frame)


@pytest.mark.parametrize(
    ("columns", "settings", "words"),
    [
        (["1D AS y"], {}, "'x'"),
        (["1D AS x", "2D AS X"], {}, "'x'"),
        (["'1' AS x"], {}, "'x' was double in training, but is string"),
        (["1D AS x", "0 AS Prediction"], {}, "predictionCol is 'prediction', but the table already"),
        (["1D AS x"], {"leafCol": "probability"}, "so is probabilityCol"),
    ],
)
def test_unusable_tables_are_refused_by_transform_itself(spark, columns, settings, words):
    with pytest.raises(SparkCartError, match=words):
        made_model(chain_tree(2), **settings).transform(spark.range(1).selectExpr(*columns))


def test_unseen_levels_can_be_an_error(spark):
    model = made_model(random_tree(0, 1, columns=[COLUMNS[7]]), unseenLevels="error")
    assert len(model.transform(spark.sql("VALUES ('S'), (NULL) AS t(size)")).collect()) == 2
    lazy = model.transform(spark.sql("SELECT 'XL' AS size"))
    with pytest.raises(Exception, match="'size' holds 'XL'"):
        lazy.collect()
    with pytest.raises(SparkCartError, match="'size' holds 'XL'"):
        model.predict({"size": "XL"})


def test_index_to_string_reads_the_class_names(spark):
    tree = chain_tree(1)
    tree = replace(tree, target=replace(tree.target, class_names=("stay", "go")), label=np.array([0, 0, 1]))
    scored = made_model(tree).transform(spark.sql("VALUES (0D), (1D) AS t(x)"))
    named = IndexToString(inputCol="prediction", outputCol="name").transform(scored)
    assert [row.name for row in named.collect()] == ["stay", "go"]


@pytest.mark.parametrize("way", ["case", "steps", "python"])
def test_streams(spark, tmp_path, monkeypatch, way):
    allow_only(monkeypatch, way)
    pq.write_table(pa.table({"x": [0.0, 1.0, 2.0]}), tmp_path / "rows.parquet")
    stream = spark.readStream.schema("x double").parquet(str(tmp_path))
    scored = made_model(chain_tree(2), leafCol="leaf").transform(stream)
    query = scored.writeStream.format("memory").queryName(f"scored_{way}").trigger(availableNow=True).start()
    assert query.awaitTermination(120)
    assert [row.leaf for row in spark.table(f"scored_{way}").collect()] == [1, 3, 4]

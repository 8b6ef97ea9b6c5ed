import math
from dataclasses import replace
from datetime import datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest
import sqlglot
from sqlglot import exp

from sparkcart.errors import SparkCartError
from sparkcart.export.dialects import DIALECTS
from sparkcart.export.rules import NodeRules
from sparkcart.export.sql import to_sql
from sparkcart.export.sql_conditions import SqlConditions
from sparkcart.export.value_sets import ValueSet
from sparkcart.tree.routing import LEFT
from sparkcart.tree.schema import Feature, Kind
from tests.export.trees import ALL_COLUMNS, ODD_TEXTS, SLOTS, many_levels, shaped, slot_rows, staircase, stump, variety
from tests.random_trees import TEXTS, random_rows, random_tree

ROWS = random_rows(1, 400, ALL_COLUMNS)
X = Feature("x", Kind.FLOAT, "double")


@pytest.fixture(params=["spark", "duckdb", "postgresql"])
def engine(request):
    return request.param, request.getfixturevalue(f"in_{request.param}")


def test_every_leaf_agrees(engine):
    dialect, run = engine
    trees = variety(8 if dialect == "spark" else 40)
    actual = run(ROWS, [to_sql(tree, dialect, "leaf") for tree in trees])
    assert actual == [tree.leaves(ROWS).tolist() for tree in trees]


def test_predictions_and_probabilities_agree_to_the_last_digit(engine):
    dialect, run = engine
    trees = variety(8, splits=4)
    classifiers = [tree for tree in trees if not tree.target.is_regression]
    expressions = [to_sql(tree, dialect) for tree in trees] + [to_sql(t, dialect, "probability") for t in classifiers]
    expected = [tree.predict(ROWS) for tree in trees] + [tree.predictProbability(ROWS)[:, -1] for tree in classifiers]
    assert run(ROWS, expressions) == [values.tolist() for values in expected]


def test_a_very_deep_tree_runs(engine):
    dialect, run = engine
    tree, rows = staircase(1200)
    assert run(rows, [to_sql(tree, dialect)]) == [tree.predict(rows).tolist()]


def test_a_long_list_of_levels_runs(engine):
    dialect, run = engine
    tree, rows = many_levels(21_000, 3)
    assert run(rows, [to_sql(tree, dialect)]) == [tree.predict(rows).tolist()]


def test_spark_settings_change_nothing(in_spark):
    trees = variety(4, [column for column in ALL_COLUMNS if column[0].dtype in ("string", "decimal(9,2)", "timestamp")])
    settings = {
        "spark.sql.ansi.enabled": "false",
        "spark.sql.parser.escapedStringLiterals": "true",
        "spark.sql.variable.substitute": "false",
        "spark.sql.timestampType": "TIMESTAMP_NTZ",
        "spark.sql.caseSensitive": "true",
    }
    assert in_spark(ROWS, [to_sql(tree) for tree in trees], settings) == [tree.predict(ROWS).tolist() for tree in trees]


@pytest.mark.parametrize("trained", ["timestamp", "timestamp_ntz"])
@pytest.mark.parametrize("zone", [None, "UTC"], ids=["zoneless column", "zoned column"])
def test_timestamps_ignore_the_sessions_zone(engine, trained, zone):
    dialect, run = engine
    trees, rows, expected = timestamp_case(trained, zone)
    assert run(rows, [to_sql(tree, dialect, "leaf") for tree in trees]) == expected


@pytest.mark.parametrize("zone", [None, "UTC"], ids=["zoneless column", "zoned column"])
def test_timestamps_in_rules_in_lenient_spark_and_in_snowflake(in_spark, in_duckdb, zone):
    trees, rows, expected = timestamp_case("timestamp", zone)
    rules = [f"if({NodeRules(tree).sql(1)}, 1, 2)" for tree in trees]
    assert in_spark(rows, rules, {"spark.sql.ansi.enabled": "false"}) == expected
    translated = [sqlglot.transpile(to_sql(tree, "snowflake", "leaf"), "snowflake", "duckdb")[0] for tree in trees]
    assert in_duckdb(rows, translated) == expected


def timestamp_case(trained, zone):
    """Stumps, rows and leaves around 02:30 on a day when the engines' zone, New York, skips that hour."""
    cut = datetime(2024, 3, 10, 2, 30)
    times = [cut + timedelta(hours=hours, microseconds=tick) for hours in range(-6, 7) for tick in (0, 1)]
    cuts = [cut, cut + timedelta(hours=5)]
    trees = [stump(Feature("at", Kind.TIMESTAMP, trained), each) for each in cuts]
    rows = pa.table({"at": pa.array(times, pa.timestamp("us", zone))})
    return trees, rows, [[1 if time <= each else 2 for time in times] for each in cuts]


def test_duckdb_does_not_round_a_threshold_to_a_column_of_seconds(in_duckdb):
    tree = stump(Feature("at", Kind.TIMESTAMP, "timestamp"), datetime(2024, 1, 1, 0, 0, 0, 900_000))
    rows = pa.table({"at": pa.array([datetime(2024, 1, 1), datetime(2024, 1, 1, 0, 0, 1)], pa.timestamp("s"))})
    assert in_duckdb(rows, [to_sql(tree, "duckdb", "leaf")]) == [[1, 2]]


def test_negative_zero_is_zero_in_a_long_spark_list(in_spark):
    tree = stump(Feature("x", Kind.NOMINAL, "double", tuple(map(float, range(40)))), (range(20), range(20, 40)))
    assert in_spark(pa.table({"x": [-0.0, 0.0, 20.0]}), [to_sql(tree, output="leaf")]) == [[1, 1, 2]]


def test_spark_reads_dense_and_sparse_vectors(spark):
    from pyspark.ml.linalg import Vectors

    tree, rows = random_tree(2, 5, columns=SLOTS), slot_rows(0)
    vectors = [
        Vectors.dense(values) if i % 2 else Vectors.sparse(3, {slot: v for slot, v in enumerate(values) if v != 0})
        for i, values in enumerate(rows["v0"].to_pylist())
    ]
    leaves = tree.leaves(rows).tolist()
    frame = spark.createDataFrame([(vector,) for vector in vectors], ["v0"])
    actual = frame.selectExpr(to_sql(tree, output="leaf"), f"({NodeRules(tree).sql(leaves[0])}) IS TRUE").collect()
    assert [tuple(row) for row in actual] == [(leaf, leaf == leaves[0]) for leaf in leaves]


@pytest.mark.parametrize("dialect", ["duckdb", "postgresql"])
def test_other_engines_read_a_vector_as_an_array(request, dialect):
    tree, rows = random_tree(2, 8, columns=SLOTS), slot_rows(0)
    run = request.getfixturevalue(f"in_{dialect}")
    assert run(rows, [to_sql(tree, dialect, "leaf")]) == [tree.leaves(rows).tolist()]


@pytest.mark.parametrize("dialect", ["snowflake", "bigquery"])
def test_warehouse_sql_agrees_once_translated(in_duckdb, dialect):
    # The translation narrows BigQuery's decimals and splits names at dots, and DuckDB's NaN is not BigQuery's.
    unlike = ("float", "bigint", "decimal(38,10)", "decimal(38,0)") if dialect == "bigquery" else ()
    columns = [
        (feature, kind, [value for value in values if value == value or dialect != "bigquery"], cuts)
        for feature, kind, values, cuts in ALL_COLUMNS
        if feature.dtype not in unlike
    ]
    trees, rows = variety(10, columns), random_rows(2, 300, columns)
    translated = [sqlglot.transpile(to_sql(tree, dialect, "leaf"), dialect, "duckdb")[0] for tree in trees]
    assert in_duckdb(rows, translated) == [tree.leaves(rows).tolist() for tree in trees]


@pytest.mark.parametrize("dialect", ["snowflake", "bigquery"])
def test_warehouse_text_is_read_back_whole(dialect):
    for text in (*TEXTS, *ODD_TEXTS):
        assert sqlglot.parse_one(DIALECTS[dialect].text(text), dialect) == exp.Literal.string(text)


def test_nan_fails_every_comparison_in_bigquery():
    write = SqlConditions([X], DIALECTS["bigquery"], {0: "x"}).is_in
    assert write(0, ValueSet(-1, False, low=1.0)).text == "x > 1.0"
    assert write(0, ValueSet(-1, True, low=1.0)).text == "x > 1.0 OR x IS NULL OR IS_NAN(x)"
    assert write(0, ValueSet(-1, False)).text == "x IS NOT NULL AND NOT IS_NAN(x)"


@pytest.mark.parametrize(
    ("feature", "threshold", "dialect", "constant"),
    [
        (Feature("x", Kind.EXACT, "bigint"), Decimal("9007199254740992.5"), "bigquery", "NUMERIC '9007199254740992.5'"),
        (Feature("x", Kind.EXACT, "decimal(20,10)"), Decimal("5e-11"), "bigquery", "BIGNUMERIC '0.00000000005'"),
        (X, -math.inf, "bigquery", "CAST('-inf' AS FLOAT64)"),
        (X, 1e-300, "snowflake", "'1e-300'::DOUBLE"),
        (
            Feature("x", Kind.TIMESTAMP, "timestamp_ntz"),
            datetime(2020, 1, 2),
            "bigquery",
            "DATETIME '2020-01-02 00:00:00'",
        ),
    ],
)
def test_warehouse_constants_keep_their_type(feature, threshold, dialect, constant):
    assert f" <= {constant} THEN" in to_sql(stump(feature, threshold), dialect)


def test_only_needed_tests_are_written():
    tree = shaped([1, -1, 3, -1, -1], [X], [(0, 1.0, LEFT), (0, 2.0, LEFT)])
    assert to_sql(stump(X, 1.5), output="leaf", compact=True) == "CASE WHEN `x` <= 1.5D THEN 1 ELSE 2 END"
    assert to_sql(tree, output="leaf").count("isnan") == 1
    assert "NULL" not in to_sql(tree, output="leaf")


def test_leaves_with_one_result_merge():
    tree = random_tree(3)
    assert to_sql(replace(tree, label=tree.label * 0)) == "('no' /* The predicted class of y */)"


def test_columns_can_be_read_another_way(in_duckdb):
    tree, rows = stump(X, 1.5), pa.table({"cents": [100, 200]})
    expressions = [to_sql(tree, "DuckDB", "leaf", columns={key: "(cents / 100)"}) for key in ("x", 0)]
    assert in_duckdb(rows, expressions) == [[1, 2], [1, 2]]


def test_any_class_has_a_probability(in_duckdb):
    tree = random_tree(4, classes=(0, 1, 2))
    actual = in_duckdb(ROWS, [to_sql(tree, "duckdb", "probability", name) for name in (0, 1.0, "2")])
    assert actual == tree.predictProbability(ROWS).T.tolist()


def two_columns(first, second):
    return shaped([1, -1, 3, -1, -1], [replace(X, name=first), replace(X, name=second)], [(0, 1.0, 0), (1, 1.0, 0)])


@pytest.mark.parametrize(
    ("tree", "arguments", "message"),
    [
        (random_tree(0), {"dialect": "duck"}, "Did you mean 'duckdb'"),
        (random_tree(0), {"output": "leaves"}, "must be one of prediction, probability, leaf"),
        (random_tree(0), {"output": "probability", "of": "yess"}, "Did you mean 'yes'"),
        (random_tree(0), {"of": "yes"}, "Use output='probability'"),
        (random_tree(0), {"columns": {"dya": "d"}}, "Did you mean 'day'"),
        (random_tree(0, classes=()), {"output": "probability"}, "regression has no probabilities"),
        (two_columns("age", "Age"), {"dialect": "duckdb"}, "cannot tell column 'Age' from 'age'"),
        (two_columns("n" * 63 + "a", "n" * 63 + "b"), {"dialect": "postgres"}, "cannot tell column"),
        (stump(Feature("x", Kind.NOMINAL, "string", ("\0", "a")), ([0], [1])), {"dialect": "postgresql"}, "NUL"),
        (stump(Feature("x", Kind.NOMINAL, "string", ("a" * 2**20, "b")), ([0], [1])), {"dialect": "bigquery"}, "prune"),
    ],
)
def test_refusals_say_why(tree, arguments, message):
    with pytest.raises(SparkCartError, match=message):
        to_sql(tree, **arguments)

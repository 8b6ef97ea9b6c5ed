"""The standard dialect, in two engines that have no dialect's help."""

import math
from datetime import date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pytest

from sparkcart.errors import SparkCartError
from sparkcart.export.sql import to_sql
from sparkcart.tree.routing import LEFT, RIGHT
from sparkcart.tree.schema import Feature, Kind
from tests.export.test_sql import timestamp_case, two_columns
from tests.export.trees import ALL_COLUMNS, many_levels, staircase, stump, variety
from tests.ml.made_models import bushy_tree
from tests.random_trees import random_rows

FINITE_LEVELS = [column for column in ALL_COLUMNS if math.inf not in column[0].levels]
WITHOUT_WIDE_DECIMALS = [column for column in FINITE_LEVELS if not column[0].dtype.startswith("decimal(38")]


@pytest.fixture(params=["sqlite", "postgresql"])
def run(request):
    return request.getfixturevalue(f"in_{request.param}")


@pytest.mark.parametrize(
    ("engine", "columns"),
    [("sqlite", WITHOUT_WIDE_DECIMALS), ("postgresql", FINITE_LEVELS)],
    ids=["sqlite", "postgresql"],
)
def test_leaves_and_predictions_agree(request, engine, columns):
    run = request.getfixturevalue(f"in_{engine}")
    trees, rows = variety(40, columns), random_rows(1, 400, columns)
    assert run(rows, [to_sql(tree, "ansi", "leaf") for tree in trees]) == [t.leaves(rows).tolist() for t in trees]
    assert run(rows, [to_sql(tree, "ansi") for tree in trees]) == [t.predict(rows).tolist() for t in trees]


def test_deep_bushy_and_many_levelled_trees_run(run):
    values = [step / 500 for step in range(500)]
    bushy = bushy_tree(5000, 1), pa.table({"x0": values})
    for tree, rows in (staircase(1200), many_levels(21_000, 3), bushy):
        assert run(rows, [to_sql(tree, "ansi", "leaf")]) == [tree.leaves(rows).tolist()]


def test_nan_is_missing_and_infinity_is_not(run):
    rows = pa.table({"x": [math.nan, None, math.inf, -math.inf, 0.0]})
    feature = Feature("x", Kind.FLOAT, "double")
    trees = [stump(feature, cut, side) for cut in (1.0, -math.inf) for side in (LEFT, RIGHT)]
    expected = [[1, 1, 2, 1, 1], [2, 2, 2, 1, 1], [1, 1, 2, 1, 2], [2, 2, 2, 1, 2]]
    assert run(rows, [to_sql(tree, "ansi", "leaf") for tree in trees]) == expected


def test_wide_integers_and_float_levels_are_told_apart(run):
    wide = stump(Feature("n", Kind.EXACT, "bigint"), Decimal(f"{2**60 + 1}.5"))
    levels = pa.array([0.1, 0.2, 0.1], pa.float32())
    rate = stump(Feature("rate", Kind.NOMINAL, "float", tuple(levels.to_pylist()[:2])), ([0], [1]))
    rows = pa.table({"n": [2**60, 2**60 + 1, 2**60 + 2], "rate": levels})
    assert run(rows, [to_sql(tree, "ansi", "leaf") for tree in (wide, rate)]) == [[1, 1, 2], [1, 2, 1]]


@pytest.mark.parametrize("zone", [None, "UTC"], ids=["zoneless column", "zoned column"])
def test_timestamps_ignore_the_sessions_zone(run, zone):
    trees, rows, expected = timestamp_case("timestamp", zone)
    assert run(rows, [to_sql(tree, "ansi", "leaf") for tree in trees]) == expected


def test_sqlite_may_hold_dates_and_times_with_trailing_zeros(in_sqlite):
    trees, rows, expected = timestamp_case("timestamp_ntz", None)
    expressions = [to_sql(tree, "ansi", "leaf") for tree in trees]
    assert in_sqlite(rows, expressions, spell=lambda moment: moment.isoformat(" ", "microseconds")) == expected

    expression = to_sql(stump(Feature("day", Kind.DATE, "date"), date(2020, 2, 29)), "ansi", "leaf")
    days = pa.table({"day": [date(2020, 2, 29), date(2020, 3, 1)]})
    assert in_sqlite(days, [expression], spell=lambda day: str(datetime.combine(day, time()))) == [[1, 2]]


@pytest.mark.parametrize(
    ("tree", "message"),
    [
        (stump(Feature("x", Kind.NOMINAL, "double", (math.inf, 1.0)), ([0], [1])), "inf as a level"),
        (stump(Feature("x", Kind.NOMINAL, "string", ("\0", "a")), ([0], [1])), "NUL"),
        (two_columns("age", "Age"), "cannot tell column"),
    ],
)
def test_what_the_standard_cannot_say_is_refused(tree, message):
    with pytest.raises(SparkCartError, match=message):
        to_sql(tree, "ansi")

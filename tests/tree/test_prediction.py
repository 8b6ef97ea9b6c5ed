from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from sparkcart import SparkCartError
from sparkcart.tree.prediction import refuse_unseen_levels
from sparkcart.tree.schema import Feature, Kind
from tests.fits import fit_table
from tests.ml.made_models import bushy_tree, on_vector
from tests.random_trees import plain_leaf, random_rows, random_tree


@pytest.mark.parametrize("surrogates", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_rows_reach_the_leaf_that_a_plain_reading_of_the_splits_gives(seed, surrogates):
    tree, rows = random_tree(seed, splits=seed * 3, surrogates=surrogates), random_rows(seed)
    assert tree.leaves(rows).tolist() == [plain_leaf(tree, row) for row in rows.to_pylist()]


def stump(values):
    table = pa.table({"x": values, "label": ["low", "high"]})
    return fit_table(table, pruning="none", minInstancesPerNode=1).tree


@pytest.mark.parametrize(
    ("trained", "scored"),
    [
        ([23, 24], pa.array([23.5, 23.6])),
        ([23, 24], pa.array([Decimal("23.50"), Decimal("23.51")])),
        ([2**53, 2**53 + 1], pa.array([2**53, 2**64 - 1], pa.uint64())),
        ([2**53, 2**53 + 1], pa.array([Decimal(2**53), Decimal(2**53 + 1)], pa.decimal128(38, 4))),
        ([Decimal("0.10"), Decimal("0.20")], pa.array([0.15, 0.16])),
        ([0.5, 1.5], pa.array([1, 2], pa.int8())),
        (["a", "b"], pa.array(["a", "b"]).dictionary_encode()),
    ],
)
def test_a_column_may_have_another_type_than_in_training(trained, scored):
    assert stump(trained).predict(pa.table({"X": scored})).tolist() == ["low", "high"]


def test_pandas_nulls_are_missing_and_big_integers_stay_exact():
    table = pd.DataFrame({"x": pd.array([2**53, 2**53 + 1, None], "Int64")})
    assert stump([2**53, 2**53 + 1]).predict(table).tolist() == ["low", "high", "low"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pa.table({"y": [1]}), "'x', but the table has no such column"),
        (pa.table({"x": ["1"]}), "was bigint"),
        ([1], "list"),
    ],
)
def test_a_table_that_cannot_be_scored_is_named(table, message):
    with pytest.raises(SparkCartError, match=message):
        stump([1, 2]).predict(table)


def cut_at(threshold, kind, dtype):
    """A stump whose leaves are 1, up to the threshold, and 2."""
    return random_tree(0, 1, columns=[(Feature("at", kind, dtype), None, [], [threshold])])


NOON = datetime(2024, 3, 10, 12)
TOKYO_CLOCK = pd.DataFrame({"at": pd.to_datetime(["2024-03-10 21:00", "2024-03-10 21:01"])})
INSTANTS = pd.DataFrame({"at": pd.to_datetime(["2024-03-10 03:00", "2024-03-10 03:01"], utc=True)})


@pytest.mark.parametrize(
    ("tree", "table"),
    [
        (cut_at(NOON, Kind.TIMESTAMP, "timestamp"), TOKYO_CLOCK),
        (cut_at(NOON, Kind.TIMESTAMP, "timestamp_ntz"), INSTANTS),
        (cut_at(date(2024, 3, 10), Kind.DATE, "date"), INSTANTS + timedelta(hours=11, minutes=59)),
    ],
)
def test_a_time_zone_is_given_and_never_guessed(tree, table):
    assert tree.leaves(table, timeZone="Asia/Tokyo").tolist() == [1, 2]
    assert tree.leaves(table, timeZone="+09:00").tolist() == [1, 2]
    with pytest.raises(SparkCartError, match=r"'at'.*timeZone="):
        tree.predict(table)
    with pytest.raises(SparkCartError, match="timeZone='Asia/Nowhere'"):
        tree.predict(table, timeZone="Asia/Nowhere")


def test_a_column_with_a_zone_needs_no_other():
    table = TOKYO_CLOCK.assign(at=TOKYO_CLOCK["at"].dt.tz_localize("Asia/Tokyo"))
    assert cut_at(NOON, Kind.TIMESTAMP, "timestamp").leaves(table, timeZone="Europe/Paris").tolist() == [1, 2]


def test_an_hour_that_came_twice_is_refused_only_where_it_matters():
    table = pa.table({"at": [datetime(2024, 10, 27, 1, 30), None]})
    assert cut_at(NOON, Kind.TIMESTAMP, "timestamp").leaves(table, timeZone="Europe/London")[0] == 2
    with pytest.raises(SparkCartError, match="came twice"):
        cut_at(datetime(2024, 10, 27, 1), Kind.TIMESTAMP, "timestamp").leaves(table, timeZone="Europe/London")


def level_stump(dtype, levels):
    return random_tree(0, 1, columns=[(Feature("x", Kind.NOMINAL, dtype, levels), None, [], [])])


def test_a_double_matches_its_level_or_that_levels_float_and_nothing_nearer():
    tree = level_stump("double", (0.1, 2.0**24 + 1))
    refuse_unseen_levels(tree, {0: pa.array([0.1, float(np.float32(0.1)), 2.0**24 + 1, None])})
    for near in (0.1 + 1e-12, 2.0**24):
        with pytest.raises(SparkCartError, match="never saw"):
            refuse_unseen_levels(tree, {0: pa.array([near])})


def test_floats_that_cannot_tell_the_levels_apart_are_refused():
    with pytest.raises(SparkCartError, match="cannot tell apart"):
        level_stump("double", (0.3, 0.1 + 0.2)).predict(pa.table({"x": pa.array([0.3], pa.float32())}))


def test_text_that_is_not_utf8_is_named():
    table = pd.DataFrame({"x": pd.Series([b"caf\xe9".decode(errors="surrogateescape")], dtype=object)})
    with pytest.raises(SparkCartError, match="'x' holds text that is not UTF-8"):
        level_stump("string", ("a", "b")).predict(table)


@pytest.mark.parametrize("kind", [pa.list_(pa.float32()), pa.large_list(pa.float64()), pa.list_(pa.float64(), 4)])
def test_lists_are_read_as_vectors(kind):
    plain, lists = bushy_tree(16), [[0.0] * 4, [0.5, None, 0.75, 0.25], None, [1.0, 0.25, 0.0, 0.875]]
    expected = [plain_leaf(plain, {f"x{i}": row and row[i] for i in range(4)}) for row in lists[1:]]
    assert on_vector(plain).leaves(pa.table({"FEATURES": pa.array(lists, kind)}).slice(1)).tolist() == expected


@pytest.mark.parametrize(("cell", "words"), [([0.0] * 5, "of 4 values.*one of 5"), (["a"] * 4, "was a vector")])
def test_other_lists_are_refused(cell, words):
    with pytest.raises(SparkCartError, match=words):
        on_vector(bushy_tree(16)).predict(pa.table({"features": [cell]}))


def test_one_error_names_every_column_that_the_table_lacks():
    with pytest.raises(SparkCartError, match=r"lacks 3 columns.*'x0', 'x2', 'x3'.*For 'x0': Did you mean 'x_0'"):
        bushy_tree(32).predict(pa.table({"x_0": [1.0], "x1": [1.0]}))

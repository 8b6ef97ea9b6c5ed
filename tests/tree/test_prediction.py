from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest

from sparkcart import SparkCartError
from tests.fits import fit_table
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

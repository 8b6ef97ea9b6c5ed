"""Codes that mean missing, in `Tree.predict` and in a saved tree."""

from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from sparkcart import SparkCartError, Tree
from sparkcart.tree.missing_codes import is_missing_code
from sparkcart.tree.schema import Feature, Kind
from tests.ml.made_models import made_model
from tests.random_trees import CODED_COLUMNS, plain_leaf, random_rows, random_tree
from tests.tree.test_serialization import assert_same_tree


@pytest.mark.parametrize("seed", range(8))
def test_a_saved_tree_sends_a_code_where_it_sends_a_null(seed):
    made, rows = (
        random_tree(seed, 30, surrogates=seed % 2, columns=CODED_COLUMNS),
        random_rows(seed, 300, CODED_COLUMNS),
    )
    tree = Tree.fromJSON(made.toJSON())
    assert_same_tree(tree, made)
    expected = [plain_leaf(tree, row) for row in rows.to_pylist()]
    assert tree.leaves(rows).tolist() == expected
    assert [made_model(tree).predictLeaf(row) for row in rows.to_pylist()[:10]] == expected[:10]


@pytest.mark.parametrize(
    ("kind", "dtype", "codes", "values"),
    [
        (Kind.EXACT, "int", (-999,), pa.array([-999.0, -999.5, None])),
        (Kind.EXACT, "int", (-999, 7), pa.array([7, 25, None], pa.uint8())),
        (Kind.EXACT, "int", (-999, 10**9), pa.array([Decimal("-999.00"), Decimal("-999.01"), None])),
        (Kind.EXACT, "bigint", (2**53 + 1,), pa.array([2**53 + 1, 2**53, None])),
        (Kind.EXACT, "decimal(38,0)", (Decimal(10**37 + 1),), pa.array([Decimal(10**37 + 1), Decimal(10**37), None])),
        (Kind.EXACT, "decimal(9,2)", (Decimal("-1.00"), Decimal("2.50")), pa.array([-1, 2, None])),
        (Kind.FLOAT, "double", (-999.0,), pa.array([-999, 999, None])),
        (Kind.FLOAT, "double", (-99.9,), pa.array([Decimal("-99.90"), Decimal("-99.91"), None])),
        (Kind.FLOAT, "double", (-99.9,), pa.array([float(np.float32(-99.9)), -99.9000001, np.nan])),
        (Kind.FLOAT, "double", (99999999.0,), pa.array([99999999.0, 9e7, None], pa.float32())),
        (Kind.FLOAT, "float", (1e8,), pa.array([99999999.0, 1e300, None])),
        (Kind.DATE, "date", (date(1900, 1, 1),), pa.array([datetime(1900, 1, 1, 9), datetime(1900, 1, 2), None])),
        (Kind.TIMESTAMP, "timestamp", (datetime(1970, 1, 1),), pa.array([0, 1, None], pa.timestamp("s", "Asia/Tokyo"))),
        (Kind.NOMINAL, "string", ("?",), pa.array(["?", "??", None], pa.large_string())),
    ],
)
def test_a_code_is_found_in_a_column_of_another_type(kind, dtype, codes, values):
    assert is_missing_code(Feature("x", kind, dtype, missing_values=codes), values).tolist() == [True, False, False]


def test_a_code_is_not_an_unseen_level():
    column = next(column for column in CODED_COLUMNS if column[0].name == "job")
    model = made_model(random_tree(0, 1, columns=[column]), unseenLevels="error")
    assert model.predictLeaf({"job": "n'a"}) == model.predictLeaf({"job": None})


@pytest.mark.parametrize("codes", [("-999",), (float("nan"),), (True,), (date(2020, 1, 1),)])
def test_saved_codes_of_another_type_are_refused(codes):
    tree = replace(random_tree(0, 0), features=(Feature("x", Kind.FLOAT, "double", missing_values=codes),))
    with pytest.raises(SparkCartError, match="missing values of 'x'"):
        Tree.fromJSON(tree.toJSON())

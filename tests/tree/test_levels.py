from decimal import Decimal

import numpy as np
import pytest

from sparkcart.tree.levels import match_level, parse_level


@pytest.mark.parametrize(
    ("given", "dtype", "expected"),
    [
        (1.0, "string", "1"),
        (True, "string", "true"),
        (None, "string", None),
        ("False", "boolean", False),
        (1, "boolean", True),
        (2, "boolean", None),
        ("true", "int", 1),
        ("9007199254740993", "bigint", 2**53 + 1),
        (2.5, "int", None),
        ("0.1", "float", float(np.float32(0.1))),
        (0.1, "decimal(3,2)", Decimal("0.1")),
        ("nan", "double", None),
        ("low", "double", None),
    ],
)
def test_a_level_takes_its_columns_type(given, dtype, expected):
    assert repr(parse_level(given, dtype)) == repr(expected)


def test_a_level_is_matched_by_value_name_or_spelling():
    levels, names = (0.0, 1.0, 2.0), ("2", "b", "c")
    assert [match_level(given, levels, "double", names) for given in (2, "2", "b", "1.0", "d")] == [2, 0, 1, 1, None]
    assert match_level(0.1, (0.0, float(np.float32(0.1))), "float") == 1

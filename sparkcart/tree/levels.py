"""Reading a category or a class that a user has written, as in a setting, as a value of its column."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from sparkcart.tree.schema import Level, spelling

_TRUTH_VALUES = {"false": "0", "true": "1"}


def parse_level(given: Any, dtype: str) -> Level | None:
    """`given` as a column of this Spark type holds it, or None if it cannot.

    Text may spell a number or a boolean, and the reverse.
    """
    if given is None:
        return None
    text = spelling(given)
    if dtype == "string":
        return text
    try:
        number = Decimal(_TRUTH_VALUES.get(text.lower(), text))
    except ArithmeticError:
        return None
    if not number.is_finite():
        return None
    if dtype == "boolean":
        return bool(number) if number in (0, 1) else None
    if dtype == "float":
        return float(np.float32(number))
    if dtype == "double":
        return float(number)
    if dtype.startswith("decimal"):
        return number
    return int(number) if number == number.to_integral_value() else None


def match_level(given: Any, levels: Sequence[Level], dtype: str, names: Sequence[str] = ()) -> int | None:
    """The position of the level that `given` means, or None. `names` are what an indexer calls the levels."""
    if given in levels:
        return levels.index(given)
    if spelling(given) in names:
        return names.index(spelling(given))
    level = parse_level(given, dtype)
    return levels.index(level) if level in levels else None

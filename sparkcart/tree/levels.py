"""Which category or class a value means, when it is written in a setting or has another type than its column."""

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


def float_aliases(levels: Sequence[Level]) -> dict[float, int]:
    """Other doubles that stand for these levels, each with its level's position.

    A float that was widened on its way, as by a VectorAssembler or a collected Row, turns 0.1 into
    0.10000000149011612. Either may be the level. Whole numbers get no alias, as near ones are distinct codes.
    """
    doubles = [float(level) for level in levels]
    claims: dict[float, list[int]] = {}
    for position, level in enumerate(doubles):
        if not level.is_integer():
            narrowed = np.float32(level)
            alias = float(str(narrowed)) if float(narrowed) == level else float(narrowed)
            claims.setdefault(alias, []).append(position)
    taken = set(doubles)
    return {alias: owners[0] for alias, owners in claims.items() if len(owners) == 1 and alias not in taken}

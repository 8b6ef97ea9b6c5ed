"""Fractional levels, such as 0.1, that are one number as a float and another as a double.

A value matches a level if the two are equal as the narrower of their types. An export is written before the scored
column's type is known, so it must allow for both: a double level is listed with its alias, and a float level is
compared with the value rounded to a float or, where an engine cannot round, with the range that rounds to it.
"""

import math
from functools import lru_cache

import numpy as np

from sparkcart.tree.levels import float_aliases
from sparkcart.tree.schema import Feature, Level

_PAST_LARGEST_FLOAT = 2.0**128  # where the next float would lie, if there were one


def level_aliases(feature: Feature) -> dict[int, float]:
    """By position, the other number that stands for a level of a double column, such as the float 0.1 for 0.1."""
    return _aliases_by_position(feature.levels) if feature.dtype == "double" else {}


@lru_cache(maxsize=256)  # every split on a column asks again
def _aliases_by_position(levels: tuple[Level, ...]) -> dict[int, float]:
    return {position: alias for alias, position in float_aliases(levels).items()}


def rounding_range(level: float) -> tuple[float, float]:
    """The least and the greatest double that round to this float."""
    if math.isinf(level):
        return level, level
    return _last_to_round_to(level, -math.inf), _last_to_round_to(level, math.inf)


def _last_to_round_to(level: float, direction: float) -> float:
    with np.errstate(over="ignore"):
        neighbour = float(np.nextafter(np.float32(level), np.float32(direction)))
    if math.isinf(neighbour):
        neighbour = math.copysign(_PAST_LARGEST_FLOAT, direction)
    halfway = (level + neighbour) / 2
    return halfway if _as_float(halfway) == level else math.nextafter(halfway, level)  # a tie goes to the even one


def _as_float(value: float) -> float:
    with np.errstate(over="ignore"):
        return float(np.float32(value))

"""Fractional levels, such as 0.1, that are one number as a float and another as a double.

A value matches a level if the two are equal as the narrower of their types. An export is written before the scored
column's type is known, so it must allow for both.
"""

import math
from functools import lru_cache

import numpy as np

from sparkcart.tree.schema import Feature

_PAST_LARGEST_FLOAT = 2.0**128  # where the next float would lie, if there were one


def float_forms(feature: Feature) -> dict[int, float]:
    """By position, what a float column holds in place of each double level that it cannot hold exactly.

    If several levels round to one float, it stands for the level that equals it, or else for the first.
    """
    return _float_forms(feature.levels) if feature.dtype == "double" else {}


@lru_cache(maxsize=256)  # every split on a column asks again
def _float_forms(levels: tuple[float, ...]) -> dict[int, float]:
    taken = set(levels)
    forms = {}
    for position, level in enumerate(levels):
        form = _as_float(float(level))
        if form not in taken:
            taken.add(form)
            forms[position] = form
    return forms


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

"""Codes that mean missing: those that `missingValues` declares, and those that a column seems to hold undeclared."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from sparkcart.data.plan import ReadPlan
from sparkcart.data.thresholds import KeyScale, parse_moment
from sparkcart.errors import SparkCartError
from sparkcart.names import Names
from sparkcart.tree.keys import key_floats
from sparkcart.tree.levels import match_level, parse_level
from sparkcart.tree.routing import MISSING
from sparkcart.tree.schema import Feature, Kind, MissingValue, spelling

_LEAST_SHARE, _LEAST_ROWS = 0.005, 5  # of a frequent value
_MOST_CODES = 5  # at one end of a column
_LEAST_OTHER_VALUES = 5


def with_missing_values(plan: ReadPlan, declared: dict[str, list[Any]], table_columns: Iterable[str]) -> ReadPlan:
    """A column of the table that is no input needs no codes. A vector's name stands for all its slots."""
    inputs, input_names = list(plan.inputs), Names(column.feature.name for column in plan.inputs)
    vector_names, table_names = Names(column.feature.vector or "" for column in plan.inputs), Names(table_columns)
    for name, codes in declared.items():
        positions = input_names.matches(name) or vector_names.matches(name)
        if not positions:
            table_names.position(name, "missingValues")  # raises if the table lacks it
        for position in positions:
            feature = inputs[position].feature
            values = dict.fromkeys([*feature.missing_values, *(_parsed(feature, code) for code in codes)])
            inputs[position] = replace(inputs[position], feature=replace(feature, missing_values=tuple(values)))
    return replace(plan, inputs=tuple(inputs))


def suspect_code(scale: KeyScale, sample: np.ndarray, copies: np.ndarray) -> tuple[float, float] | None:
    """A frequent value far outside the rest of a numeric column, with its share of the sampled rows."""
    if scale.feature.kind not in (Kind.FLOAT, Kind.EXACT):
        return None
    rising = np.sort(sample[sample != MISSING])
    keys = rising[np.diff(rising, prepend=MISSING) != 0]
    values = key_floats(keys) if scale.feature.kind is Kind.FLOAT else keys / 10**scale.digits
    for inward in (slice(None), slice(None, None, -1)):
        for count in range(1, min(_MOST_CODES, len(keys) - _LEAST_OTHER_VALUES) + 1):
            rows = copies[sample == keys[inward][count - 1]].sum()
            if rows < max(_LEAST_SHARE * copies.sum(), _LEAST_ROWS):
                break
            if _stands_apart(values[inward][count - 1], values[inward][count:]):
                return float(values[inward][count - 1]), float(rows / copies.sum())
    return None


def _stands_apart(value: float, others: np.ndarray) -> bool:
    """`others` run away from the value. Nines, as in -999, need less of a gap; zero is seldom a code."""
    if value == 0 or not np.isfinite(value):
        return False
    is_nines = bool(re.fullmatch(r"-?9{2,}", spelling(abs(float(value)))))
    gap, far = abs(others[0] - value), others[len(others) // 2 if is_nines else -1 - len(others) // 100]
    return gap > abs(far - others[0]) or (is_nines and value < 0 <= others.min())


def _parsed(feature: Feature, code: Any) -> MissingValue:
    value: MissingValue | None = None
    if feature.kind in (Kind.DATE, Kind.TIMESTAMP):
        with suppress(ValueError, TypeError):
            value = parse_moment(code, feature.kind)
    elif (position := match_level(code, feature.levels, feature.dtype, feature.level_names)) is not None:
        value = feature.levels[position]
    else:
        value = parse_level(code, feature.dtype)
    if value is None:
        raise SparkCartError(
            f"missingValues lists {code!r} for {feature.name!r}, which is not a finite {feature.dtype} value. "
            "Nulls and NaN are missing already."
        )
    return value

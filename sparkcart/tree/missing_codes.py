"""Finding the codes that mean missing, such as -999, among a column's values. A code matches as a level would."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkcart.tree.keys import plain_levels
from sparkcart.tree.levels import float_aliases
from sparkcart.tree.schema import Feature, Kind
from sparkcart.tree.tables import doubles


def is_missing_code(feature: Feature, values: pa.Array) -> np.ndarray:
    """(rows,) bool. A null is no code. `values` may have any type that scoring accepts for the feature."""
    codes: Sequence[Any] = feature.missing_values
    if not codes or values.null_count == len(values):
        return np.zeros(len(values), bool)
    if feature.kind in (Kind.DATE, Kind.TIMESTAMP):
        kind = pa.date32() if feature.kind is Kind.DATE else pa.timestamp("us", values.type.tz)
        values, listed = values.cast(kind, safe=False), pa.array(codes, kind)
    elif feature.dtype in ("string", "boolean"):
        values = plain_levels(values)
        listed = pa.array(codes)
    elif pa.types.is_floating(values.type) or feature.dtype in ("float", "double"):
        return _is_float_code(feature, values)
    else:
        listed = _exact_codes(codes, values.type)
    return pc.is_in(values, value_set=listed).to_numpy(zero_copy_only=False)


def codes_as_levels(feature: Feature) -> Feature:
    """The feature with its codes for levels, so that what writes a list of levels can write them."""
    codes: Any = feature.missing_values
    return replace(feature, kind=Kind.NOMINAL, levels=codes, level_names=(), missing_values=())


def coded_levels(feature: Feature) -> list[int]:
    """The positions of the levels that are codes. An indexer's metadata or `ordinalCols` may list one."""
    codes = set(feature.missing_values)
    return [position for position, level in enumerate(feature.levels) if level in codes] if codes else []


def _is_float_code(feature: Feature, values: pa.Array) -> np.ndarray:
    codes = [float(code) for code in codes_as_levels(feature).levels]
    numbers = doubles(values).to_numpy(zero_copy_only=False)
    if feature.dtype != "float" and not pa.types.is_float32(values.type):
        return np.isin(numbers, [*codes, *float_aliases(codes)])
    with np.errstate(over="ignore"):
        return np.isin(numbers.astype(np.float32), np.array(codes, np.float32))


def _exact_codes(codes: Sequence[int | Decimal], kind: pa.DataType) -> pa.Array:
    """Those that a column of this integer or decimal type can hold."""
    held = []
    for code in map(Decimal, codes):
        with suppress(pa.ArrowInvalid):
            held.append(pa.scalar(code).cast(pa.decimal256(76, 38)).cast(kind))
    return pa.array(held, kind)

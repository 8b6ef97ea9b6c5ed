"""Turns the codes of `missingValues` into missing values as a block is read."""

from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkcart.data.plan import PlannedInput
from sparkcart.data.raw_block import Dictionary
from sparkcart.data.thresholds import KeyScale
from sparkcart.tree.routing import MISSING
from sparkcart.tree.schema import Kind


def blank_missing_keys(column: PlannedInput, keys: np.ndarray) -> None:
    codes: tuple[Any, ...] = column.feature.missing_values
    for code in codes:
        is_exact = column.feature.kind is Kind.EXACT
        if not is_exact or (Fraction(code) * 10**column.digits).denominator == 1:  # else no row can hold it
            keys[keys == KeyScale(column.feature, column.digits).cut_at(Decimal(code) if is_exact else code)] = MISSING


def without_missing_values(column: PlannedInput, dictionary: Dictionary) -> Dictionary:
    codes = column.feature.missing_values
    if not codes:
        return dictionary
    if column.feature.dtype == "string":
        is_code = pc.is_in(dictionary.values, pa.array(codes)).to_numpy(zero_copy_only=False)
    else:
        is_code = np.array([value in codes for value in dictionary.values.to_pylist()], bool)
    new_indexes = np.where(is_code, -1, np.cumsum(~is_code) - 1).astype(np.int32)
    return Dictionary(dictionary.values.filter(pa.array(~is_code)), dictionary.look_up(new_indexes, -1))

"""Turns the codes of `missingValues` into missing values as a block is read."""

from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np
import pyarrow as pa

from sparkcart.data.plan import PlannedInput
from sparkcart.data.raw_block import Dictionary
from sparkcart.data.thresholds import KeyScale
from sparkcart.tree.levels import float_aliases
from sparkcart.tree.missing_codes import is_missing_code
from sparkcart.tree.routing import MISSING
from sparkcart.tree.schema import Kind


def blank_missing_keys(column: PlannedInput, keys: np.ndarray) -> None:
    """By the same rule as `is_missing_code`, which scoring applies to values."""
    feature = column.feature
    codes: list[Any] = list(feature.missing_values)
    if not codes:
        return
    if feature.kind is Kind.EXACT:  # no row can hold a code with more digits than the column has
        codes = [Decimal(code) for code in codes if (Fraction(code) * 10**column.digits).denominator == 1]
    elif feature.dtype == "double":
        codes += float_aliases(codes)
    for code in codes:
        keys[keys == KeyScale(feature, column.digits).cut_at(code)] = MISSING


def without_missing_values(column: PlannedInput, dictionary: Dictionary) -> Dictionary:
    if not column.feature.missing_values:
        return dictionary
    is_code = is_missing_code(column.feature, dictionary.values)
    new_indexes = np.where(is_code, -1, np.cumsum(~is_code) - 1).astype(np.int32)
    return Dictionary(dictionary.values.filter(pa.array(~is_code)), dictionary.look_up(new_indexes, -1))

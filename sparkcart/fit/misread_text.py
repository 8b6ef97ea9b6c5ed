"""Refuses text columns that hold numbers or dates. As categories they would lose their order, or pass for identifiers.

Spark reads a CSV column as text if one cell is not a number, and every column unless it is asked to infer types.
"""

import pyarrow as pa
import pyarrow.compute as pc

from sparkcart.data.plan import PlannedInput, ReadPlan
from sparkcart.data.profile import CategoryProfile, Profile
from sparkcart.errors import SparkCartError
from sparkcart.names import Names
from sparkcart.settings import Settings
from sparkcart.tree.schema import Kind

_FEW_VALUES = 12  # a column with no more loses little as categories
_NEARLY_ALL = 0.9
_MOST_STRAY_WORDS = 3
_MOST_LISTED = 10

_NUMBER = r"^\s*[-+]?[$€£]?(\d{1,18}|\d{1,3}([, .]\d{3})+)?([.,]\d+|\.)?([eE][-+]?\d+)?\s*[%€]?\s*$"
_WHOLE_NUMBER = r"^\s*[-+]?\d{1,18}\s*$"
_CODE = r"^\s*0\d"  # a leading zero means that the digits are not an amount
_DATE = r"^\s*\d{4}-\d\d-\d\d"


def refuse_misread_text(plan: ReadPlan, profile: Profile, settings: Settings, left_out: set[int]) -> None:
    """`left_out` are the inputs that are excluded whatever they hold."""
    categorical = Names(settings.categorical_cols)
    is_all_text = all(column.feature.dtype == "string" for column in plan.inputs) and plan.target.dtype == "string"
    misread = []
    for position, categories in profile.categories.items():
        column = plan.inputs[position]
        is_undeclared = column.feature.kind is Kind.NOMINAL and column.feature.name not in categorical
        is_text = column.feature.dtype == "string" and position not in left_out
        if is_undeclared and is_text and (kind := _held_type(column, categories, is_all_text)):
            misread.append((position, column.feature.name, kind))
    if misread:
        _, name, kind = min(misread)
        listed = ", ".join(repr(name) for _, name, _ in sorted(misread)[:_MOST_LISTED])
        more = f" and {len(misread) - _MOST_LISTED} more" if len(misread) > _MOST_LISTED else ""
        raise SparkCartError(
            f"These columns are text, but hold numbers or dates, so they could have no thresholds: {listed}{more}. "
            f"Convert each, as in df.withColumn({name!r}, expr({f'try_cast(`{name}` AS {kind})'!r})), or read the file "
            "with inferSchema=True. If a column's values are codes, list it in categoricalCols."
        )


def _held_type(column: PlannedInput, categories: CategoryProfile, is_all_text: bool) -> str | None:
    values = categories.examples if categories.listed.values is None else categories.listed.values
    is_untyped = is_all_text and column.is_default  # nothing was inferred, so being text was nobody's choice
    if len(values) <= _FEW_VALUES:
        return None
    if is_untyped and _matches(values, _DATE) >= _NEARLY_ALL * len(values):
        return "timestamp"
    numbers = values.filter(pc.and_(pc.match_substring_regex(values, _NUMBER), pc.match_substring_regex(values, r"\d")))
    words = len(values) - len(numbers)
    if words > max((1 - _NEARLY_ALL) * len(values), _MOST_STRAY_WORDS) or _matches(numbers, _CODE):
        return None
    has_fractions = _matches(numbers, _WHOLE_NUMBER) < len(numbers)
    # Whole numbers are often codes that were made text on purpose, unless a stray word explains it.
    return "double" if has_fractions or is_untyped or 0 < words <= _MOST_STRAY_WORDS else None


def _matches(values: pa.Array, pattern: str) -> int:
    return pc.match_substring_regex(values, pattern).true_count

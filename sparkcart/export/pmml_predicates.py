"""Writes sets of values as PMML predicates. As in SQL, one that a missing value leaves unknown acts as false."""

import math
import re
import sys
from collections.abc import Iterable, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple, NoReturn

import numpy as np

from sparkcart.errors import SparkCartError
from sparkcart.export.exact import digits, neighbours
from sparkcart.export.float_levels import level_aliases, rounding_range
from sparkcart.export.value_sets import Route, ValueSet, positions
from sparkcart.export.words import threshold_text
from sparkcart.tree.levels import float_aliases
from sparkcart.tree.missing_codes import codes_as_levels
from sparkcart.tree.schema import Feature, Kind, Level, spelling

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_FITS_AN_ARRAY = re.compile(r'[^\s"\\]+( [^\s"\\]+)*')  # engines differ on escapes and spaces in an Array
_ARRAY_TYPES = {"string": "string", "double": "real"}


class PmmlPredicate(NamedTuple):
    """An XML element."""

    tag: str
    attributes: dict[str, str]
    children: Sequence["PmmlPredicate"] = ()
    text: str | None = None


TRUE, FALSE = PmmlPredicate("True", {}), PmmlPredicate("False", {})


def data_type(feature: Feature) -> str:
    if feature.kind is Kind.DATE:
        return "dateDaysSince[1970]"
    if feature.dtype in ("string", "boolean"):
        return "string"  # PMML4S reads a null in a boolean field as false
    return "float" if feature.dtype == "float" else "double"


def xml_text(text: str) -> str:
    if forbidden := _NOT_XML.search(text):
        raise SparkCartError(
            f"PMML is XML, which cannot hold the character {forbidden[0]!r} in {text!r}. "
            "Remove it and refit, or use toSQL."
        )
    return text


def value_text(value: Level) -> str:
    if isinstance(value, float):
        return repr(value).replace("inf", "Infinity")
    return f"{value:f}" if isinstance(value, Decimal) else xml_text(spelling(value))


def missing_code_texts(feature: Feature) -> list[str]:
    """The feature's missing codes, as its field holds them."""
    if feature.kind in (Kind.DATE, Kind.TIMESTAMP):
        return [repr(_cut(feature, code)) for code in feature.missing_values]
    codes = codes_as_levels(feature)
    texts = _level_texts(codes, list(range(len(codes.levels))))
    if feature.dtype == "float":  # not every engine rounds a double that is given for a float field
        texts += map(value_text, float_aliases(codes.levels))
    return texts


def route_predicate(features: Sequence[Feature], route: Route) -> PmmlPredicate:
    later_steps = FALSE if route else TRUE
    for column, taken, passed in reversed(route):
        if later_steps is not FALSE:
            later_steps = _joined("and", [_is_in(features[column], passed), later_steps])
        later_steps = _joined("or", [_is_in(features[column], taken), later_steps])
    return later_steps


def _joined(operator: str, parts: Iterable[PmmlPredicate]) -> PmmlPredicate:
    neutral = TRUE if operator == "and" else FALSE
    needed: list[PmmlPredicate] = []
    for part in parts:
        if part.tag == "CompoundPredicate" and part.attributes["booleanOperator"] == operator:
            needed += part.children
        elif part is not neutral:
            needed.append(part)
    if len(needed) < 2:
        return needed[0] if needed else neutral
    return PmmlPredicate("CompoundPredicate", {"booleanOperator": operator}, needed)


def _simple(feature: Feature, operator: str, **value: str) -> PmmlPredicate:
    return PmmlPredicate("SimplePredicate", {"field": feature.name, "operator": operator, **value})


def _is_in(feature: Feature, values: ValueSet) -> PmmlPredicate:
    if not values.members:
        present = FALSE
    elif values.has_every_value(feature):
        present = _simple(feature, "isNotMissing")
    elif feature.has_levels and feature.dtype == "float":
        present = _float_level_test(feature, values)
    elif feature.has_levels:
        present = _level_test(feature, values)
    else:
        bounds = ((False, values.low), (True, values.high))
        present = _joined("and", [_bound(feature, at, is_below) for is_below, at in bounds if at is not None])
    return _joined("or", [present, _simple(feature, "isMissing")]) if values.missing else present


def _level_test(feature: Feature, values: ValueSet) -> PmmlPredicate:
    """A set that holds unseen levels is written as the negation of the list of levels outside it."""
    is_negated, field_type = values.has_unseen, data_type(feature)
    in_array: list[str] = []
    alone: list[str] = []
    for text in _level_texts(feature, positions(values.listed)):
        (in_array if field_type in _ARRAY_TYPES and _FITS_AN_ARRAY.fullmatch(text) else alone).append(text)

    parts = []
    if len(in_array) > 1:
        content = " ".join([f'"{text}"' for text in in_array] if field_type == "string" else in_array)
        array = PmmlPredicate("Array", {"n": str(len(in_array)), "type": _ARRAY_TYPES[field_type]}, text=content)
        attributes = {"field": feature.name, "booleanOperator": "isNotIn" if is_negated else "isIn"}
        parts.append(PmmlPredicate("SimpleSetPredicate", attributes, [array]))
    else:
        alone += in_array
    parts += [_simple(feature, "notEqual" if is_negated else "equal", value=text) for text in alone]
    return _joined("and" if is_negated else "or", parts)


def _float_level_test(feature: Feature, values: ValueSet) -> PmmlPredicate:
    """Not every engine rounds a double that is given for a float field, so a level is written as a range."""
    tests = []
    for position in positions(values.listed):
        low, high = map(value_text, rounding_range(float(feature.levels[position])))
        if values.has_unseen:
            outside = [_simple(feature, "lessThan", value=low), _simple(feature, "greaterThan", value=high)]
            tests.append(_joined("or", outside))
        else:
            inside = [_simple(feature, "greaterOrEqual", value=low), _simple(feature, "lessOrEqual", value=high)]
            tests.append(_joined("and", inside))
    return _joined("and" if values.has_unseen else "or", tests)


def _level_texts(feature: Feature, listed: list[int]) -> list[str]:
    levels = [feature.levels[position] for position in listed]
    for level in levels:
        if isinstance(level, int | Decimal) and len({float(level), *map(float, _adjacent_values(feature, level))}) < 3:
            _refuse_rounding(feature, str(level))
    aliases = level_aliases(feature)  # an engine widens a float that is given for a double field
    levels += [aliases[position] for position in listed if position in aliases]
    return list(map(value_text, levels))


def _adjacent_values(feature: Feature, level: int | Decimal) -> tuple[Fraction, Fraction]:
    step = Fraction(1, 10 ** digits(feature)[1])
    return Fraction(level) - step, Fraction(level) + step


def _bound(feature: Feature, threshold: Any, is_below: bool) -> PmmlPredicate:
    cut = _cut(feature, threshold)
    if cut == -math.inf:  # engines do not agree on how to spell it
        return _simple(feature, "lessThan" if is_below else "greaterOrEqual", value=repr(_least_finite(feature)))
    return _simple(feature, "lessOrEqual" if is_below else "greaterThan", value=repr(cut))


def _least_finite(feature: Feature) -> float:
    return float(np.finfo(np.float32).min) if feature.dtype == "float" else -sys.float_info.max


def _cut(feature: Feature, threshold: Any) -> float:
    """The number that divides the field's values as the threshold divides the column's."""
    if feature.kind is Kind.FLOAT:
        if feature.dtype != "float":
            return float(threshold)
        nearest = np.float32(threshold)  # an engine would round it, perhaps up to the next value
        return float(nearest if float(nearest) <= threshold else np.nextafter(nearest, np.float32(-math.inf)))
    if feature.kind is Kind.DATE:
        return (threshold - date(1970, 1, 1)).days
    if feature.kind is Kind.TIMESTAMP:
        cut = Decimal((threshold - datetime(1970, 1, 1)) // timedelta(microseconds=1)).scaleb(-6)
        low, high = cut, cut + Decimal("1e-6")
    else:
        cut, (low, high) = threshold, neighbours(feature, threshold)
    if float(low) == float(high):
        _refuse_rounding(feature, threshold_text(feature, threshold))
    return float(cut) if float(cut) < float(high) else float(low)


def _refuse_rounding(feature: Feature, near: str) -> NoReturn:
    raise SparkCartError(
        f"PMML engines compare numbers as doubles, which cannot tell apart the values of column {feature.name!r} "
        f"({feature.dtype}) near {near}. Cast the column to double (or string, for codes) and refit, or use toSQL."
    )

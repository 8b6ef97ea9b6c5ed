"""Sets of values as PMML predicates. As in SQL, one that a missing value leaves unknown acts as false."""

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
from sparkcart.export.values import Route, ValueSet, positions
from sparkcart.export.words import threshold_text
from sparkcart.tree.schema import Feature, Kind, Level, spelling

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_FITS_AN_ARRAY = re.compile(r'[^\s"\\]+( [^\s"\\]+)*')  # engines differ on escapes and spaces in an Array
_ARRAY_TYPES = {"string": "string", "float": "real", "double": "real"}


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
    if found := _NOT_XML.search(text):
        raise SparkCartError(
            f"PMML is XML, which cannot hold the character {found[0]!r} in {text!r}. Remove it and refit, or use toSQL."
        )
    return text


def value_text(value: Level) -> str:
    if isinstance(value, float):
        return repr(value).replace("inf", "Infinity")
    return f"{value:f}" if isinstance(value, Decimal) else xml_text(spelling(value))


def route_predicate(features: Sequence[Feature], route: Route) -> PmmlPredicate:
    rest = FALSE if route else TRUE
    for column, taken, passed in reversed(route):
        if rest is not FALSE:
            rest = _joined("and", [_values(features[column], passed), rest])
        rest = _joined("or", [_values(features[column], taken), rest])
    return rest


def _joined(operator: str, parts: Iterable[PmmlPredicate]) -> PmmlPredicate:
    idle = TRUE if operator == "and" else FALSE
    needed: list[PmmlPredicate] = []
    for part in parts:
        if part.tag == "CompoundPredicate" and part.attributes["booleanOperator"] == operator:
            needed += part.children
        elif part is not idle:
            needed.append(part)
    if len(needed) < 2:
        return needed[0] if needed else idle
    return PmmlPredicate("CompoundPredicate", {"booleanOperator": operator}, needed)


def _simple(feature: Feature, operator: str, **value: str) -> PmmlPredicate:
    return PmmlPredicate("SimplePredicate", {"field": feature.name, "operator": operator, **value})


def _values(feature: Feature, values: ValueSet) -> PmmlPredicate:
    if not values.members:
        present = FALSE
    elif values.has_every_value(feature):
        present = _simple(feature, "isNotMissing")
    elif feature.has_levels:
        present = _listing(feature, values)
    else:
        bounds = ((False, values.low), (True, values.high))
        present = _joined("and", [_bound(feature, at, is_below) for is_below, at in bounds if at is not None])
    return _joined("or", [present, _simple(feature, "isMissing")]) if values.missing else present


def _listing(feature: Feature, values: ValueSet) -> PmmlPredicate:
    is_inside, kind = values.members >= 0, data_type(feature)
    together: list[str] = []
    alone: list[str] = []
    for position in positions(values.listed):
        level = feature.levels[position]
        if isinstance(level, int | Decimal) and len({float(level), *map(float, _beside(feature, level))}) < 3:
            _refuse_rounding(feature, str(level))
        text = value_text(level)
        (together if kind in _ARRAY_TYPES and _FITS_AN_ARRAY.fullmatch(text) else alone).append(text)
    parts = []
    if len(together) > 1:
        listed = " ".join([f'"{text}"' for text in together] if kind == "string" else together)
        array = PmmlPredicate("Array", {"n": str(len(together)), "type": _ARRAY_TYPES[kind]}, text=listed)
        operator = "isIn" if is_inside else "isNotIn"
        parts.append(PmmlPredicate("SimpleSetPredicate", {"field": feature.name, "booleanOperator": operator}, [array]))
    else:
        alone += together
    parts += [_simple(feature, "equal" if is_inside else "notEqual", value=text) for text in alone]
    return _joined("or" if is_inside else "and", parts)


def _beside(feature: Feature, level: int | Decimal) -> tuple[Fraction, Fraction]:
    step = Fraction(1, 10 ** digits(feature)[1])
    return Fraction(level) - step, Fraction(level) + step


def _bound(feature: Feature, threshold: Any, is_below: bool) -> PmmlPredicate:
    cut = _cut(feature, threshold)
    if cut == -math.inf:  # engines do not agree on how to spell it
        return _simple(feature, "lessThan" if is_below else "greaterOrEqual", value=repr(_least(feature)))
    return _simple(feature, "lessOrEqual" if is_below else "greaterThan", value=repr(cut))


def _least(feature: Feature) -> float:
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

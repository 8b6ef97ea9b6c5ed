"""Spark's types and MLlib's column metadata, as features."""

from dataclasses import replace
from typing import Any

from pyspark.sql import types as T

from sparkcart.errors import SparkCartError
from sparkcart.limits import MAX_LEVELS
from sparkcart.tree.levels import parse_level
from sparkcart.tree.schema import Feature, Kind, Level, spelling

SUPPORTED = "numeric, decimal, boolean, string, date or timestamp"

# What MLlib's metadata says of a column or a slot: its `type` (numeric, nominal or binary), and perhaps its `name`,
# the names of its levels (`vals`), and whether those are ordered (`ord`).
Attribute = dict[str, Any]

_KINDS = {
    (T.FloatType, T.DoubleType): Kind.FLOAT,
    (T.IntegralType, T.DecimalType): Kind.EXACT,
    (T.StringType, T.CharType, T.VarcharType, T.BooleanType): Kind.NOMINAL,
    (T.DateType,): Kind.DATE,
    (T.TimestampType, T.TimestampNTZType): Kind.TIMESTAMP,
}


def is_vector(field: T.StructField) -> bool:
    """Whether it is an MLlib vector or an array of numbers."""
    if isinstance(field.dataType, T.ArrayType):
        return isinstance(field.dataType.elementType, T.NumericType)
    return type(field.dataType).__name__ == "VectorUDT"


def plain_feature(field: T.StructField) -> Feature | None:
    """None for a type that cannot be an input."""
    kind = next((kind for types, kind in _KINDS.items() if isinstance(field.dataType, types)), None)
    if kind is None:
        return None
    is_text = kind is Kind.NOMINAL and not isinstance(field.dataType, T.BooleanType)
    return Feature(field.name, kind, "string" if is_text else field.dataType.simpleString())


def column_attribute(field: T.StructField) -> Attribute:
    return {"type": "numeric", **(field.metadata or {}).get("ml_attr", {})}


def slot_attributes(field: T.StructField) -> dict[int, Attribute]:
    """By slot, for those slots of a vector that its metadata describes."""
    by_type = column_attribute(field).get("attrs", {})
    return {slot["idx"]: {"type": kind, **slot} for kind, slots in by_type.items() for slot in slots}


def declared_size(field: T.StructField) -> int | None:
    """A vector's size, if its metadata gives it."""
    return column_attribute(field).get("num_attrs") or len(slot_attributes(field)) or None


def column_feature(field: T.StructField) -> Feature | None:
    """As `plain_feature`, with the levels that the column's metadata lists."""
    feature, attribute = plain_feature(field), column_attribute(field)
    if feature and feature.kind is Kind.FLOAT and attribute["type"] == "nominal":
        return _indexed(feature, attribute)
    return feature


def slot_features(field: T.StructField, size: int) -> list[Feature]:
    attributes = slot_attributes(field)
    in_array = isinstance(field.dataType, T.ArrayType)
    features = []
    for slot in range(size):
        attribute = attributes.get(slot, {})
        name = attribute.get("name") or numbered_name(field.name, slot)
        feature = Feature(name, Kind.FLOAT, "double", vector=field.name, slot=slot, vector_size=size, in_array=in_array)
        features.append(_indexed(feature, attribute) if attribute.get("type") == "nominal" else feature)
    return features


def numbered_name(vector: str | None, slot: int | None) -> str:
    """The name of a slot that its metadata does not name."""
    return f"{vector}_{slot}"


def qualified_name(name: str, vector: str | None, slot: int | None) -> str:
    """The name of a slot that shares `name` with another input."""
    return f"{name} ({numbered_name(vector, slot)})"


def _indexed(feature: Feature, attribute: Attribute) -> Feature:
    """A column that an indexer or a bucketizer wrote."""
    names = tuple(attribute.get("vals", ()))
    levels = tuple(map(float, range(min(len(names) or attribute.get("num_vals", 0), MAX_LEVELS))))
    kind = Kind.ORDINAL if attribute.get("ord") and levels else Kind.NOMINAL
    return replace(feature, kind=kind, levels=levels, level_names=names[: len(levels)])


def as_nominal(feature: Feature) -> Feature:
    _check_can_have_levels(feature, "categoricalCols")
    return replace(feature, kind=Kind.NOMINAL)


def as_ordinal(feature: Feature, order: list[Any]) -> Feature:
    _check_can_have_levels(feature, "ordinalCols")
    indexes = dict(zip(feature.level_names, feature.levels))
    levels = tuple(indexes[given] if given in indexes else _level(feature, given) for given in order)
    if not levels or len(set(levels)) < len(levels):
        raise SparkCartError(f"ordinalCols gives {order} for {feature.name!r}, but must list each level once.")
    names = dict(zip(feature.levels, feature.level_names))
    level_names = tuple(names.get(level, spelling(level)) for level in levels) if names else ()
    return replace(feature, kind=Kind.ORDINAL, levels=levels, level_names=level_names)


def _check_can_have_levels(feature: Feature, setting: str) -> None:
    if feature.kind in (Kind.DATE, Kind.TIMESTAMP):
        raise SparkCartError(
            f"{setting} names {feature.name!r}, which is a {feature.dtype}. Cast it to a string first."
        )


def _level(feature: Feature, given: Any) -> Level:
    level = parse_level(given, feature.dtype)
    if level is None:
        raise SparkCartError(f"ordinalCols lists {given!r} for {feature.name!r}, which is not a {feature.dtype} value.")
    return level

"""Finding the columns that a tree reads in a table to be scored. Every check here comes before any job."""

from typing import Any, NamedTuple

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkcart.errors import SparkCartError
from sparkcart.spark.columns import column_names, quoted
from sparkcart.tree.schema import Feature, Kind
from sparkcart.tree.tree import Tree

_SPARSE, _DENSE = 0, 1  # a vector's `type`


class Input(NamedTuple):
    column: Column
    dtype: str  # Spark's name of its type as it is found, which may be wider than in training
    is_slot: bool = False


def require_frame(df: Any) -> None:
    if not (hasattr(df, "sparkSession") and hasattr(df, "mapInArrow")):
        raise SparkCartError(
            f"A Spark DataFrame is needed, but a {type(df).__module__.partition('.')[0]} {type(df).__name__} was "
            "given. Make one with spark.createDataFrame(table)."
        )


def find_inputs(df: DataFrame, tree: Tree) -> dict[int, Input]:
    """By feature position. Columns that no split reads need not be there."""
    require_frame(df)
    fields, names = df.schema.fields, column_names(df)

    def field_named(name: str) -> T.StructField:
        return fields[names.position(name, "The model")]

    found: dict[int, Input] = {}
    vectors: dict[str, _Vector] = {}
    for position in tree.structure.columns().tolist():
        feature = tree.features[position]
        # The columns that a vector was assembled from may stand in for it.
        if feature.vector is None or (feature.vector not in names and feature.name in names):
            found[position] = _plain_input(field_named(feature.name), feature)
            continue
        if feature.vector not in vectors:
            slots = [other for other in tree.features if other.vector == feature.vector]
            vectors[feature.vector] = _Vector(field_named(feature.vector), slots)
        found[position] = Input(vectors[feature.vector].slot(feature.slot or 0), "double", is_slot=True)
    return found


def _plain_input(field: T.StructField, feature: Feature) -> Input:
    column, kind = F.col(quoted(field.name)), field.dataType
    if isinstance(kind, T.NullType):
        return Input(column.cast(feature.dtype), feature.dtype)
    if feature.dtype == "string" and isinstance(kind, T.StringType | T.CharType | T.VarcharType):
        if kind.simpleString() != "string":  # levels match exactly, whatever the column's collation
            return Input(column.cast("binary").cast("string"), "string")
    elif feature.kind in (Kind.DATE, Kind.TIMESTAMP) or feature.dtype in ("string", "boolean"):
        if kind.simpleString() != feature.dtype:  # among dates and timestamps, a cast would depend on the time zone
            raise _incompatible(field, feature.dtype)
    elif not isinstance(kind, T.NumericType):
        raise _incompatible(field, feature.dtype)
    return Input(column, kind.simpleString())


def _incompatible(field: T.StructField, trained: str) -> SparkCartError:
    return SparkCartError(
        f"Column {field.name!r} was {trained} in training, but is {field.dataType.simpleString()} here. "
        f"Convert it to {trained}."
    )


class _Vector:
    """Reads single slots of an MLlib vector, so that a sparse one is never made dense."""

    def __init__(self, field: T.StructField, slots: list[Feature]) -> None:
        if type(field.dataType).__name__ != "VectorUDT":
            raise _incompatible(field, "vector")
        size = 1 + max(feature.slot or 0 for feature in slots)
        _check_layout(field, slots, size)
        parts = F.unwrap_udt(F.col(quoted(field.name)))
        self._indices, self._values = parts["indices"], parts["values"]
        self._is_dense, self._is_sparse = parts["type"] == _DENSE, parts["type"] == _SPARSE
        found = F.when(self._is_dense, F.size(self._values)).otherwise(parts["size"])
        message = f"Column {field.name!r} had vectors of {size} values in training, but has one of another size."
        self._check: Column | None = F.when(found != size, F.raise_error(F.lit(message)))

    def slot(self, slot: int) -> Column:
        stored = F.get(self._values, (F.array_position(self._indices, slot) - 1).cast("int"))
        start: Any = F if self._check is None else self._check
        self._check = None  # all the slots are read for every row, so one of them checks the size
        return start.when(self._is_dense, F.get(self._values, slot)).when(
            self._is_sparse, F.coalesce(stored, F.lit(0.0))
        )


def _check_layout(field: T.StructField, slots: list[Feature], size: int) -> None:
    described = (field.metadata or {}).get("ml_attr", {})
    fix = "Assemble it from the same columns, in the same order."
    if described.get("num_attrs", size) != size:
        raise SparkCartError(
            f"Column {field.name!r} had vectors of {size} values in training, but has {described['num_attrs']}. {fix}"
        )
    names = {slot["idx"]: slot.get("name") for group in described.get("attrs", {}).values() for slot in group}
    present = set(names.values())
    for feature in slots:
        if feature.name in present and names.get(feature.slot) != feature.name:
            raise SparkCartError(
                f"Slot {feature.slot} of column {field.name!r} was {feature.name!r} in training, "
                f"but is {names.get(feature.slot)!r} here. {fix}"
            )

"""Reading single slots of an MLlib vector or an array, so that a sparse vector is never made dense."""

from typing import NamedTuple

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkcart.spark.columns import quoted
from sparkcart.tree.schema import Feature


class VectorParts(NamedTuple):
    values: Column  # array<double>; null for a null vector
    indices: Column  # array<int>: the slot of each value; null unless the vector is sparse


def vector_parts(field: T.StructField, features: list[Feature]) -> VectorParts:
    """Reading `values` fails the job for a vector of the wrong size. `features` are the slots that will be read."""
    column = F.col(quoted(field.name))
    if isinstance(field.dataType, T.ArrayType):
        values, indices = column.cast("array<double>"), F.lit(None).cast("array<int>")
        size = F.array_size(column)
    else:
        parts = F.unwrap_udt(column)
        values, indices = parts["values"], parts["indices"]
        size = F.coalesce(parts["size"], F.array_size(values))
    expected, last_slot = features[0].vector_size, max(feature.slot or 0 for feature in features)
    is_wrong_size = size <= last_slot if expected is None else size != expected
    count = expected or f"more than {last_slot}"
    message = f"Column {field.name!r} must hold vectors of {count} values, as in training."
    return VectorParts(F.when(is_wrong_size, F.raise_error(F.lit(message))).otherwise(values), indices)


def slot_sql(name: str, slot: int | str) -> str:
    """SQL for one slot of the vector whose parts `part_columns` named. `slot` may itself be SQL."""
    values, indices = f"{name}_values", f"{name}_indices"
    sparse = f"coalesce(get({values}, int(array_position({indices}, {slot})) - 1), 0D)"
    return f"if({indices} IS NULL, get({values}, {slot}), {sparse})"


def part_columns(parts: VectorParts, name: str) -> dict[str, Column]:
    return {f"{name}_values": parts.values, f"{name}_indices": parts.indices}

"""Scoring in Python workers, by the kernel that `Tree.predict` runs. Only the columns that the tree reads travel."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_type

from sparkcart.tree.prediction import refuse_unseen_levels, scorer
from sparkcart.tree.tree import Tree

if TYPE_CHECKING:
    from sparkcart.spark.scoring.inputs import ScoredInputs

# Types that travel as a count since 1970: the count's type, and their own.
_COUNTED = {"date": (pa.int32(), pa.date32()), "timestamp": (pa.int64(), pa.timestamp("us", "UTC"))}
_WHOLE = ("tinyint", "smallint", "int", "bigint")


def scored_struct(inputs: "ScoredInputs", outputs: dict[str, pa.Array], refuse_unseen: bool) -> Column:
    """A struct with each of `outputs`, which have an entry per node, at the row's leaf."""
    receiver = Receiver(inputs.tree, inputs.dtypes, refuse_unseen)

    def scores(arrays: Sequence[pa.Array]) -> pa.StructArray:
        columns = receiver.columns(arrays)
        leaves = pa.array(scorer(receiver.tree, columns).leaves(columns, len(arrays[0])))
        return pa.StructArray.from_arrays([values.take(leaves) for values in outputs.values()], list(outputs))

    through_pandas = needs_pandas()

    def cart_scores(*batch):  # type: ignore[no-untyped-def]  # Spark would take hints for the kind of function
        return to_pandas(scores(from_pandas(batch))) if through_pandas else scores(batch)

    make_udf: Any = F.pandas_udf if through_pandas else F.arrow_udf
    kind = from_arrow_type(pa.struct({name: values.type for name, values in outputs.items()}))
    return make_udf(cart_scores, kind)(*(columns_to_send(inputs) or [F.lit(0)]))


def needs_pandas() -> bool:
    """Arrow UDFs came with Spark 4.1."""
    return not hasattr(F, "arrow_udf")


def from_pandas(batch: Sequence[Any]) -> list[pa.Array]:
    return [pa.array(series, from_pandas=True) for series in batch]


def to_pandas(results: pa.StructArray) -> Any:
    return pa.RecordBatch.from_struct_array(results).to_pandas()


def columns_to_send(inputs: "ScoredInputs") -> list[Column]:
    """Each in a form that neither the session's time zone nor pandas alters. `Receiver` undoes it."""
    return [_encoded(F.expr(sql), inputs.dtypes[position]) for position, sql in inputs.sql.items()]


@dataclass(frozen=True)
class Receiver:
    """Turns a worker's batch back into the columns that the tree reads."""

    tree: Tree
    dtypes: dict[int, str]  # by feature position, in the order of the batch
    refuse_unseen: bool

    def columns(self, arrays: Sequence[pa.Array]) -> dict[int, pa.Array]:
        columns = {position: _decoded(values, dtype) for (position, dtype), values in zip(self.dtypes.items(), arrays)}
        if self.refuse_unseen:
            refuse_unseen_levels(self.tree, columns)
        return columns


def _encoded(column: Column, dtype: str) -> Column:
    if dtype in _COUNTED:
        column = F.unix_date(column) if dtype == "date" else F.unix_micros(column)
    if dtype == "string":  # Spark's text need not be UTF-8, but Python's must
        return column.cast("binary")
    # pandas turns 64-bit integers into doubles once one is null, and its timestamps end in 2262.
    return column.cast("string") if needs_pandas() and dtype in ("bigint", "timestamp", "timestamp_ntz") else column


def _decoded(values: pa.Array, dtype: str) -> pa.Array:
    if dtype in _COUNTED:
        count_type, own_type = _COUNTED[dtype]
        return values.cast(count_type).cast(own_type)
    if dtype in _WHOLE:
        return values.cast(pa.int64())
    if dtype == "string":
        return values.cast(pa.binary()).view(pa.string())
    if dtype.startswith("decimal"):
        return values.cast(pa.decimal128(*map(int, dtype[8:-1].split(","))))
    return values.cast(pa.timestamp("us")) if dtype == "timestamp_ntz" else values

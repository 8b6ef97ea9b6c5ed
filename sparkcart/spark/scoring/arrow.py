"""Scoring in Python workers, by the kernel that `Tree.predict` runs. Only the columns that the tree reads travel."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_type

from sparkcart.errors import SparkCartError
from sparkcart.tree.tree import Tree

if TYPE_CHECKING:
    from sparkcart.spark.scoring.inputs import Input

_COUNTED = {"date": (pa.int32(), pa.date32()), "timestamp": (pa.int64(), pa.timestamp("us", "UTC"))}
_WHOLE = ("tinyint", "smallint", "int", "bigint")


def scored_struct(tree: Tree, found: dict[int, "Input"], outputs: dict[str, pa.Array], strict: bool) -> Column:
    """A struct with each of `outputs`, which have an entry per node, at the row's leaf."""
    through_pandas = not hasattr(F, "arrow_udf")  # before Spark 4.1
    dtypes = {position: one.dtype for position, one in found.items()}
    score = _BatchScorer(tree, dtypes, outputs, strict)
    kind = from_arrow_type(pa.struct({name: values.type for name, values in outputs.items()}))
    sent = [sent_form(one, through_pandas) for one in found.values()] or [F.lit(0)]

    def cart_scores(*columns):  # type: ignore[no-untyped-def]  # Spark would take hints for the kind of function
        return score.series(columns) if through_pandas else score.arrays(columns)

    make_udf: Any = F.pandas_udf if through_pandas else F.arrow_udf
    return make_udf(cart_scores, kind)(*sent)


def refuse_unseen_levels(tree: Tree, columns: dict[int, pa.Array]) -> None:
    from sparkcart.tree.prediction import scorer
    from sparkcart.tree.routing import UNSEEN

    leveled = {position: values for position, values in columns.items() if tree.features[position].has_levels}
    if not leveled:
        return
    keys = scorer(tree, columns).keys(columns, len(next(iter(columns.values()))))
    for (position, values), column_keys in zip(columns.items(), keys):
        if position in leveled and len(unseen := np.flatnonzero(column_keys == UNSEEN)):
            raise SparkCartError(
                f"Column {tree.features[position].name!r} holds {values[unseen[0]].as_py()!r}, a level that training "
                "never saw. Correct the data, fit again, or set unseenLevels='route'."
            )


def sent_form(one: "Input", through_pandas: bool) -> Column:
    """In a form that neither the session's time zone nor pandas alters. `received_form` undoes it."""
    column = one.column
    if one.dtype in _COUNTED:
        column = F.unix_date(column) if one.dtype == "date" else F.unix_micros(column)
    # pandas turns 64-bit integers into doubles once one is null, and its timestamps end in 2262.
    return column.cast("string") if through_pandas and one.dtype in ("bigint", "timestamp", "timestamp_ntz") else column


def received_form(values: pa.Array, dtype: str) -> pa.Array:
    if dtype in _COUNTED:
        return values.cast(_COUNTED[dtype][0]).cast(_COUNTED[dtype][1])
    if dtype in _WHOLE:
        return values.cast(pa.int64())
    if dtype.startswith("decimal"):
        return values.cast(pa.decimal128(*map(int, dtype[8:-1].split(","))))
    return values.cast(pa.timestamp("us")) if dtype == "timestamp_ntz" else values


class _BatchScorer:
    def __init__(self, tree: Tree, dtypes: dict[int, str], outputs: dict[str, pa.Array], strict: bool) -> None:
        self._tree, self._dtypes, self._outputs, self._strict = tree, dtypes, outputs, strict

    def arrays(self, sent: Any) -> pa.StructArray:
        from sparkcart.tree.prediction import scorer

        columns = {
            position: received_form(values, dtype) for (position, dtype), values in zip(self._dtypes.items(), sent)
        }
        if self._strict:
            refuse_unseen_levels(self._tree, columns)
        leaves = pa.array(scorer(self._tree, columns).leaves(columns, len(sent[0])))
        return pa.StructArray.from_arrays(
            [values.take(leaves) for values in self._outputs.values()], list(self._outputs)
        )

    def series(self, sent: Any) -> Any:
        scores = self.arrays([pa.array(values, from_pandas=True) for values in sent])
        return pa.RecordBatch.from_struct_array(scores).to_pandas()

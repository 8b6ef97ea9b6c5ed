"""Explaining in Python workers. Only the columns that the tree reads travel."""

from collections.abc import Iterable, Iterator
from tempfile import SpooledTemporaryFile
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from pyspark.sql import Column
from pyspark.sql import functions as F

from sparkcart.report.reasons import reasons
from sparkcart.report.shapley import Shapley
from sparkcart.spark.scoring.arrow import received_form, refuse_unseen_levels, sent_form
from sparkcart.tree.prediction import scorer
from sparkcart.tree.tree import Tree

if TYPE_CHECKING:
    from sparkcart.spark.scoring.inputs import Input

_STRUCT = "contributions array<double>, reasons array<string>"
_MOST_LISTED = 1_000  # past this many inputs, those that no split uses are left out: they contribute 0
_CELLS_AT_ONCE = 1 << 20
_SPOOL_BYTES = 1 << 26  # more goes to disk


class Explainer:
    """What a task needs to explain its rows. `listed` are the features that get a contribution, in order."""

    def __init__(self, tree: Tree, found: dict[int, "Input"], with_reasons: bool, strict: bool) -> None:
        self._tree, self._with_reasons, self._strict = tree, with_reasons, strict
        self._dtypes = {position: one.dtype for position, one in found.items()}
        self.shapley = Shapley(tree)
        self.listed = np.arange(len(tree.features)) if len(tree.features) <= _MOST_LISTED else self.shapley.columns

    def struct(self, found: dict[int, "Input"]) -> Column:
        """The column that holds each row's `contributions` and `reasons`."""
        # Spark passes a lone column bare and needs at least one, so two constants keep batches as tuples.
        through_pandas = not hasattr(F, "arrow_udf")  # before Spark 4.1
        sent = [*(sent_form(one, through_pandas) for one in found.values()), F.lit(False), F.lit(True)]
        if not through_pandas:

            def cart_explanations(batches: Iterator[tuple[pa.Array, ...]]) -> Iterator[pa.Array]:
                return self._explained(batches)

            return F.arrow_udf(cart_explanations, _STRUCT)(*sent)  # type: ignore[call-overload]

        import pandas as pd

        def cart_pandas_explanations(batches: Iterator[tuple[pd.Series, ...]]) -> Iterator[pd.DataFrame]:
            arrays = ([pa.array(values, from_pandas=True) for values in batch] for batch in batches)
            return (pa.RecordBatch.from_struct_array(each).to_pandas() for each in self._explained(arrays))

        return F.pandas_udf(cart_pandas_explanations, _STRUCT)(*sent)  # type: ignore[call-overload]

    def _explained(self, batches: Iterable[Any]) -> Iterator[pa.StructArray]:
        step = max(_CELLS_AT_ONCE // max(len(self.listed), len(self._dtypes), 1), 128)
        for batch in _read_to_the_end(batches):
            for start in range(0, len(batch), step):
                yield self._explanations(batch.slice(start, step))

    def _explanations(self, batch: pa.RecordBatch) -> pa.StructArray:
        tree, rows, players = self._tree, len(batch), self.shapley.columns.tolist()
        columns = {
            position: received_form(sent, dtype) for (position, dtype), sent in zip(self._dtypes.items(), batch.columns)
        }
        if self._strict:
            refuse_unseen_levels(tree, columns)
        prepared = scorer(tree, columns)
        found = self.shapley.contributions(prepared.router, prepared.keys(columns, rows))
        listed = np.zeros((rows, len(self.listed)))
        listed[:, np.searchsorted(self.listed, players)] = found
        starts = np.arange(rows + 1, dtype=np.int32) * len(self.listed)
        told = pa.nulls(rows, pa.list_(pa.string()))
        if self._with_reasons:
            told = reasons(found, [tree.features[i] for i in players], [columns[i] for i in players], tree.target)
        contributions = pa.ListArray.from_arrays(starts, listed.ravel())
        return pa.StructArray.from_arrays([contributions, told], ["contributions", "reasons"])


def _read_to_the_end(batches: Iterable[Any]) -> Iterator[pa.RecordBatch]:
    """A worker that writes much while the JVM still feeds it can stall for good, with both socket buffers full."""
    with SpooledTemporaryFile(_SPOOL_BYTES) as spool:
        written = []
        for arrays in batches:
            batch = pa.record_batch(list(arrays), [str(place) for place in range(len(arrays))])
            written.append((batch.schema, spool.write(batch.serialize())))  # through pandas, types vary by batch
        spool.seek(0)
        for schema, size in written:
            yield pa.ipc.read_record_batch(pa.py_buffer(spool.read(size)), schema)

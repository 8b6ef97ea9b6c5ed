"""Counts the forms of each column's cells. It runs in Spark's tasks, over all the rows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from sparkcart.cli.csv.forms import FORMS, GROUPING, MARKERS, PADDING, anchored

FEW = 20  # distinct values of each form are counted to just past this
GARBLED, RESPELT, PADDED = TRAITS = "garbled", "respelt", "padded"  # counted beside a cell's own form
RESULT = "column int, form string, cells bigint, examples array<string>"
_RESULT = pa.schema(
    {"column": pa.int32(), "form": pa.string(), "cells": pa.int64(), "examples": pa.list_(pa.string())}.items()
)
# Compiling the patterns costs as much as matching thousands of cells, so batches are pooled.
_POOLED_BYTES = 32 << 20
_LONGEST_EXAMPLE = 200


@dataclass
class Tally:
    """One column's filled cells, by form."""

    cells: dict[str, int] = field(default_factory=dict)
    examples: dict[str, list[str]] = field(default_factory=dict)

    def add(self, form: str, cells: int, examples: Iterable[str]) -> None:
        self.cells[form] = self.cells.get(form, 0) + cells
        self.examples[form] = list(dict.fromkeys([*self.examples.get(form, []), *examples]))[: FEW + 1]

    def count(self, forms: Iterable[str]) -> int:
        return sum(self.cells.get(form, 0) for form in forms)

    def values(self, forms: Iterable[str]) -> list[str]:
        return [value for form in forms for value in self.examples.get(form, [])]

    def take(self, cells: pa.Array | pa.ChunkedArray, missing: list[str]) -> None:
        values, counts = pc.value_counts(cells.drop_null()).flatten()
        left = pa.table({"value": pc.utf8_trim(values, PADDING), "count": counts})
        self._claim(PADDED, left, pc.not_equal(left["value"], values))
        left = left.filter(pc.invert(pc.is_in(left["value"], pa.array(["", *missing], values.type))))
        self._claim(GARBLED, left, pc.match_substring(left["value"], "\ufffd"))
        self._claim(RESPELT, left, pc.match_substring_regex(left["value"], f"[,−{GROUPING}]"))
        left = self._claim("marker", left, pc.is_in(pc.ascii_lower(left["value"]), pa.array(MARKERS, values.type)))
        for form, pattern in FORMS.items():
            if not len(left):
                return
            left = self._claim(form, left, pc.match_substring_regex(left["value"], anchored(pattern)))
        self._claim("word", left, pc.is_valid(left["value"]))

    def _claim(self, form: str, left: pa.Table, fits: pa.ChunkedArray) -> pa.Table:
        found = left.filter(fits)
        if len(found):
            examples = pc.utf8_slice_codeunits(found["value"][: FEW + 1], 0, _LONGEST_EXAMPLE)
            self.add(form, pc.sum(found["count"]).as_py(), examples.to_pylist())
        return left.filter(pc.invert(fits))


def count_forms(batches: Iterable[pa.RecordBatch], missing: list[str]) -> Iterator[pa.RecordBatch]:
    """The first column, tallied as -1, is a note on each row: a form, and on a second line an example."""
    tallies: dict[int, Tally] = defaultdict(Tally)
    for table in _pooled(batches):
        notes, counts = pc.value_counts(table.column(0)).flatten()
        for note, count in zip(notes.to_pylist(), counts.to_pylist()):
            kind, _, detail = note.partition("\n")
            tallies[-1].add(kind, count, [detail])
        for position, cells in enumerate(table.columns[1:]):
            tallies[position].take(cells, missing)
    rows = [
        {"column": column, "form": form, "cells": cells, "examples": tally.examples[form]}
        for column, tally in tallies.items()
        for form, cells in tally.cells.items()
    ]
    yield pa.RecordBatch.from_pylist(rows, _RESULT)


def _pooled(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    pool, size = [], 0
    for batch in batches:
        pool.append(batch)
        size += batch.nbytes
        if size >= _POOLED_BYTES:
            yield pa.Table.from_batches(pool)
            pool, size = [], 0
    if pool:
        yield pa.Table.from_batches(pool)

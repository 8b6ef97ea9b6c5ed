"""Counts the forms of each column's cells. It runs in Spark's tasks, over all the rows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from sparkcart.cli.csv.forms import AMOUNTS, FORMS, GROUPING, MARKERS, PADDING, anchored

FEW = 20  # distinct values of each form are counted to just past this
GARBLED, RESPELT, PADDED, UNITS = TRAITS = "garbled", "respelt", "padded", "units"  # noted beside a cell's own form
ROW_KINDS = -1  # the number of the column that gives each row's kind and, on a second line, an example
COUNTS_SCHEMA = "column int, form string, cells bigint, examples array<string>"
_ARROW_SCHEMA = pa.schema(
    {"column": pa.int32(), "form": pa.string(), "cells": pa.int64(), "examples": pa.list_(pa.string())}.items()
)
# Compiling the patterns costs as much as matching thousands of cells, so batches are pooled.
_POOLED_BYTES = 32 << 20
_LONGEST_EXAMPLE = 200


@dataclass
class FormCounts:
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

    def add_cells(self, cells: pa.Array | pa.ChunkedArray, missing: list[str]) -> None:
        values, counts = pc.value_counts(cells.drop_null()).flatten()
        left = pa.table({"value": pc.utf8_trim(values, PADDING), "count": counts})
        self._claim(PADDED, left, pc.not_equal(left["value"], values))
        left = left.filter(pc.invert(pc.is_in(left["value"], pa.array(["", *missing], values.type))))
        self._claim(GARBLED, left, pc.match_substring(left["value"], "\ufffd"))
        self._claim(RESPELT, left, pc.match_substring_regex(left["value"], f"[,−{GROUPING}]"))
        left = self._claim("marker", left, pc.is_in(pc.ascii_lower(left["value"]), pa.array(MARKERS, values.type)))
        for form, pattern in FORMS.items():
            if len(left):
                left = self._claim(form, left, pc.match_substring_regex(left["value"], anchored(pattern)))

    def _claim(self, form: str, left: pa.Table, fits: pa.ChunkedArray) -> pa.Table:
        """Counts the values that fit as `form`, and returns the others."""
        if len(fitting := left.filter(fits)):
            examples = pc.utf8_slice_codeunits(fitting["value"][: FEW + 1], 0, _LONGEST_EXAMPLE)
            self.add(form, pc.sum(fitting["count"]).as_py(), examples.to_pylist())
            if form in AMOUNTS:
                units = pc.replace_substring_regex(fitting["value"], rf"[-+−()\d.,{GROUPING}]", "")
                self.add(UNITS, 0, filter(None, pc.unique(units).to_pylist()))
        return left.filter(pc.invert(fits))


def count_forms(batches: Iterable[pa.RecordBatch], missing: list[str]) -> Iterator[pa.RecordBatch]:
    """The first column of a batch is ROW_KINDS, and the others are numbered from 0."""
    profile: dict[int, FormCounts] = defaultdict(FormCounts)
    batches = iter(batches)
    for first in batches:
        table = pa.Table.from_batches([first, *islice(batches, _POOLED_BYTES // (first.nbytes + 1))])
        for note in pc.value_counts(table.column(0)).to_pylist():
            kind, _, example = note["values"].partition("\n")
            profile[ROW_KINDS].add(kind, note["counts"], [example])
        for position, cells in enumerate(table.columns[1:]):
            profile[position].add_cells(cells, missing)
    rows = [
        {"column": column, "form": form, "cells": cells, "examples": counts.examples[form]}
        for column, counts in profile.items()
        for form, cells in counts.cells.items()
    ]
    yield pa.RecordBatch.from_pylist(rows, _ARROW_SCHEMA)

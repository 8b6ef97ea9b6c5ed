"""Runs a store's task inside `mapInArrow`.

A stage's output has a row for each emitted block, with a binary cell for each field, and a last row from each task
with its note and its totals. The blocks' stamps are passed on from stage to stage, so that their sum can be checked.
"""

import tempfile
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from sparkcart.learn.table.store import BUCKET, STAMP, Block, Emit, Merge, Task
from sparkcart.spark.cells import Cell, cell_of

NOTE = "note"
STAMPS, READ, WRITTEN = "stamps", "bytes_read", "bytes_written"  # a task's totals, in its last row
STAMP_RANGE = 1 << 62

_NUMBERS = (STAMP, BUCKET, STAMPS, READ, WRITTEN)
_SPOOLED_IN_MEMORY = 32 << 20


@dataclass(frozen=True)
class Stage:
    task: Task
    reads: Sequence[str] | None  # None for the user's own rows
    writes: Sequence[str]
    folder: str | None
    bucket_keys: Sequence[int] = (0,)  # what to write for each bucket, so that Spark's hash sends it to that partition
    # Spark shares one cache between equal plans, so a fit that ended would uncache its twin's blocks.
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def schema(self) -> str:
        return ", ".join(
            [*(f"{name} bigint" for name in _NUMBERS), *(f"{name} binary" for name in (NOTE, *self.writes))]
        )

    def run(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        # A task that writes much while the JVM is still feeding it can stall for good, with both socket buffers full.
        # So nothing is written until the input has ended.
        with tempfile.SpooledTemporaryFile(_SPOOLED_IN_MEMORY) as spool:
            fields = [(name, pa.int64()) for name in _NUMBERS] + [(name, pa.binary()) for name in (NOTE, *self.writes)]
            with pa.ipc.new_stream(spool, pa.schema(fields)) as writer:
                run = _Run(self, writer)
                run.finish(self.task(batches if self.reads is None else run.blocks(batches), run.emit))
            for _ in batches:
                pass
            spool.seek(0)
            yield from pa.ipc.open_stream(spool)


class _Run:
    def __init__(self, stage: Stage, writer: Any) -> None:
        self._stage, self._writer = stage, writer
        self._unsent = self._stamps = self._written = 0
        self._read = [0]

    def blocks(self, batches: Iterator[pa.RecordBatch]) -> Iterator[Block]:
        reads = self._stage.reads or ()
        for batch in batches:
            columns = [batch[name] for name in reads]
            for row, (stamp, read) in enumerate(zip(batch[STAMP].to_pylist(), batch[READ].to_pylist())):
                self._unsent += stamp
                self._read[0] += read or 0
                if columns[0][row].is_valid:
                    yield Block({name: Cell(cells[row].as_buffer(), self._read) for name, cells in zip(reads, columns)})

    def emit(self, block: Block) -> None:
        self._unsent += block.get(STAMP, 0)
        cells = {name: self._cell(block.unread(name)) for name in self._stage.writes}
        self._written += sum(cell.size for cell in cells.values())
        self._write({BUCKET: self._stage.bucket_keys[block.get(BUCKET, 0)]}, cells)

    def finish(self, note: Any) -> None:
        totals = {STAMPS: (self._stamps + self._unsent) % STAMP_RANGE, READ: self._read[0], WRITTEN: self._written}
        self._write({BUCKET: self._stage.bucket_keys[0], **totals}, {NOTE: self._cell(note)})

    def _cell(self, value: Any) -> Cell:
        return value if isinstance(value, Cell) else cell_of(value, self._stage.folder)

    def _write(self, numbers: dict[str, int], cells: dict[str, Cell]) -> None:
        numbers[STAMP], self._stamps, self._unsent = self._unsent % STAMP_RANGE, self._stamps + self._unsent, 0
        arrays = {name: _array(pa.int64(), np.array([numbers[name]]) if name in numbers else None) for name in _NUMBERS}
        for name in (NOTE, *self._stage.writes):
            content = cells[name].content if name in cells else None
            arrays[name] = _array(
                pa.binary(), None if content is None else np.array([0, len(content)], np.int32), content
            )
        self._writer.write_batch(pa.RecordBatch.from_pydict(arrays))


def _array(kind: pa.DataType, *buffers: Any) -> pa.Array:
    """One value, without copying it; null if the first buffer is None."""
    if buffers[0] is None:
        return pa.nulls(1, kind)
    return pa.Array.from_buffers(kind, 1, [None, *map(pa.py_buffer, buffers)])


def merge_notes(merge: Merge, blocks: Iterator[Block], _: Emit) -> list:
    """A task over the last rows of a stage whose notes are lists of one note or none."""
    notes: list = []
    for block in blocks:
        notes += block[NOTE]
        if len(notes) > 1:
            notes = [merge(notes)]
    return notes


def listing_note(task: Task, items: Iterator[Any], emit: Emit) -> list:
    return [task(items, emit)]

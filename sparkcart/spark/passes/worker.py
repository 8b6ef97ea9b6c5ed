"""What every task does around its work, in a Python worker: rows in, rows out."""

import gc
import os
import socket
import stat
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

_FIRST_FILES = 16  # a worker opens its socket before any task runs
_MANY_OBJECTS = 20_000
_SPOOLED_IN_MEMORY = 32 << 20


@dataclass(frozen=True)
class WorkerTask:
    """Runs a task with as little fixed cost as a worker allows. A fit is dozens of short jobs."""

    task: Callable[[Iterator[pa.RecordBatch]], Iterator[pa.RecordBatch]]

    def __call__(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        _hurry_input()
        yield from self.task(batches)
        _spare_the_collector()


def _spare_the_collector() -> None:
    """PySpark collects garbage after every task, which takes as long as the rest of a small job once numba is loaded.

    Setting aside the objects that are alive now, which are modules and kernels, spares them that search.
    """
    if len(gc.get_objects()) > _MANY_OBJECTS:
        gc.collect()
        gc.freeze()


def _hurry_input() -> None:
    """The JVM holds the end of a small input back until its start is acknowledged, which Linux delays by 40 ms.

    That is half of a small job's time. PySpark gives a task no handle on its socket, so this tries each open file.
    """
    for descriptor in range(3, _FIRST_FILES) if hasattr(socket, "TCP_QUICKACK") else ():
        with suppress(OSError):
            if stat.S_ISSOCK(os.fstat(descriptor).st_mode):
                with socket.socket(fileno=os.dup(descriptor)) as connection:
                    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)


def one_row(schema: pa.Schema, **values: Any) -> pa.RecordBatch:
    """Columns that are not given are null. A buffer becomes a binary cell without being copied."""
    columns = []
    for field in schema:
        value = values.get(field.name)
        if isinstance(value, pa.Buffer):
            ends = pa.py_buffer(np.array([0, value.size], np.int32))
            columns.append(pa.Array.from_buffers(field.type, 1, [None, ends, value]))
        else:
            columns.append(pa.array([value], field.type))
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def rows_of(batches: Iterable[pa.RecordBatch]) -> Iterator[dict[str, Any]]:
    """Binary cells come as buffers, without being copied."""
    for batch in batches:
        columns = [
            [cell.as_buffer() if cell.is_valid else None for cell in column]
            if pa.types.is_binary(column.type) or pa.types.is_large_binary(column.type)
            else column.to_pylist()
            for column in batch.columns
        ]
        for values in zip(*columns):
            yield dict(zip(batch.schema.names, values))


def after_input(
    output: Iterable[pa.RecordBatch], schema: pa.Schema, batches: Iterator[pa.RecordBatch], may_spool: bool
) -> Iterator[pa.RecordBatch]:
    """Holds a task's output back until its input has ended, in memory alone unless it `may_spool` to disk.

    A worker that writes much while the JVM is still feeding it can stall for good, with both socket buffers full.
    """
    with tempfile.SpooledTemporaryFile(_SPOOLED_IN_MEMORY if may_spool else 0) as spool:
        with pa.ipc.new_stream(spool, schema) as writer:
            for batch in output:
                writer.write_batch(batch)
        for _ in batches:
            pass
        spool.seek(0)
        yield from pa.ipc.open_stream(spool)

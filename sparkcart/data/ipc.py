"""Blocks and partial results as Arrow IPC, for Spark's binary cells and for files on an executor's disk.

A value may nest lists, dicts, numbers, text, numpy arrays, Arrow arrays and classes marked with `@record`. Each array
becomes a column of a one-row batch, and the nesting is described in JSON beside them. Reading runs no stored code.
"""

import json
from dataclasses import fields
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from sparkcart.tree.routing import CONDITION

_Class = TypeVar("_Class", bound=type)

_RECORDS: dict[str, Any] = {}
_RECORD_DTYPES: dict[Any, np.dtype] = {CONDITION.names: CONDITION}
_PROBED = 256  # this many values show whether an array is worth narrowing
_MOST_SPLIT_COLUMNS = 16


def record(kind: _Class) -> _Class:
    """Allows a dataclass or a NamedTuple to be written and read."""
    _RECORDS[kind.__name__] = kind
    return kind


def record_dtype(field_types: list[tuple[str, type]]) -> np.dtype:
    """A structured dtype whose arrays can be written and read."""
    dtype = np.dtype(field_types, align=True)
    _RECORD_DTYPES[dtype.names] = dtype
    return dtype


def to_bytes(value: Any) -> pa.Buffer:
    """Whole numbers take the narrowest type that holds them, because these bytes cross the network."""
    sink = pa.BufferOutputStream()
    _Writer(narrows=True).write(value, sink)
    return sink.getvalue()


def from_bytes(content: Any) -> Any:
    """The arrays are copies, so the bytes can be freed."""
    return _Reader(np.frombuffer(content, np.uint8), copies=True).value()


def write_file(value: Any, path: str) -> None:
    with pa.OSFile(path, "wb") as sink:
        _Writer(narrows=False).write(value, sink)


def map_file(path: str) -> Any:
    """The arrays are read from disk as they are used. Writing to one leaves the file as it is."""
    return _Reader(np.asarray(np.memmap(path, np.uint8, "c")), copies=False).value()


class _Writer:
    def __init__(self, narrows: bool) -> None:
        self._narrows = narrows
        self._columns: list[pa.Array] = []

    def write(self, value: Any, sink: pa.NativeFile) -> None:
        description = json.dumps(self._describe(value))
        names = [str(position) for position in range(len(self._columns))]
        batch = pa.RecordBatch.from_arrays(self._columns, names, metadata={"value": description})
        with pa.ipc.new_stream(sink, batch.schema) as stream:
            stream.write_batch(batch)

    def _describe(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return self._describe_array(value)
        if isinstance(value, pa.Array):
            return {"arrow": self._add(value)}
        kind: Any = _RECORDS.get(type(value).__name__)
        if kind is type(value):
            names = getattr(kind, "_fields", None) or [field.name for field in fields(kind)]
            return {"record": type(value).__name__, "fields": [self._describe(getattr(value, name)) for name in names]}
        if isinstance(value, dict):
            return {"items": [[key, self._describe(item)] for key, item in value.items()]}
        if isinstance(value, list):
            return [self._describe(item) for item in value]
        return value.item() if isinstance(value, np.generic) else value

    def _describe_array(self, array: np.ndarray) -> dict[str, Any]:
        is_table_of_sums = array.ndim == 2 and array.dtype == float and 0 < array.shape[1] <= _MOST_SPLIT_COLUMNS
        if self._narrows and is_table_of_sums and len(array) > _PROBED:
            return {"columns": [self._describe_array(column) for column in array.T]}  # some of them hold counts
        written = _narrowed(array) if self._narrows else array
        content = np.ascontiguousarray(written).reshape(-1).view(np.uint8)
        position = self._add(pa.Array.from_buffers(pa.uint8(), len(content), [None, pa.py_buffer(content)]))
        dtypes = [dtype.names or dtype.str for dtype in (written.dtype, array.dtype)]
        return {"numpy": position, "dtypes": dtypes, "shape": array.shape}

    def _add(self, values: pa.Array) -> int:
        ends = pa.Array.from_buffers(pa.int64(), 2, [None, pa.py_buffer(np.array([0, len(values)], np.int64))])
        self._columns.append(pa.LargeListArray.from_arrays(ends, values))
        return len(self._columns) - 1


def _narrowed(array: np.ndarray) -> np.ndarray:
    if array.dtype.kind not in "iuf" or array.size <= _PROBED:
        return array
    for values in (array.flat[:_PROBED], array):
        if not (values.min() >= 0 and (greatest := values.max()) < 2**32):
            return array
        narrow = values.astype(np.min_scalar_type(int(greatest)), copy=False)
        if array.dtype.kind == "f" and (narrow != values).any():
            return array
    return narrow


class _Reader:
    def __init__(self, content: np.ndarray, copies: bool) -> None:
        self._content, self._copies = content, copies
        self._buffer = pa.py_buffer(content)
        self._batch = pa.ipc.open_stream(self._buffer).read_next_batch()

    def value(self) -> Any:
        return self._build(json.loads(self._batch.schema.metadata[b"value"]))

    def _build(self, description: Any) -> Any:
        if isinstance(description, list):
            return [self._build(item) for item in description]
        if not isinstance(description, dict):
            return description
        if "numpy" in description:
            return self._build_array(description)
        if "columns" in description:
            return np.stack(self._build(description["columns"]), axis=1)
        if "arrow" in description:
            return self._batch.column(description["arrow"]).values
        if "record" in description:
            return _RECORDS[description["record"]](*self._build(description["fields"]))
        return {key: self._build(item) for key, item in description["items"]}

    def _build_array(self, description: dict[str, Any]) -> np.ndarray:
        written, dtype = (
            np.dtype(name) if isinstance(name, str) else _RECORD_DTYPES[tuple(name)] for name in description["dtypes"]
        )
        values = self._batch.column(description["numpy"]).values
        if not len(values):
            return np.empty(description["shape"], dtype)
        # Arrow's own views are read-only, and numba would compile every kernel a second time for those.
        start = values.buffers()[1].address - self._buffer.address
        array = self._content[start : start + len(values)].view(written).reshape(description["shape"])
        return array.astype(dtype, copy=self._copies)

"""A block's field as the bytes of one DataFrame cell.

Where every executor shares the driver's disk, as in local mode, a large cell names a file instead. The DataFrame then
moves only names, and the bytes never cross the JVM.
"""

import io
import os
import pickle
import uuid
from typing import IO, Any

import numpy as np

from sparkcart.learn.table.store import Unread

_INLINE, _FILE = b"i", b"f"
_LEAST_FILE = 1 << 15


class Cell(Unread):
    def __init__(self, content: Any, meter: list[int] | None = None) -> None:
        self.content, self._meter = memoryview(content).cast("B"), meter

    @property
    def size(self) -> int:
        """The bytes that it stands for."""
        return os.path.getsize(self._path) if self._path else len(self.content)

    @property
    def _path(self) -> str:
        return bytes(self.content[1:]).decode() if self.content[:1] == _FILE else ""

    def read(self) -> Any:
        if self._meter is not None:
            self._meter[0] += self.size
        # Either way the arrays are aligned, and writable without changing the cell.
        data = np.asarray(np.memmap(self._path, np.uint8, "c")) if self._path else np.array(self.content[1:])
        sizes = data[8 : 8 + 8 * data[:8].view(np.int64)[0]].view(np.int64).tolist()
        parts, start = [], 8 + 8 * len(sizes)
        for size in sizes:
            parts.append(data[start : start + size])
            start += size + -size % 8
        return pickle.loads(parts[0].data, buffers=parts[1:])


def cell_of(value: Any, folder: str | None) -> Cell:
    buffers: list[pickle.PickleBuffer] = []
    parts = [memoryview(pickle.dumps(value, 5, buffer_callback=buffers.append)), *(part.raw() for part in buffers)]
    if folder is None or sum(map(len, parts)) < _LEAST_FILE:
        inline = io.BytesIO()
        inline.write(_INLINE)
        _write(inline, parts)
        return Cell(inline.getbuffer())
    path = os.path.join(folder, uuid.uuid4().hex)
    with open(path, "wb") as file:
        _write(file, parts)
    return Cell(_FILE + path.encode())


def _write(out: IO[bytes], parts: list[memoryview]) -> None:
    out.write(np.array([len(parts), *map(len, parts)], np.int64).tobytes())
    for part in parts:
        out.write(part)
        out.write(bytes(-len(part) % 8))

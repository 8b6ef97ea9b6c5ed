"""Hashes of rows and of levels that depend on content alone, never on a row's place in the table."""

import zlib

import numpy as np
import pyarrow as pa

from sparkcart.compiled import kernel
from sparkcart.learn.search.sorting import mixed


def add_hashes(hashes: np.ndarray, keys: np.ndarray, name: str) -> None:
    """Adds a column to the rows' hashes. The order in which columns are added makes no difference."""
    _add_hashes(hashes, keys, zlib.crc32(name.encode()) * 0x5851F42D)


def scrambled(values: np.ndarray, seed: int) -> np.ndarray:
    hashes = np.zeros(len(values), np.int64)
    add_hashes(hashes, values, str(seed))
    return hashes


def level_hashes(levels: pa.Array) -> np.ndarray:
    text = levels.cast(pa.large_string())
    _, offsets, data = text.buffers()
    hashes = np.empty(len(text), np.int64)
    if len(text):
        ends = np.frombuffer(offsets, np.int64)[text.offset :].copy()
        _hash_texts(ends, np.frombuffer(data or b"", np.uint8).copy(), hashes)
    return hashes


@kernel
def _add_hashes(hashes: np.ndarray, keys: np.ndarray, salt: int) -> None:
    for i in range(len(hashes)):
        hashes[i] += np.int64(mixed(keys[i] ^ salt))


@kernel
def _hash_texts(offsets: np.ndarray, data: np.ndarray, hashes: np.ndarray) -> None:
    for i in range(len(hashes)):
        state = np.int64(0)
        for at in range(offsets[i], offsets[i + 1]):
            state = np.int64(mixed(state + data[at]))
        hashes[i] = state

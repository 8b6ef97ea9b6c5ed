"""Reads the batches' columns that hold several inputs each: lists of numbers, and MLlib vectors.

A vector arrives as the struct that MLlib stores: `type` (0 sparse, 1 dense), `size`, `indices` and `values`.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkcart.compiled import kernel
from sparkcart.data.raw_block import BadRows

_SPARSE_TYPE = 0


class VectorEntries(NamedTuple):
    """The values that some vectors store, row by row. Every other slot holds 0."""

    rows: np.ndarray
    slots: np.ndarray
    values: np.ndarray

    def slot_values(self, slot: int, rows: int) -> pa.Array:
        values, here = np.zeros(rows), self.slots == slot
        values[self.rows[here]] = self.values[here]
        return pa.array(values)


class VectorBatch:
    def __init__(self, column: pa.Array, width: int, name: str | None) -> None:
        self._width = width
        self._is_sparse = np.zeros(len(column), bool)
        lists = column
        if pa.types.is_struct(column.type):
            kinds, sizes, indices, lists = column.flatten()
            self._is_sparse = pc.fill_null(kinds, -1).to_numpy() == _SPARSE_TYPE
        self._lengths = pc.fill_null(pc.list_value_length(lists), -1).to_numpy()
        self._values = lists.flatten()
        self._slots = np.empty(0, np.int32)
        widths = self._lengths
        if self._is_sparse.any():
            self._slots = indices.flatten().to_numpy().copy()
            widths = np.where(self._is_sparse, pc.fill_null(sizes, -1).to_numpy(), widths)
        if (wrong := widths[widths != width]).size:
            held = "a null" if wrong[0] < 0 else f"a vector of {wrong[0]} values"
            raise BadRows(f"Column {name!r} holds {held}, but each row needs a vector of {width} values.")
        if len(self._slots) and not 0 <= self._slots.min() <= self._slots.max() < width:
            raise BadRows(f"Column {name!r} holds a sparse vector with an index beyond its {width} values.")

    def all_values(self) -> pa.Array:
        """Every slot of every row, row by row."""
        if not self._is_sparse.any():
            return self._values
        table = np.zeros((len(self._lengths), self._width))
        _fill_table(self._is_sparse, self._lengths, self._slots, self._values.to_numpy(), table)
        return pa.array(table.ravel())

    def entries(self) -> VectorEntries:
        rows = np.repeat(np.arange(len(self._lengths)), self._lengths)
        slots = np.empty(len(rows), np.int32)
        is_listed = self._is_sparse[rows]
        slots[is_listed] = self._slots
        slots[~is_listed] = np.tile(np.arange(self._width), int((~self._is_sparse).sum()))
        return VectorEntries(rows, slots, self._values.to_numpy(zero_copy_only=False))


@kernel
def _fill_table(
    is_sparse: np.ndarray, lengths: np.ndarray, slots: np.ndarray, values: np.ndarray, table: np.ndarray
) -> None:
    """`table` is (rows, width) zeros. `values` has every row's stored values, and `slots` those of the sparse rows."""
    value = listed = 0
    for row in range(len(table)):
        for i in range(lengths[row]):
            table[row, slots[listed + i] if is_sparse[row] else i] = values[value + i]
        value += lengths[row]
        listed += lengths[row] * is_sparse[row]


@kernel
def copy_slots(by_row: np.ndarray, slots: np.ndarray, places: np.ndarray, keys: np.ndarray, start: int) -> None:
    """Copies column slots[i] of the (rows, width) array to keys[places[i], start:], in tiles that stay in cache."""
    for first in range(0, len(by_row), 128):
        tile = by_row[first : first + 128]
        for i in range(len(slots)):
            slot, out = np.uint64(slots[i]), keys[places[i], start + first :]
            for row in range(len(tile)):
                out[row] = tile[row, slot]

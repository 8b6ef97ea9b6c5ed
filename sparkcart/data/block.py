"""A block: some rows with the code of every value, which is what the kernels that count and route read."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sparkcart.compiled import inlined
from sparkcart.data.bins import KEYED, RANKED, SPARSE, Bins, count_up_to
from sparkcart.data.ipc import record
from sparkcart.data.rows import Rows, SparseKeys


class BlockInputs(NamedTuple):
    """A block's input columns, in the form that kernels take."""

    bins: Bins
    codes: np.ndarray
    keys: np.ndarray
    sparse: SparseKeys
    sparse_codes: np.ndarray


@record
@dataclass(frozen=True)
class Block:
    rows: Rows
    bins: Bins
    codes: np.ndarray  # (rows, dense columns) uint16. A row's codes lie together, because a node's rows are scattered
    sparse_codes: np.ndarray  # (entries,) uint16, beside `rows.sparse.keys`

    @cached_property
    def inputs(self) -> BlockInputs:
        return BlockInputs(self.bins, self.codes, self.rows.keys, self.rows.sparse, self.sparse_codes)


@inlined
def _sparse_entry(sparse: SparseKeys, row: int, column: int) -> int:
    """-1 where the row holds 0."""
    entry = count_up_to(sparse.columns, sparse.start[row], sparse.start[row + 1], column) - 1
    return entry if entry >= sparse.start[row] and sparse.columns[entry] == column else -1


@inlined
def code_at(inputs: BlockInputs, row: int, column: int) -> int:
    if inputs.bins.storage[column] != SPARSE:
        return np.int64(inputs.codes[row, inputs.bins.code_position[column]])
    entry = _sparse_entry(inputs.sparse, row, column)
    return np.int64(inputs.sparse_codes[entry]) if entry >= 0 else inputs.bins.zero_code[column]


@inlined
def key_at(inputs: BlockInputs, row: int, column: int) -> int:
    bins = inputs.bins
    if bins.storage[column] == KEYED:
        return inputs.keys[bins.key_position[column], row]
    if bins.storage[column] == RANKED:
        return bins.lows[bins.start[column] + inputs.codes[row, bins.code_position[column]]]
    entry = _sparse_entry(inputs.sparse, row, column)
    return inputs.sparse.keys[entry] if entry >= 0 else 0

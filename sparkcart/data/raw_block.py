"""A raw block: some rows as they were first read, before the profile of the whole table is known.

Categories and classes are numbered within the block, and `encoding.py` renumbers them later.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkcart.compiled import kernel
from sparkcart.data.arrays import Ragged
from sparkcart.data.hashing import category_hashes, mixed
from sparkcart.data.ipc import record
from sparkcart.data.rows import SparseKeys
from sparkcart.tree.keys import plain_levels
from sparkcart.tree.routing import MISSING


class BadRows(Exception):
    """A fault in the data. It travels to the driver in the profile, where it is raised without a JVM stack."""


@record
class Dictionary(NamedTuple):
    """A column as its distinct values, and each row's position among them: -1 where it is missing."""

    values: pa.Array
    indexes: np.ndarray

    @staticmethod
    def of(parts: list[pa.Array], name: str) -> "Dictionary":
        encoded = plain_levels(pa.concat_arrays(parts)).dictionary_encode()
        try:
            encoded.dictionary.validate(full=True)
        except pa.ArrowInvalid:
            raise BadRows(
                f"Column {name!r} holds text that is not UTF-8. Read its file with the right `encoding` option, or "
                "convert the column, as in decode(cast(column AS binary), 'ISO-8859-1')."
            ) from None
        return Dictionary(encoded.dictionary, pc.fill_null(encoded.indices, -1).to_numpy())

    def look_up(self, by_value: np.ndarray, missing: int) -> np.ndarray:
        """Each row's entry in a table that has one for each distinct value."""
        return np.append(by_value, by_value.dtype.type(missing))[self.indexes]

    def row_hashes(self) -> np.ndarray:
        return self.look_up(category_hashes(self.values), MISSING)


@record
@dataclass(frozen=True)
class RawNumbers:
    """The dense numeric inputs. One that has few distinct keys in the block takes 2 bytes a row instead of 8."""

    keyed_inputs: np.ndarray
    keys: np.ndarray  # (keyed inputs, rows) int64
    indexed_inputs: np.ndarray
    indexes: np.ndarray  # (indexed inputs, rows) uint16: positions in `distinct_keys`
    distinct_keys: Ragged

    @staticmethod
    def of(inputs: np.ndarray, keys: np.ndarray, may_be_few: np.ndarray, most_distinct: int) -> "RawNumbers":
        """`keys` is (inputs, rows), and only the inputs in the mask `may_be_few` are tried for few values."""
        indexes = np.empty((int(may_be_few.sum()), keys.shape[1]), np.uint16)
        table = np.empty(1 << (4 * min(most_distinct, keys.shape[1])).bit_length(), np.int32)
        is_few = np.zeros(len(inputs), bool)
        distinct_keys: list[np.ndarray] = []
        for place in np.flatnonzero(may_be_few):
            distinct = np.empty(most_distinct, np.int64)
            count = _index_keys(keys[place], table, distinct, indexes[len(distinct_keys)])
            if count >= 0:
                is_few[place] = True
                distinct_keys.append(distinct[:count])
        indexes = indexes[: len(distinct_keys)]
        return RawNumbers(inputs[~is_few], keys[~is_few], inputs[is_few], indexes, Ragged.of(distinct_keys))


@record
@dataclass(frozen=True)
class RawBlock:
    size: int  # in records
    numbers: RawNumbers
    sparse: SparseKeys  # its columns are positions among the plan's inputs
    categories: dict[int, Dictionary]  # by input
    role_categories: dict[str, Dictionary]  # a classifier's LABEL, and FOLD
    role_numbers: dict[str, np.ndarray]  # a regression's LABEL, WEIGHT, FREQUENCY, and the hashes of GROUP

    def __len__(self) -> int:
        return self.size


@kernel
def _index_keys(keys: np.ndarray, table: np.ndarray, distinct: np.ndarray, indexes: np.ndarray) -> int:
    """Lists the `distinct` keys and returns how many there are, or -1 if they do not fit.

    `keys` and `indexes` are (rows,). `table` is scratch for a hash table, whose length is a power of two.
    """
    table[:] = -1
    mask, count = np.uint64(len(table) - 1), 0
    for row in range(len(keys)):
        slot = mixed(keys[row]) & mask
        while table[slot] >= 0 and distinct[np.uint32(table[slot])] != keys[row]:
            slot = (slot + np.uint64(1)) & mask
        if table[slot] < 0:
            if count == len(distinct):
                return -1
            table[slot], distinct[count] = count, keys[row]
            count += 1
        indexes[row] = table[slot]
    return count

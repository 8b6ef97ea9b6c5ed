"""Hashes of encoded rows' inputs. They do not depend on the order of the columns, or on how each one is held."""

import numpy as np

from sparkcart.data.bins import KEYED, RANKED, SPARSE, Bins
from sparkcart.data.hashing import add_hashes, hashed, sparse_hashes
from sparkcart.data.rows import Rows


def input_hashes(rows: Rows, bins: Bins, salts: np.ndarray) -> np.ndarray:
    """(rows,) int64. `salts` has one for each column."""
    return grouped_input_hashes(rows, bins, salts, np.zeros(len(salts), np.int64))[0]


def grouped_input_hashes(rows: Rows, bins: Bins, salts: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """(groups, rows) int64: a hash of each group of columns. `groups` gives each column's."""
    hashes = np.zeros((groups.max() + 1, len(rows)), np.int64)
    for column, keys in zip(bins.columns_held_as(KEYED), rows.keys):
        add_hashes(hashes[groups[column]], keys, salts[column])
    for column, ranks in zip(bins.columns_held_as(RANKED), rows.ranks):
        hashes[groups[column]] += hashed(bins.lows[bins.start[column] : bins.start[column + 1]], salts[column])[ranks]
    if len(rows.sparse.start):
        columns, of_zeros = bins.columns_held_as(SPARSE), np.zeros(len(hashes), np.int64)
        np.add.at(of_zeros, groups[columns], hashed(salts[columns], 0))
        hashes += of_zeros[:, None]
        places = groups[rows.sparse.columns] * len(rows) + rows.sparse.entry_rows()
        np.add.at(hashes.reshape(-1), places, sparse_hashes(rows.sparse.keys, salts[rows.sparse.columns]))
    return hashes

"""Finds the code of every value, which turns `Rows` into a `Block`."""

from typing import NamedTuple

import numpy as np

from sparkcart.compiled import inlined, kernel
from sparkcart.data.bins import KEYED, RANKED, Bins, ColumnBins, code_of_key
from sparkcart.data.block import Block
from sparkcart.data.rows import Rows, SparseKeys
from sparkcart.tree.routing import MISSING

_MOST_SLOTS = 1 << 14


class _Lookup(NamedTuple):
    """A shortcut for the binary search among one column's bins.

    A value's place on the number line picks a slot, the slot gives the first edge to try, and `leap` is the longest
    step that the search from there can need.
    """

    edges: np.ndarray  # the distinct lows of the bins, from MISSING
    edge_codes: np.ndarray  # uint16
    first_edges: np.ndarray  # (slots,) uint16
    is_float: bool
    origin: float
    scale: float
    leap: int


class ColumnCoder:
    """Finds the codes of one column's keys."""

    def __init__(self, bins: ColumnBins) -> None:
        lows = np.concatenate([[MISSING], bins.lows])
        codes = np.flatnonzero(np.append(lows[1:] != lows[:-1], True))
        first_edges = np.empty(min(4 * len(codes), _MOST_SLOTS), np.uint16)
        origin, scale, leap = _plan_lookup(lows[codes], bool(bins.is_float), first_edges)
        self._lookup = _Lookup(
            lows[codes], codes.astype(np.uint16), first_edges, bool(bins.is_float), origin, scale, leap
        )

    def write_codes(self, keys: np.ndarray, codes: np.ndarray) -> None:
        _find_codes(self._lookup, keys, codes, np.empty(1024, np.uint32))


class BlockCoder:
    def __init__(self, bins: Bins) -> None:
        self._bins = bins
        self._coders = [ColumnCoder(bins.column(column)) for column in bins.columns_held_as(KEYED)]

    def block(self, rows: Rows) -> Block:
        bins = self._bins
        keyed = np.empty(rows.keys.shape, np.uint16)
        for coder, keys, codes in zip(self._coders, rows.keys, keyed):
            coder.write_codes(keys, codes)
        by_row = np.empty((len(rows), len(rows.keys) + len(rows.ranks)), np.uint16)
        keyed_places, ranked_places = (bins.code_position[bins.columns_held_as(kind)] for kind in (KEYED, RANKED))
        _lay_out_by_row(keyed, keyed_places, rows.ranks, ranked_places, by_row)
        return Block(rows, bins, by_row, sparse_codes(bins, rows.sparse))


def sparse_codes(bins: Bins, sparse: SparseKeys) -> np.ndarray:
    codes = np.empty(len(sparse.keys), np.uint16)
    if len(codes):
        _find_sparse_codes(bins, sparse, codes)
    return codes


@inlined
def _number(key: int, is_float: bool) -> float:
    size = np.int64(key if key >= 0 else -key).view(np.float64)
    return (size if key >= 0 else -size) if is_float else np.float64(key)


@inlined
def _slot(key: int, is_float: bool, origin: float, scale: float, last: float) -> np.uint32:
    place = (_number(key, is_float) - origin) * scale
    return np.uint32(np.int32(min(place, last) if place > 0 and key != MISSING else 0.0))


@kernel
def _plan_lookup(edges: np.ndarray, is_float: bool, first_edges: np.ndarray) -> tuple[float, float, int]:
    """Fills `first_edges`, and returns the origin, scale and leap of a `_Lookup`."""
    slots = len(first_edges)
    skip = 2 + len(edges) // 1024  # a long tail would crowd the rest into a few slots
    origin = scale = 0.0
    if len(edges) > 2 + 2 * skip:
        origin = _number(edges[1 + skip], is_float)
        scale = (slots - 3) / (_number(edges[len(edges) - skip], is_float) - origin)
        if 0 < scale < np.inf:
            origin -= 1 / scale
        else:
            origin = scale = 0.0
    edge = crowd = 0
    for slot in range(slots):
        first_edges[slot] = first = edge
        while edge + 1 < len(edges) and (
            edge == 0 or _slot(edges[edge + 1], is_float, origin, scale, slots - 1.0) <= slot
        ):
            edge += 1
        crowd = max(crowd, edge - first)
    leap = 1
    while 2 * leap <= crowd:
        leap *= 2
    return origin, scale, leap


@kernel
def _find_codes(lookup: _Lookup, keys: np.ndarray, codes: np.ndarray, places: np.ndarray) -> None:
    """`keys` and `codes` are (rows,). `places` is uint32 scratch, of any length."""
    edges, last_edge, last_slot = lookup.edges, np.uint32(len(lookup.edges) - 1), len(lookup.first_edges) - 1.0
    # Each stage runs over a chunk of rows, so that no row waits on the loads of the one before.
    for start in range(0, len(keys), len(places)):
        chunk, out = keys[start : start + len(places)], codes[start : start + len(places)]
        for i in range(len(chunk)):
            places[i] = _slot(chunk[i], lookup.is_float, lookup.origin, lookup.scale, last_slot)
        for i in range(len(chunk)):
            places[i] = lookup.first_edges[places[i]]
        leap = np.uint32(lookup.leap)
        while leap:
            for i in range(len(chunk)):
                ahead = min(np.uint32(places[i] + leap), last_edge)
                places[i] += (ahead - places[i]) * np.uint32(edges[ahead] <= chunk[i])
            leap = np.uint32(leap >> 1)
        for i in range(len(chunk)):
            out[i] = lookup.edge_codes[places[i]]


@kernel
def _find_sparse_codes(bins: Bins, sparse: SparseKeys, codes: np.ndarray) -> None:
    for entry in range(len(codes)):
        codes[entry] = code_of_key(bins, np.int64(sparse.columns[entry]), sparse.keys[entry])


@inlined
def _copy_columns(columns: np.ndarray, places: np.ndarray, first: int, by_row: np.ndarray) -> None:
    for column in range(len(columns)):
        codes, place = columns[column, first:], np.uint64(places[column])
        for i in range(len(by_row)):
            by_row[i, place] = codes[i]


@kernel
def _lay_out_by_row(
    keyed: np.ndarray, keyed_places: np.ndarray, ranks: np.ndarray, ranked_places: np.ndarray, by_row: np.ndarray
) -> None:
    """Copies two (columns, rows) arrays of codes to their places in the (rows, columns) one, a tile at a time."""
    for first in range(0, len(by_row), 256):
        _copy_columns(keyed, keyed_places, first, by_row[first : first + 256])
        _copy_columns(ranks, ranked_places, first, by_row[first : first + 256])

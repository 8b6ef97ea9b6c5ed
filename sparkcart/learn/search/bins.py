"""Codes: each key's place among quantiles of a sample. They decide how fast a split is found, never which."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sparkcart.compiled import inlined, kernel
from sparkcart.learn.search.sorting import count_up_to
from sparkcart.tree.keys import LOWEST
from sparkcart.tree.routing import CUT, HIGHEST, MISSING

MOST_CODES = 4096
DENSE_LEVELS = 250  # a nominal column with more has one code, and its levels are counted by sorting
SAMPLE_ROWS = 16_384


class Bins(NamedTuple):
    """Code c of a column holds the keys from lows[column, c] to just below the next. Code 0 is for missing values."""

    lows: np.ndarray  # (columns, codes + 1) int64, padded with HIGHEST
    sizes: np.ndarray  # (columns,) int64: codes in use

    def full_spans(self, nodes: int) -> np.ndarray:
        """(nodes, columns, 2): the first and last code that a node's rows may have."""
        spans = np.ones((nodes, len(self.sizes), 2), np.uint16)
        spans[..., 1] = self.sizes - 1
        return spans

    def cut_codes(self, conditions: np.ndarray) -> np.ndarray:
        """The code that holds each condition's cut; 0 if it has no cut."""
        codes = np.zeros(len(conditions), np.int64)
        _find_cut_codes(self, conditions, codes)
        return codes


def bins_of(edges: list[np.ndarray]) -> Bins:
    """`edges` gives each column's rising keys at which a new code starts."""
    sizes = np.array([len(column) + 2 for column in edges], np.int64)
    lows = np.full((len(edges), sizes.max(initial=2) + 1), HIGHEST)
    lows[:, :2] = MISSING, LOWEST
    for row, column in zip(lows, edges):
        row[2 : 2 + len(column)] = column
    return Bins(lows, sizes)


def sample_bins(sample: Iterable[np.ndarray], levels: np.ndarray) -> Bins:
    """`sample` gives some keys of each column; `levels` is as in Rules."""
    edges = []
    for keys, count in zip(sample, levels):
        if count:
            edges.append(np.arange(count + 1 if count <= DENSE_LEVELS else 0))
            continue
        present = np.sort(keys)
        present = present[np.searchsorted(present, LOWEST, side="right") :]
        picks = present[:: max(-(-len(present) // (MOST_CODES - 2)), 2)]
        repeats = picks[1:] == picks[:-1]
        # A value that is picked twice gets a code to itself, so that its bin is never reopened.
        ends = picks[1:][repeats & (picks[1:] < HIGHEST)] + 1
        picks = np.sort(np.concatenate([picks, ends]))
        edges.append(picks[np.concatenate([[True], picks[1:] != picks[:-1]])[: len(picks)]])
    return bins_of(edges)


class Coder:
    """Finds codes by a look-up on the value's position between the outer edges, then a few binary steps."""

    def __init__(self, bins: Bins, is_float: np.ndarray) -> None:
        columns, codes = bins.lows.shape
        self._bins, self._is_float = bins, is_float
        self._guides = np.empty((columns, min(4 * codes, 1 << 14)), np.uint16)
        self._scales = np.empty((columns, 3))
        _make_guides(bins, is_float, self._guides, self._scales)

    def codes(self, keys: np.ndarray) -> np.ndarray:
        """(columns, rows) uint16"""
        codes = np.empty(keys.shape, np.uint16)
        _find_codes(self._bins, self._is_float, self._guides, self._scales, keys, codes, np.empty(1024, np.uint32))
        return codes


@kernel
def _find_cut_codes(bins: Bins, conditions: np.ndarray, codes: np.ndarray) -> None:
    for i in range(len(codes)):
        column = conditions[i]["column"]
        if conditions[i]["form"] == CUT:
            codes[i] = count_up_to(bins.lows[column], np.int64(0), bins.sizes[column], conditions[i]["cut"]) - 1


@inlined
def _position(key: int, is_float: bool) -> float:
    size = np.int64(key if key >= 0 else -key).view(np.float64)
    return (size if key >= 0 else -size) if is_float else np.float64(key)


@inlined
def _slot(key: int, is_float: bool, origin: float, scale: float, last: float) -> np.uint32:
    place = (_position(key, is_float) - origin) * scale
    return np.uint32(np.int32(min(place, last) if place > 0 and key != MISSING else 0.0))


@kernel
def _make_guides(bins: Bins, is_float: np.ndarray, guides: np.ndarray, scales: np.ndarray) -> None:
    slots = guides.shape[1]
    for column in range(len(guides)):
        lows, size = bins.lows[column], bins.sizes[column]
        skip = 2 + size // 1024  # a long tail would crowd the rest into a few slots
        origin = scale = 0.0
        if size > 2 + 2 * skip:
            origin = _position(lows[1 + skip], is_float[column])
            scale = (slots - 3) / (_position(lows[size - skip], is_float[column]) - origin)
            if 0 < scale < np.inf:
                origin -= 1 / scale
            else:
                origin = scale = 0.0
        code = crowd = 0
        for slot in range(slots):
            guides[column, slot] = first = code
            while code + 1 < size and (
                code == 0 or _slot(lows[code + 1], is_float[column], origin, scale, slots - 1.0) <= slot
            ):
                code += 1
            crowd = max(crowd, code - first)
        leap = 1
        while 2 * leap <= crowd:
            leap *= 2
        scales[column, 0], scales[column, 1], scales[column, 2] = origin, scale, leap


@kernel
def _find_codes(
    bins: Bins,
    is_float: np.ndarray,
    guides: np.ndarray,
    scales: np.ndarray,
    keys: np.ndarray,
    codes: np.ndarray,
    found: np.ndarray,
) -> None:
    # Each stage runs over a chunk of rows, so that no row waits on the loads of the one before.
    last_slot = guides.shape[1] - 1.0
    for column in range(len(keys)):
        lows, guide, last = bins.lows[column], guides[column], np.uint32(bins.sizes[column] - 1)
        origin, scale, floats = scales[column, 0], scales[column, 1], is_float[column]
        for start in range(0, keys.shape[1], len(found)):
            chunk, out = keys[column, start : start + len(found)], codes[column, start : start + len(found)]
            for i in range(len(chunk)):
                found[i] = _slot(chunk[i], floats, origin, scale, last_slot)
            for i in range(len(chunk)):
                out[i] = guide[found[i]]
            leap = np.uint32(scales[column, 2])
            while leap:
                for i in range(len(chunk)):
                    ahead = min(np.uint32(out[i] + leap), last)
                    out[i] += (ahead - out[i]) * np.uint32(lows[ahead] <= chunk[i])
                leap = np.uint32(leap >> 1)

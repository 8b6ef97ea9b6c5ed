"""The shapes in which statistics are asked for and returned.

A *window* is a range of one column's keys in one node. It is counted in *cells*: narrower ranges, each with the sums
of its rows. A cell of one value is exact. The first count of a node is a dense histogram of every column's codes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sparkcart.compiled import inlined, kernel
from sparkcart.learn.search.bins import Bins
from sparkcart.learn.search.rules import AGREEMENT, COUNT, FIRST, LSD, WEIGHT, WITHOUT_PRIMARY, Rules
from sparkcart.learn.search.sorting import bucket, count_up_to, shift_for
from sparkcart.tree.routing import HIGHEST, MISSING

# A column's part of a histogram: bin 0 is for missing values, and code c is in bin 1 + ((c - base) >> shift).
LANE = np.dtype([("offset", np.int64), ("bins", np.int32), ("base", np.int32), ("shift", np.int32)], align=True)

WINDOW = np.dtype(
    [
        ("node", np.int32),
        ("column", np.int32),
        ("low", np.int64),
        ("high", np.int64),
        ("before", np.int64),  # the node's nearest keys outside the window, or MISSING
        ("after", np.int64),
        ("rows", np.int64),
        ("first_code", np.int32),
        ("last_code", np.int32),
        ("shift", np.int64),  # keys that agree in (key - low) >> shift share a cell
    ]
)


class Question(NamedTuple):
    """Which nodes of a source are counted, and what each row adds."""

    first: int  # the source's position of the first node
    active: np.ndarray  # (nodes,) bool
    centres: np.ndarray  # (nodes,) for LSD
    primaries: np.ndarray  # (nodes,) CONDITION, for AGREEMENT
    levels: np.ndarray  # the primaries' level sets
    cut_codes: np.ndarray  # and their `Bins.cut_codes`

    def primary_columns(self) -> np.ndarray:
        return np.unique(self.primaries["column"][self.active[: len(self.primaries)]])


class Cells(NamedTuple):
    """Window w has cells start[w] to start[w + 1], in rising order. None is empty."""

    start: np.ndarray
    low: np.ndarray
    high: np.ndarray
    sums: np.ndarray  # (cells, width)


def cells_over(windows: int, sums: np.ndarray) -> Cells:
    low, high = np.empty((2, len(sums)), np.int64)
    return Cells(np.zeros(windows + 1, np.int64), low, high, sums)


def merged_cells(windows: np.ndarray, parts: Sequence[Cells]) -> Cells:
    """One count of the windows, from those of several blocks."""
    if len(parts) == 1:
        return parts[0]
    half = len(parts) // 2
    one, other = merged_cells(windows, parts[:half]), merged_cells(windows, parts[half:])
    both = cells_over(len(windows), np.zeros((len(one.low) + len(other.low), one.sums.shape[1])))
    _merge(windows, one, other, both)
    return Cells(both.start, *(values[: both.start[-1]] for values in both[1:]))


@kernel
def _merge(windows: np.ndarray, one: Cells, other: Cells, both: Cells) -> None:
    made = 0
    for w in range(len(windows)):
        i, j, last = one.start[w], other.start[w], -1
        while i < one.start[w + 1] or j < other.start[w + 1]:
            from_one = j == other.start[w + 1] or (i < one.start[w + 1] and one.low[i] <= other.low[j])
            low, high = (one.low[i], one.high[i]) if from_one else (other.low[j], other.high[j])
            here = bucket(low, windows[w]["low"], windows[w]["shift"])
            if made == both.start[w] or here != last:
                both.low[made], both.high[made], last = low, high, here
                made += 1
            both.high[made - 1] = max(both.high[made - 1], high)
            for k in range(both.sums.shape[1]):
                both.sums[made - 1, k] += one.sums[i, k] if from_one else other.sums[j, k]
            i, j = i + from_one, j + (not from_one)
        both.start[w + 1] = made


@kernel
def lay_out(levels: np.ndarray, spans: np.ndarray, most_bins: np.ndarray, lanes: np.ndarray) -> int:
    """Gives each node's columns at most `most_bins` bins, or none where that is 0. Returns the number of bins."""
    offset = 0
    for node in range(len(lanes)):
        for column in range(lanes.shape[1]):
            first, last = np.int64(spans[node, column, 0]), np.int64(spans[node, column, 1])
            lane = lanes[node, column]
            lane["offset"], lane["base"], lane["shift"], lane["bins"] = offset, first, 0, 0
            if most_bins[node]:
                if not levels[column]:
                    lane["shift"] = shift_for(first, last, most_bins[node])
                lane["bins"] = 2 + ((last - first) >> lane["shift"])
                offset += lane["bins"]
    return offset


@inlined
def complete(rules: Rules, sums: np.ndarray) -> float:
    """Fills in the sums that counting leaves out because they follow from the others. Returns the rows."""
    if rules.criterion == AGREEMENT:
        if rules.unit:
            sums[COUNT] = sums[FIRST] + sums[FIRST + 1]
        else:
            sums[COUNT] -= sums[WITHOUT_PRIMARY]
    elif rules.criterion == LSD:
        if rules.unit:
            sums[WEIGHT] = sums[COUNT]
    else:
        weight = 0.0
        for k in range(FIRST, len(sums)):
            weight += sums[k]
        sums[WEIGHT] = weight
        if rules.unit:
            sums[COUNT] = weight
    return rows_in(rules, sums)


@inlined
def rows_in(rules: Rules, sums: np.ndarray) -> float:
    return sums[COUNT] + sums[WITHOUT_PRIMARY] if rules.criterion == AGREEMENT else sums[COUNT]


@kernel
def complete_all(rules: Rules, sums: np.ndarray) -> None:
    for cell in range(len(sums)):
        complete(rules, sums[cell])


@kernel
def unpack_histogram(
    rules: Rules,
    bins: Bins,
    lanes: np.ndarray,
    active: np.ndarray,
    spans: np.ndarray,
    windows: np.ndarray,
    cells: Cells,
    missing: np.ndarray,
) -> None:
    """Turns the histogram in `cells.sums` into a window for each node and column, and narrows `spans` to fit."""
    sums, kept, w = cells.sums, 0, 0
    for node in range(len(lanes)):
        for column in range(lanes.shape[1]):
            lane, window = lanes[node, column], windows[w]
            window["node"], window["column"], window["before"], window["after"] = node, column, MISSING, MISSING
            if active[node] and lane["bins"]:
                complete(rules, sums[lane["offset"]])
                for k in range(sums.shape[1]):
                    missing[node, column, k] = sums[lane["offset"], k]
                top = np.int64(spans[node, column, 1])
                for b in range(1, lane["bins"]):
                    if complete(rules, sums[lane["offset"] + b]) == 0:
                        continue
                    first = lane["base"] + ((b - 1) << lane["shift"])
                    last = min(first + (1 << lane["shift"]) - 1, top)
                    if kept == cells.start[w]:
                        spans[node, column, 0] = first
                    spans[node, column, 1] = last
                    cells.low[kept] = bins.lows[column, first]
                    cells.high[kept] = bins.lows[column, last + 1] - 1 if last + 1 < bins.sizes[column] else HIGHEST
                    for k in range(sums.shape[1]):
                        sums[kept, k] = sums[lane["offset"] + b, k]
                    kept += 1
            w += 1
            cells.start[w] = kept


@kernel
def aim_windows(levels: np.ndarray, bins: Bins, most_cells: np.ndarray, windows: np.ndarray) -> None:
    """Fills in the codes that each window covers, and a shift that keeps it to about `most_cells` cells."""
    for w in range(len(windows)):
        window = windows[w]
        lows, size = bins.lows[window["column"]], bins.sizes[window["column"]]
        window["first_code"] = count_up_to(lows, 0, size, window["low"]) - 1
        window["last_code"] = count_up_to(lows, 0, size, window["high"]) - 1
        exact = levels[window["column"]] or window["rows"] <= most_cells[w]
        window["shift"] = 0 if exact else shift_for(window["low"], window["high"], most_cells[w])

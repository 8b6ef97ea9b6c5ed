"""Ordered columns: score the cuts between cells, and find the cells that could still hide a better one.

A window of n cells has n + 1 boundaries; that before cell c of window w is number c + w.
"""

from typing import NamedTuple

import numpy as np

from sparkcart.compiled import inlined, kernel
from sparkcart.learn.search.board import NOTHING, Board
from sparkcart.learn.search.cells import Cells, rows_in
from sparkcart.learn.search.criteria import bound, contest, gain, is_legal
from sparkcart.learn.search.rules import AGREEMENT, COUNT, FIRST, TIE, Rules
from sparkcart.learn.search.sorting import count_up_to
from sparkcart.tree.routing import CUT, HIGHEST, LEFT, MISSING, PRESENCE, RIGHT, UNDECIDED


class Marks(NamedTuple):
    gains: np.ndarray  # (boundaries,) NOTHING where the cut is not allowed
    missing_sides: np.ndarray  # (boundaries,) int8
    bounds: np.ndarray  # (cells,) on the cuts inside and at both ends; NOTHING for a cell of one value
    tops: np.ndarray  # (windows,) the greatest of the window's gains and bounds


class Allowed(NamedTuple):
    """Under maxCandidates, the keys that a cut may follow: keys[start[n * columns + c]:...] for node n, column c."""

    start: np.ndarray
    keys: np.ndarray


def blank_marks(windows: int, cells: int) -> Marks:
    return Marks(np.empty(cells + windows), np.empty(cells + windows, np.int8), np.empty(cells), np.empty(windows))


@kernel
def score_cuts(
    rules: Rules,
    board: Board,
    windows: np.ndarray,
    prefixes: np.ndarray,
    cells: Cells,
    marks: Marks,
    scratch: np.ndarray,
) -> None:
    """`prefixes` holds the sums of the present values below each window."""
    left, total = scratch[0], scratch[1]
    gains, bounds, sums, criterion = marks.gains, marks.bounds, cells.sums, rules.criterion
    for w in range(len(windows)):
        window, first, stop = windows[w], cells.start[w], cells.start[w + 1]
        node, column = board.nodes[window["node"]], window["column"]
        gains[first + w : stop + w + 1] = NOTHING
        bounds[first:stop] = NOTHING
        if first == stop:
            continue
        if rules.levels[column]:
            if cells.low[first] < cells.high[first]:  # too many levels for a histogram
                bounds[first] = np.inf
            continue
        missing = board.missing[window["node"], column]
        scale = contest(rules, board.totals[window["node"]], missing, total)
        learnt = rules.learn_missing and missing[COUNT] > 0
        for joined in range(1 + learnt):
            side = (LEFT if joined else RIGHT) if learnt else UNDECIDED
            for k in range(len(left)):
                left[k] = prefixes[w, k] + joined * missing[k]
            for c in range(first, stop + 1):
                # After the node's last value, the cut asks "missing or not", which has no direction.
                direction = 0 if c == stop and window["after"] == MISSING else np.int64(rules.direction[column])
                if (c > first or window["before"] != MISSING) and is_legal(rules, node, direction, left, total):
                    found = scale * gain(criterion, left, total)
                    if found > gains[c + w] * (1 + TIE):
                        gains[c + w], marks.missing_sides[c + w] = found, side
                if c == stop:
                    break
                cell = sums[c]
                room = min(left[COUNT] + cell[COUNT], total[COUNT] - left[COUNT])
                if cells.low[c] < cells.high[c] and room >= rules.min_leaf:
                    inside = max(bound(criterion, left, cell, total, node), 0.0)
                    bounds[c] = max(bounds[c], scale * inside)
                for k in range(len(left)):
                    left[k] += cell[k]


@kernel
def forbid_cuts(levels: np.ndarray, allowed: Allowed, windows: np.ndarray, cells: Cells, marks: Marks) -> None:
    """Strikes out the cuts that are not sampled, and the cells that neither hold nor follow one that is."""
    for w in range(len(windows)):
        window, first, stop = windows[w], cells.start[w], cells.start[w + 1]
        if levels[window["column"]]:
            continue
        lane = window["node"] * len(levels) + window["column"]
        begin, end = allowed.start[lane], allowed.start[lane + 1]
        for c in range(first, stop + 1):
            low, high = (cells.low[c - 1], cells.high[c - 1]) if c > first else (window["before"], window["before"])
            at = count_up_to(allowed.keys, begin, end, max(low, MISSING + 1) - 1)
            is_sampled = low == high and at < end and allowed.keys[at] == low
            if not is_sampled and (c < stop or window["after"] != MISSING):
                marks.gains[c + w] = NOTHING
            if c < stop and not (at < end and allowed.keys[at] <= cells.high[c]):
                marks.bounds[c] = NOTHING


@kernel
def note_reached(board: Board, windows: np.ndarray, cells: Cells, marks: Marks) -> None:
    for w in range(len(windows)):
        first, stop = cells.start[w], cells.start[w + 1]
        reached = top = marks.gains[first + w]
        for c in range(first, stop):
            if marks.bounds[c] > NOTHING:
                # A cut's midpoint needs the true values on both sides of it.
                marks.bounds[c] = max(marks.bounds[c] * (1 + TIE), marks.gains[c + w], marks.gains[c + w + 1])
            reached, top = max(reached, marks.gains[c + w + 1]), max(top, marks.bounds[c])
        node, column = windows[w]["node"], windows[w]["column"]
        board.reached[node, column] = max(board.reached[node, column], reached)
        marks.tops[w] = max(top, reached)


@kernel
def narrow(
    rules: Rules,
    board: Board,
    floors: np.ndarray,
    windows: np.ndarray,
    prefixes: np.ndarray,
    cells: Cells,
    marks: Marks,
    survivors: np.ndarray,
    survivor_prefixes: np.ndarray,
    left: np.ndarray,
    join: bool,
) -> int:
    """Records the exact cuts in contention, and makes windows of the cells in contention. Returns how many.

    A histogram's bins end at edges, not at true values, so neighbours among those must `join` in one window.
    """
    made = 0
    for w in range(len(windows)):
        window, first, stop = windows[w], cells.start[w], cells.start[w + 1]
        node, column = window["node"], window["column"]
        floor = max(floors[node], board.reached[node, column]) * (1 - 2 * TIE)
        if marks.tops[w] < floor:
            continue
        for k in range(len(left)):
            left[k] = prefixes[w, k]
        running = False
        for c in range(first, stop + 1):
            below = cells.high[c - 1] if c > first else window["before"]
            above = cells.low[c] if c < stop else window["after"]
            exact = (c == first or cells.low[c - 1] == below) and (c == stop or cells.high[c] == above)
            if marks.gains[c + w] >= floor and (exact or above == MISSING):
                _offer(rules, board, window, marks.gains[c + w], below, above, marks.missing_sides[c + w], left)
            survives = c < stop and marks.bounds[c] >= floor
            if running and not (survives and join):
                survivors[made]["after"], made, running = above, made + 1, False
            if survives and not running:
                opened = survivors[made]
                opened["node"], opened["column"], opened["rows"] = node, column, 0
                opened["before"], opened["low"] = below, above
                for k in range(len(left)):
                    survivor_prefixes[made, k] = left[k]
            if survives:
                survivors[made]["high"] = cells.high[c]
                survivors[made]["rows"] += np.int64(rows_in(rules, cells.sums[c]))
            running = survives
            if c < stop:
                for k in range(len(left)):
                    left[k] += cells.sums[c, k]
    return made


@inlined
def _offer(
    rules: Rules,
    board: Board,
    window: np.void,
    found: float,
    below: int,
    above: int,
    missing_side: int,
    left: np.ndarray,
) -> None:
    node, column = window["node"], window["column"]
    best, held = board.best[node, column], board.score[node, column]
    cut = HIGHEST if above == MISSING else below
    if found <= held * (1 + TIE) and (found < held * (1 - TIE) or cut >= best["cut"]):
        return
    board.score[node, column] = best["strength"] = found
    best["form"] = PRESENCE if above == MISSING else CUT
    best["cut"], best["above"], best["missing_side"], best["low_side"] = cut, above, missing_side, LEFT
    missing, total = board.missing[node, column], board.totals[node]
    for k in range(len(left)):
        board.left[node, column, k] = left[k] + (missing_side == LEFT) * missing[k]
    if rules.criterion == AGREEMENT:
        lean = total[FIRST] - missing[FIRST] - total[FIRST + 1] + missing[FIRST + 1]
        if 2 * (left[FIRST] - left[FIRST + 1]) < lean:
            best["low_side"] = RIGHT

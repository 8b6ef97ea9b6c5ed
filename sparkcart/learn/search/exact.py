"""The exact best split of each column that matters, for a batch of nodes.

1. Count a histogram of every column.
2. Score the cuts between its bins, and bound the cuts inside each bin.
3. Count again, more finely, only the bins whose bound reaches the best legal cut. Repeat until none is left.

The statistics come from a `Source`, so this runs unchanged over rows in memory and over a table on executors.
"""

from typing import NamedTuple, Protocol

import numpy as np

from sparkcart.learn.search import descriptions as d
from sparkcart.learn.search.bins import DENSE_LEVELS, Bins
from sparkcart.learn.search.board import Board, blank_board, nodes_of, totals_of
from sparkcart.learn.search.categories import score_levels, workspace
from sparkcart.learn.search.cells import (
    LANE,
    WINDOW,
    Cells,
    Question,
    aim_windows,
    cells_over,
    complete_all,
    lay_out,
    unpack_histogram,
)
from sparkcart.learn.search.cuts import Allowed, blank_marks, forbid_cuts, narrow, note_reached, score_cuts
from sparkcart.learn.search.rules import Rules
from sparkcart.learn.search.sampled_cuts import Draw, allowed_cuts
from sparkcart.tree.routing import CONDITION

_LEAST_CELLS = 16  # in a window that is counted again
_CELLS_PER_NODE = 1 << 17  # merging more than this costs more than another pass does
_NO_PRIMARIES = np.empty(0, CONDITION), np.empty(0, np.int32), np.empty(0, np.int64)


class Source(Protocol):
    """The rows of some nodes, which it numbers from 0."""

    bins: Bins
    stored: np.ndarray  # (nodes,) records in each node, or more
    budget: int  # bytes of statistics for one request
    resolution: float  # bins for each square root of a node's records

    def count(self, rules: Rules, question: Question, lanes: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
        """The nodes' descriptions, and their (size, width) histogram about the descriptions' centres."""

    def reopen(self, rules: Rules, question: Question, windows: np.ndarray) -> Cells: ...

    def draw(self, rules: Rules, question: Question, salts: np.ndarray) -> Draw: ...


class Found(NamedTuple):
    board: Board
    levels: np.ndarray  # the level sets of `board.best`
    described: np.ndarray


def most_bins(source: Source, rules: Rules, stored: np.ndarray) -> np.ndarray:
    """A bin's bound exceeds its gains by about its rows over the root of the node's, hence the square root."""
    affordable = source.budget // (8 * (rules.width + 2) * len(rules.levels))
    return np.clip(source.resolution * np.sqrt(stored), 4, max(min(affordable, source.bins.sizes.max()), 16)).astype(
        int
    )


def batches(source: Source, rules: Rules) -> list[slice]:
    """Runs of the source's nodes whose statistics fit its budget together."""
    sizes, levels = source.bins.sizes, rules.levels
    ordered = np.sort(sizes[levels == 0])
    bins = most_bins(source, rules, source.stored)
    narrower = np.searchsorted(ordered, bins)
    cells = np.concatenate([[0], ordered.cumsum()])[narrower] + bins * (len(ordered) - narrower)
    cells += sizes[levels > 0].sum() + 4 * len(levels) + len(ordered) * np.minimum(rules.sampled_cuts, source.stored)
    for count in levels[levels > DENSE_LEVELS]:
        cells += np.minimum(count, source.stored)
    return _runs(cells * 8 * (rules.width + 2), source.budget)


def search_splits(source: Source, rules: Rules, first: int, nodes: np.ndarray, spans: np.ndarray, keep: int) -> Found:
    """Finds the best `keep` columns of each of the draft's `nodes`, and narrows their `spans` of codes in place."""
    question = Question(first, np.ones(len(nodes), bool), nodes["centre"].copy(), *_NO_PRIMARIES)
    lanes, described, histogram = _count(source, rules, question, spans)
    question = question._replace(active=d.can_split(rules, described), centres=described[:, d.CENTRE].copy())
    totals = totals_of(rules, described)
    board = blank_board(nodes_of(rules, described, totals, nodes), totals, len(rules.levels))
    allowed = allowed_cuts(rules, source.draw(rules, question, nodes["salt"].copy())) if rules.sampled_cuts else None
    return Found(board, _refine(source, rules, question, board, lanes, histogram, spans, keep, allowed), described)


def search_agreement(
    source: Source, rules: Rules, question: Question, board: Board, spans: np.ndarray, keep: int
) -> np.ndarray:
    """Fills the board with the columns that best agree with the question's primaries. Returns their level sets."""
    lanes, _, histogram = _count(source, rules, question, spans)
    own = np.flatnonzero(question.active)
    lanes["bins"][own, question.primaries["column"][own]] = 0
    return _refine(source, rules, question, board, lanes, histogram, spans, keep, None)


def _count(source: Source, rules: Rules, question: Question, spans: np.ndarray) -> tuple[np.ndarray, ...]:
    lanes = np.empty(spans.shape[:2], LANE)
    bins = most_bins(source, rules, source.stored[question.first : question.first + len(spans)])
    size = lay_out(rules.levels, spans, bins * question.active, lanes)
    return lanes, *source.count(rules, question, lanes, size)


def _refine(
    source: Source,
    rules: Rules,
    question: Question,
    board: Board,
    lanes: np.ndarray,
    histogram: np.ndarray,
    spans: np.ndarray,
    keep: int,
    allowed: Allowed | None,
) -> np.ndarray:
    windows, prefixes = np.empty(lanes.size, WINDOW), np.zeros((lanes.size, rules.width))
    cells = cells_over(lanes.size, histogram)
    unpack_histogram(rules, source.bins, lanes, question.active, spans, windows, cells, board.missing)
    level_sets = np.empty(0, np.int32)
    scratch, is_histogram = np.empty((2, rules.width)), True
    waiting: list[tuple[np.ndarray, np.ndarray]] = []
    while True:
        size = cells.start[-1]
        if rules.levels.any():
            pool, work = np.empty(size, np.int32), workspace(rules.width, np.diff(cells.start).max())
            used = score_levels(rules, board, windows, cells, pool, len(level_sets), work)
            level_sets = np.concatenate([level_sets, pool[:used]])
        marks = blank_marks(len(windows), size)
        score_cuts(rules, board, windows, prefixes, cells, marks, scratch)
        if allowed is not None:
            forbid_cuts(rules.levels, allowed, windows, cells, marks)
        note_reached(board, windows, cells, marks)

        kept, their_prefixes, floors = np.empty(size, WINDOW), np.empty((size, rules.width)), board.floors(keep)
        made = narrow(
            rules, board, floors, windows, prefixes, cells, marks, kept, their_prefixes, scratch[0], is_histogram
        )
        waiting += _requests(source, rules, kept[:made], their_prefixes[:made])
        if not waiting:
            return level_sets
        (windows, prefixes), is_histogram = waiting.pop(), False
        cells = source.reopen(rules, question, windows)
        complete_all(rules, cells.sums)


def _requests(
    source: Source, rules: Rules, windows: np.ndarray, prefixes: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Runs of windows whose cells fit the budget: a cell for each row if it allows that, else a share by rows."""
    rows, levels = windows["rows"], rules.levels[windows["column"]]
    nodes = int(np.ptp(windows["node"])) + 1 if len(windows) else 0
    affordable = min(source.budget // (8 * (rules.width + 2)), _CELLS_PER_NODE * max(nodes, 4))
    ordered_rows = rows[levels == 0].sum(dtype=float)
    share = 1 if ordered_rows <= affordable else affordable / 4 / ordered_rows
    most_cells = np.maximum(rows * share, _LEAST_CELLS).astype(np.int64)
    aim_windows(rules.levels, source.bins, most_cells, windows)
    runs = _runs(np.minimum(rows, np.where(levels, levels, most_cells)), 2 * affordable)
    return [(windows[run].copy(), prefixes[run].copy()) for run in runs]


def _runs(costs: np.ndarray, budget: int) -> list[slice]:
    """Each run costs no more than the budget, unless it has only one item."""
    spent, found, first = np.cumsum(costs), [], 0
    while first < len(spent):
        stop = int(np.searchsorted(spent, budget + (spent[first - 1] if first else 0), side="right"))
        found.append(slice(first, max(stop, first + 1)))
        first = found[-1].stop
    return found

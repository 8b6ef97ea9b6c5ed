"""Statistics from rows in memory: a small table, a node that was handed to a task, or one block of a pass."""

from collections.abc import Iterable

import numpy as np

from sparkcart.learn.growth.draft import Draft, Splits
from sparkcart.learn.growth.levels import NO_FOLD
from sparkcart.learn.growth.records import Records, grouping, taken
from sparkcart.learn.search import descriptions as d
from sparkcart.learn.search.bins import MOST_CODES, SAMPLE_ROWS, Bins, Coder, sample_bins
from sparkcart.learn.search.cells import Cells, Question, cells_over
from sparkcart.learn.search.counting import (
    Grouped,
    add_histograms,
    fill_cells,
    gather_windows,
    order_children,
    take_columns,
)
from sparkcart.learn.search.rules import AGREEMENT, Rules
from sparkcart.learn.search.sampled_cuts import Draw, draw
from sparkcart.learn.search.sorting import SORT_SCRATCH
from sparkcart.tree.routing import Router

NO_CODES = np.empty((0, 0), np.uint16)


def places(tree: Router, ids: np.ndarray, records: Records, held: int) -> np.ndarray:
    """For each row, the position in `ids` of its leaf; -1 for a row of another leaf or of the held fold."""
    position = np.full(len(tree.left), -1)
    position[ids] = np.arange(len(ids))
    found = position[tree.leaves(records.keys)]
    if records.fold is not None:
        found[records.fold == held] = -1
    return found


def grouped(rules: Rules, records: Records, codes: np.ndarray, groups: np.ndarray, count: int) -> Grouped:
    order, start = grouping(groups, count)
    ordered = codes  # as they stand, at the root
    if count > 1 or len(order) < len(groups):
        ordered = np.empty((len(codes), len(order)), np.uint16)
        take_columns(codes, order, ordered)
    weight = copies = np.empty(0)
    if not rules.unit:
        copies = np.ones(len(order)) if records.frequency is None else taken(records.frequency, order)
        weight = copies if records.weight is None else copies * taken(records.weight, order)
    return Grouped(start, order, records.keys, ordered, taken(records.label, order), weight, copies)


def add_descriptions(rules: Rules, rows: Grouped, first: int, found: np.ndarray) -> np.ndarray:
    d.describe(rules, rows.start[first:], rows.label, rows.weight, rows.copies, found)
    return found


def tally_of(
    rules: Rules, tree: Router, ids: np.ndarray, held: int, centres: np.ndarray, parts: Iterable[Records]
) -> np.ndarray:
    """(2, len(ids), ...): descriptions of these leaves' growing rows, and of their held rows."""
    found = d.blank(rules, np.tile(centres, 2))
    for records in parts:
        groups = places(tree, ids, records, NO_FOLD)
        if records.fold is not None:
            groups += len(ids) * ((records.fold == held) & (groups >= 0))
        add_descriptions(rules, grouped(rules, records, NO_CODES, groups, len(found)), 0, found)
    return found.reshape(2, len(ids), -1)


def add_counts(rules: Rules, rows: Grouped, question: Question, lanes: np.ndarray, histogram: np.ndarray) -> None:
    largest = _sizes(rows, question).max()
    scratch = np.empty(largest, np.uint16), np.empty(largest), np.empty(2048, np.uint32)
    add_histograms(rules, rows, question, lanes, histogram.ravel(), *scratch, np.zeros(1 << 15, np.uint32))


def reopened(rules: Rules, rows: Grouped, question: Question, windows: np.ndarray) -> Cells:
    sizes = _sizes(rows, question)
    largest = sizes.max()
    pairs = np.empty((np.minimum(windows["rows"], sizes[windows["node"]]).sum() + largest, 2), np.int64)
    ends, spare = np.empty(len(windows), np.int64), np.empty((largest + 1, 2), np.int64)
    wanted, scratch = np.zeros(MOST_CODES + 2, bool), np.empty(SORT_SCRATCH, np.int64)
    size = gather_windows(rows, question.first, windows, pairs, ends, wanted, spare, scratch)
    cells = cells_over(len(windows), np.zeros((size, rules.width)))
    fill_cells(rules, rows, question, windows, pairs, ends, cells)
    return cells


def _sizes(rows: Grouped, question: Question) -> np.ndarray:
    return np.diff(rows.start[question.first : question.first + len(question.active) + 1])


class MemoryFrontier:
    budget = 8 << 20  # small enough to stay in the processor's cache
    resolution = 5.0

    def __init__(self, bins: Bins, rows: Grouped, spare_codes: np.ndarray | None, owns_codes: bool) -> None:
        self.bins, self._rows, self._spare_codes, self._owns_codes = bins, rows, spare_codes, owns_codes
        self.stored = np.diff(rows.start)

    def count(self, rules: Rules, question: Question, lanes: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
        described = np.empty(0)
        if rules.criterion != AGREEMENT:
            described, _ = d.settled(
                rules,
                question.centres,
                lambda centres: (add_descriptions(rules, self._rows, question.first, d.blank(rules, centres)), None),
            )
            question = question._replace(active=d.can_split(rules, described), centres=described[:, d.CENTRE].copy())
        histogram = np.zeros((size, rules.width))
        add_counts(rules, self._rows, question, lanes, histogram)
        return described, histogram

    def reopen(self, rules: Rules, question: Question, windows: np.ndarray) -> Cells:
        return reopened(rules, self._rows, question, windows)

    def draw(self, rules: Rules, question: Question, salts: np.ndarray) -> Draw:
        return draw(rules, self._rows, question.first, salts)

    def divided(self, rules: Rules, draft: Draft, runs: list[slice]) -> None:
        """Each node's rows already lie together."""

    def descend(self, draft: Draft, splits: Splits, wanted: np.ndarray, ids: np.ndarray) -> "MemoryFrontier":
        rows = self._rows
        order, spare = np.empty((2, len(rows.members) + 1), np.uint32)
        start = np.zeros(len(ids) + 1, np.int64)
        tree, cut_codes = splits.router(), np.zeros(len(wanted), np.int64)
        cut_codes[splits.made] = self.bins.cut_codes(tree.conditions[tree.first[splits.made]])
        order_children(rows, tree, cut_codes, wanted, order, start, spare)
        order = order[: start[-1]]
        codes = np.empty((len(rows.codes), len(order)), np.uint16) if self._spare_codes is None else self._spare_codes
        take_columns(rows.codes, order, codes)
        label, weight, count = (taken(v, order) if len(v) else v for v in (rows.label, rows.weight, rows.copies))
        moved = Grouped(start, taken(rows.members, order), rows.keys, codes, label, weight, count)
        return MemoryFrontier(self.bins, moved, rows.codes if self._owns_codes else None, True)


class MemoryTable:
    """Where the records have tags, a draft has several roots, and each row's tag names its own."""

    hand_off = None

    def __init__(self, records: Records, levels: np.ndarray, is_float: np.ndarray) -> None:
        self.records = records
        self._bins = sample_bins(records.keys[:, :: -(-len(records) // SAMPLE_ROWS) | 1], levels)
        self._codes = Coder(self._bins, is_float).codes(records.keys)

    def at(self, rules: Rules, draft: Draft, ids: np.ndarray, held: int) -> MemoryFrontier:
        groups = self.records.tag if self.records.tag is not None else places(draft.router(), ids, self.records, held)
        rows = grouped(rules, self.records, self._codes, groups, len(ids))
        owns_codes = rows.codes is not self._codes
        # A task's table is grown only once, so its codes can then be written over.
        spare = self._codes if owns_codes and self.records.tag is not None else None
        return MemoryFrontier(self._bins, rows, spare, owns_codes or self.records.tag is not None)

    def describe(self, rules: Rules, tree: Router, ids: np.ndarray, held: int, centres: np.ndarray) -> np.ndarray:
        return tally_of(rules, tree, ids, held, centres, [self.records])

"""Statistics from a table on executors. Each request is one pass: tasks count their blocks as rows in memory would be
counted, and the counts are merged on the way to the driver.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from sparkcart.learn.growth.draft import Draft, Splits
from sparkcart.learn.growth.memory import add_counts, add_descriptions, reopened, tally_of
from sparkcart.learn.ledger import Ledger
from sparkcart.learn.search import descriptions as d
from sparkcart.learn.search.bins import Bins
from sparkcart.learn.search.cells import Cells, Question, cells_over, merged_cells
from sparkcart.learn.search.rules import AGREEMENT, Rules
from sparkcart.learn.search.sampled_cuts import Draw, blank_draw, draw, merged_draws
from sparkcart.learn.table.encoding import CODES, Layout
from sparkcart.learn.table.hand_off import TaskHandOff
from sparkcart.learn.table.placing import chosen_rows
from sparkcart.learn.table.routed import Selection
from sparkcart.learn.table.store import Block, Emit, Merge, Note, Store
from sparkcart.tree.routing import Router

_LEAST_LEAVES = 4096  # tallied in one pass, however small the budget
_PARTS = 4  # dividing a table costs a read for each part, and one write
_LEAST_DIVIDED_KEYS = 1 << 24  # for each core; a pass over fewer is mostly the starting of its job


@dataclass(frozen=True)
class StoredTable:
    store: Store
    layout: Layout
    bins: Bins
    block_rows: int
    budget: int
    hand_off: TaskHandOff
    ledger: Ledger

    def at(self, rules: Rules, draft: Draft, ids: np.ndarray, held: int) -> "StoredFrontier":
        return StoredFrontier(self, draft, ids, held)

    def describe(self, rules: Rules, tree: Router, ids: np.ndarray, held: int, centres: np.ndarray) -> np.ndarray:
        leaf_bytes = 2 * d.blank(rules, centres[:1]).nbytes
        step = max(self.budget // self.store.fan_in // leaf_bytes, _LEAST_LEAVES)
        found, reads = [], self.layout.holding(tree.columns())
        with self.ledger.phase("tally leaves"):
            for part in (slice(first, first + step) for first in range(0, len(ids), step)):
                task = partial(_tally, rules, centres[part], Selection(self.layout, tree, ids[part], held))
                found.append(self.store.reduce("tally the leaves", reads, task, d.merged))
        return np.concatenate(found, axis=1)


class StoredFrontier:
    resolution = 8.0  # finer than in memory, because every reopened row is sent to the driver

    def __init__(self, table: StoredTable, draft: Draft, ids: np.ndarray, held: int) -> None:
        self.bins, self.stored = table.bins, draft.nodes["stored"][ids]
        self.budget = table.budget // table.store.fan_in
        self._table, self._tree, self._ids, self._held = table, draft.router(), ids, held
        self._depth = int(draft.nodes["depth"][ids].min())
        table.ledger.progress(f"Splitting depth {self._depth}, which has {len(ids):,} large nodes")

    def count(self, rules: Rules, question: Question, lanes: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
        def measure(centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            task = partial(_count, rules, question._replace(first=0, centres=centres), lanes, size)
            return self._pass("count", question, [CODES], (), task, _merged_counts)

        return d.settled(rules, question.centres, measure)

    def reopen(self, rules: Rules, question: Question, windows: np.ndarray) -> Cells:
        task = partial(_reopen, rules, self.bins, question._replace(first=0), windows)
        return self._pass("reopen", question, [], windows["column"], task, partial(merged_cells, windows))

    def draw(self, rules: Rules, question: Question, salts: np.ndarray) -> Draw:
        task, merge = partial(_draw, rules, salts), partial(merged_draws, rules)
        return self._pass("sample cuts", question, [], np.flatnonzero(rules.levels == 0), task, merge)

    def descend(self, draft: Draft, splits: Splits, wanted: np.ndarray, ids: np.ndarray) -> "StoredFrontier":
        return StoredFrontier(self._table, draft, ids, self._held)

    def divided(self, rules: Rules, draft: Draft, runs: list[slice]) -> Iterator[tuple[slice, "StoredFrontier"]] | None:
        layout, cores = self._table.layout, self._table.store.cores
        share_read = len(layout.holding(self._tree.columns())) / len(layout.holding(range(layout.columns)))  # by a pass
        if len(runs) * share_read < _PARTS or self.stored.sum() * layout.columns < _LEAST_DIVIDED_KEYS * cores:
            return None
        starts = [runs[len(runs) * part // _PARTS].start for part in range(_PARTS)]
        return self._parts(rules, draft, [slice(*ends) for ends in pairwise([*starts, len(self._ids)])])

    def _parts(self, rules: Rules, draft: Draft, parts: list[slice]) -> Iterator[tuple[slice, "StoredFrontier"]]:
        """One at a time, so that the copies together take little room."""
        table = self._table
        for part in parts:
            chosen = Selection(table.layout, self._tree, self._ids[part], self._held)
            with table.ledger.phase("divide"):
                store = chosen_rows(table.store, chosen, table.bins, rules.is_float, table.block_rows)
            yield part, StoredFrontier(replace(table, store=store), draft, chosen.ids, self._held)
            store.release()

    def _pass(
        self,
        name: str,
        question: Question,
        fields: list[str],
        columns: ArrayLike,
        task: Callable[..., Note],
        merge: Merge[Note],
    ) -> Note:
        layout, ids = self._table.layout, self._ids[question.first : question.first + len(question.active)]
        reads = [*layout.holding([*self._tree.columns(), *np.unique(columns), *question.primary_columns()]), *fields]
        task = partial(task, Selection(layout, self._tree, ids, self._held))
        with self._table.ledger.phase(name):
            return self._table.store.reduce(f"{name} at depth {self._depth}", reads, task, merge)


def _count(
    rules: Rules, question: Question, lanes: np.ndarray, size: int, chosen: Selection, blocks: Iterator[Block], _: Emit
) -> tuple[np.ndarray, np.ndarray]:
    described, histogram = d.blank(rules, question.centres), np.zeros((size, rules.width))
    for rows in chosen.rows(rules, blocks):
        if rules.criterion != AGREEMENT:
            add_descriptions(rules, rows, 0, described)
        add_counts(rules, rows, question, lanes, histogram)
    return described, histogram


def _merged_counts(parts: Sequence[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    total = parts[0][1]  # added to in place, because a stacked copy would raise the driver's peak
    for _, histogram in parts[1:]:
        total += histogram
    return d.merged([described for described, _ in parts]), total


def _reopen(
    rules: Rules,
    bins: Bins,
    question: Question,
    windows: np.ndarray,
    chosen: Selection,
    blocks: Iterator[Block],
    _: Emit,
) -> Cells:
    parts = [cells_over(len(windows), np.zeros((0, rules.width)))]
    for rows in chosen.recoded_rows(rules, blocks, bins, np.union1d(windows["column"], question.primary_columns())):
        parts.append(reopened(rules, rows, question, windows))
        # Merging only when the list has tripled keeps both its size and the merging in proportion to the result.
        if sum(len(part.low) for part in parts) > 3 * len(parts[0].low) + (1 << 20) // rules.width:
            parts = [merged_cells(windows, parts)]
    return merged_cells(windows, parts)


def _draw(rules: Rules, salts: np.ndarray, chosen: Selection, blocks: Iterator[Block], _: Emit) -> Draw:
    drawn = blank_draw(len(salts) * len(rules.levels))
    for rows in chosen.rows(rules, blocks):
        drawn = merged_draws(rules, [drawn, draw(rules, rows, 0, salts)])
    return drawn


def _tally(rules: Rules, centres: np.ndarray, chosen: Selection, blocks: Iterator[Block], _: Emit) -> np.ndarray:
    return tally_of(rules, chosen.tree, chosen.ids, chosen.held, centres, map(chosen.layout.records, blocks))

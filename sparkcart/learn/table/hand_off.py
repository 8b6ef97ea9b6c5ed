"""Moves the rows of nodes that fit a task's memory to tasks, which grow their whole subtrees."""

import heapq
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sparkcart.learn.growth.draft import Draft
from sparkcart.learn.growth.levels import grow
from sparkcart.learn.growth.memory import MemoryTable
from sparkcart.learn.growth.records import groups_of, in_runs
from sparkcart.learn.ledger import Ledger
from sparkcart.learn.search.rules import Rules
from sparkcart.learn.table.encoding import Layout
from sparkcart.learn.table.pieces import (
    LEAST_PIECE_ROWS,
    copied,
    copy_piece,
    excerpt_piece,
    joined_pieces,
    piece_fields,
)
from sparkcart.learn.table.routed import Selection
from sparkcart.learn.table.store import Block, Emit, Store
from sparkcart.limits import MAX_NODES

Subtrees = list[tuple[np.ndarray, Draft]]

_LEAST_TASK_ROWS = 20_000  # a smaller task is mostly overhead
_MOST_TASKS_IN_PLACE = 12


@dataclass(frozen=True)
class TaskHandOff:
    store: Store
    layout: Layout
    stored: int  # records in the table
    task_rows: int  # records that fit the budget
    ledger: Ledger

    def takes(self, nodes: np.ndarray, max_depth: int) -> np.ndarray:
        # Nodes well below a core's share of the table can be dealt into even tasks.
        even = max(self.stored / (1.5 * self.store.cores), _LEAST_TASK_ROWS)
        # For the last level of a few nodes, two passes cost less than moving their rows.
        worth_moving = (nodes["depth"] + 1 < max_depth) | (len(nodes) > 32)
        return (nodes["stored"] <= min(self.task_rows, even)) & worth_moving

    def finish(self, rules: Rules, draft: Draft, ids: np.ndarray, max_depth: int, held: int) -> None:
        nodes = draft.nodes[ids]
        buckets = even_buckets(nodes["stored"], self.task_rows, self.store.cores)
        count = int(buckets.max()) + 1
        # A few tasks can each pick their rows out of the whole table for less than it costs to copy them.
        in_place = self.store.holds_references and count <= _MOST_TASKS_IN_PLACE
        layout = self.layout if in_place else copied(self.layout.columns)
        send = _send_excerpts if in_place else partial(_send_copies, min(count * LEAST_PIECE_ROWS, self.task_rows // 4))
        scatter = partial(send, Selection(self.layout, draft.router(), ids, held), buckets)
        pieces = self.store.exchange(piece_fields(self.layout), scatter, piece_fields(layout), count)
        try:
            with self.ledger.phase("grow subtrees"):
                label = f"grow {len(ids)} subtrees in {count} tasks"
                self.ledger.progress(f"Growing {len(ids):,} subtrees in {count:,} tasks")
                task = partial(_grow_subtrees, rules, layout, ids, nodes, max_depth)
                subtrees = pieces.reduce(label, piece_fields(layout), task, _chained)
        finally:
            pieces.release()
        draft.graft(subtrees)


def even_buckets(sizes: np.ndarray, capacity: int, cores: int) -> np.ndarray:
    """Each node's task: whole waves of tasks, filled largest node first, none past the capacity."""
    wanted = -(-int(sizes.sum()) // (capacity * cores)) * cores
    wanted = min(wanted, len(sizes), max(wanted // cores, int(sizes.sum()) // _LEAST_TASK_ROWS))
    loads = [(0, bucket) for bucket in range(wanted)]
    buckets = np.empty(len(sizes), np.int64)
    for node in np.argsort(-sizes, kind="stable"):
        load, bucket = (0, len(loads)) if loads[0][0] and loads[0][0] + sizes[node] > capacity else heapq.heappop(loads)
        buckets[node] = bucket
        heapq.heappush(loads, (load + int(sizes[node]), bucket))
    return buckets


def _send_copies(least_rows: int, chosen: Selection, buckets: np.ndarray, blocks: Iterator[Block], emit: Emit) -> None:
    for records in in_runs(map(chosen.layout.records, blocks), least_rows):
        place = chosen.places(records)
        groups = np.append(buckets, -1)[place]
        for bucket, rows in groups_of(groups, buckets.max() + 1):
            emit(copy_piece(bucket, replace(records, fold=None, tag=place).take(rows)))


def _send_excerpts(chosen: Selection, buckets: np.ndarray, blocks: Iterator[Block], emit: Emit) -> None:
    routed_by = chosen.layout.holding(chosen.tree.columns())
    for block in blocks:
        records = chosen.layout.records(Block({name: block.unread(name) for name in routed_by}))
        place = chosen.places(records)
        for bucket, rows in groups_of(np.append(buckets, -1)[place], buckets.max() + 1):
            emit(excerpt_piece(bucket, chosen.layout, block, replace(records, fold=None, tag=place), rows))


def _grow_subtrees(
    rules: Rules, layout: Layout, ids: np.ndarray, nodes: np.ndarray, max_depth: int, blocks: Iterator[Block], _: Emit
) -> Subtrees:
    records = joined_pieces(layout, blocks)
    if records is None:
        return []
    assert records.tag is not None
    here = np.bincount(records.tag, minlength=len(ids)) > 0
    table = MemoryTable(replace(records, tag=(np.cumsum(here) - 1)[records.tag]), rules.levels, rules.is_float)
    draft = Draft(nodes[here])
    grow(table, rules, draft, np.arange(len(draft)), max_depth)
    return [(ids[here], draft)]


def _chained(parts: Sequence[Subtrees]) -> Subtrees:
    """Stops once there are too many nodes, so that the driver gets enough to refuse the tree and no more."""
    subtrees = list(itertools.chain.from_iterable(parts))
    sizes = np.cumsum([len(draft) for _, draft in subtrees])
    return subtrees[: np.searchsorted(sizes, MAX_NODES, side="right") + 1]

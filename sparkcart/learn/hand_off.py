"""Moves the rows of nodes that fit a task's memory to tasks, which grow their whole subtrees."""

import heapq
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sparkcart.learn.draft import Draft
from sparkcart.learn.encoding import Layout
from sparkcart.learn.growth import grow
from sparkcart.learn.ledger import Ledger
from sparkcart.learn.memory import MemoryTable, places
from sparkcart.learn.records import in_runs, joined
from sparkcart.learn.rules import Rules
from sparkcart.learn.store import BUCKET, Block, Emit, Store
from sparkcart.tree.routing import Router

PIECE = "piece"
Subtrees = list[tuple[np.ndarray, Draft]]

_LEAST_TASK_ROWS = 20_000  # a smaller task is mostly overhead
_LEAST_PIECE_ROWS = 512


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
        worth_moving = (max_depth - nodes["depth"] > 1) | (len(nodes) > 32)
        return (nodes["stored"] <= min(self.task_rows, even)) & worth_moving

    def finish(self, rules: Rules, draft: Draft, ids: np.ndarray, max_depth: int, held: int) -> None:
        nodes = draft.nodes[ids]
        buckets = even_buckets(nodes["stored"], self.task_rows, self.store.cores)
        count = int(buckets.max()) + 1
        scatter = partial(_scatter, self.layout, draft.router(), ids, held, buckets, self.task_rows // 4)
        pieces = self.store.exchange(self.layout.holding(range(self.layout.columns)), scatter, [PIECE], count)
        try:
            with self.ledger.phase("grow subtrees"):
                task = partial(_grow_subtrees, rules, ids, nodes, max_depth)
                subtrees = pieces.reduce(f"grow {len(ids)} subtrees in {count} tasks", [PIECE], task, _chained)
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


def _scatter(
    layout: Layout,
    tree: Router,
    ids: np.ndarray,
    held: int,
    buckets: np.ndarray,
    most_rows: int,
    blocks: Iterator[Block],
    emit: Emit,
) -> None:
    count = int(buckets.max()) + 1
    for records in in_runs(map(layout.records, blocks), min(count * _LEAST_PIECE_ROWS, most_rows)):
        place = places(tree, ids, records, held)
        for bucket, piece in replace(records, fold=None, tag=place).divide(np.append(buckets, -1)[place], count):
            emit(Block({BUCKET: bucket, PIECE: piece}))


def _grow_subtrees(
    rules: Rules, ids: np.ndarray, nodes: np.ndarray, max_depth: int, blocks: Iterator[Block], _: Emit
) -> Subtrees:
    pieces = [block[PIECE] for block in blocks]
    if not pieces:
        return []
    records = joined(pieces)
    assert records.tag is not None
    here = np.bincount(records.tag, minlength=len(ids)) > 0
    table = MemoryTable(replace(records, tag=(np.cumsum(here) - 1)[records.tag]), rules.levels, rules.is_float)
    draft = Draft(nodes[here])
    grow(table, rules, draft, np.arange(len(draft)), max_depth)
    return [(ids[here], draft)]


def _chained(parts: Sequence[Subtrees]) -> Subtrees:
    return list(itertools.chain.from_iterable(parts))

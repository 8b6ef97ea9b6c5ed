"""The one loop that grows trees, on rows in memory and on executors alike.

Each tree has a queue of open nodes. A *batch* of them is split by a generator of requests. Every turn of the loop

1. starts new batches, from any tree and depth, while their results fit one pass;
2. has the executor run all the waiting requests as that pass;
3. resumes each batch with its results. One that ends adds its splits to its tree, and their children to the queue.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from sparkcart.data.arrays import runs_within
from sparkcart.data.selection import RowSelection
from sparkcart.grow.growing_tree import GrowingTree, Splits, joined_splits
from sparkcart.grow.splitting import can_split, split_batch
from sparkcart.passes.partition import TreeRows
from sparkcart.passes.request import Request, Steps
from sparkcart.split.open_nodes import BinPlanner, OpenNodes

_BOOKKEEPING_BYTES = 24  # for each node and column of a batch, however few its bins
# The driver's threads take a batch each. Less work than this is not worth dividing: values to count in memory, or
# histograms to score that executors have counted.
_LEAST_THREAD_VALUES, _LEAST_THREAD_BYTES = 1 << 20, 16 << 20


@dataclass(eq=False)
class Growth:
    """One tree to grow, on the rows of its selection."""

    tree: GrowingTree
    selection: RowSelection
    slot: int  # see TreeRows
    queue: list[OpenNodes] = field(default_factory=list)

    def rows(self) -> TreeRows:
        return self.tree.rows(self.selection, self.slot)


@dataclass
class _Batch:
    growth: Growth
    steps: Steps[tuple[Splits, OpenNodes]]
    requests: list[Request] = field(default_factory=list)
    outcome: tuple[Splits, OpenNodes] | None = None

    def resume(self, results: list | None) -> None:
        try:
            self.requests = self.steps.send(results)  # type: ignore[arg-type]
        except StopIteration as end:
            self.requests, self.outcome = [], end.value


class GrowthLoop:
    def __init__(self, planner: BinPlanner, growths: Sequence[Growth], max_depth: int) -> None:
        self._planner, self._growths, self._max_depth = planner, growths, max_depth
        self._executor = planner.table.executor

    def open(self, growth: Growth, leaves: np.ndarray) -> None:
        leaves = leaves[can_split(self._planner.parameters, growth.tree.nodes[leaves], self._max_depth)]
        if len(leaves):
            growth.queue.append(self._planner.open(leaves, growth.tree.nodes[leaves]))

    def run(self, before_turn: Callable[[], None] = lambda: None) -> None:
        """`before_turn` may take nodes out of the queues, to grow them some other way."""
        running: list[_Batch] = []
        while True:
            before_turn()
            used = sum(request.result_bytes() for batch in running for request in batch.requests)
            running += self._start_batches(self._executor.resources.pass_bytes - used)
            if not running:
                return
            results = iter(self._executor.run([request for batch in running for request in batch.requests]))
            replies = [[next(results) for _ in batch.requests] for batch in running]
            self._executor.map_on_driver(_Batch.resume, running, replies)
            for growth in self._growths:
                self._add(growth, [batch.outcome for batch in running if batch.growth is growth and batch.outcome])
            running = [batch for batch in running if not batch.outcome]

    def _start_batches(self, room: float) -> list[_Batch]:
        batches: list[_Batch] = []
        waiting = [growth for growth in self._growths if growth.queue]
        for growth in waiting:
            if room <= 0:
                break
            nodes, tree = OpenNodes.concatenate(growth.queue), growth.rows()
            costs = self._planner.histogram_bytes(nodes) + _BOOKKEEPING_BYTES * nodes.layout.binnings.shape[1]
            growth.queue = []
            for run in self._batch_runs(nodes, costs, -(-self._executor.resources.driver_threads // len(waiting))):
                if room <= 0:
                    growth.queue = [nodes.take(slice(run.start, None))]
                    break
                batches.append(_Batch(growth, split_batch(self._planner, tree, nodes.take(run), self._max_depth)))
                batches[-1].resume(None)
                room -= costs[run].sum()
        return batches

    def _batch_runs(self, nodes: OpenNodes, costs: np.ndarray, threads: int) -> list[slice]:
        """Runs of nodes that each fit a request. A node stays with the sibling that is subtracted for it."""
        resources, values = self._executor.resources, nodes.records["records"].sum() * nodes.layout.binnings.shape[1]
        most = resources.batch_bytes
        if costs.sum() >= _LEAST_THREAD_BYTES if resources.is_remote else values >= _LEAST_THREAD_VALUES:
            most = min(most, 1.2 * costs.sum() / threads)
        firsts = np.append(np.flatnonzero(~nodes.is_subtracted), len(costs))
        runs = runs_within(np.add.reduceat(costs, firsts[:-1]), most)
        return [slice(firsts[run.start], firsts[run.stop]) for run in runs]

    def _add(self, growth: Growth, outcomes: list[tuple[Splits, OpenNodes]]) -> None:
        if not outcomes:
            return
        first_child = growth.tree.add(joined_splits([splits for splits, _ in outcomes]))
        kept = sum(self._kept_bytes(nodes) for other in self._growths for nodes in other.queue)
        for splits, children in outcomes:
            children.ids[:] += first_child
            first_child += 2 * len(splits.parents)
            kept += self._kept_bytes(children)
            if kept > self._executor.resources.task_bytes // 2:  # they are counted instead
                children.parent_counts[:] = None
                children = children.searching_only(children.is_searched)
            if len(children.ids):
                growth.queue.append(children)

    @staticmethod
    def _kept_bytes(nodes: OpenNodes) -> int:
        return sum(counts.nbytes for counts in nodes.parent_counts[nodes.is_subtracted])

"""A tree while it grows: its structure, with cuts still in keys, and what is known of each node."""

import uuid
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sparkcart.data.ipc import record
from sparkcart.data.selection import RowSelection
from sparkcart.errors import SparkCartError
from sparkcart.limits import MAX_NODES
from sparkcart.passes.partition import TreeRows
from sparkcart.split.open_nodes import NODE
from sparkcart.split.ranges import Candidates, joined_arrays, shift_category_sets
from sparkcart.tree.routing import CONDITION, Router, compact_levels, router
from sparkcart.tree.schema import Threshold


@record
class Conditions(NamedTuple):
    records: np.ndarray  # CONDITION. A node's lie together: its primary first, and the others best first
    category_sets: np.ndarray

    @staticmethod
    def none() -> "Conditions":
        return Conditions(np.empty(0, CONDITION), np.empty(0, np.int32))

    @staticmethod
    def of(splits: Candidates, role: int) -> "Conditions":
        conditions = Conditions(*compact_levels(splits.conditions, splits.category_sets))
        conditions.records["role"] = role
        return conditions

    @staticmethod
    def concatenate(parts: Sequence["Conditions"]) -> "Conditions":
        joined = Conditions(*map(joined_arrays, zip(*parts)))
        shift_category_sets(joined.records, [(len(records), len(sets)) for records, sets in parts])
        return joined

    def by_node(self) -> "Conditions":
        return self._replace(records=self.records[np.argsort(self.records["node"], kind="stable")])


@record
@dataclass(frozen=True)
class Splits:
    """New splits, which add two nodes each. Their conditions' `node` is a position in `parents`."""

    parents: np.ndarray  # node ids
    default_sides: np.ndarray  # int8
    children: np.ndarray  # (parents, 2) NODE
    routing: Conditions  # primaries and surrogates, by node
    runner_ups: Conditions


class GrowingTree:
    """Starts as one or more roots. Children are appended in pairs, so ids never change while it grows."""

    def __init__(self, roots: np.ndarray) -> None:
        self.roots, self.size = len(roots), len(roots)
        self.fixed_thresholds: dict[int, Threshold | None] = {}  # by node, for the splits made by hand
        self._nodes = roots.copy()  # these four have room to spare
        self._left, self._default_side = np.full(len(roots), -1), np.zeros(len(roots), np.int8)
        self._condition_runs = np.zeros((2, len(roots)), np.int64)
        self._routing, self._routing_size = [Conditions.none()], 0
        self._runner_ups = [Conditions.none()]
        self._history: list[Splits] = []
        self._lineage = uuid.uuid4().hex

    @staticmethod
    def at_root(rows: float, records: int, centre: float, seed: int) -> "GrowingTree":
        root = np.zeros(1, NODE)
        root["salt"], root["rows"], root["records"], root["centre"] = seed % 2**63, rows, records, centre
        root["lower"], root["upper"] = -np.inf, np.inf
        return GrowingTree(root)

    @property
    def nodes(self) -> np.ndarray:
        return self._nodes[: self.size]

    @property
    def left(self) -> np.ndarray:
        return self._left[: self.size]

    @property
    def history(self) -> list[Splits]:
        """Everything that was added, in order."""
        return self._history

    def leaves(self) -> np.ndarray:
        return np.flatnonzero(self.left < 0)

    def copy(self) -> "GrowingTree":
        twin = copy(self)
        twin.__dict__.update({name: copy(value) for name, value in vars(self).items()})
        twin._lineage = uuid.uuid4().hex
        return twin

    def router(self) -> Router:
        """As the tree stands, without its runner-ups."""
        if len(self._routing) > 1:
            self._routing = [Conditions.concatenate(self._routing)]
        first, last = self._condition_runs[:, : self.size].copy()
        return Router(self.left.copy(), self._default_side[: self.size].copy(), first, last, *self._routing[0])

    def whole_router(self) -> Router:
        """With the runner-ups."""
        conditions = Conditions.concatenate([*self._routing, *self._runner_ups]).by_node()
        return router(self.left.copy(), self._default_side[: self.size].copy(), *conditions)

    def rows(self, selection: RowSelection, slot: int | None) -> TreeRows:
        return TreeRows(self.router(), selection, self._lineage, slot, self.roots)

    def add(self, splits: Splits) -> int:
        """Returns the id of the first child. The others follow, left and right in turn."""
        first_child, parents = self.size, splits.parents
        self._make_room(first_child + 2 * len(parents))
        self.nodes[first_child:] = splits.children.ravel()
        self._left[parents], self._default_side[parents] = np.arange(first_child, self.size, 2), splits.default_sides
        starts = self._routing_size + np.searchsorted(splits.routing.records["node"], np.arange(len(parents) + 1))
        self._condition_runs[:, parents], self._routing_size = (starts[:-1], starts[1:]), starts[-1]
        for kept, new in ((self._routing, splits.routing), (self._runner_ups, splits.runner_ups)):
            kept.append(Conditions.concatenate([new]))
            kept[-1].records["node"] = parents[new.records["node"]]
        self._history.append(splits)
        return first_child

    def graft(self, leaves: np.ndarray, splits: Splits) -> None:
        """Adds all the splits of a tree whose roots were these leaves."""
        ids = np.concatenate([leaves, self.size + np.arange(2 * len(splits.parents))])
        self.add(Splits(ids[splits.parents], splits.default_sides, splits.children, splits.routing, splits.runner_ups))

    def fix(self, node: int, threshold: Threshold | None) -> None:
        """Marks a split as made by hand, and so those above it, without which it has no place."""
        self.fixed_thresholds[node] = threshold
        while node:
            node = int(np.flatnonzero((self.left == node) | (self.left == node - 1))[0])
            self.fixed_thresholds.setdefault(node, None)

    def collapse(self, node: int) -> None:
        """Makes a node a leaf. Its descendants keep their ids, but can no longer be reached."""
        routing, runner_ups = Conditions.concatenate(self._routing), Conditions.concatenate(self._runner_ups)
        first, last = self._condition_runs[:, node]
        self._condition_runs[self._condition_runs >= last] -= last - first
        self._routing_size -= last - first
        self._routing, self._runner_ups = (
            [kept._replace(records=kept.records[kept.records["node"] != node])] for kept in (routing, runner_ups)
        )
        self._left[node], self._condition_runs[:, node] = -1, 0
        self.fixed_thresholds.pop(node, None)
        self._lineage = uuid.uuid4().hex

    def _make_room(self, size: int) -> None:
        if size > MAX_NODES:
            raise SparkCartError(
                f"The tree passes the limit of {MAX_NODES:,} nodes. Raise minInstancesPerNode or lower maxDepth."
            )
        if (extra := 2 * size - len(self._left)) > size:
            self._nodes = joined_arrays([self._nodes, np.zeros(extra, NODE)])
            self._left = np.concatenate([self._left, np.full(extra, -1)])
            self._default_side = np.concatenate([self._default_side, np.zeros(extra, np.int8)])
            self._condition_runs = np.hstack([self._condition_runs, np.zeros((2, extra), np.int64)])
        self.size = size


def joined_splits(parts: Sequence[Splits]) -> Splits:
    """As if they had been added in one step."""
    first_parents = np.cumsum([0, *(len(part.parents) for part in parts[:-1])])

    def joined(conditions: list[Conditions]) -> Conditions:
        whole = Conditions.concatenate(conditions)
        whole.records["node"] += np.repeat(first_parents, [len(part.records) for part in conditions]).astype(np.int32)
        return whole

    return Splits(
        parents=np.concatenate([part.parents for part in parts]),
        default_sides=np.concatenate([part.default_sides for part in parts]),
        children=joined_arrays([part.children for part in parts]),
        routing=joined([part.routing for part in parts]),
        runner_ups=joined([part.runner_ups for part in parts]),
    )

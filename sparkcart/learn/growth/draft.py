"""A tree while it grows: its structure, with cuts still in keys, and what growing knows of each node."""

from typing import NamedTuple

import numpy as np

from sparkcart.errors import SparkCartError
from sparkcart.limits import MAX_NODES
from sparkcart.tree.routing import CONDITION, Router, router
from sparkcart.tree.schema import Threshold
from sparkcart.tree.structure import subtree

DRAFT_NODE = np.dtype(
    [
        ("left", np.int64),
        ("depth", np.int64),
        ("salt", np.int64),  # a hash of the seed and the path, for sampling cuts
        ("rows", np.float64),  # at most
        ("stored", np.int64),  # records, at most
        ("centre", np.float64),  # LSD: about the mean
        ("lower", np.float64),  # monotone: the limits of the node's value
        ("upper", np.float64),
        ("default_side", np.int8),
        ("fixed", np.bool_),  # split by hand
    ],
    align=True,
)


class Splits(NamedTuple):
    """The splits of some nodes, which are numbered from 0."""

    made: np.ndarray  # (nodes,) bool
    default_side: np.ndarray  # (nodes,) int8
    children: np.ndarray  # (nodes, 2) DRAFT_NODE
    conditions: np.ndarray  # sorted by node, role and rank
    levels: np.ndarray

    def router(self) -> Router:
        return router(np.zeros(len(self.made), np.int64), self.default_side, self.conditions, self.levels)


def joined_conditions(parts: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """One array of conditions and one of level sets, from several of each; sorted by node and otherwise in order."""
    conditions = np.concatenate([conditions for conditions, _ in parts], dtype=CONDITION)
    sizes = [len(levels) for _, levels in parts]
    offsets = np.repeat(np.cumsum(sizes) - sizes, [len(conditions) for conditions, _ in parts])
    conditions["start"] += offsets
    conditions["stop"] += offsets
    return conditions[np.argsort(conditions["node"], kind="stable")], np.concatenate([levels for _, levels in parts])


def joined_splits(parts: list[Splits]) -> Splits:
    first = 0
    for part in parts:
        part.conditions["node"] += first
        first += len(part.made)
    made, default_side = (np.concatenate([part[field] for part in parts]) for field in range(2))
    children = np.concatenate([part.children for part in parts], dtype=DRAFT_NODE)
    return Splits(made, default_side, children, *joined_conditions([(part.conditions, part.levels) for part in parts]))


class Draft:
    """Starts as one or more roots. Children are appended in pairs, so ids never change while it grows."""

    def __init__(self, roots: np.ndarray) -> None:
        self.nodes = roots.copy()
        self.given_thresholds: dict[int, Threshold] = {}  # by node, for cuts chosen by hand
        self._parts = [(np.empty(0, CONDITION), np.empty(0, np.int32))]

    def __len__(self) -> int:
        return len(self.nodes)

    def copy(self) -> "Draft":
        twin = Draft(self.nodes)
        twin.given_thresholds, twin._parts = dict(self.given_thresholds), list(self._parts)
        return twin

    def leaves(self) -> np.ndarray:
        return np.flatnonzero(self.nodes["left"] < 0)

    def router(self) -> Router:
        if len(self._parts) > 1:
            self._parts = [joined_conditions(self._parts)]
        return router(self.nodes["left"].copy(), self.nodes["default_side"].copy(), *self._parts[0])

    def add(self, ids: np.ndarray, splits: Splits) -> np.ndarray:
        """Splits the leaves `ids`. Returns their children, left and right in turn."""
        parents = ids[splits.made]
        children = len(self) + np.arange(2 * len(parents))
        self.nodes["left"][parents] = children[::2]
        self.nodes["default_side"][parents] = splits.default_side[splits.made]
        conditions = splits.conditions.copy()
        conditions["node"] = ids[conditions["node"]]
        self._extend([splits.children[splits.made].ravel()], [(conditions, splits.levels)])
        return children

    def fix(self, node: int) -> None:
        """Marks a split as made by hand, and so those above it, without which it has no place."""
        left = self.nodes["left"]
        while not self.nodes["fixed"][node]:
            self.nodes["fixed"][node] = True
            if node:
                node = int(np.flatnonzero((left == node) | (left == node - 1))[0])

    def collapse(self, node: int) -> None:
        """Makes a node a leaf. Its descendants keep their ids, but can no longer be reached."""
        structure = self.router()
        self._parts = [(structure.conditions[structure.conditions["node"] != node], structure.levels)]
        self.nodes["left"][node], self.nodes["fixed"][node] = -1, False
        self.given_thresholds.pop(node, None)

    def graft(self, subtrees: list[tuple[np.ndarray, "Draft"]]) -> None:
        """Each draft grew from roots that are the given leaves of this one."""
        nodes, parts, size = [], [], len(self)
        for roots, other in subtrees:
            ids = np.concatenate([roots, size + np.arange(len(other) - len(roots))])
            grown, structure = other.nodes.copy(), other.router()
            grown["left"] = np.where(grown["left"] >= 0, ids[grown["left"]], -1)
            self.nodes[roots] = grown[: len(roots)]
            conditions = structure.conditions.copy()
            conditions["node"] = ids[conditions["node"]]
            nodes.append(grown[len(roots) :])
            parts.append((conditions, structure.levels))
            size += len(nodes[-1])
        self._extend(nodes, parts)

    def in_order(self, splits: np.ndarray | None = None, start: int = 0) -> tuple["Draft", np.ndarray]:
        """The draft numbered breadth-first with only the `splits` in this mask, and each node's former id."""
        structure = self.router()
        reached, kept, _ = subtree(structure, structure.left >= 0 if splits is None else splits, start)
        new_ids = np.full(len(self), -1)
        new_ids[kept[reached.left >= 0]] = np.flatnonzero(reached.left >= 0)
        ordered = Draft(self.nodes[kept])
        ordered.nodes["left"], ordered.nodes["default_side"] = reached.left, reached.default_side
        ordered.nodes["fixed"] &= reached.left >= 0
        ordered._parts = [(reached.conditions, reached.levels)]
        ordered.given_thresholds = {
            int(new_ids[node]): threshold for node, threshold in self.given_thresholds.items() if new_ids[node] >= 0
        }
        return ordered, kept

    def _extend(self, nodes: list[np.ndarray], parts: list[tuple[np.ndarray, np.ndarray]]) -> None:
        if len(self) + sum(map(len, nodes)) > MAX_NODES:
            raise SparkCartError(
                f"The tree passes the limit of {MAX_NODES:,} nodes. Raise minInstancesPerNode or lower maxDepth."
            )
        self.nodes = np.concatenate([self.nodes, *nodes], dtype=DRAFT_NODE)
        self._parts += parts


def root(rows: float, stored: int, centre: float, seed: int) -> Draft:
    return Draft(np.array([(-1, 0, seed % 2**63, rows, stored, centre, -np.inf, np.inf, 0, False)], DRAFT_NODE))

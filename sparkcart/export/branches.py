"""A tree as nested first-match lists, the shape of SQL's CASE and of PMML's nodes.

Engines parse nesting by recursion, so a deep tree cannot be written as it stands. A list can be any length, though,
and if it follows the bushier child at each split, n leaves need only log2(n) lists inside one another.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sparkcart.export.values import Route, ValueSet, everything, routes
from sparkcart.tree.routing import LEFT, RIGHT
from sparkcart.tree.structure import depth_slices
from sparkcart.tree.tree import Tree


class Branch(NamedTuple):
    """Rows that take `route` go to `node`. The last branch of a list has an empty route, and takes the rest."""

    node: int
    route: Route
    before: dict[int, ValueSet]  # by column, what rows can hold when the route is tried; an absent column, anything
    after: dict[int, ValueSet]  # and once they have taken it


class Branching:
    def __init__(self, tree: Tree, is_end: np.ndarray) -> None:
        """`is_end` marks the nodes to treat as leaves."""
        self._tree = tree
        self._anything = [everything(feature) for feature in tree.features]
        needs = np.zeros(len(tree), np.int64)
        for tier in reversed(depth_slices(tree.left)):
            inner = tier.start + np.flatnonzero(~is_end[tier])
            left, right = needs[tree.left[inner]], needs[tree.left[inner] + 1]
            needs[inner] = np.maximum(left, right) + (left == right)
        self._needs: list[int] = needs.tolist()  # the least nesting that can hold each subtree

    def branches(self, node: int, known: dict[int, ValueSet], room: int) -> Iterator[Branch]:
        """The list for an inner node. The lists under it will nest less than `room` deep, if any can."""
        while self._needs[node]:
            left, ways = int(self._tree.left[node]), self._routes(node, known)
            side = RIGHT if _effort(ways[RIGHT]) < _effort(ways[LEFT]) else LEFT
            if self._needs[left + side] >= room:
                side = RIGHT if self._needs[left + RIGHT] < self._needs[left] else LEFT
            yield Branch(left + side, ways[side], known, self._narrowed(known, ways[side]))
            node, known = left + 1 - side, self._narrowed(known, ways[1 - side])
        yield Branch(node, (), known, known)

    def pair(self, node: int, known: dict[int, ValueSet]) -> Iterator[Branch]:
        """An inner node's own two children, each with its route."""
        for child, route in enumerate(self._routes(node, known), int(self._tree.left[node])):
            yield Branch(child, route, known, self._narrowed(known, route))

    def _routes(self, node: int, known: dict[int, ValueSet]) -> tuple[Route, Route]:
        return routes(self._tree.split(node), lambda column: known.get(column, self._anything[column]))

    def _narrowed(self, known: dict[int, ValueSet], route: Route) -> dict[int, ValueSet]:
        column, taken, passed = route[0]
        return {**known, column: known.get(column, self._anything[column]) & taken.plus(passed)}


def _effort(route: Route) -> tuple[bool, int]:
    """A comparison with a missing value fails by itself, so the side without them needs no test for them."""
    taken = route[-1].taken
    return taken.missing, taken.listed.bit_count()

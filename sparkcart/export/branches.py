"""A tree as nested first-match lists, the shape of SQL's CASE and of PMML's nodes.

Engines parse nesting by recursion, so a deep tree cannot be written as it stands. A list can be any length, though,
and if it follows the bushier child at each split, n leaves need only log2(n) lists inside one another.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sparkcart.export.value_sets import Route, ValueSet, everything, routes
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
    """Gives each inner node of a tree as a list of branches."""

    def __init__(self, tree: Tree, is_end: np.ndarray) -> None:
        """`is_end` marks the nodes to treat as leaves."""
        self._tree = tree
        self._anything = [everything(feature) for feature in tree.features]
        least_nesting = np.zeros(len(tree), np.int64)
        for at_depth in reversed(depth_slices(tree.left)):
            inner = at_depth.start + np.flatnonzero(~is_end[at_depth])
            left, right = least_nesting[tree.left[inner]], least_nesting[tree.left[inner] + 1]
            least_nesting[inner] = np.maximum(left, right) + (left == right)
        self._least_nesting: list[int] = least_nesting.tolist()  # that can hold each node's subtree

    def first_match_list(self, node: int, known: dict[int, ValueSet], max_nesting: int) -> Iterator[Branch]:
        """The list for an inner node. The lists under it will nest less than `max_nesting` deep, if any can."""
        while self._least_nesting[node]:
            left, side_routes = int(self._tree.left[node]), self._routes(node, known)
            side = RIGHT if _test_cost(side_routes[RIGHT]) < _test_cost(side_routes[LEFT]) else LEFT
            if self._least_nesting[left + side] >= max_nesting:
                side = RIGHT if self._least_nesting[left + RIGHT] < self._least_nesting[left] else LEFT
            yield Branch(left + side, side_routes[side], known, self._narrowed(known, side_routes[side]))
            node, known = left + 1 - side, self._narrowed(known, side_routes[1 - side])
        yield Branch(node, (), known, known)

    def two_children(self, node: int, known: dict[int, ValueSet]) -> Iterator[Branch]:
        """An inner node's own two children, each with its route."""
        for child, route in enumerate(self._routes(node, known), int(self._tree.left[node])):
            yield Branch(child, route, known, self._narrowed(known, route))

    def _routes(self, node: int, known: dict[int, ValueSet]) -> tuple[Route, Route]:
        return routes(self._tree.split(node), lambda column: known.get(column, self._anything[column]))

    def _narrowed(self, known: dict[int, ValueSet], route: Route) -> dict[int, ValueSet]:
        column, taken, passed = route[0]
        return {**known, column: known.get(column, self._anything[column]) & taken.plus(passed)}


def _test_cost(route: Route) -> tuple[bool, int]:
    """A comparison with a missing value fails by itself, so the side without them needs no test for them."""
    taken = route[-1].taken
    return taken.missing, taken.listed.bit_count()

"""Exact path-dependent Shapley values of a tree's output.

A column that is known sends a row its own way at each of its splits; an unknown one sends it both ways, in
training's proportions. On the path to a leaf, let o_j be 1 if the row follows every split on column j, and z_j the
product of those splits' proportions. Shapley's weights are Beta integrals, so the leaf adds to column i

    value * (o_i - z_i) * integral from 0 to 1 of the product over j != i of f_j(t),    f_j(t) = z_j (1 - t) + o_j t.

That is a polynomial, which Gauss-Legendre quadrature integrates exactly from half as many points as the path has
columns. Products go down the tree and sums come back up, so a row costs nodes * points, and no factor exceeds 1.
"""

from typing import NamedTuple

import numpy as np

from sparkcart.compiled import inlined, kernel
from sparkcart.tree.routing import PRIMARY, Router, node_side
from sparkcart.tree.tree import Tree

_ROWS_TOGETHER = 128
_STACK_CELLS = 1 << 22


class Walk(NamedTuple):
    """A depth-first walk, and for each node the branch that leads to it."""

    steps: np.ndarray  # n on entering node n and ~n on leaving it; the root is in neither
    parent: np.ndarray
    depth: np.ndarray
    side: np.ndarray
    player: np.ndarray  # the place in `Shapley.columns` of the column that the parent splits on
    earlier: np.ndarray  # the nearest ancestor that was reached by a split on that column; else the root
    proportion: np.ndarray  # of the parent's weight
    passing: np.ndarray  # z: the product of that column's proportions so far
    value: np.ndarray  # a leaf's output less the baseline; 0 in an inner node
    points: np.ndarray
    point_weights: np.ndarray


class Shapley:
    """A tree prepared for explaining. A split counts for its own column, even where a surrogate decides it."""

    def __init__(self, tree: Tree) -> None:
        primaries = tree.conditions["column"][tree.conditions["role"] == PRIMARY]
        self.columns, players = np.unique(primaries, return_inverse=True)
        player = np.concatenate([[0], np.repeat(players, 2)]).astype(np.int64)

        # Under priors, probabilities are those of a reweighted table, so the proportions are too.
        weight = tree.totals @ np.array(tree.target.prior_factors) if tree.target.prior_factors else tree.weight
        pairs = np.repeat(weight[1::2] + weight[2::2], 2)
        proportion = np.concatenate([[1], np.divide(weight[1:], pairs, np.full(len(pairs), 0.5), where=pairs > 0)])
        steps, earlier, passing, reach, most_columns = _walk(tree, player.tolist(), proportion.tolist())

        output = tree.value[:, tree.target.positive or 0]
        self.baseline = float(output[tree.is_leaf] @ reach[tree.is_leaf])
        points, point_weights = np.polynomial.legendre.leggauss(max((most_columns + 1) // 2, 1))
        self._walk = Walk(
            steps,
            tree.parent,
            tree.depths,
            (np.arange(len(tree)) + 1) % 2,
            player,
            earlier,
            proportion,
            passing,
            np.where(tree.is_leaf, output - self.baseline, 0.0),
            (points + 1) / 2,
            point_weights / 2,
        )

    def contributions(self, router: Router, keys: np.ndarray) -> np.ndarray:
        """(rows, len(columns)), from a Scorer's router and keys."""
        rows, depth_slices, points = keys.shape[1], int(self._walk.depth[-1]) + 1, len(self._walk.points)
        together = max(min(_ROWS_TOGETHER, rows, _STACK_CELLS // (depth_slices * points)), 1)
        products, sums = np.ones((depth_slices, points, together)), np.zeros((depth_slices, points, together))
        sides, follows = np.zeros((depth_slices, together)), np.ones((depth_slices, together))
        found = np.zeros((rows, len(self.columns)))
        for start in range(0, rows, together):
            block, count = np.zeros((len(self.columns), together)), min(together, rows - start)
            _explain(router, self._walk, keys, start, count, sides, follows, products, sums, block)
            found[start : start + count] = block.T[:count]
        return found


def _walk(
    tree: Tree, player: list[int], proportion: list[float]
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, int]:
    """`steps`, `earlier` and `passing`; each node's share of the root; the most columns on one path."""
    left, parent = tree.left.tolist(), tree.parent.tolist()
    steps, earlier, passing, reach = [], [0] * len(left), [1.0] * len(left), [1.0] * len(left)
    latest = [0] * (max(player) + 1)
    columns = most_columns = 0
    waiting = [] if left[0] < 0 else [2, 1]
    while waiting:
        steps.append(node := waiting.pop())
        if node < 0:
            latest[player[~node]] = earlier[~node]
            columns -= earlier[~node] == 0
            continue
        earlier[node], latest[player[node]] = latest[player[node]], node
        passing[node] = passing[earlier[node]] * proportion[node]
        reach[node] = reach[parent[node]] * proportion[node]
        columns += earlier[node] == 0
        most_columns = max(most_columns, columns)
        waiting += [~node] if left[node] < 0 else [~node, left[node] + 1, left[node]]
    return np.array(steps, np.int64), np.array(earlier, np.int64), np.array(passing), np.array(reach), most_columns


@kernel
def _explain(
    router: Router,
    walk: Walk,
    keys: np.ndarray,
    start: int,
    count: int,
    sides: np.ndarray,
    follows: np.ndarray,
    products: np.ndarray,
    sums: np.ndarray,
    found: np.ndarray,
) -> None:
    # Each work array has an entry for each depth of the current path. Rows are innermost, so the loops vectorise.
    for step in walk.steps:
        node = step if step >= 0 else ~step
        depth = walk.depth[node]
        before, now = follows[walk.depth[walk.earlier[node]]], follows[depth]
        if step < 0:
            _leave(walk, node, count, before, now, sums[depth], sums[depth - 1], found[walk.player[node]])
            continue
        chosen = sides[depth - 1]
        if walk.side[node] == 0:
            parent = walk.parent[node]
            for row in range(count):
                chosen[row] = node_side(router, parent, keys, start + row)
        side = np.float64(walk.side[node])
        for row in range(count):
            now[row] = before[row] if chosen[row] == side else 0.0
        _enter(walk, node, count, before, now, products[depth - 1], products[depth], sums[depth])


@inlined
def _enter(
    walk: Walk,
    node: int,
    count: int,
    before: np.ndarray,
    now: np.ndarray,
    above: np.ndarray,
    products: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Replaces the column's factor in the product. `before` and `now` are its o without and with this split."""
    z, z_before = walk.passing[node], walk.passing[walk.earlier[node]]
    gone, value = walk.proportion[node], walk.value[node]
    for point in range(len(walk.points)):
        t = walk.points[point]
        factor_before = z_before * (1 - t) + t
        stays, parts = (z * (1 - t) + t) / factor_before, z * (1 - t) / factor_before
        inherited, product, total = above[point], products[point], sums[point]
        for row in range(count):
            reached = inherited[row] * (gone + before[row] * (parts - gone) + now[row] * (stays - parts))
            product[row] = reached
            total[row] = reached * value


@inlined
def _leave(
    walk: Walk,
    node: int,
    count: int,
    before: np.ndarray,
    now: np.ndarray,
    sums: np.ndarray,
    above: np.ndarray,
    found: np.ndarray,
) -> None:
    """Credits the leaves below with (o - z) / f, less what the column's earlier split will credit them with."""
    z, z_before = walk.passing[node], walk.passing[walk.earlier[node]]
    for point in range(len(walk.points)):
        t, weight = walk.points[point], walk.point_weights[point]
        credit = weight * ((1 - z) / (z * (1 - t) + t) + 1 / (1 - t))
        credit_before = weight * ((1 - z_before) / (z_before * (1 - t) + t) + 1 / (1 - t))
        total, inherited = sums[point], above[point]
        for row in range(count):
            found[row] += total[row] * (now[row] * credit - before[row] * credit_before)
            inherited[row] += total[row]

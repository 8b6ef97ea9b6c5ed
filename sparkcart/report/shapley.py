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
from sparkcart.tree.routing import LEFT, PRIMARY, Router, node_side
from sparkcart.tree.tree import Tree

_MAX_BLOCK_ROWS = 128
_MAX_BUFFER_CELLS = 1 << 22


class Traversal(NamedTuple):
    """A depth-first traversal of the tree. Arrays are (nodes,), and describe the branch into each, unless marked."""

    steps: np.ndarray  # (2 * (nodes - 1),): n on entering node n and ~n on leaving it; the root is in neither
    parent: np.ndarray
    depth: np.ndarray
    side: np.ndarray
    player: np.ndarray  # the position in `Shapley.columns` of the column that the parent splits on
    earlier: np.ndarray  # the nearest ancestor that was reached by a split on that column; else the root
    proportion: np.ndarray  # of the parent's weight
    zero_fraction: np.ndarray  # z: the product of that column's proportions so far
    value: np.ndarray  # a leaf's output less the baseline; 0 in an inner node
    points: np.ndarray  # (points,): the values of t at which the polynomial is evaluated
    point_weights: np.ndarray  # (points,)


class PathBuffers(NamedTuple):
    """Work arrays for a block of rows, with an entry for each depth of the current path.

    Rows are the last axis, so that the loops over them vectorise.
    """

    sides: np.ndarray  # (depths, rows): the side that each row takes at the path's node
    one_fractions: np.ndarray  # (depths, rows): o, for the column whose split leads to the node
    products: np.ndarray  # (depths, points, rows): the product of all the columns' f down to the node
    sums: np.ndarray  # (depths, points, rows): value times that product, summed over the leaves visited below it


class _Paths(NamedTuple):
    """What follows from walking the tree once. The first three are as in `Traversal`."""

    steps: np.ndarray
    earlier: np.ndarray
    zero_fraction: np.ndarray
    root_share: np.ndarray  # (nodes,): the product of all the proportions down to each node
    max_columns: int  # on any one path


class Shapley:
    """A tree prepared for explaining. A split counts for its own column, even where a surrogate decides it."""

    def __init__(self, tree: Tree) -> None:
        split_columns = tree.conditions["column"][tree.conditions["role"] == PRIMARY]
        self.columns, split_players = np.unique(split_columns, return_inverse=True)
        player = np.concatenate([[0], np.repeat(split_players, 2)]).astype(np.int64)
        proportion = _proportions(tree)
        paths = _walk_paths(tree, player.tolist(), proportion.tolist())

        output = tree.value[:, tree.target.positive or 0]
        self.baseline = float(output[tree.is_leaf] @ paths.root_share[tree.is_leaf])
        points, point_weights = np.polynomial.legendre.leggauss(max((paths.max_columns + 1) // 2, 1))
        self._traversal = Traversal(
            steps=paths.steps,
            parent=tree.parent,
            depth=tree.depths,
            side=(np.arange(len(tree)) + 1) % 2,
            player=player,
            earlier=paths.earlier,
            proportion=proportion,
            zero_fraction=paths.zero_fraction,
            value=np.where(tree.is_leaf, output - self.baseline, 0.0),
            points=(points + 1) / 2,  # moved from -1..1 to 0..1
            point_weights=point_weights / 2,
        )

    def contributions(self, router: Router, keys: np.ndarray) -> np.ndarray:
        """(rows, len(columns)), from a Scorer's router and its keys, which are (inputs, rows)."""
        rows = keys.shape[1]
        depths = int(self._traversal.depth[-1]) + 1
        points = len(self._traversal.points)
        block_rows = max(min(_MAX_BLOCK_ROWS, rows, _MAX_BUFFER_CELLS // (depths * points)), 1)
        buffers = PathBuffers(
            sides=np.zeros((depths, block_rows)),
            one_fractions=np.ones((depths, block_rows)),
            products=np.ones((depths, points, block_rows)),
            sums=np.zeros((depths, points, block_rows)),
        )
        contributions = np.zeros((rows, len(self.columns)))
        for start in range(0, rows, block_rows):
            block = np.zeros((len(self.columns), min(block_rows, rows - start)))
            _explain_block(router, self._traversal, keys, start, buffers, block)
            contributions[start : start + block_rows] = block.T
        return contributions


def _proportions(tree: Tree) -> np.ndarray:
    """(nodes,): each node's share of its parent's weight."""
    # Under priors, probabilities are those of a reweighted table, so the proportions are too.
    weight = tree.totals @ np.array(tree.target.prior_factors) if tree.target.prior_factors else tree.weight
    with_sibling = np.repeat(weight[1::2] + weight[2::2], 2)
    shares = np.divide(weight[1:], with_sibling, np.full(len(with_sibling), 0.5), where=with_sibling > 0)
    return np.concatenate([[1], shares])


def _walk_paths(tree: Tree, player: list[int], proportion: list[float]) -> _Paths:
    left, parent = tree.left.tolist(), tree.parent.tolist()
    steps = []
    earlier = [0] * len(tree)
    zero_fraction = [1.0] * len(tree)
    root_share = [1.0] * len(tree)
    latest = [0] * (max(player) + 1)  # by player, the deepest node of the current path that its split leads to
    columns = max_columns = 0
    pending = [] if left[0] < 0 else [2, 1]
    while pending:
        step = pending.pop()
        steps.append(step)
        if step < 0:
            node = ~step
            latest[player[node]] = earlier[node]
            columns -= earlier[node] == 0
            continue
        node = step
        earlier[node] = latest[player[node]]
        latest[player[node]] = node
        zero_fraction[node] = zero_fraction[earlier[node]] * proportion[node]
        root_share[node] = root_share[parent[node]] * proportion[node]
        columns += earlier[node] == 0
        max_columns = max(max_columns, columns)
        pending += [~node] if left[node] < 0 else [~node, left[node] + 1, left[node]]
    return _Paths(
        steps=np.array(steps, np.int64),
        earlier=np.array(earlier, np.int64),
        zero_fraction=np.array(zero_fraction),
        root_share=np.array(root_share),
        max_columns=max_columns,
    )


@kernel
def _explain_block(
    router: Router, traversal: Traversal, keys: np.ndarray, start: int, buffers: PathBuffers, contributions: np.ndarray
) -> None:
    """Adds to `contributions` (players, rows) for the rows of `keys` (inputs, all rows) from `start` on."""
    rows = contributions.shape[1]
    for step in traversal.steps:
        if step < 0:
            _leave(traversal, ~step, buffers, contributions[traversal.player[~step]])
            continue
        if traversal.side[step] == LEFT:  # the right child reuses these
            parent = traversal.parent[step]
            sides = buffers.sides[traversal.depth[parent]]
            for row in range(rows):
                sides[row] = node_side(router, parent, keys, start + row)
        _enter(traversal, step, buffers, rows)


@inlined
def _enter(traversal: Traversal, node: int, buffers: PathBuffers, rows: int) -> None:
    """Extends the path to `node`: updates its column's o, and replaces that column's factor in the product."""
    depth, earlier = traversal.depth[node], traversal.earlier[node]
    o, o_before = buffers.one_fractions[depth], buffers.one_fractions[traversal.depth[earlier]]
    z, z_before = traversal.zero_fraction[node], traversal.zero_fraction[earlier]
    sides, side = buffers.sides[depth - 1], np.float64(traversal.side[node])
    for row in range(rows):
        o[row] = o_before[row] if sides[row] == side else 0.0

    # The new factor over the old one has three values: for a row that left the path at an earlier split on the
    # column, one that leaves it here, and one that stays. Multiplying by o picks among them without a branch.
    if_gone, value = traversal.proportion[node], traversal.value[node]
    for point in range(len(traversal.points)):
        t = traversal.points[point]
        factor_before = z_before * (1 - t) + t
        if_leaves = z * (1 - t) / factor_before
        if_stays = (z * (1 - t) + t) / factor_before
        parent_products = buffers.products[depth - 1, point]
        products, sums = buffers.products[depth, point], buffers.sums[depth, point]
        for row in range(rows):
            ratio = if_gone + o_before[row] * (if_leaves - if_gone) + o[row] * (if_stays - if_leaves)
            product = parent_products[row] * ratio
            products[row] = product
            sums[row] = product * value


@inlined
def _leave(traversal: Traversal, node: int, buffers: PathBuffers, contributions: np.ndarray) -> None:
    """Adds the leaves below `node` to its column's `contributions`, which is (rows,), and to its parent's sums.

    Each is credited with (o - z) / f, less what the column's earlier split will credit it with.
    """
    depth, earlier = traversal.depth[node], traversal.earlier[node]
    o, o_before = buffers.one_fractions[depth], buffers.one_fractions[traversal.depth[earlier]]
    z, z_before = traversal.zero_fraction[node], traversal.zero_fraction[earlier]
    for point in range(len(traversal.points)):
        t, weight = traversal.points[point], traversal.point_weights[point]
        credit = weight * ((1 - z) / (z * (1 - t) + t) + 1 / (1 - t))
        credit_before = weight * ((1 - z_before) / (z_before * (1 - t) + t) + 1 / (1 - t))
        sums, parent_sums = buffers.sums[depth, point], buffers.sums[depth - 1, point]
        for row in range(len(contributions)):
            contributions[row] += sums[row] * (o[row] * credit - o_before[row] * credit_before)
            parent_sums[row] += sums[row]

"""Exact pruning: by the weakest link, and to a given number of leaves."""

from typing import NamedTuple

import numpy as np

from sparkcart.compiled import kernel, step
from sparkcart.tree.structure import depth_slices, parents

_TIE = 1e-9


def collapse_alphas(left: np.ndarray, risk: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    """For each node, the cost per leaf from which it is a leaf of the best subtree, or no longer in it.

    A subtree's least cost is piecewise linear in alpha. Its bends are kept in a heap, and going up, a node absorbs
    those that lie above its own.
    """
    alpha, drops, splits = np.zeros((3, len(left)))
    _absorb_bends(left, risk, alpha, drops, splits, np.full((len(left), 2), -1))
    alpha[fixed] = np.inf
    parent = parents(left)
    for tier in depth_slices(left)[1:]:
        alpha[tier] = np.minimum(alpha[tier], alpha[parent[tier]])
    # Links that differ only by rounding collapse together.
    rising = np.unique(alpha)
    firsts = rising[np.concatenate([[True], rising[1:] > rising[:-1] * (1 + _TIE)])]
    return firsts[np.searchsorted(firsts, alpha, side="right") - 1]


def sums_over_leaves(left: np.ndarray, alpha: np.ndarray, amounts: np.ndarray, at: np.ndarray) -> np.ndarray:
    """(len(at), ...): the nodes' `amounts`, summed over the leaves of the subtree at each of these rising alphas."""
    inner = np.flatnonzero(left >= 0)
    collapsed_from = np.where(np.isinf(alpha[inner]), len(at), np.searchsorted(at, alpha[inner] * (1 - _TIE / 10)))
    changes = np.zeros((len(at) + 1, amounts.shape[1]))
    np.add.at(changes, collapsed_from, amounts[inner] - amounts[left[inner]] - amounts[left[inner] + 1])
    return amounts[left < 0].sum(axis=0) + np.cumsum(changes[:-1], axis=0)


class SubtreesBySize(NamedTuple):
    """The least-risk subtree for each number of leaves, from `subtrees_by_size`."""

    risk: np.ndarray  # (sizes,): entry k is for k + 1 leaves; inf where fixed splits need more leaves than that
    left: np.ndarray
    starts: np.ndarray  # (nodes + 1,): where each node's entries start in `left_leaves`
    left_leaves: np.ndarray  # for each node and number of leaves under it, how many of them its left child has

    def splits(self, leaves: int) -> np.ndarray:
        """(nodes,): the mask of the nodes that the subtree of this size splits. Its risk must be finite."""
        mask = np.zeros(len(self.left), bool)
        nodes, sizes = np.array([0]), np.array([leaves])
        while (is_split := sizes > 1).any():
            nodes, sizes = nodes[is_split], sizes[is_split]
            mask[nodes] = True
            on_left = self.left_leaves[self.starts[nodes] + sizes - 1].astype(np.int64)
            nodes = np.concatenate([self.left[nodes], self.left[nodes] + 1])
            sizes = np.concatenate([on_left, sizes - on_left])
        return mask


def subtrees_by_size(left: np.ndarray, risk: np.ndarray, fixed: np.ndarray, max_leaves: int) -> SubtreesBySize:
    """Sizes run from 1 to `max_leaves`, or to the whole tree's if that is less. Splits in the mask `fixed` stay.

    Going up, each node tries every way to share each number of leaves between its children. That takes time in
    proportion to nodes times `max_leaves`.
    """
    tiers = [tier.start + np.flatnonzero(left[tier] >= 0) for tier in depth_slices(left)]
    leaves = np.ones(len(left), np.int64)
    for inner in reversed(tiers):
        leaves[inner] = leaves[left[inner]] + leaves[left[inner] + 1]

    # With the leaves in a row from left to right, a node's risks can overwrite its children's in one array.
    first_leaf, sizes = np.zeros(len(left), np.int64), np.minimum(leaves, max_leaves)
    for inner in tiers:
        first_leaf[left[inner]] = first_leaf[inner]
        first_leaf[left[inner] + 1] = first_leaf[inner] + leaves[left[inner]]
        for child in (left[inner], left[inner] + 1):
            sizes[child] = np.clip(sizes[inner] - 1, 0, leaves[child])  # its sibling takes at least one

    starts = np.concatenate([[0], np.cumsum(sizes)])
    left_leaves = np.zeros(starts[-1], np.uint16 if sizes[0] < 2**16 else np.uint32)
    subtrees = SubtreesBySize(np.empty(sizes[0]), np.array(left, np.int64), starts, left_leaves)
    _share_leaves(subtrees, np.where(fixed & (left >= 0), np.inf, risk), first_leaf, np.empty(leaves[0]))
    return subtrees


@kernel
def _share_leaves(subtrees: SubtreesBySize, leaf_risk: np.ndarray, first_leaf: np.ndarray, least: np.ndarray) -> None:
    """Fills in `subtrees`. Its `risk` holds each node's in turn, and the root comes last."""
    risk, left, starts, left_leaves = subtrees
    for node in range(len(left) - 1, -1, -1):
        sizes, child = starts[node + 1] - starts[node], left[node]
        if sizes == 0:
            continue
        risk[:sizes] = np.inf
        risk[0] = leaf_risk[node]
        if sizes > 1:
            for on_left in range(1, starts[child + 1] - starts[child] + 1):
                left_risk = least[first_leaf[child] + on_left - 1]
                for on_right in range(1, min(starts[child + 2] - starts[child + 1], sizes - on_left) + 1):
                    together = left_risk + least[np.uint64(first_leaf[child + 1] + on_right - 1)]
                    entry = on_left + on_right - 1
                    if together < risk[np.uint64(entry)]:
                        risk[entry], left_leaves[starts[node] + entry] = together, on_left
        for entry in range(sizes):
            least[first_leaf[node] + entry] = risk[entry]


@kernel
def _absorb_bends(
    left: np.ndarray, risk: np.ndarray, alpha: np.ndarray, drops: np.ndarray, splits: np.ndarray, links: np.ndarray
) -> None:
    """Each inner node ends as the top of its subtree's heap, with its `links` to the rest."""
    for node in range(len(left) - 1, -1, -1):
        child = left[node]
        if child < 0:
            continue
        drop, count = risk[node] - risk[child] - risk[child + 1], 1.0
        drop *= drop > 1e-13 * risk[node]
        heap = _melded(child if left[child] >= 0 else -1, child + 1 if left[child + 1] >= 0 else -1, alpha, links)
        while heap >= 0 and alpha[heap] >= drop / count:
            drop, count = drop + drops[heap], count + splits[heap]
            heap = _melded(links[heap, 0], links[heap, 1], alpha, links)
        alpha[node], drops[node], splits[node], links[node, 0] = drop / count, drop, count, heap


@step
def _melded(one: int, other: int, alpha: np.ndarray, links: np.ndarray) -> int:
    """Joins two skew heaps, of which -1 is the empty one."""
    top = last = -1
    while max(one, other) >= 0:
        if one < 0 or (other >= 0 and alpha[other] > alpha[one]):
            one, other = other, one
        if last >= 0:
            links[last, 0] = one
        top = one if top < 0 else top
        if other < 0:
            break
        last, one = one, links[one, 1]
        links[last, 1] = links[last, 0]
    return top

"""Exact weakest-link pruning."""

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

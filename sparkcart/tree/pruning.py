"""Exact weakest-link pruning."""

import heapq

import numpy as np

from sparkcart.tree.tree import parents, tiers

_TIE = 1e-9


def collapse_alphas(left: np.ndarray, risk: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    """For each node, the cost per leaf from which it is a leaf of the best subtree, or no longer in it.

    A subtree's least cost is piecewise linear in alpha. Its bends are kept in a heap, and going up, a node absorbs
    those that lie above its own.
    """
    inner = np.flatnonzero(left >= 0)[::-1]
    drops = risk[inner] - risk[left[inner]] - risk[left[inner] + 1]
    drops[drops <= 1e-13 * risk[inner]] = 0
    alpha = np.zeros(len(left))
    bends: dict[int, list[tuple[float, float, int]]] = {}
    for node, child, drop in zip(inner.tolist(), left[inner].tolist(), drops.tolist()):
        heap, smaller = bends.pop(child, []), bends.pop(child + 1, [])
        if len(heap) < len(smaller):
            heap, smaller = smaller, heap
        for bend in smaller:
            heapq.heappush(heap, bend)
        splits = 1
        while heap and -heap[0][0] >= drop / splits:
            _, more_drop, more_splits = heapq.heappop(heap)
            drop, splits = drop + more_drop, splits + more_splits
        heapq.heappush(heap, (-drop / splits, drop, splits))
        alpha[node], bends[node] = drop / splits, heap

    alpha[fixed] = np.inf
    parent = parents(left)
    for tier in tiers(left)[1:]:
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

"""The shape of a tree whose nodes are numbered breadth-first: parents, depths and subtrees.

`left` is (nodes,): each node's left child, or -1 in a leaf. The right child is the next node.
"""

from typing import NamedTuple

import numpy as np

from sparkcart.tree.routing import Router, compact_levels, router


class Subtree(NamedTuple):
    """Part of a tree, numbered afresh, with the former position of everything that it kept."""

    router: Router
    nodes: np.ndarray
    conditions: np.ndarray


def parents(left: np.ndarray) -> np.ndarray:
    """-1 at the root."""
    return np.concatenate([[-1], np.repeat(np.flatnonzero(left >= 0), 2)])


def depth_slices(left: np.ndarray) -> list[slice]:
    """The nodes of each depth, from the root down."""
    splits_before = np.concatenate([[0], np.cumsum(left >= 0)])
    slices = [slice(0, 1)]
    while (stop := 1 + 2 * int(splits_before[slices[-1].stop])) > slices[-1].stop:
        slices.append(slice(slices[-1].stop, stop))
    return slices


def subtree(tree: Router, splits: np.ndarray, root: int = 0) -> Subtree:
    """What `root` reaches through the nodes in the mask `splits`. The given tree may be numbered in any order."""
    splits = splits & (tree.left >= 0)
    by_depth = [np.array([root])]
    while len(inner := by_depth[-1][splits[by_depth[-1]]]):
        by_depth.append((tree.left[inner, None] + (0, 1)).ravel())
    nodes = np.concatenate(by_depth)
    is_inner = splits[nodes]
    left = np.where(is_inner, 2 * np.cumsum(is_inner) - 1, -1)

    new_ids = np.full(len(tree.left), -1)
    new_ids[nodes[is_inner]] = np.flatnonzero(is_inner)
    owners = new_ids[tree.conditions["node"]]
    used = np.flatnonzero(owners >= 0)
    used = used[np.argsort(owners[used], kind="stable")]
    conditions, levels = compact_levels(tree.conditions[used], tree.levels)
    conditions["node"] = owners[used]
    return Subtree(router(left, tree.default_side[nodes] * is_inner, conditions, levels), nodes, used)

"""The mean label of each node's training rows, which a regression tree records only by way of its predictions."""

import numpy as np

from sparkcart.tree.structure import depth_slices
from sparkcart.tree.tree import Tree


def training_means(tree: Tree, is_shrunk: bool) -> np.ndarray:
    """(nodes,). In a Poisson tree they are rates."""
    means = _means_before_shrinkage(tree) if is_shrunk else tree.predictions
    if not tree.is_poisson:
        return means
    # A split made by hand can leave a node no events. It predicts a little, so it has a deviance but no variance.
    has_no_events = (tree.variance == 0) & (tree.risk > 1e-9 * tree.predictions * tree.share)
    return np.where(has_no_events, 0, np.maximum(means, 0))


def _means_before_shrinkage(tree: Tree) -> np.ndarray:
    """(nodes,). A split removes a variance of p (1 - p) gap², where p is a child's share and gap parts their means."""
    means = tree.predictions.copy()
    for at_depth in depth_slices(tree.left):
        nodes = at_depth.start + np.flatnonzero(~tree.is_leaf[at_depth])
        left, right = tree.left[nodes], tree.left[nodes] + 1
        share = tree.weight[left] / tree.weight[nodes]
        removed = tree.variance[nodes] - share * tree.variance[left] - (1 - share) * tree.variance[right]
        gap = np.sqrt(np.divide(removed, share * (1 - share), np.zeros(len(nodes)), where=removed > 0))
        gap *= np.sign(tree.predictions[right] - tree.predictions[left])
        means[left] = means[nodes] - (1 - share) * gap
        means[right] = means[nodes] + share * gap
    return means

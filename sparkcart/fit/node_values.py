"""What each node predicts, after shrinkage and under monotone constraints."""

import numpy as np

from sparkcart.split.parameters import SplitParameters
from sparkcart.split.statistics import ROWS
from sparkcart.tree.routing import PRESENCE, Router
from sparkcart.tree.structure import depth_slices, parents


def node_values(parameters: SplitParameters, tree: Router, statistics: np.ndarray, shrinkage: float) -> np.ndarray:
    """(nodes, classes) probabilities, or (nodes, 1) predictions. The tree is numbered breadth-first."""
    criterion, rows = parameters.criterion, statistics[:, ROWS]
    plain = criterion.leaf_values(statistics)
    values = plain.copy()
    if shrinkage or not rows.all():  # a split fixed by hand can leave a fold no rows on one side
        parent = parents(tree.left)
        for nodes in depth_slices(tree.left)[1:]:
            above = parent[nodes]
            kept = (rows[nodes] > 0) / (1 + shrinkage / np.maximum(rows[above], 1))
            values[nodes] = values[above] + (plain[nodes] - plain[above]) * kept[:, None]
        if not criterion.is_regression:
            values = values.clip(0, 1)
    if parameters.columns.direction.any():
        in_order = _clipped_to_order(tree, parameters.columns.direction, values[:, criterion.positive])
        values[:] = 1 - in_order[:, None]
        values[:, criterion.positive] = in_order
    return values


def _clipped_to_order(tree: Router, direction: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Clips the values so that, at a split on a monotone column, no node on the lesser side is above any on the other.

    That holds for every subtree too. Growing has mostly seen to it, but shrinkage and held rows move the values.
    """
    inner = np.flatnonzero(tree.left >= 0)
    primaries, sign = tree.conditions[tree.first[inner]], np.zeros(len(values), np.int64)
    sign[inner] = np.where(primaries["form"] == PRESENCE, 0, direction[primaries["column"]])
    inner_by_depth = [nodes.start + np.flatnonzero(tree.left[nodes] >= 0) for nodes in depth_slices(tree.left)]
    least, greatest = values.copy(), values.copy()
    for nodes in inner_by_depth[::-1]:
        for child in (tree.left[nodes], tree.left[nodes] + 1):
            least[nodes] = np.minimum(least[nodes], least[child])
            greatest[nodes] = np.maximum(greatest[nodes], greatest[child])
    lower, upper = np.full(len(values), -np.inf), np.full(len(values), np.inf)
    for nodes in inner_by_depth:
        lesser, greater = tree.left[nodes] + (sign[nodes] < 0), tree.left[nodes] + (sign[nodes] >= 0)
        ends = np.sort([greatest[lesser], least[greater]], axis=0)
        border = np.clip(np.clip((values[lesser] + values[greater]) / 2, *ends), lower[nodes], upper[nodes])
        lower[lesser], upper[lesser] = lower[nodes], np.where(sign[nodes], border, upper[nodes])
        lower[greater], upper[greater] = np.where(sign[nodes], border, lower[nodes]), upper[nodes]
    return np.clip(values, lower, upper)

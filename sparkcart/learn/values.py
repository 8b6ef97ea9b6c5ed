"""What each node predicts, and what that costs on a set of rows."""

import numpy as np

from sparkcart.learn.search import descriptions as d
from sparkcart.learn.search.rules import TIE
from sparkcart.learn.table.outcome import Outcome
from sparkcart.tree.routing import PRESENCE, Router
from sparkcart.tree.structure import depth_slices, parents


def _normalised(weights: np.ndarray) -> np.ndarray:
    total = weights.sum(axis=1, keepdims=True)
    return weights / np.where(total > 0, total, 1)


def plain_values(outcome: Outcome, described: np.ndarray) -> np.ndarray:
    """(nodes, classes) probabilities under the priors, or (nodes, 1) means."""
    if outcome.target.is_regression:
        return d.means(described)[:, None]
    return _normalised(described[:, d.SUMS :] * outcome.prior_factors)


def node_values(
    outcome: Outcome, tree: Router, direction: np.ndarray, described: np.ndarray, shrinkage: float
) -> np.ndarray:
    plain, rows = plain_values(outcome, described), described[:, d.ROWS]
    values = plain.copy()
    if shrinkage or not rows.all():  # a split fixed by hand can leave a fold no rows on one side
        parent = parents(tree.left)
        for tier in depth_slices(tree.left)[1:]:
            above = parent[tier]
            kept = (rows[tier] > 0) / (1 + shrinkage / np.maximum(rows[above], 1))
            values[tier] = values[above] + (plain[tier] - plain[above]) * kept[:, None]
        if not outcome.target.is_regression:
            values = values.clip(0, 1)
    if direction.any():
        kept_in_order = _monotone(tree, direction, values[:, outcome.positive])
        values[:] = 1 - kept_in_order[:, None]
        values[:, outcome.positive] = kept_in_order
    return values


def _monotone(tree: Router, direction: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Clips the values so that, at a split on a monotone column, no node on the lesser side is above any on the other.

    That holds for every subtree too. Growing has mostly seen to it, but shrinkage and held rows move the values.
    """
    inner = np.flatnonzero(tree.left >= 0)
    primaries, sign = tree.conditions[tree.first[inner]], np.zeros(len(values), np.int64)
    sign[inner] = np.where(primaries["form"] == PRESENCE, 0, direction[primaries["column"]])
    levels = [tier.start + np.flatnonzero(tree.left[tier] >= 0) for tier in depth_slices(tree.left)]
    least, greatest = values.copy(), values.copy()
    for nodes in levels[::-1]:
        for child in (tree.left[nodes], tree.left[nodes] + 1):
            least[nodes], greatest[nodes] = (
                np.minimum(least[nodes], least[child]),
                np.maximum(greatest[nodes], greatest[child]),
            )
    lower, upper = np.full(len(values), -np.inf), np.full(len(values), np.inf)
    for nodes in levels:
        lesser, greater = tree.left[nodes] + (sign[nodes] < 0), tree.left[nodes] + (sign[nodes] >= 0)
        ends = np.sort([greatest[lesser], least[greater]], axis=0)
        border = np.clip(np.clip((values[lesser] + values[greater]) / 2, *ends), lower[nodes], upper[nodes])
        lower[lesser], upper[lesser] = lower[nodes], np.where(sign[nodes], border, upper[nodes])
        lower[greater], upper[greater] = np.where(sign[nodes], border, lower[nodes]), upper[nodes]
    return np.clip(values, lower, upper)


def labels(outcome: Outcome, values: np.ndarray) -> np.ndarray:
    """The class of least expected cost, the first winning a tie."""
    expected = values @ outcome.costs
    return (expected <= expected.min(axis=1, keepdims=True) * (1 + TIE)).argmax(axis=1)


def losses(outcome: Outcome, loss: str, values: np.ndarray, described: np.ndarray) -> np.ndarray:
    """(nodes, 3): the described rows' weight, and their weighted sums of the loss and of its square."""
    if outcome.target.is_regression:
        about = d.recentred(described, values[:, 0])
        return np.maximum(about[:, [d.CASE_WEIGHT, d.SUMS + 1, d.SUMS + 3]], 0)
    if loss == "cost":
        weights, each = described[:, d.SUMS :] * outcome.prior_factors, outcome.costs.T[labels(outcome, values)]
    else:
        weights = described[:, d.SUMS :] * outcome.growing_factors
        altered = _normalised(values * (outcome.growing_factors / outcome.prior_factors))
        each = (1 - altered) ** 2 + ((altered**2).sum(axis=1, keepdims=True) - altered**2)
    return np.stack([weights.sum(axis=1), (weights * each).sum(axis=1), (weights * each**2).sum(axis=1)], axis=1)

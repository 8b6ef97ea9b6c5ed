"""Statistics with a cell for each row, which is what Spark would give if no two rows shared one."""

import numpy as np
from scipy.special import xlogy

from sparkcart.report.statistics import ClassCounts, RateSums, ResidualSums, label_positions


def row_statistics(tree, leaves, labels, weights=None):
    w = np.ones(len(leaves)) if weights is None else np.asarray(weights, float)
    common = {"group": np.asarray(leaves), "rows": np.ones(len(w)), "weight": w, "squared_weight": w**2}
    common["weight_col"] = None if weights is None else "w"
    if not tree.target.is_regression:
        label, unseen = label_positions(list(labels), tree.target)
        return ClassCounts(**common, label=label, unseen=unseen)
    y = np.asarray(labels, float)
    e = y - tree.predictions[leaves]
    sums = {"error": w * e, "absolute_error": w * abs(e), "squared_error": w * e**2, "error_moment": w**2 * e}
    return ResidualSums(
        **common, **sums, loss_moment=(w * e) ** 2, squared_loss_moment=w**2 * e**4, lowest_label=y, highest_label=y
    )


def rate_statistics(tree, leaves, counts, exposure, weights=None):
    """Of a Poisson tree."""
    y, t, r = np.asarray(counts / exposure), np.asarray(exposure), tree.predictions[leaves]
    w, d = t * (1 if weights is None else np.asarray(weights)), 2 * (xlogy(y, y / r) - y + r)
    fields = vars(row_statistics(tree, leaves, y, w)) | {"weight_col": None if weights is None else "w"}
    sums = {"deviance": w * d, "deviance_moment": w**2 * d, "squared_deviance_moment": (w * d) ** 2}
    return RateSums(**fields, **sums, events=w * y, unit_variance=w**2 / t, exposure_col="years")


def sample(tree, rows=400, seed=0):
    """Leaves, labels that the tree predicts fairly well, and weights."""
    random = np.random.default_rng(seed)
    leaves = random.choice(np.flatnonzero(tree.is_leaf), rows)
    if tree.target.is_regression:
        labels = tree.predictions[leaves] + random.normal(0.2, 1, rows)
    else:
        labels = np.array([random.choice(tree.target.classes, p=tree.value[leaf]) for leaf in leaves])
    return leaves, labels.tolist(), random.uniform(0.1, 3, rows)

"""A brute-force splitter, and generated tables for it. Splits are compared by gain, so ties cannot flake."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_poisson_deviance

from sparkcart.tree.routing import LEFT, UNDECIDED
from tests.random_trees import plain_side

DISTRIBUTED = {"maxMemoryInMB": 0.02}
both_paths = pytest.mark.parametrize("path", [{}, DISTRIBUTED], ids=["memory", "distributed"])


def mixed_table(seed, rows=600, classes=2, missing=0.1):
    """`classes=0` gives a regression."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "normal": random.standard_normal(rows),
            "skewed": random.lognormal(0, 2, rows) * (random.random(rows) < 0.6),
            "few": random.integers(5, size=rows).astype(float),
            "noise": random.random(rows).round(2),
            "colour": random.choice(list("abcdef"), rows),
        }
    )
    signal = np.sin(2 * table.normal) + (table.skewed > 1) + 0.3 * table.few + table.colour.isin(["b", "e"])
    signal += random.standard_normal(rows)
    table = table.mask(random.random(table.shape) < missing * np.array([1, 0, 1, 0, 1]))
    return table.assign(label=pd.qcut(signal, classes, labels=False) if classes else signal)


def impurity(y, w, criterion):
    if criterion == "lsd":
        return np.average((y - np.average(y, weights=w)) ** 2, weights=w)
    if criterion == "poisson":
        return mean_poisson_deviance(y, np.full(len(y), np.average(y, weights=w)), sample_weight=w) if y.any() else 0.0
    p = np.bincount(y, w) / w.sum()
    return 1 - (p**2).sum() if criterion == "gini" else -(p[p > 0] * np.log2(p[p > 0])).sum()


def gain(y, w, left, criterion):
    """The definitions, word for word."""
    share = w[left].sum() / w.sum()
    if criterion in ("twoing", "ordered"):
        low, high = (np.bincount(y[side], w[side], y.max() + 1) / w[side].sum() for side in (left, ~left))
        size = np.abs(low - high).sum() if criterion == "twoing" else 2 * np.abs((low - high).cumsum()).max()
        return share * (1 - share) * size**2
    children = share * impurity(y[left], w[left], criterion) + (1 - share) * impurity(y[~left], w[~left], criterion)
    return impurity(y, w, criterion) - children


def left_sides(column):
    """Every way to send the present values left."""
    values = sorted(column.dropna().unique())
    if column.dtype.kind == "f":
        return [(column <= value).to_numpy() for value in values]
    subsets = (subset for size in range(len(values)) for subset in itertools.combinations(values, size + 1))
    return [column.isin(subset).to_numpy() for subset in subsets]


def best_gain(column, y, w, criterion, min_leaf=1, learn=True, events=None, min_events=0):
    absent = column.isna().to_numpy()
    sides = left_sides(column)
    if learn:
        sides += [side | absent for side in sides if absent.any()]
        scale = 1
    else:
        scale, y, w, sides = w[~absent].sum() / w.sum(), y[~absent], w[~absent], [side[~absent] for side in sides]
    legal = (side for side in sides if min(side.sum(), (~side).sum()) >= min_leaf)
    legal = (side for side in legal if not min_events or min(events[side].sum(), events[~side].sum()) >= min_events)
    return scale * max((gain(y, w, side, criterion) for side in legal), default=0.0)


def rows_by_node(tree, table):
    leaves = tree.leaves(table)
    rows = {node: np.flatnonzero(leaves == node) for node in np.flatnonzero(tree.is_leaf)}
    for node in np.flatnonzero(~tree.is_leaf)[::-1]:
        rows[node] = np.concatenate([rows[tree.left[node]], rows[tree.left[node] + 1]])
    return rows


def sides_of(condition, column):
    return np.array([plain_side(condition, value) for value in column])


def assert_best_splits(tree, table, criterion, max_depth, weights=None, min_leaf=1, learn=True):
    """Every split, and every runner-up, has the gain that it reports, and none is missed."""
    weights = np.ones(len(table)) if weights is None else np.asarray(weights, float)
    for node, rows in rows_by_node(tree, table).items():
        assert tree.count[node] == len(rows)
        if tree.depths[node] == max_depth:
            continue
        here, w = table.iloc[rows], weights[rows]
        y = here.label.to_numpy()
        gains = sorted((best_gain(here[f.name], y, w, criterion, min_leaf, learn) for f in tree.features), reverse=True)
        if tree.is_leaf[node]:
            assert gains[0] < 1e-12
            continue
        split = tree.split(node)
        conditions = [split.primary, *split.runner_ups]
        assert [c.strength for c in conditions] == pytest.approx([g for g in gains[:3] if g > 1e-12])
        for condition in conditions:
            sides = sides_of(condition, here[condition.feature.name])
            known = sides != UNDECIDED
            found = gain(y[known], w[known], sides[known] == LEFT, criterion) * w[known].sum() / w.sum()
            assert condition.strength == pytest.approx(found)
            if condition.threshold is not None:
                x = here[condition.feature.name]
                low, high = x[x <= condition.threshold].max(), x[x > condition.threshold].min()
                assert condition.threshold == (low + high) / 2


def assert_same_tree(one, other):
    assert one.left.tolist() == other.left.tolist()
    assert one.count.tolist() == other.count.tolist()
    assert one.default_side.tolist() == other.default_side.tolist()
    exact = ["node", "column", "role", "form", "low_side", "missing_side", "start", "stop"]
    assert one.conditions[exact].tolist() == other.conditions[exact].tolist()
    assert one.thresholds.tolist() == other.thresholds.tolist()
    assert one.levels.tolist() == other.levels.tolist()
    np.testing.assert_allclose(one.conditions["strength"], other.conditions["strength"], rtol=1e-8)
    np.testing.assert_allclose(one.value, other.value, rtol=1e-9, atol=1e-12)

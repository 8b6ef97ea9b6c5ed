import numpy as np
import pandas as pd
import pytest

from sparkcart import SparkCartError
from tests.fits import fit_table
from tests.oracle import assert_same_tree, best_gain, both_paths, gain

STUMP = {"pruning": "none", "minInstancesPerNode": 1, "maxDepth": 1, "guardManyLevels": False}


def levelled(levels, classes, rows, seed=0):
    random = np.random.default_rng(seed)
    level = random.integers(levels, size=rows)
    shares = random.dirichlet(np.ones(classes), levels).cumsum(1)
    return pd.DataFrame({"x": [f"L{i}" for i in level], "label": (random.random((rows, 1)) > shares[level]).sum(1)})


def test_every_subset_of_twelve_levels_is_tried():
    table = levelled(12, 6, 300)
    expected = best_gain(table.x, table.label.to_numpy(), np.ones(300), "gini")
    assert fit_table(table, **STUMP).tree.gain[0] == pytest.approx(expected)


@both_paths
def test_more_levels_try_each_class_and_the_principal_component(path):
    table = levelled(30, 8, 3000, seed=3)
    counts = pd.crosstab(table.x, table.label)
    rates = counts.div(counts.sum(axis=1), axis=0)
    component = rates @ np.linalg.eigh(np.cov(rates.T, aweights=counts.sum(axis=1)))[1][:, -1]
    y, w = table.label.to_numpy(), np.ones(len(table))
    gains = [
        max(gain(y, w, table.x.isin(order.sort_values().index[:n]).to_numpy(), "gini") for n in range(1, 30))
        for order in [component, *(rates[k] for k in rates)]
    ]
    assert gains[0] > max(gains[1:])
    assert fit_table(table, **STUMP, **path).tree.gain[0] == pytest.approx(gains[0])


@pytest.mark.parametrize("budget", [256, 1])
def test_seventy_thousand_levels_split_in_one_step(budget):
    level = np.arange(140_000) % 70_000
    table = pd.DataFrame({"x": level.astype(str), "label": level % 3 == 0})
    tree = fit_table(table, **STUMP | {"maxDepth": 3}, maxMemoryInMB=budget).tree
    assert len(tree) == 3 and (tree.predict(table) == table.label).all()


def test_too_many_levels_are_refused(monkeypatch):
    for module in ("fit.columns", "passes.table_requests"):
        monkeypatch.setattr(f"sparkcart.{module}.MAX_LEVELS", 66_000)
    table = pd.DataFrame({"x": np.arange(68_000).astype(str), "label": 0})
    with pytest.raises(SparkCartError, match=r"'x' has more than the limit of 66,000 levels"):
        fit_table(table, featuresCols=["x"])


def test_tied_levels_go_by_name():
    table = pd.DataFrame({"x": list("dcba") * 2 + ["z"] * 2, "label": [0] * 8 + [1] * 2})
    primary = fit_table(table, **STUMP | {"minInstancesPerNode": 4}).tree.split(0).primary
    assert [primary.feature.levels[i] for i in primary.left_levels] == ["a", "b", "c"]


def test_only_neighbouring_ordinal_levels_merge():
    table = pd.DataFrame({"x": ["low"] * 5 + ["mid"] * 6 + ["high"] * 7, "label": [0] * 5 + [1] * 6 + [0] * 7})
    assert fit_table(table, ordinalCols={"x": ["low", "mid", "high"]}, **STUMP).tree.count.tolist() == [18, 11, 7]
    with pytest.raises(SparkCartError, match="'mid', which ordinalCols does not list"):
        fit_table(table, ordinalCols={"x": ["low", "high"]})


@pytest.mark.parametrize(("common", "rare"), ["ab", "ba"])
def test_unseen_and_missing_levels_follow_the_larger_child(common, rare):
    tree = fit_table(pd.DataFrame({"x": [common] * 9 + [rare], "label": ["no"] * 9 + ["yes"]}), **STUMP).tree
    assert tree.predict(pd.DataFrame({"x": ["z", None, rare]})).tolist() == ["no", "no", "yes"]


@pytest.mark.parametrize("regression", [False, True])
def test_the_guard_stops_chance_but_not_signal(regression):
    random = np.random.default_rng(0)
    x, noise, shop = random.standard_normal(9000), random.integers(2000, size=9000), random.integers(60, size=9000)
    y = 0.3 * x + 0.5 * (shop % 2) + random.standard_normal(9000)
    table = pd.DataFrame(
        {"x": x, "noise": noise.astype(str), "shop": shop.astype(str), "label": y if regression else y > 0}
    )
    guarded = fit_table(table, regression, pruning="none", maxDepth=3).tree
    assert guarded.importances[1] == 0 and guarded.importances[2] > 0.2
    assert fit_table(table, regression, **STUMP).tree.split(0).primary.feature.name == "noise"
    assert_same_tree(guarded, fit_table(table, regression, pruning="none", maxDepth=3, maxMemoryInMB=0.1).tree)


def test_an_identifier_is_left_out_unless_it_is_named():
    table = levelled(3, 2, 500).assign(id=np.arange(500).astype(str))
    fitted = fit_table(table)
    assert [feature.name for feature in fitted.tree.features] == ["x"]
    assert "identifier" in fitted.summary.excluded_columns["id"]
    assert len(fit_table(table, featuresCols=["x", "id"]).tree.features) == 2
    assert len(fit_table(table[:50]).tree.features) == 2

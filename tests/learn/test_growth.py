import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from sparkcart.learn.table.routed import Selection
from tests.fits import fit_table
from tests.learn.oracle import DISTRIBUTED, assert_best_splits, assert_same_tree, both_paths, mixed_table

TEXTBOOK = {"pruning": "none", "minInstancesPerNode": 1}
CRITERIA = [("gini", 2), ("gini", 4), ("twoing", 4), ("ordered", 4), ("entropy", 2), ("entropy", 3), ("lsd", 0)]


def grown(table, **settings):
    return fit_table(table, table.label.dtype.kind == "f", **TEXTBOOK | settings).tree


@both_paths
@pytest.mark.parametrize(("criterion", "classes"), CRITERIA)
def test_every_split_is_the_best(criterion, classes, path):
    table = mixed_table(classes, 400, classes)
    assert_best_splits(grown(table, impurity=criterion, maxDepth=3, **path), table, criterion, 3)


@both_paths
@pytest.mark.parametrize(("criterion", "classes"), [("gini", 3), ("lsd", 0)])
def test_the_best_split_that_leaves_large_enough_children(criterion, classes, path):
    table = mixed_table(5, 400, classes).drop(columns="colour")
    tree = grown(table, impurity=criterion, maxDepth=4, minInstancesPerNode=37, **path)
    assert_best_splits(tree, table, criterion, 4, min_leaf=37)


cell = st.sampled_from([-1.5, 0.0, -0.0, 1.0, 2.0, 1e300, np.nan])


@given(
    st.lists(st.tuples(cell, cell, st.integers(0, 2)), min_size=1, max_size=25),
    st.sampled_from(CRITERIA),
    st.booleans(),
)
def test_tiny_tables_full_of_ties(rows, case, distributed):
    table = pd.DataFrame(rows, columns=["a", "b", "label"]).astype({"label": int if case[1] else float})
    tree = grown(table, impurity=case[0], maxMemoryInMB=1e-4 if distributed else 1)
    assert_best_splits(tree, table, case[0], 30)


@pytest.mark.parametrize("peer", [DecisionTreeClassifier, DecisionTreeRegressor])
def test_scikit_learns_tree(peer):
    table = mixed_table(1, 30_000, 2 * (peer is DecisionTreeClassifier), missing=0).drop(columns="colour")
    x = table.drop(columns="label").astype("float32")
    theirs = peer(max_depth=6, min_samples_leaf=50).fit(x, table.label)
    ours = grown(x.assign(label=table.label), maxDepth=6, minInstancesPerNode=50)
    assert len(ours) == theirs.tree_.node_count
    assert len(set(zip(ours.leaves(x), theirs.apply(x)))) == theirs.get_n_leaves()
    np.testing.assert_allclose(ours.importances, theirs.feature_importances_, atol=1e-9)


@pytest.mark.parametrize("classes", [0, 2, 5])
@pytest.mark.parametrize(
    "settings",
    [{}, {"maxBins": 16}, {"maxCandidates": 3}, {"missing": "surrogate"}, {"weightCol": "w"}],
    ids=lambda settings: "-".join(settings),
)
def test_neither_layout_nor_budget_changes_the_tree(classes, settings):
    table = mixed_table(2, 5000, classes)
    table = table.assign(w=1 + np.arange(len(table)) % 7 * 2**0.5) if "weightCol" in settings else table
    passes = []
    settings = settings | {"maxDepth": 7, "minInstancesPerNode": 3}
    moved = grown(table.sample(frac=1, random_state=0), **settings, maxMemoryInMB=0.06, partitions=5, passes=passes)
    assert_same_tree(moved, grown(table, **settings, partitions=1))
    assert "count at depth 1" in passes and "exchange" in passes and "collect" not in passes


@pytest.mark.parametrize(
    "settings", [{}, {"missing": "surrogate"}, {"pruning": "holdout"}], ids=["plain", "surrogates", "holdout"]
)
def test_dividing_the_table_reads_fewer_rows_for_the_same_tree(monkeypatch, settings):
    table, settings = mixed_table(3, 6000, 3), settings | {"maxDepth": 8, "minInstancesPerNode": 3}
    expected, places, routed = grown(table, **settings), Selection.places, {}
    for least in (np.inf, 0):
        sizes = routed[least] = []
        monkeypatch.setattr("sparkcart.learn.table.passes._LEAST_DIVIDED_KEYS", least)
        monkeypatch.setattr(Selection, "places", lambda s, rows, n=sizes: n.append(len(rows)) or places(s, rows))
        assert_same_tree(grown(table, **settings, maxMemoryInMB=0.02), expected)
    assert sum(routed[0]) < sum(routed[np.inf]) / 2


def test_windows_too_large_for_the_budget_are_narrowed_in_rounds():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": random.standard_normal(60_000), "label": random.integers(2, size=60_000)})
    passes = []
    assert_same_tree(grown(table, maxDepth=1, passes=passes, **DISTRIBUTED), grown(table, maxDepth=1))
    assert passes.count("reopen at depth 0") > 1


def test_ties_go_to_the_earlier_column_and_the_lower_cut():
    table = pd.DataFrame({"b": [1.0, 2, 3, 4], "a": [1.0, 2, 3, 4], "label": [0, 1, 1, 0]})
    primary = grown(table).split(0).primary
    assert (primary.feature.name, primary.threshold) == ("b", 1.5)


@both_paths
def test_an_outlier_does_not_blur_the_other_side(path):
    x = np.arange(2000.0)
    y = np.where(x == 0, 1e30, np.where(x < 700, 1e-3, 2e-3))
    tree = grown(pd.DataFrame({"x": x, "label": y}), **path)
    assert tree.thresholds.tolist() == [0.5, 699.5]
    assert tree.value[tree.is_leaf, 0].tolist() == [1e30, 1e-3, 2e-3]


def test_a_tree_thousands_of_levels_deep():
    table = pd.DataFrame({"x": np.arange(2100.0), "label": np.arange(2100) % 2})
    tree = grown(table, maxDepth=10**30)
    assert tree.depths.max() == 2099
    assert (tree.predict(table) == table.label).all()


@both_paths
def test_limits_stop_growth(path):
    table = mixed_table(3, 1000).assign(w=lambda t: 1 + 9 * (t.noise > 0.5))

    def limited(**settings):
        return grown(table, weightCol="w", **settings, **path)

    assert len(limited(maxDepth=0)) == 1
    assert np.nanmin(limited(minInfoGain=0.01, maxDepth=4).gain) >= 0.01
    assert limited(minInstancesPerNode=0.1).count.min() >= 100
    by_split = limited(minInstancesPerSplit=0.3)
    assert by_split.count[~by_split.is_leaf].min() >= 300 > by_split.count.min()
    by_weight = limited(minWeightFractionPerNode=0.1)
    assert len(by_weight) > 5 and by_weight.weight.min() >= 0.1 * table.w.sum()


def test_max_bins_cuts_only_between_equal_frequency_bins():
    table = mixed_table(4, 4000, missing=0)[["normal", "label"]]
    thresholds = sorted(set(grown(table, maxBins=8).thresholds))
    assert np.histogram(table.normal, [-np.inf, *thresholds, np.inf])[0].tolist() == [500] * 8


def test_max_bins_gives_a_frequent_value_one_bin():
    x = np.concatenate([np.zeros(9000), np.arange(1.0, 1001)])
    tree = grown(pd.DataFrame({"x": x, "label": x}), maxBins=5)
    assert sorted(tree.thresholds) == [0.5, 250.5, 500.5, 750.5]


@both_paths
def test_max_candidates_scores_that_many_cuts(path):
    table = pd.DataFrame({"x": np.arange(1000.0), "label": np.arange(1000) >= 400}).astype({"label": int})
    errors = {
        count: np.mean(
            [
                abs(grown(table, maxDepth=1, maxCandidates=count, seed=seed, **path).thresholds[0] - 399.5)
                for seed in range(12)
            ]
        )
        for count in (1, 50, 999)
    }
    assert errors[1] > 100 > errors[50] > errors[999] == 0


def test_one_candidate_is_always_a_real_cut():
    table = pd.DataFrame({"x": [0.0, 0, 1, 1], "label": [0, 0, 1, 1]})
    assert {len(grown(table, maxCandidates=1, seed=seed)) for seed in range(10)} == {3}

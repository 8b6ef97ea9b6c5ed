"""Limits on leaves and events, missing codes, round thresholds and Poisson rates."""

from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import mean_poisson_deviance
from sklearn.tree import DecisionTreeRegressor

from sparkcart import SparkCartError
from sparkcart.data.thresholds import KeyScale
from sparkcart.tree.keys import float_keys
from sparkcart.tree.schema import Feature, Kind
from tests.fits import fit_table
from tests.oracle import assert_same_tree, best_gain, both_paths, mixed_table, rows_by_node

TEXTBOOK = {"pruning": "none", "minInstancesPerNode": 1}
POISSON = {"impurity": "poisson", "exposureCol": "years"}


def claims(seed, rows, missing=0.1):
    table, random = mixed_table(seed, rows, 0, missing), np.random.default_rng(seed)
    years = random.uniform(0.05, 1, rows)
    return table.assign(years=years, label=random.poisson(years * np.exp(table.label / 2 - 2)).astype(float))


def assert_best_within_events(tree, table, label, weights, criterion, events, least):
    for node, rows in rows_by_node(tree, table).items():
        assert node == 0 or events[rows].sum() >= least
        if tree.depths[node] < 3:
            limit = {"events": events[rows], "min_events": least}
            gains = [
                best_gain(table[f.name].iloc[rows], label[rows], weights[rows], criterion, **limit)
                for f in tree.features
            ]
            assert np.nan_to_num(tree.gain[node]) == pytest.approx(max(gains), abs=1e-12)


@both_paths
@pytest.mark.parametrize(("classes", "is_weighted"), [(2, False), (2, True), (3, True)])
def test_splits_are_the_best_that_leave_enough_events(classes, is_weighted, path):
    table = mixed_table(0, 300, classes).assign(w=np.random.default_rng(0).lognormal(size=300) if is_weighted else 1.0)
    weighing = {"weightCol": "w"} if is_weighted else {"excludeCols": ["w"]}
    tree = fit_table(table, minEventsPerNode=20, maxDepth=3, **weighing, **TEXTBOOK, **path).tree
    label = table.label.to_numpy()
    assert_best_within_events(tree, table, label, table.w.to_numpy(), "gini", label == 1, 20)
    assert len(tree) > 5


@both_paths
@pytest.mark.parametrize("least", [0, 6])
def test_poisson_splits_are_the_best_that_leave_events_on_both_sides(least, path):
    table = claims(1, 200).round({"normal": 1, "skewed": 0, "noise": 1})
    tree = fit_table(table, True, minEventsPerNode=least, maxDepth=3, **POISSON, **TEXTBOOK, **path).tree
    counts, years = table.label.to_numpy(), table.years.to_numpy()
    assert_best_within_events(tree, table, counts / years, years, "poisson", counts, max(least, 1))
    assert tree.predict(table) @ years == pytest.approx(counts.sum()) and tree.value.min() > 0


def test_a_poisson_tree_and_its_pruning_path_are_scikit_learns():
    table = claims(2, 20_000, missing=0).drop(columns="colour").astype("float32").astype(float)
    x, rates = table.drop(columns=["label", "years"]), table.label / table.years
    peer = DecisionTreeRegressor(criterion="poisson", max_depth=5, min_samples_leaf=200)
    path = peer.cost_complexity_pruning_path(x, rates, sample_weight=table.years)
    fitted = fit_table(table, True, maxDepth=5, minInstancesPerNode=200, pruning="none", **POISSON)
    np.testing.assert_allclose(fitted.tree.predict(x), peer.fit(x, rates, sample_weight=table.years).predict(x))
    np.testing.assert_allclose(fitted.path.risk, 2 * path.impurities)  # scikit-learn halves the deviance


def test_a_holdout_judges_a_poisson_tree_by_deviance():
    table = claims(3, 6000).assign(held=np.arange(6000) % 3 == 0)
    fitted = fit_table(table, True, validationIndicatorCol="held", maxDepth=3, **POISSON)
    rest, held = (
        fit_table(table[~table.held].drop(columns="held"), True, pruning="none", maxDepth=3, **POISSON),
        table[table.held],
    )
    for alpha, risk, error in zip(
        rest.path.alpha, fitted.path.validation_risk, fitted.path.standard_error, strict=True
    ):
        expected = rest.at(alpha).tree.predict(held) * held.years
        deviances = 2 * (held.label * np.log(held.label.clip(lower=1) / expected) - held.label + expected)
        assert risk == pytest.approx(mean_poisson_deviance(held.label, expected) / held.years.mean())
        assert error == pytest.approx(np.linalg.norm(deviances - risk * held.years) / held.years.sum(), rel=0.2)


def test_a_forced_poisson_leaf_with_no_events_predicts_a_little():
    table = pd.DataFrame({"x": np.arange(100.0), "label": np.arange(100) // 50 * 2.0})
    directives = {"splits": [{"path": "", "feature": "x", "threshold": 49}]}
    rates = fit_table(table, True, impurity="poisson", directives=directives).tree.value[:, 0]
    assert rates[[0, 2]].tolist() == [1, 2] and 0 < rates[1] < 0.05


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        ({"label": -1.0}, POISSON, "negative number"),
        ({"label": 0.0}, POISSON, "0 in every row"),
        ({"years": 0.0}, POISSON, "'years' is 0 in a row that has events"),
        ({"years": np.nan}, POISSON, "exposureCol 'years' holds null"),
        ({}, {"exposureCol": "years"}, "Set impurity='poisson'"),
        ({}, {"minEventsPerNode": 5}, "minEventsPerNode needs events"),
        ({}, {"missingValues": {"few": ["none"]}}, "lists 'none' for 'few'"),
        ({}, {"missingValues": {"fwe": [1]}}, "missingValues names 'fwe'"),
    ],
)
def test_what_cannot_work_is_named(change, settings, message):
    with pytest.raises(SparkCartError, match=message):
        fit_table(claims(0, 100).assign(**change), True, **settings)


@pytest.mark.parametrize("pruning", ["none", "cv", "holdout"])
def test_max_leaves_gives_the_least_risk_subtree_of_that_size(pruning):
    table = mixed_table(4, 20_000, 0)
    table["label"] += 4 * ((table.noise - 0.5).abs() < 0.1)  # a bump, whose second split gains more than its first
    settings = {"pruning": pruning, "numFolds": 3, "maxDepth": 6}
    whole = fit_table(table, True, **settings)
    off_path = min(set(range(2, 40)) - set(whole.path.leaves))
    for leaves in (1, off_path):
        limited = fit_table(table, True, maxLeaves=leaves, **settings)
        assert_same_tree(limited.tree, whole.with_leaves(leaves).tree)
    if pruning != "none":
        larger, own, smaller = limited.subtrees.validation_risk[limited.step - 1 : limited.step + 2]
        assert larger < own < smaller and own == pytest.approx(limited.subtrees.risk[limited.step], rel=0.05)
        assert limited.summary.pruning == pruning
    assert_same_tree(fit_table(table, True, maxLeaves=1000, **settings).tree, whole.tree)


def test_validation_may_prefer_fewer_leaves_than_the_most():
    # The label needs two splits at once, so a limit of two leaves allows only a useless one.
    table = pd.DataFrame(np.random.default_rng(0).random((3000, 2)), columns=["a", "b"])
    table["label"] = (table.a > 0.5) != (table.b > 0.5)
    assert len(fit_table(table).tree) >= 7 and len(fit_table(table, maxLeaves=2, seRule=1).tree) == 1


@both_paths
def test_missing_codes_act_as_nulls(path):
    gaps = np.arange(500) % 7 == 0
    days = np.array([date(2020, 1, 1 + i % 28) for i in range(500)])
    prices = np.array([Decimal(i % 50) / 100 for i in range(500)])
    table = mixed_table(5, 500).assign(day=np.where(gaps, None, days), price=np.where(gaps[::-1], None, prices))
    codes = {"normal": [-999], "few": ["9999", -1.5], "colour": ["?"], "day": ["1900-01-01"], "price": [-1, 0.001]}
    coded = table.fillna(
        {"normal": -999, "few": 9999, "colour": "?", "day": date(1900, 1, 1), "price": Decimal("-1.00")}
    )
    settings = {"maxDepth": 5, "numFolds": 2, "maxRunnerUps": 9, **path}
    fitted, expected = fit_table(coded, missingValues=codes, **settings), fit_table(table, **settings)
    assert_same_tree(fitted.grown, expected.grown)
    np.testing.assert_array_equal(fitted.grown.leaves(coded), expected.grown.leaves(table))
    shares = [feature.missing_share for feature in fitted.tree.features]
    assert (
        shares == pytest.approx(table.drop(columns="label").isna().mean().tolist()) and not fitted.summary.suspect_codes
    )


def test_a_fractional_code_is_missing_in_a_widened_float_column():
    table = pd.DataFrame({"x": np.float32([-99.9, 1, 2, 3]).astype(float), "label": [0, 1, 0, 1]})
    assert fit_table(table, missingValues={"x": [-99.9]}).tree.features[0].missing_share == 0.25


def test_a_frequent_value_far_outside_its_column_is_pointed_out():
    random, table = np.random.default_rng(0), mixed_table(6, 2000)
    is_coded = np.arange(2000) < 200
    table = table.assign(
        income=np.where(is_coded, -999, random.lognormal(10, 1, 2000)),
        age=np.where(is_coded, 255, random.integers(18, 90, 2000)),
        capped=random.normal(50, 20, 2000).clip(20, 80),
        mostly_zero=np.where(is_coded, random.normal(1000, 10, 2000), 0),
    )
    assert fit_table(table, maxDepth=0).summary.suspect_codes == {"income": (-999, 0.1), "age": (255, 0.1)}


@pytest.mark.parametrize(
    ("low", "high", "threshold"),
    [
        (43.65213, 43.76671, 43.7),
        (9.77, 9.79, 9.78),
        (-3.2, 700.0, 0),
        (0.1, 0.2, 0.1),
        (1234.5, 5678.9, 3000),
        (-np.inf, 1.0, -np.inf),
        (3, 4, 3),
        (1850, 2100, 2000),
        (-20, -10, -20),
        (Decimal("0.151"), Decimal("0.349"), Decimal("0.2")),
    ],
)
@pytest.mark.parametrize("bins", [None, 4])
def test_a_round_threshold_has_the_fewest_digits(low, high, threshold, bins):
    table = pd.DataFrame({"x": [low, high], "label": [0, 1]})
    tree = fit_table(table, roundThresholds=True, maxBins=bins, **TEXTBOOK).tree
    assert tree.thresholds.tolist() == [threshold] and tree.predict(table).tolist() == [0, 1]


@given(st.lists(st.floats(allow_nan=False), min_size=2, max_size=2, unique=True))
def test_a_round_threshold_divides_any_two_floats(pair):
    low, high = sorted(pair)
    [threshold] = KeyScale(Feature("x", Kind.FLOAT, "double"), rounds=True).thresholds(
        *float_keys(np.array([low, high]))[:, None]
    )
    assert low <= threshold < high


@pytest.mark.parametrize("settings", [{}, {"missing": "surrogate"}, {"pruning": "holdout"}, {"maxBins": 20}], ids=str)
def test_round_thresholds_keep_the_training_rows_in_their_leaves(settings):
    table = mixed_table(7, 1500)
    tree = fit_table(table, roundThresholds=True, **settings).tree
    assert tree.count[tree.is_leaf].tolist() == np.bincount(tree.leaves(table))[tree.is_leaf].tolist()
    assert max(len(repr(threshold)) for threshold in tree.thresholds) < 9
    if settings in ({}, {"missing": "surrogate"}):
        np.testing.assert_array_equal(tree.leaves(table), fit_table(table, **settings).tree.leaves(table))

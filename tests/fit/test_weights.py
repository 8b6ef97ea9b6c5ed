import numpy as np
import pandas as pd
import pytest

from sparkcart import SparkCartError
from tests.fits import fit_table
from tests.oracle import assert_best_splits, assert_same_tree, both_paths, mixed_table

GROWN = {"pruning": "none", "minInstancesPerNode": 1, "maxDepth": 2}


@both_paths
@pytest.mark.parametrize("criterion", ["gini", "twoing", "ordered", "entropy", "lsd"])
def test_weights_priors_and_costs_enter_every_criterion(criterion, path):
    table = mixed_table(7, 400, 0 if criterion == "lsd" else 3).assign(w=np.random.default_rng(0).lognormal(size=400))
    weights, settings = table.w.to_numpy(), {}
    if criterion != "lsd":
        settings = {"priors": {0: 0.5, 1: 0.3, 2: 0.2}, "costs": {2: {0: 4}}}
        weights = weights * (np.array([0.5 * 2, 0.3 * 2, 0.2 * 5]) / np.bincount(table.label, weights))[table.label]
    tree = fit_table(table, criterion == "lsd", impurity=criterion, weightCol="w", **settings, **GROWN, **path).tree
    assert_best_splits(tree, table, criterion, 2, weights)


def test_leaves_use_the_priors_and_their_labels_the_costs():
    table = pd.DataFrame({"x": 0.0, "label": ["bad"] * 10 + ["good"] * 90})
    plain = fit_table(table, priors={"bad": 1, "good": 3}).tree
    costly = fit_table(table, priors={"bad": 1, "good": 3}, costs={"bad": {"good": 4}}).tree
    assert plain.value[0] == pytest.approx([0.25, 0.75]) and costly.value[0] == pytest.approx([0.25, 0.75])
    assert (plain.predictions[0], costly.predictions[0]) == ("good", "bad")
    assert fit_table(table, priors="equal").tree.predictions[0] == "bad"


@both_paths
@pytest.mark.parametrize("classes", [0, 3])
@pytest.mark.parametrize("settings", [{"pruning": "none", "maxBins": 9}, {"numFolds": 3, "missing": "surrogate"}])
def test_a_frequency_acts_as_that_many_copies(classes, settings, path):
    table = mixed_table(8, 500, classes).assign(n=np.arange(500) % 11)
    copies = table.loc[table.index.repeat(table.n)].drop(columns="n")
    settings = settings | {"maxDepth": 4, "minInstancesPerNode": 12} | path
    aggregated, plain = (
        fit_table(table, not classes, frequencyCol="n", **settings),
        fit_table(copies, not classes, **settings),
    )
    assert_same_tree(aggregated.tree, plain.tree)
    np.testing.assert_allclose(aggregated.path, plain.path, rtol=1e-7)


def test_a_zero_weight_or_a_null_label_is_an_absent_row():
    table = mixed_table(9, 300, 0).assign(w=np.arange(300) % 3 * 1.0)
    table.loc[:9, "label"] = np.nan
    fitted = fit_table(table, True, weightCol="w")
    assert_same_tree(fitted.tree, fit_table(table[table.w > 0].dropna(subset="label"), True, weightCol="w").tree)
    assert (fitted.summary.rows, fitted.summary.rows_without_label) == (194, 6)


@pytest.mark.parametrize(
    ("labels", "settings", "classes", "positive"),
    [
        ([3, 1, 3], {}, (0, 1, 2, 3), 1),
        ([404, 200, 200], {}, (200, 404), 404),
        ([-1, 1, 1], {}, (-1, 1), 1),
        ([True, True, False], {}, (False, True), True),
        (["b", "a", "b"], {}, ("a", "b"), "a"),
        (["b", "a", "b"], {"labelOrder": ["c", "b", "a"], "positiveClass": "b"}, ("c", "b", "a"), "b"),
        ([0.0, 1.0, 1.0], {"positiveClass": "0"}, (0.0, 1.0), 0.0),
        (["a", "a", "a"], {}, ("a",), "a"),
    ],
)
def test_classes_and_the_positive_class(labels, settings, classes, positive):
    table = pd.DataFrame({"x": [1.0, 2, 3], "label": labels})
    tree = fit_table(table, **GROWN, **settings).tree
    assert (tree.target.classes, tree.target.classes[tree.target.positive]) == (classes, positive)
    assert tree.predict(table).tolist() == labels


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        ({"w": -1.0}, {"weightCol": "w"}, "weightCol 'w' holds -1.0"),
        ({"w": np.nan}, {"weightCol": "w"}, "weightCol 'w' holds null"),
        ({"w": np.inf}, {"weightCol": "w"}, "weightCol 'w' holds inf"),
        ({"w": 0.0}, {"weightCol": "w"}, "no rows with a weight"),
        ({"n": 1.5}, {"frequencyCol": "n"}, "frequencyCol 'n' holds 1.5.*whole number"),
        ({"label": np.nan}, {}, "null or NaN in all"),
        ({"label": np.inf}, {"regression": True}, "holds inf"),
        ({"label": np.arange(1200) / 7}, {}, "continuous.*CARTRegressor"),
        ({"label": np.arange(1200)}, {}, "limit of 1,000 classes.*CARTRegressor"),
        ({}, {"priors": {"no": 1}}, "priors lacks class 'yes'"),
        ({}, {"costs": {"yse": {"no": 2}}}, "costs names 'yse'.*Did you mean 'yes'"),
        ({}, {"costs": {"yes": {"no": 0}}}, "every error on class 'yes' free"),
        ({}, {"costs": {"yes": {"yes": 1}}}, "right answer must cost 0"),
        ({}, {"labelOrder": ["yes"]}, "labelOrder lacks 'no'"),
        ({}, {"impurity": "ordered"}, "Set labelOrder"),
        ({}, {"thresholds": [1.0]}, "thresholds has 1 numbers"),
    ],
)
def test_bad_labels_and_weights_are_named(change, settings, message):
    table = pd.DataFrame({"x": np.arange(1200.0), "label": ["no", "yes"] * 600}).assign(**change)
    with pytest.raises(SparkCartError, match=message):
        fit_table(table, **settings)

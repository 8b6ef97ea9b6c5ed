import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparkcart import SparkCartError
from tests.fits import fit_table
from tests.oracle import assert_same_tree, mixed_table

OTHERS = [
    {"pruning": "none"},
    {"pruning": "none", "shrinkage": 30},
    {"pruning": "holdout", "shrinkage": "auto"},
    {"numFolds": 2, "maxBins": 12},
    {"pruning": "none", "directives": {"splits": [{"path": "", "feature": "normal", "threshold": 0}]}},
]


@given(st.integers(0, 999), st.booleans(), st.sampled_from([1, -1]), st.sampled_from(OTHERS), st.floats(0, 1))
def test_the_prediction_never_moves_against_the_direction(seed, regression, sign, settings, along_path):
    table = mixed_table(seed, 300, 0 if regression else 2)
    classes = {} if regression else {"positiveClass": seed % 2, "costs": {0: {1: 3}}}
    monotone = {"normal": sign, "few": -sign}
    fitted = fit_table(table, regression, monotone=monotone, minInstancesPerNode=2, **settings, **classes)
    # Each column is shuffled on its own, which reaches corners that training never saw.
    probes = pd.DataFrame({name: table[name].sample(60, random_state=i).to_numpy() for i, name in enumerate(table)})
    for tree in (fitted.grown, fitted.at(np.quantile(fitted.path.alpha, along_path)).tree):
        for name, direction in monotone.items():
            steps = np.sort(table[name].dropna().unique())
            swept = probes.loc[probes.index.repeat(len(steps))].assign(**{name: np.tile(steps, len(probes))})
            output = tree.value[tree.leaves(swept), tree.target.positive or 0].reshape(len(probes), -1)
            assert (direction * np.diff(output) >= 0).all()


@pytest.mark.parametrize("classes", [0, 2])
def test_leaves_keep_their_plain_values_on_either_path(classes):
    table, settings = mixed_table(0, 2000, classes), {"monotone": {"normal": 1}, "pruning": "none", "maxDepth": 6}
    tree = fit_table(table, not classes, **settings).tree
    assert tree.importances[0] > 0.1
    np.testing.assert_allclose(tree.value[tree.is_leaf, -1], table.label.groupby(tree.leaves(table)).mean(), atol=1e-9)
    assert_same_tree(tree, fit_table(table, not classes, maxMemoryInMB=0.03, **settings).tree)


@pytest.mark.parametrize(
    ("classes", "settings", "message"),
    [
        (3, {"monotone": {"few": 1}}, "two classes"),
        (2, {"monotone": {"colour": 1}}, "no order"),
        (2, {"monotone": {"fwe": 1}}, "Did you mean 'few'"),
        (2, {"monotone": {"few": 2}}, r"\+1 or -1"),
        (2, {"monotone": {"few": 1}, "missing": "surrogate"}, "missing='surrogate'"),
    ],
)
def test_a_promise_that_cannot_be_kept_is_refused(classes, settings, message):
    with pytest.raises(SparkCartError, match=message):
        fit_table(mixed_table(0, 50, classes), **settings)

"""On real fits: what the tree records of training is what a pass over the training rows finds."""

import numpy as np
import pandas as pd
import pytest

from sparkcart.export.rules import Rules
from sparkcart.report.evaluation import evaluate_tree
from sparkcart.report.gains import gains_table
from sparkcart.report.tally import training_tally
from tests.fits import fit_table
from tests.report.tallied import tallied
from tests.report.test_shapley import explained


@pytest.mark.parametrize(
    ("regression", "settings"),
    [
        (True, {}),
        (True, {"shrinkage": 40, "weightCol": "w"}),
        (True, {"shrinkage": "auto", "pruning": "holdout"}),
        (True, {"monotone": {"a": 1}}),
        (True, {"monotone": {"a": 1}, "shrinkage": 40}),
        (False, {"shrinkage": 40, "missing": "surrogate"}),
        (False, {"priors": {"no": 0.3, "yes": 0.7}, "costs": {"yes": {"no": 4}}, "weightCol": "w"}),
    ],
    ids=str,
)
def test_training_figures_and_explanations_match_the_rows(regression, settings):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.normal(size=(600, 3)), columns=["a", "b", "c"]).assign(w=random.uniform(1, 3, 600))
    amount = rows.a + rows.b * rows.c + random.normal(size=600)
    rows = rows.assign(
        label=amount if regression else np.where(amount > 0.5, "yes", "no"), b=rows.b.where(rows.w < 2.8)
    )
    tree = fit_table(rows, regression, maxDepth=6, featuresCols=["a", "b", "c"], **{"pruning": "none"} | settings).tree

    recorded = training_tally(tree, "shrinkage" in settings, settings.get("weightCol"))
    counted = tallied(tree, tree.leaves(rows), rows.label.tolist(), rows.w if "weightCol" in settings else None)
    pd.testing.assert_frame_equal(*(gains_table(each, recorded, tree, Rules(tree)) for each in (recorded, counted)))
    found, expected = (evaluate_tree(each, tree, "priors" in settings) for each in (recorded, counted))
    for name in ("risk", "r2") if regression else ("risk", "auc", "brier"):
        assert found[name] == pytest.approx(expected[name])

    shapley, contributions = explained(tree, rows)
    output = tree.value[tree.leaves(rows), tree.target.positive or 0]
    assert shapley.baseline + contributions.sum(1) == pytest.approx(output)
    if "priors" in settings:
        assert shapley.baseline == pytest.approx(0.7)

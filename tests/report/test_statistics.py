"""On real fits: what the tree records of training is what a pass over the training rows finds."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from sparkcart.export.rules import NodeRules
from sparkcart.report.evaluation import evaluate_tree
from sparkcart.report.gains import gains_table
from sparkcart.report.statistics import training_statistics
from tests.fits import fit_table
from tests.random_trees import random_tree
from tests.report.row_statistics import row_statistics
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

    recorded = training_statistics(tree, "shrinkage" in settings, settings.get("weightCol"))
    counted = row_statistics(tree, tree.leaves(rows), rows.label.tolist(), rows.w if "weightCol" in settings else None)
    pd.testing.assert_frame_equal(*(gains_table(each, recorded, tree, NodeRules(tree)) for each in (recorded, counted)))
    actual, expected = (evaluate_tree(each, tree, "priors" in settings) for each in (recorded, counted))
    for name in ("risk", "r2") if regression else ("risk", "auc", "brier"):
        assert actual[name] == pytest.approx(expected[name])

    shapley, contributions = explained(tree, rows)
    output = tree.value[tree.leaves(rows), tree.target.positive or 0]
    assert shapley.baseline + contributions.sum(1) == pytest.approx(output)
    if "priors" in settings:
        assert shapley.baseline == pytest.approx(0.7)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("classes", [("no", "yes"), ()])
@pytest.mark.parametrize("scale", [1e-250, 0.3, 1e250])
def test_the_scale_of_trainings_weights_changes_no_figure(classes, scale):
    tree = random_tree(1, classes=classes)
    scaled = replace(tree, totals=tree.totals * scale)
    expected = evaluate_tree(training_statistics(tree, False, None), tree, False)
    assert evaluate_tree(training_statistics(scaled, False, "w"), scaled, False).figures() == expected.figures()

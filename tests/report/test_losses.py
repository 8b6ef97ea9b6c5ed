"""A loss that pruning and `evaluate` both show has one name and one scale."""

import numpy as np
import pandas as pd
import pytest

from sparkcart.report.charts import pruning_chart
from sparkcart.report.evaluation import evaluate_tree
from sparkcart.report.losses import pruning_loss
from sparkcart.report.text import summary
from tests.fits import fit_table
from tests.report.row_statistics import row_statistics

COSTS = {1: {0: 4}}


def table_with(classes):
    random = np.random.default_rng(0)
    x = random.random(600)
    return pd.DataFrame({"x": x, "label": (classes * (x * random.random(600)) ** 0.7).astype(int)})


@pytest.mark.parametrize(
    ("classes", "settings", "name", "figure"),
    [
        (2, {}, "Brier score", "brier"),
        (3, {}, "Brier score", "brier"),
        (2, {"pruningLoss": "cost"}, "Error rate", "risk"),
        (2, {"pruningLoss": "cost", "costs": COSTS}, "Expected cost", "risk"),
        (2, {"pruningLoss": "cost", "priors": "equal"}, "Error rate under the priors", "risk"),
        (9, {"regression": True}, "Mean squared error", "risk"),
    ],
)
def test_the_training_loss_is_what_evaluate_gives_by_that_name(classes, settings, name, figure):
    table = table_with(classes)
    fitted = fit_table(table, maxDepth=3, pruning="none", **settings)
    tree, loss = fitted.tree, pruning_loss(fitted)
    statistics = row_statistics(tree, tree.leaves(table), table.label.tolist())
    evaluation = evaluate_tree(statistics, tree, "priors" in settings)
    assert loss.name == name == pruning_chart(fitted).y.title
    assert name in evaluation.figures() and "Risk" not in evaluation.figures()
    assert loss.training[fitted.step] == pytest.approx(evaluation[figure])
    assert pruning_chart(fitted).series[-1].y == pytest.approx(evaluation[figure])
    chosen = next(line for line in summary(fitted).splitlines() if "<- chosen" in line)
    assert float(chosen.split()[2]) == pytest.approx(evaluation[figure], rel=1e-5)


@pytest.mark.parametrize(
    ("settings", "name"),
    [({"costs": COSTS}, "Cost-weighted Brier score"), ({"priors": "equal"}, "Brier score under the priors")],
)
def test_a_reweighted_brier_score_has_a_name_of_its_own(settings, name):
    assert pruning_loss(fit_table(table_with(2), maxDepth=2, pruning="none", **settings)).name == name

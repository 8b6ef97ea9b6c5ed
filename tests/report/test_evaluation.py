import json
import pickle
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pytest
from sklearn import metrics

from sparkcart import SparkCartError
from sparkcart.report.evaluation import evaluate_tree
from sparkcart.report.statistics import label_positions, training_statistics
from sparkcart.tree.schema import Target
from tests.random_trees import random_tree
from tests.report.row_statistics import row_statistics, sample


def evaluated(tree, *rows, priors=False):
    return evaluate_tree(row_statistics(tree, *rows), tree, priors)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("classes", [("no", "yes"), (False, True), (0, 1, 2, 3)])
def test_classification_agrees_with_scikit_learn(classes, weighted):
    tree = random_tree(1, classes=classes)
    leaves, y, w = sample(tree)
    w = w if weighted else None
    actual, p, predicted = evaluated(tree, leaves, y, w), tree.value[leaves], np.array(classes)[tree.label[leaves]]
    score = p[:, 1] if len(classes) == 2 else p
    assert actual.accuracy == pytest.approx(metrics.accuracy_score(y, predicted, sample_weight=w))
    assert actual.risk == pytest.approx(1 - actual.accuracy)
    assert actual.auc == pytest.approx(metrics.roc_auc_score(y, score, sample_weight=w, multi_class="ovr"))
    assert actual.brier == pytest.approx(metrics.brier_score_loss(y, p, sample_weight=w, pos_label=classes[-1]))
    assert actual.logLoss == pytest.approx(metrics.log_loss(y, p, sample_weight=w))
    assert actual.confusionMatrix.to_numpy() == pytest.approx(metrics.confusion_matrix(y, predicted, sample_weight=w))
    curves = [metrics.roc_curve(np.array(y) == each, p[:, i], sample_weight=w) for i, each in enumerate(classes)]
    assert actual.ks == pytest.approx(np.mean([abs(true - false).max() for false, true, _ in curves]))
    recall = metrics.recall_score(y, predicted, sample_weight=w, average=None)
    assert actual.byClass.recall.tolist() == pytest.approx(recall)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_regression_agrees_with_scikit_learn(offset):
    tree = random_tree(2, classes=())
    tree = replace(tree, value=tree.value + offset)
    leaves, y, w = sample(tree)
    actual, predicted = evaluated(tree, leaves, y, w), tree.predictions[leaves]
    assert actual.rmse == pytest.approx(metrics.root_mean_squared_error(y, predicted, sample_weight=w))
    assert actual.mae == pytest.approx(metrics.mean_absolute_error(y, predicted, sample_weight=w))
    assert actual.r2 == pytest.approx(metrics.r2_score(y, predicted, sample_weight=w))
    assert evaluated(tree, leaves, y).riskStandardError == pytest.approx(np.std((y - predicted) ** 2) / len(y) ** 0.5)


def test_risk_takes_the_costs_and_priors():
    tree = random_tree(1)
    factors = tuple(np.array([0.9, 0.1]) * tree.weight[0] / tree.totals[0])
    tree = replace(tree, target=replace(tree.target, costs=((0, 1), (5, 0)), prior_factors=factors))
    leaves, y, _ = sample(tree)
    yes = np.array(y) == "yes"
    cost = np.where(yes, 5, 1) * (tree.predictions[leaves] != np.array(y))
    plain, stratified = evaluated(tree, leaves, y), evaluated(tree, leaves, y, priors=True)
    assert (plain.risk, plain.riskStandardError) == pytest.approx((cost.mean(), cost.std() / len(y) ** 0.5))
    assert stratified.risk == pytest.approx(0.9 * cost[~yes].mean() + 0.1 * cost[yes].mean())
    variance = 0.81 * cost[~yes].var() / (~yes).sum() + 0.01 * cost[yes].var() / yes.sum()
    assert stratified.riskStandardError == pytest.approx(variance**0.5)
    assert evaluated(tree, leaves[yes], ["yes"] * yes.sum(), priors=True).risk == pytest.approx(cost[yes].mean())


def test_the_weighted_standard_error_is_the_spread_over_samples():
    tree = random_tree(1)
    leaves, y, w = map(np.array, sample(tree, 300))
    draws = np.random.default_rng(0).integers(300, size=(4000, 300))
    risks = np.average((tree.predictions[leaves] != y)[draws], axis=1, weights=w[draws] ** 2)
    assert evaluated(tree, leaves, y, w**2).riskStandardError == pytest.approx(risks.std(), rel=0.05)


@pytest.mark.parametrize("priors", [False, True])
def test_a_class_that_training_never_saw_is_always_wrong(priors):
    tree = random_tree(0, 0)
    actual = evaluated(tree, [0] * 4, [tree.predictions[0]] * 3 + ["maybe"], priors=priors)
    assert (actual.risk, actual.accuracy, actual.unseenClasses) == (0.25, 0.75, ["maybe"])
    assert actual.confusionMatrix.loc["maybe"].sum() == 1
    assert actual.logLoss == pytest.approx((-3 * np.log(tree.value.max()) - np.log(np.finfo(float).eps)) / 4)


def test_a_class_without_rows_plays_no_part():
    two = random_tree(1, classes=(1, 2))
    padded = {name: np.pad(getattr(two, name), ((0, 0), (1, 0))) for name in ("totals", "value")}
    three = replace(two, **padded, label=two.label + 1, target=Target("y", "int", (0, 1, 2), (), 2, (1, 1, 1)))
    assert evaluated(three, *sample(two)) == evaluated(two, *sample(two))


def test_a_model_that_saw_only_zeros_is_evaluated_on_both_classes():
    only_zeros = np.array([[1.0, 0.0]])
    tree = replace(random_tree(0, 0, (0, 1)), totals=9 * only_zeros, count=np.array([9]), value=only_zeros)
    tree = replace(tree, label=np.array([0]))
    figures = evaluated(tree, [0] * 4, [0, 0, 0, 1])
    assert (figures.accuracy, figures.brier, figures.auc, figures.unseenClasses) == (0.75, 0.25, 0.5, ["1"])
    assert evaluated(tree, [0, 0], [0, 0]).auc is None


def test_undefined_figures_are_none():
    assert evaluated(random_tree(1, 1), [1, 2], ["yes", "yes"]).auc is None
    assert evaluated(random_tree(1, 1, ()), [1, 2, 2], [0.1] * 3).r2 is None


@pytest.mark.parametrize("classes", [("no", "yes"), ()])
def test_an_evaluation_is_plain_json_and_prints(classes):
    tree = random_tree(1, classes=classes)
    actual = evaluated(tree, *sample(tree, 1200))
    assert json.loads(json.dumps(actual, allow_nan=False)) == actual == pickle.loads(pickle.dumps(actual))
    assert str(actual).startswith(f"Fit on 1,200 rows, weighted by w\n  {'AUC' if classes else 'RMSE'} ")
    risk_name = "Error rate" if classes else "Mean squared error"
    assert f"{risk_name} {actual.risk:.4g} ± " in " ".join(str(actual).split())
    assert hasattr(actual, "confusionMatrix") == bool(classes) != hasattr(actual, "rmse")


def test_training_figures_come_from_the_tree():
    tree = random_tree(3)
    counts = (tree.totals * tree.is_leaf[:, None]).astype(int).ravel()
    leaves, labels = np.divmod(np.repeat(np.arange(len(counts)), counts), 2)
    expected = evaluated(tree, leaves, np.array(tree.target.classes)[labels].tolist())
    assert evaluate_tree(training_statistics(tree, False, None), tree, False).figures() == expected.figures()


def test_float_and_double_labels_are_the_same_classes():
    doubles = (0.1, 0.2, 0.3)
    floats = tuple(np.float32(doubles).tolist())
    for target, labels in ((Target("y", "double", doubles), floats), (Target("y", "float", floats), doubles)):
        positions, unseen = label_positions([*labels, 0.5], target)
        assert (positions.tolist(), unseen) == ([0, 1, 2, 3], ("0.5",))


def test_numeric_labels_match_by_value():
    target = Target("y", "decimal(2,1)", (Decimal("0.1"), Decimal("2.0")))
    positions, unseen = label_positions([2.0, 0.1, 7.0], target)
    assert (positions.tolist(), unseen) == ([1, 0, 2], ("7",))
    with pytest.raises(SparkCartError, match="1,500 values that are not among the model's classes"):
        label_positions([n + 0.5 for n in range(1500)], target)

import numpy as np
import pytest
from scipy import stats

from sparkcart.report.outcomes import leaf_outcomes, mean_intervals, rate_intervals
from tests.random_trees import random_tree
from tests.report.row_statistics import row_statistics

CLASSIFIER, REGRESSOR = random_tree(1, 1), random_tree(1, 1, ())


def interval(tree, labels, weights=None):
    """That of leaf 1, which has all the rows."""
    outcomes = leaf_outcomes(row_statistics(tree, [1] * len(labels), labels, weights), tree, np.array([1, 2]))
    low, high = (mean_intervals if tree is REGRESSOR else rate_intervals)(outcomes)
    assert np.isnan([low[1], high[1]]).all()
    return low[0], high[0]


@pytest.mark.parametrize(("events", "rows"), [(0, 176), (3, 40), (1, 1), (500, 1000)])
def test_a_rate_has_wilsons_interval(events, rows):
    expected = stats.binomtest(events, rows).proportion_ci(method="wilson")
    assert interval(CLASSIFIER, ["yes"] * events + ["no"] * (rows - events)) == pytest.approx(tuple(expected))


@pytest.mark.parametrize(("rows", "tolerance"), [(5, 0.02), (30, 1e-4)])
def test_a_mean_has_students_interval(rows, tolerance):
    labels = np.random.default_rng(0).normal(7, 2, rows)
    expected = np.array(stats.ttest_1samp(labels, 0).confidence_interval()) - labels.mean()
    assert np.array(interval(REGRESSOR, labels)) - labels.mean() == pytest.approx(expected, rel=tolerance)


def test_a_few_rows_give_a_mean_no_interval():
    assert np.isnan(interval(REGRESSOR, [1.0, 2.0, 3.0])).all()


def test_weighted_intervals_cover_the_truth_95_times_in_100():
    random, rate_hits, mean_hits = np.random.default_rng(0), [], []
    for _ in range(600):
        is_event = random.random(400) < 0.2  # with the others weighing 16, the rate is 1 in 65
        low, high = interval(CLASSIFIER, np.where(is_event, "yes", "no").tolist(), np.where(is_event, 1, 16))
        rate_hits.append(low < 1 / 65 < high)
        years = random.uniform(0.05, 1, 400)
        low, high = interval(REGRESSOR, random.poisson(2 * years) / years, years)
        mean_hits.append(low < 2 < high)
    assert [np.mean(rate_hits), np.mean(mean_hits)] == pytest.approx([0.95, 0.95], abs=0.025)

"""What is said of a Poisson tree after the fit, against the rows themselves, scikit-learn and SciPy."""

import lxml.html
import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2
from sklearn.metrics import d2_tweedie_score, mean_poisson_deviance

from sparkcart.export.dot import to_dot
from sparkcart.export.pmml import to_pmml
from sparkcart.export.sql import to_sql
from sparkcart.report.evaluation import evaluate_tree
from sparkcart.report.gains import binned_gains_table
from sparkcart.report.losses import pruning_loss
from sparkcart.report.nodes import nodes_table
from sparkcart.report.page import report_html
from sparkcart.report.samples import describe_samples
from sparkcart.report.statistics import training_statistics
from sparkcart.report.text import summary
from sparkcart.settings import RegressorSettings
from tests.fits import fit_table
from tests.report.row_statistics import rate_statistics

SETTINGS = {"impurity": "poisson", "exposureCol": "years", "featuresCols": ["age"], "maxDepth": 2, "pruning": "none"}
NO_EVENTS = {"splits": [{"path": "", "feature": "age", "threshold": 75}]}


def policies(seed=0, rows=6000, longest=1.0, level=1.0, spread=0.0):
    """The young claim more and stay less long, and nobody over 75 claims. `spread` makes the counts overdispersed."""
    random = np.random.default_rng(seed)
    age = random.integers(18, 80, rows)
    years = longest * random.uniform(0.1, 1, rows) * np.where(age < 30, 0.5, 1)
    rate = level * np.select([age < 30, age < 50, age <= 75], [0.9, 0.4, 0.2], 0)
    if spread:
        rate = rate * random.gamma(1 / spread, spread, rows)
    return pd.DataFrame({"age": age, "years": years, "label": random.poisson(rate * years), "w": 1 + age // 30})


@pytest.fixture(scope="module")
def fitted():
    return fit_table(policies(), True, **SETTINGS | {"maxLeaves": 3})


def measured(tree, table, weights=None):
    return rate_statistics(tree, tree.leaves(table), table.label, table.years, weights)


def samples(tree, table, weight_col=None, weights=None):
    training = training_statistics(tree, False, weight_col, "years")
    return describe_samples(tree, training, {"new": measured(tree, table, weights)}, False)


@pytest.mark.parametrize(
    "settings", [{}, {"shrinkage": 900.0}, {"weightCol": "w"}, {"directives": NO_EVENTS}], ids=lambda s: str(list(s))
)
def test_the_tree_knows_its_training_events_and_deviance(settings):
    table = policies()
    tree, is_shrunk = fit_table(table, True, **SETTINGS | settings).tree, "shrinkage" in settings
    weights = table.w if "weightCol" in settings else 1
    figures = evaluate_tree(training_statistics(tree, is_shrunk, settings.get("weightCol"), "years"), tree, False)
    rates = {"y_true": table.label / table.years, "y_pred": tree.predict(table), "sample_weight": table.years * weights}
    assert figures.risk == figures.deviance == pytest.approx(mean_poisson_deviance(**rates))
    assert figures.d2 == pytest.approx(d2_tweedie_score(**rates, power=1))

    leaves = nodes_table(tree, is_shrunk).query("isLeaf")
    totals = table[["label", "years"]].mul(weights, axis=0).groupby(tree.leaves(table)).sum()
    assert leaves[["events", "exposure"]].to_numpy() == pytest.approx(totals.to_numpy(), abs=1e-6)


def test_gains_set_actual_against_expected(fitted):
    tree, table = fitted.tree, policies(1)
    gains = samples(tree, table)[1].gains.set_index("leaf")
    table["expected"] = tree.predict(table) * table.years
    totals = table.groupby(tree.leaves(table)).sum().loc[gains.index]
    assert gains.events.tolist() == totals.label.tolist() and gains.events.dtype == np.int64
    expected = {
        "exposure": totals.years,
        "share": totals.years / table.years.sum(),
        "rate": totals.label / totals.years,
        "expected": totals.expected,
        "actualOverExpected": totals.label / totals.expected,
        "trainingRate": tree.predictions[gains.index],
    }
    for name, values in expected.items():
        assert gains[name].tolist() == pytest.approx(list(values)), name

    bins = binned_gains_table(measured(tree, table), tree, 5)
    assert bins.exposure.tolist() == pytest.approx([table.years.sum() / 5] * 5)
    assert (bins.events.sum(), bins.expected.sum()) == pytest.approx((table.label.sum(), table.expected.sum()))


def test_stability_compares_exposure_with_exposure_or_rows_with_rows(fitted):
    table = policies()
    assert samples(fitted.tree, table)[1].gains.attrs["psi"] == pytest.approx(0, abs=1e-12)
    even = samples(fitted.tree, table.assign(years=1.0))[1]
    assert not even.lacks_weights and even.gains.attrs["psi"] > 0.01 and even.gains.trainingRate.notna().all()

    weighted = fit_table(table, True, weightCol="w", **SETTINGS).tree
    for weights in (table.w, None):
        sample = samples(weighted, table, "w", weights)[1]
        assert sample.lacks_weights == (weights is None)
        assert sample.gains.attrs["psi"] == pytest.approx(0, abs=1e-12)
        assert sample.gains.share.tolist() == pytest.approx(sample.gains.trainingShare.tolist())


def test_intervals_are_the_exact_poisson_ones_even_with_no_events():
    table = policies(rows=300)
    tree = fit_table(table, True, directives=NO_EVENTS, **SETTINGS).tree
    training = samples(tree, table)[0]
    events, exposure = training.gains.events.to_numpy(), training.gains.exposure.to_numpy()
    assert events.min() == 0
    assert training.low * exposure == pytest.approx(np.nan_to_num(chi2.ppf(0.025, 2 * events)) / 2, abs=0.03)
    assert training.high * exposure == pytest.approx(chi2.ppf(0.975, 2 * events + 2) / 2, abs=0.03)


def test_intervals_widen_for_counts_that_vary_more_than_poissons(fitted):
    is_covered = []
    for seed in range(100):
        sample = samples(fitted.tree, policies(seed, rows=2000, level=50, spread=1))[1]
        is_covered.append(sample.low[0] < 45 < sample.high[0])
    assert 0.88 <= np.mean(is_covered) < 1


@pytest.mark.parametrize("longest", [0.05, 1, 3])
def test_a_change_of_rate_is_marked_but_one_of_exposure_is_not(fitted, longest):
    unchanged = [samples(fitted.tree, policies(seed, longest=longest))[1] for seed in range(1, 21)]
    assert sum(sample.moved_leaves.any() or sample.outcome_shift.direction != 0 for sample in unchanged) <= 1
    assert samples(fitted.tree, policies(1, longest=longest, level=2))[1].outcome_shift.direction == 1


def test_a_small_leaf_is_judged_once_it_expects_enough_events(fitted):
    sample = samples(fitted.tree, policies(1, rows=1200).assign(label=0))[1]
    assert sample.gains.expected[0] > 30 > sample.gains.exposure[0] * fitted.tree.predictions[0]
    assert sample.outcome_shift.directions[0] == -1


def test_the_report_leads_with_deviance_and_lists_exposure_and_events(fitted):
    table = policies(1)
    tables = {"test": measured(fitted.tree, table)}
    page = lxml.html.fromstring(report_html(fitted, fitted.tree, RegressorSettings.parse(SETTINGS), tables))
    assert page.xpath("//*[@id='fit']//thead//th")[1].text == "Mean Poisson deviance"
    titles = page.xpath("//*[@id='rules']//th/text()")
    first = dict(zip(titles, (cell.text_content() for cell in page.xpath("//*[@id='rules']//tbody/tr[1]/td"))))
    young = table[table.age < 30]
    assert (first["Events"], first["Exposure"]) == (str(young.label.sum()), f"{young.years.sum():.4g}")
    low, high = map(float, first["95% interval"].split("to"))
    assert low < float(first["Rate"]) < high


def test_text_and_exports_speak_of_a_rate(fitted):
    tree, table = fitted.tree, policies()
    for text in (to_sql(tree), to_pmml(tree), to_dot(tree).replace("\\n", " ")):
        assert "rate of label per unit of exposure" in text
    assert pruning_loss(fitted).name == "Mean Poisson deviance"
    assert f"{table.label.sum()} events in an exposure of {table.years.sum():.6g}" in summary(fitted)

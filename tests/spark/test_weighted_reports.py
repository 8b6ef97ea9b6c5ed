"""A table is compared with training like with like, and the scale of its weights changes no figure."""

import lxml.html
import numpy as np
import pandas as pd
import pytest
from pyspark.sql import functions as F

from sparkcart import CARTClassifier, CARTEvaluator, CARTRegressor

AMOUNTS = ["weight", "cumulativeWeight", "events", "cumulativeEvents", "total", "cumulativeTotal"]


@pytest.fixture(scope="module")
def loans(spark):
    """7 % are bad, and `w` more than balances them."""
    df = spark.range(0, 2000, 1, 1).selectExpr("id % 100 AS x", "int(id % 200 < 14) AS label", "1 + id % 7 AS f")
    return df.withColumn("w", F.expr("if(label = 1, 20D, 1D)"))


def fit(df, estimator=CARTClassifier, **settings):
    model = estimator(**{"featuresCols": ["x"], "pruning": "none", "maxDepth": 2} | settings).fit(df)
    assert model.numLeaves > 1
    return model


def section_text(page, name):
    return " ".join(lxml.html.fromstring(page).get_element_by_id(name).text_content().split())


@pytest.mark.parametrize(
    ("estimator", "settings"),
    [
        (CARTClassifier, {"priors": "equal", "pruning": "holdout"}),
        (CARTClassifier, {"frequencyCol": "f"}),
        (CARTRegressor, {}),
    ],
    ids=["priors and holdout", "frequencies", "regression"],
)
def test_training_rows_show_no_drift_with_or_without_their_weights(loans, estimator, settings):
    model = fit(loans, estimator, weightCol="w", **settings)
    rate, training_rate = ("responseRate", "trainingRate") if model.classes else ("mean", "trainingMean")
    weighted = model.gains(loans)
    assert weighted.attrs["psi"] == pytest.approx(0, abs=1e-12)
    assert list(weighted[training_rate]) == pytest.approx(list(weighted[rate]))
    for unweighted in (model.gains(loans.drop("w")), model.gains(loans.withColumn("w", F.lit(0.3)))):
        assert unweighted.attrs["psi"] == pytest.approx(0, abs=1e-12)
        assert list(unweighted.trainingShare) == pytest.approx(list(unweighted.rows / unweighted.rows.sum()))
        assert unweighted[training_rate].isna().all()


def test_real_drift_shows_without_the_weights(loans):
    model = fit(loans, weightCol="w", maxDepth=1)
    now, then = np.array([0.5, 0.5]), np.array([0.14, 0.86])
    moved = loans.where("x < 28")
    expected = pytest.approx(((now - then) * np.log(now / then)).sum())
    assert model.gains(moved.drop("w")).attrs["psi"] == expected
    assert model.setWeightCol(None).gains(moved).attrs["psi"] == expected


def test_frequencies_compare_as_the_rows_written_out(loans):
    written_out = loans.withColumn("copy", F.explode(F.sequence(F.lit(1), "f"))).drop("f")
    table = fit(loans, frequencyCol="f").gains(written_out)
    assert table.attrs["psi"] == pytest.approx(0, abs=1e-12)
    assert list(table.trainingRate) == pytest.approx(list(table.responseRate))


def test_even_weights_compare_as_no_weights(loans):
    table = fit(loans.withColumn("w", F.lit(0.3)), weightCol="w").gains(loans.drop("w"))
    assert list(table.trainingRate) == pytest.approx(list(table.responseRate))


def test_the_report_sets_no_weighted_figure_beside_an_unweighted_one(loans):
    model = fit(loans, weightCol="w")
    weighted, unweighted = model.report(loans), model.report(loans.drop("w"))
    assert "Training" in section_text(weighted, "fit") and "expected" in section_text(weighted, "fit")
    assert "unweighted" in section_text(unweighted, "fit") and "expected" not in section_text(unweighted, "fit")
    assert "Share of rows" in section_text(unweighted, "samples") and "within chance" in section_text(unweighted, "fit")
    for page, curves in ((weighted, 3), (unweighted, 2)):
        document = lxml.html.fromstring(page)
        assert len(document.xpath("//*[@id='gains']/polyline")) == curves
        assert len(document.xpath("//*[@id='fit']//tr")) == curves
        for rows in ("//*[@id='rules']//tr", "//*[@id='samples']//tr[not(@class)]"):
            assert len({len(row) for row in document.xpath(rows)}) == 1


@pytest.mark.parametrize("estimator", [CARTClassifier, CARTRegressor])
def test_the_scale_of_the_weights_changes_no_figure(loans, estimator):
    model = fit(loans, estimator, weightCol="w")
    table = loans.where("x % 3 > 0")
    figures, gains, page = model.evaluate(table), model.gains(table), model.report(table)
    numbers = {name: value for name, value in figures.items() if isinstance(value, float)}
    assert numbers["riskStandardError"] > 0

    # The middle scale puts the two weights on either side of 2**128, where the sums change their unit.
    for scale in (1e-250, 2.0**126, 1e250):
        scaled = table.withColumn("w", F.col("w") * scale)
        evaluator = CARTEvaluator(weightCol="w")
        for scaled_figures in (model.evaluate(scaled), evaluator.evaluation(model.transform(scaled))):
            assert {name: scaled_figures[name] for name in numbers} == pytest.approx(numbers)
        if model.classes:
            pd.testing.assert_frame_equal(scaled_figures.confusionMatrix / scale, figures.confusionMatrix)

        scaled_gains = model.gains(scaled)
        assert scaled_gains.attrs == pytest.approx(gains.attrs)
        scaled_gains[gains.columns.intersection(AMOUNTS)] /= scale
        pd.testing.assert_frame_equal(scaled_gains, gains)
    scaled_page = model.report(scaled)
    assert section_text(scaled_page, "fit") == section_text(page, "fit")
    intervals = "//*[@class='interval']//text()"
    assert lxml.html.fromstring(scaled_page).xpath(intervals) == lxml.html.fromstring(page).xpath(intervals)

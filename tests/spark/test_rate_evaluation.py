"""A Poisson tree's figures on Spark, against scikit-learn's on the same rows."""

import json

import numpy as np
import pytest
from pyspark.sql import functions as F
from sklearn.metrics import d2_tweedie_score, mean_poisson_deviance

from sparkcart import CARTEvaluator, CARTRegressionModel, SparkCartError
from tests.fits import fit_table
from tests.report.test_rates import SETTINGS, policies, samples


@pytest.fixture(scope="module")
def model():
    return CARTRegressionModel(fit_table(policies(), True, **SETTINGS)).setParams(**SETTINGS)


@pytest.fixture(scope="module")
def table():
    return policies(1, rows=500).assign(f=lambda rows: 1 + rows.age % 3)


@pytest.fixture(scope="module")
def df(spark, table):
    return spark.createDataFrame(table).coalesce(1)


@pytest.mark.parametrize("columns", [{}, {"weightCol": "w", "frequencyCol": "f"}, {"exposureCol": None}], ids=str)
def test_deviance_is_scikit_learns(model, table, df, columns):
    figures = model.copy().setParams(**columns).evaluate(df)
    rows = table.loc[table.index.repeat(table.f)] if "frequencyCol" in columns else table
    years = np.ones(len(rows)) if "exposureCol" in columns else rows.years
    weights = years * (rows.w if "weightCol" in columns else 1)
    actual, predicted = (rows.label / years).to_numpy(), model.tree.predict(rows)
    deviance = mean_poisson_deviance(actual, predicted, sample_weight=weights)
    assert figures.risk == figures.deviance == pytest.approx(deviance)
    assert figures.d2 == pytest.approx(d2_tweedie_score(actual, predicted, sample_weight=weights, power=1))
    assert (figures.events, figures.exposure) == pytest.approx((actual @ weights, weights.sum()))
    assert figures.actualOverExpected == pytest.approx((actual @ weights) / (predicted @ weights))
    by_row = np.array([mean_poisson_deviance([y], [rate]) for y, rate in zip(actual, predicted)])
    assert figures.riskStandardError == pytest.approx(np.linalg.norm(weights * (by_row - deviance)) / weights.sum())
    assert json.loads(json.dumps(figures))["riskName"] == "Mean Poisson deviance"


def test_gains_and_intervals_are_those_of_the_rows(model, table, df):
    expected = samples(model.tree, table)[1]
    numbers = expected.gains.select_dtypes("number")
    assert model.gains(df)[numbers.columns].to_numpy() == pytest.approx(numbers.to_numpy())
    assert f"{expected.low[0]:.4g} <span>to {expected.high[0]:.4g}" in model.report(df)


def test_rows_with_no_exposure_and_no_events_are_absent(spark, model, df):
    extra = spark.createDataFrame([(20, 0.0, 0), (20, 0.0, None), (20, 1.0, None)], "age int, years double, label int")
    figures = model.evaluate(df.unionByName(extra, allowMissingColumns=True))
    assert (figures.rows, figures.rowsWithoutLabel) == (500, 1)
    assert figures.deviance == pytest.approx(model.evaluate(df).deviance)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("years", "0", "exposureCol 'years' holds 0.0"),
        ("years", "-1", "exposureCol 'years' holds -1.0"),
        ("years", "NULL", "exposureCol 'years' holds a null"),
        ("years", "double('inf')", "exposureCol 'years' holds inf"),
        ("label", "-1", "labelCol 'label' holds -1.0, but must hold finite counts"),
    ],
)
def test_bad_counts_and_exposures_are_named(model, df, column, value, message):
    with pytest.raises(SparkCartError, match=message):
        model.evaluate(df.withColumn(column, F.expr(f"if(age = 25 OR label > 1, {value}, {column})")))


def test_a_table_without_its_exposure_is_refused(model, df):
    with pytest.raises(SparkCartError, match="lacks exposureCol 'years'"):
        model.gains(df.drop("years"))


def test_the_evaluator_takes_a_poisson_trees_deviance_and_exposure_by_default(model, df):
    scored, expected = model.transform(df), model.evaluate(df)
    assert CARTEvaluator().evaluate(scored) == pytest.approx(expected.deviance)
    assert not CARTEvaluator().isLargerBetter()

    bare = scored.withColumn("prediction", F.col("prediction") * 1).withColumnRenamed("years", "t")
    evaluator = CARTEvaluator(metricName="d2", exposureCol="t")
    assert evaluator.evaluate(bare) == pytest.approx(expected.d2) and evaluator.isLargerBetter()
    with pytest.raises(SparkCartError, match="needs rates above 0"):
        evaluator.evaluate(bare.withColumn("prediction", F.lit(0.0)))


def test_reasons_speak_of_the_rate(model, df):
    assert "the predicted rate of label by" in model.explain(df.drop("years")).first().reasons[0]

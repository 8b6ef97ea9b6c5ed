from dataclasses import replace

import numpy as np
import pytest
from pyspark.ml.tuning import CrossValidator, CrossValidatorModel, ParamGridBuilder
from pyspark.sql import functions as F

from sparkcart import CARTClassifier, CARTEvaluator, SparkCartError
from tests.ml.made_models import made_model
from tests.random_trees import COLUMNS, random_tree


def frame(spark, labels):
    random = np.random.default_rng(0)
    rows = [(random.normal(), labels[random.integers(len(labels))], random.uniform()) for _ in range(150)]
    return spark.createDataFrame(rows, ["x", "y", "w"]).coalesce(1)


@pytest.mark.parametrize("classes", [("low", "mid", "high"), (True, False), (20, 10), ()], ids=str)
def test_the_evaluator_gives_the_models_own_figures(spark, classes):
    tree, settings = random_tree(1, classes=classes, columns=COLUMNS[:1]), {}
    if len(classes) == 3:
        target = replace(tree.target, costs=((0, 1, 2), (3, 0, 4), (5, 6, 0)), prior_factors=(0.5, 1, 2))
        tree, settings = replace(tree, target=target), {"priors": "equal", "thresholds": [0.2, 0.5, 0.3]}
    model, df = made_model(tree, weightCol="w", **settings), frame(spark, classes or (0.5, 2.0))
    expected, actual = model.evaluate(df), CARTEvaluator(labelCol="y", weightCol="w").evaluation(model.transform(df))
    numbers = [name for name, value in expected.items() if isinstance(value, float)]
    assert len(numbers) >= 5
    assert [actual[name] for name in numbers] == pytest.approx([expected[name] for name in numbers])


def test_cross_validation_on_text_labels_saves_and_loads(spark, tmp_path):
    df = frame(spark, ["?"]).withColumn("y", F.when(F.abs("x") < 0.7, "near").otherwise("far"))
    tree = CARTClassifier(labelCol="y", featuresCols=["x"], pruning="none")
    grid = ParamGridBuilder().addGrid(tree.maxDepth, [1, 2]).build()
    evaluator = CARTEvaluator(labelCol="y")
    tuned = CrossValidator(estimator=tree, estimatorParamMaps=grid, evaluator=evaluator, numFolds=2, seed=1).fit(df)
    assert tuned.bestModel.depth == 2
    assert tuned.avgMetrics[1] < 0.05 < tuned.avgMetrics[0]
    tuned.save(str(tmp_path / "tuned"))
    assert CrossValidatorModel.load(str(tmp_path / "tuned")).getEvaluator().uid == evaluator.uid


def test_a_save_replaces_another_only_when_asked(spark, tmp_path):
    path = str(tmp_path / "evaluator")
    CARTEvaluator().save(path)
    later = CARTEvaluator(labelCol="churn").setMetricName("auc")
    with pytest.raises(SparkCartError, match="already exists"):
        later.save(path)
    later.write().overwrite().save(path)
    loaded = CARTEvaluator.load(path)
    assert (loaded.getLabelCol(), loaded.getMetricName(), loaded.isLargerBetter()) == ("churn", "auc", True)


def test_mistakes_are_named(spark):
    with pytest.raises(SparkCartError, match="Did you mean 'logLoss'"):
        CARTEvaluator(metricName="logloss")
    with pytest.raises(SparkCartError, match="Did you mean 'labelCol'"):
        CARTEvaluator(label_col="y")
    scored = made_model(random_tree(0, 0)).transform(frame(spark, ["yes"]))
    evaluator = CARTEvaluator(labelCol="y")
    with pytest.raises(SparkCartError, match="auc is undefined on these 150 rows"):
        evaluator.evaluate(scored, {evaluator.metricName: "auc"})
    with pytest.raises(SparkCartError, match="predictionCol 'prediction' is string, but must be numeric"):
        evaluator.evaluate(scored, {evaluator.metricName: "rmse"})
    with pytest.raises(SparkCartError, match="does not say which class"):
        evaluator.evaluate(scored.withMetadata("probability", {"other": 1}))

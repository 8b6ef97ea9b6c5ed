"""The settings for policies and rates, through flags and TOML."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_poisson_deviance

from sparkcart import Tree
from tests.cli.test_app import run  # noqa: F401


@pytest.fixture
def policies(tmp_path):
    random = np.random.default_rng(0)
    age, years = random.uniform(18, 80, 3000).round(3), random.uniform(0.2, 1, 3000).round(2)
    age[::10] = -999
    claims = random.poisson(years * np.where((age < 30) & (age > 0), 1.5, 0.3))
    job = random.choice(["clerk", "smith", "?"], 3000)
    table = pd.DataFrame({"age": age, "job": job, "years": years, "claims": claims, "bad": claims > 0})
    table.to_csv(tmp_path / "policies.csv", index=False)
    return table


def test_a_credit_policy_from_flags(run, policies, tmp_path):  # noqa: F811
    paths = "--input", tmp_path / "policies.csv", "--model", tmp_path / "model"
    settings = ["maxLeaves=4", "minEventsPerNode=60", "roundThresholds=true", "pruning=none", "featuresCols=age,job"]
    settings.append('missingValues={age = [-999], job = ["?"]}')
    assert run("train", *paths, "--label", "bad", *(word for each in settings for word in ("--set", each))).status == 0
    tree = Tree.load(tmp_path / "model")
    events = policies.bad.groupby(tree.predictLeaf(policies)).sum()
    assert len(events) == 4 and events.min() >= 60
    assert [feature.missing_values for feature in tree.features] == [(-999,), ("?",)]
    assert all(cut == round(cut, 3) for cut in tree.thresholds if cut is not None)

    printed = run("score", *paths, "--output", tmp_path / "scores", "--set", "leafCol=leaf").out
    assert "No input has an unseen level, or more missing" in printed
    scores = pd.read_parquet(tmp_path / "scores")
    assert scores.leaf.tolist() == tree.predictLeaf(policies).tolist()
    age = json.loads((tmp_path / "scores/_drift.json").read_text())["columns"][0]
    assert (age["missingShare"], age["trainingMissingShare"]) == (0.1, 0.1)


def test_a_rating_table_from_toml(run, policies, tmp_path):  # noqa: F811
    (tmp_path / "job.toml").write_text(
        'label = "claims"\n[settings]\nimpurity = "poisson"\nexposureCol = "years"\nfeaturesCols = ["age"]\n'
        "maxLeaves = 2\nminEventsPerNode = 50\nroundThresholds = true\n[settings.missingValues]\nage = [-999]"
    )
    paths = "--input", tmp_path / "policies.csv", "--model", tmp_path / "model"
    printed = run("train", *paths, "--config", tmp_path / "job.toml").out
    tree = Tree.load(tmp_path / "model")
    by_leaf = policies.groupby(tree.predictLeaf(policies))
    assert tree.value[1:, 0] == pytest.approx(by_leaf.claims.sum() / by_leaf.years.sum(), rel=0.02)
    assert "deviance, from 3,000 rows" in printed.lower() and "RMSE" not in printed

    policies[["age"]].to_csv(tmp_path / "policies.csv", index=False)
    assert run("score", *paths, "--output", tmp_path / "scores").status == 0
    assert pd.read_parquet(tmp_path / "scores").prediction.tolist() == tree.predict(policies).tolist()


def test_a_poisson_job_prints_and_saves_the_test_rows_deviance(run, policies, tmp_path):  # noqa: F811
    paths = "--input", tmp_path / "policies.csv", "--model", tmp_path / "model"
    settings = ["impurity=poisson", "exposureCol=years", "featuresCols=age", "maxLeaves=3"]
    flags = [word for each in settings for word in ("--set", each)]
    printed = run("train", *paths, "--label", "claims", "--test-filter", "job = 'clerk'", *flags).out
    test = policies[policies.job == "clerk"]
    predicted = Tree.load(tmp_path / "model").predict(test)
    deviance = mean_poisson_deviance(test.claims / test.years, predicted, sample_weight=test.years)
    metrics = json.loads((tmp_path / "model/metrics.json").read_text())
    assert metrics["test"]["deviance"] == pytest.approx(deviance)
    assert f"{metrics['loss']['name']}  {deviance:.4g}" in printed and "RMSE" not in printed

    evaluated = run("evaluate", *paths, "--filter", "job = 'clerk'").out
    gains = printed[printed.index("Gains, on new rows") :].partition("\n\n")[0]
    assert gains in evaluated and f" {predicted.max():.4g} " in gains and "exposure" in gains

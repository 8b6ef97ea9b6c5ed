"""Copies of a row stay in one fold, and rows that repeat by nature spread over the folds."""

import numpy as np
import pandas as pd
import pytest

from sparkcart.fit.metrics import FitMetrics
from sparkcart.fit.training_table import prepare_table
from sparkcart.passes.table_requests import RowsRequest
from sparkcart.tree.routing import MISSING
from tests.fits import fit_table, prepared
from tests.oracle import assert_same_tree, mixed_table

ON_EXECUTORS = {"maxMemoryInMB": 0.25}


def brier(tree, table):
    return np.mean((tree.predictProbability(table)[:, 1] - table.label) ** 2)


def rare_class(seed, rows):
    table = mixed_table(seed, rows, 4)
    return table.assign(label=(table.label == 3).astype(int))


@pytest.mark.parametrize("pruning", ["cv", "holdout"])
@pytest.mark.parametrize("copies", ["rare class thrice", "resampled", "all twice", "with fresh identifiers"])
def test_copies_do_not_defeat_pruning(copies, pruning):
    table, new = rare_class(0, 2000), rare_class(1, 10_000)
    times = {"resampled": np.random.default_rng(0).poisson(4, 2000), "rare class thrice": 1 + 2 * table.label}
    copied = table.loc[table.index.repeat(times.get(copies, 2))]
    if "identifiers" in copies:
        copied = copied.assign(row_id=np.arange(4000), ticket=[f"t{i}" for i in range(4000)])
    plain, fitted = fit_table(table, pruning=pruning), fit_table(copied, pruning=pruning, priors={0: 3, 1: 1})
    assert len(fitted.tree) < 3 * len(plain.tree) + 30 and brier(fitted.tree, new) < brier(plain.tree, new) + 0.015
    assert fitted.summary.duplicate_share == pytest.approx(copied[table.columns].duplicated().mean(), abs=0.02)


def test_a_doubled_table_gives_the_plain_ones_tree_and_standard_errors():
    table = mixed_table(2, 1500, 0, missing=0)
    plain, doubled = fit_table(table, True), fit_table(pd.concat([table] * 2), True, minInstancesPerNode=10)
    assert doubled.tree.thresholds.tolist() == plain.tree.thresholds.tolist()
    np.testing.assert_allclose(doubled.path, plain.path, rtol=1e-8)


@pytest.mark.parametrize("path", [{}, ON_EXECUTORS], ids=["memory", "distributed"])
@pytest.mark.parametrize("digits", [0, 9], ids=["natural repeats", "copies"])
def test_a_frequency_is_the_rows_written_out(digits, path):
    table = mixed_table(3, 2500).round(digits).assign(n=np.random.default_rng(0).integers(1, 5, 2500))
    written = fit_table(table.loc[table.index.repeat(table.n)].drop(columns="n"), numFolds=3, maxDepth=5, **path)
    counted = fit_table(table, frequencyCol="n", numFolds=3, maxDepth=5)
    assert_same_tree(written.tree, counted.tree)
    np.testing.assert_allclose(written.path, counted.path, rtol=1e-8)


@pytest.mark.parametrize("shape", ["noisy codes", "codes that fix the label", "months with 20 indicators"])
def test_rows_that_repeat_by_nature_are_separate_observations(shape):
    random, cells = np.random.default_rng(0), 12 if "months" in shape else 400
    cell, rate = random.integers(cells, size=24_000), random.random(cells)
    rate = rate.round() if "fix" in shape else rate
    table = (
        pd.DataFrame(random.standard_normal((12, 20))[cell]).add_prefix("m")
        if cells == 12
        else pd.DataFrame({"code": np.char.add("c", cell.astype(str))})
    )
    fitted = fit_table(table.assign(label=(random.random(len(cell)) < rate[cell]) * 1))
    assert np.mean((fitted.tree.predictProbability(table)[:, 1] - rate[cell]) ** 2) < 0.01
    assert fitted.summary.duplicate_share == 0


def test_a_large_repeat_among_distinct_rows_spreads_over_the_folds():
    table = mixed_table(4, 60_000, missing=0).drop(columns="colour")
    table.iloc[:20_000, :-1] = np.nan
    source, plan, settings = prepared(table, pruning="holdout")
    training = prepare_table(source, plan, settings, [], FitMetrics())
    [[rows]] = training.encoded.executor.run([RowsRequest(len(table), 100)])
    held = training.validation.folding.copies_in(rows, 0)
    assert held[rows.keys[0] == MISSING].sum() == pytest.approx(4000, rel=0.05)


@pytest.mark.parametrize(("digits", "is_shuffled"), [(9, False), (0, True)])
def test_only_a_table_with_natural_repeats_is_shuffled_for_its_folds(digits, is_shuffled):
    table, passes = mixed_table(5, 5000).round(digits), []
    fit_table(pd.concat([table] * 2), maxDepth=1, pruning="holdout", passes=passes, **ON_EXECUTORS)
    assert any(isinstance(request, RowsRequest) for requests in passes for request in requests) == is_shuffled


def test_the_guard_counts_copies_once():
    table = mixed_table(6, 1500, missing=0)
    table["code"] = np.char.add("c", np.random.default_rng(0).integers(400, size=1500).astype(str))
    for times in (1, 5):
        assert (
            fit_table(pd.concat([table] * times), pruning="none", maxDepth=1).tree.split(0).primary.feature.name
            != "code"
        )

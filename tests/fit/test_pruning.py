import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeRegressor

from sparkcart import SparkCartError
from sparkcart.fit.cart import fit_grid, sharing_a_table
from sparkcart.fit.metrics import FitMetrics
from tests.fits import fit_table, prepared
from tests.oracle import DISTRIBUTED, assert_same_tree, both_paths, mixed_table


def row_losses(tree, table):
    if tree.target.is_regression:
        return (tree.predict(table) - table.label.to_numpy()) ** 2
    return ((tree.predictProbability(table) - np.eye(len(tree.target.classes))[table.label]) ** 2).sum(1)


def test_the_path_is_scikit_learns():
    table = mixed_table(0, 2000, 0, missing=0).drop(columns="colour").astype("float32").astype(float)
    x = table.drop(columns="label")
    expected = DecisionTreeRegressor(min_samples_leaf=20).cost_complexity_pruning_path(x, table.label)
    fitted = fit_table(table, True, pruning="none", minInstancesPerNode=20)
    np.testing.assert_allclose(fitted.path.alpha, expected.ccp_alphas, rtol=1e-8)
    np.testing.assert_allclose(fitted.path.risk, expected.impurities, rtol=1e-8)
    assert [fitted.at(alpha).tree.is_leaf.sum() for alpha in fitted.path.alpha] == fitted.path.leaves.tolist()
    theirs = DecisionTreeRegressor(min_samples_leaf=20, ccp_alpha=0.004).fit(x, table.label)
    np.testing.assert_allclose(
        fit_table(table, True, ccpAlpha=0.004, minInstancesPerNode=20).tree.predict(x), theirs.predict(x)
    )


@both_paths
@pytest.mark.parametrize("classes", [0, 3])
def test_cross_validation_is_what_fitting_each_fold_gives(classes, path):
    table = mixed_table(1, 600, classes).assign(fold=np.arange(600) % 3)
    settings = {"maxDepth": 4, "shrinkage": 7}
    fitted = fit_table(table, not classes, foldCol="fold", **settings, **path)
    alphas = np.append(np.sqrt(fitted.path.alpha[:-1] * fitted.path.alpha[1:]), np.inf)
    losses = []
    for fold in range(3):
        rest = fit_table(table[table.fold != fold].drop(columns="fold"), not classes, pruning="none", **settings)
        losses.append([row_losses(rest.at(alpha).tree, table[table.fold == fold]) for alpha in alphas])
    losses = np.hstack(losses)
    np.testing.assert_allclose(fitted.path.validation_risk, losses.mean(1))
    np.testing.assert_allclose(fitted.path.standard_error, losses.std(1) / 600**0.5)
    assert fitted.step == losses.mean(1).argmin()

    within = losses.mean(1) <= losses.mean(1).min() + fitted.path.standard_error[fitted.step]
    assert fit_table(table, not classes, foldCol="fold", seRule=1, **settings).step == np.flatnonzero(within)[-1]


@both_paths
@pytest.mark.parametrize("classes", [0, 2])
def test_a_holdout_judges_the_path_and_then_joins_the_leaves(classes, path):
    table = mixed_table(2, 900, classes).assign(held=np.arange(900) % 3 == 0)
    fitted = fit_table(table, not classes, validationIndicatorCol="held", maxDepth=5, **path)
    rest = fit_table(table[~table.held].drop(columns="held"), not classes, pruning="none", maxDepth=5)
    expected = [row_losses(rest.at(alpha).tree, table[table.held]).mean() for alpha in rest.path.alpha]
    np.testing.assert_allclose(fitted.path.validation_risk, expected)
    by_leaf = table.label.groupby(fitted.tree.leaves(table))
    assert fitted.tree.count[fitted.tree.is_leaf].tolist() == by_leaf.size().tolist()
    np.testing.assert_allclose(fitted.tree.value[fitted.tree.is_leaf, -1], by_leaf.mean())


@pytest.mark.parametrize(
    "settings", [{"numFolds": 3}, {"pruning": "holdout"}, {"numFolds": 3, "groupCol": "g"}], ids=str
)
@pytest.mark.parametrize("rows", [700, 2500])
def test_folds_do_not_depend_on_the_layout(settings, rows):
    table = mixed_table(3, rows).round(0).assign(g=np.arange(rows) % 2100)
    settings = settings | {"maxDepth": 4, "excludeCols": ["g"]}
    one = fit_table(table, partitions=1, **settings)
    other = fit_table(table[::-1], partitions=7, maxMemoryInMB=rows / 40_000, **settings)
    assert_same_tree(one.tree, other.tree)
    np.testing.assert_allclose(one.path, other.path, rtol=1e-8)
    assert one.summary.duplicate_share == other.summary.duplicate_share


def rare_event(scale):
    counts = np.array([990, 10, 800, 200]) * scale
    return pd.DataFrame({"segment": list("AABB"), "label": [0, 1, 0, 1], "n": counts})


@pytest.mark.parametrize("scale", [1, 10**7])
def test_brier_keeps_a_split_that_changes_a_rate_and_cost_does_not(scale):
    assert fit_table(rare_event(scale), frequencyCol="n").tree.value[1:, 1].tolist() == pytest.approx([0.01, 0.2])
    assert len(fit_table(rare_event(scale), frequencyCol="n", pruningLoss="cost").tree) == 1
    assert len(fit_table(rare_event(scale), frequencyCol="n", pruningLoss="cost", costs={1: {0: 9}}).tree) == 3


@pytest.mark.parametrize("copies", [300, 10**6])
def test_noise_in_a_table_of_few_distinct_rows_is_pruned(copies):
    cells = pd.MultiIndex.from_product([range(8), range(8), range(2)], names=["a", "b", "label"]).to_frame(index=False)
    fitted = fit_table(cells.assign(n=np.random.default_rng(0).poisson(copies, 128)), frequencyCol="n")
    assert len(fitted.grown) > 100 and len(fitted.tree) < 20


def test_a_group_keeps_its_rows_in_one_fold():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": random.random(300), "label": random.integers(2, size=300), "g": np.arange(300)})
    months = table.loc[table.index.repeat(10)].assign(x=lambda rows: rows.x + random.random(3000) / 1e6)
    assert len(fit_table(months, excludeCols=["g"]).tree) > 100
    assert len(fit_table(months, groupCol="g").tree) < 15


def test_auto_holds_out_above_its_row_count_and_small_tables_get_a_fold_per_row():
    assert fit_table(rare_event(50), frequencyCol="n").summary.pruning == "cv"
    assert fit_table(rare_event(51), frequencyCol="n").summary.pruning == "holdout"
    assert fit_table(mixed_table(0, 7)).summary.folds == 7
    assert len(fit_table(mixed_table(0, 7)[:1]).tree) == 1


def test_the_default_leaf_size_grows_with_the_table():
    x = np.arange(400.0)
    tree = fit_table(
        pd.DataFrame({"x": x, "label": x, "n": np.where(x == 0, 10**7, 1)}), True, frequencyCol="n", pruning="none"
    ).tree
    assert tree.count.min() >= 100 and len(tree) > 3


def test_shrinkage_divides_each_step():
    tree = fit_table(rare_event(1), frequencyCol="n", shrinkage=2000).tree
    assert tree.value[:, 1] == pytest.approx([0.105, 0.105 - 0.095 / 2, 0.105 + 0.095 / 2])


def test_chosen_shrinkage_predicts_better():
    table, new = mixed_table(4, 1500, 0), mixed_table(5, 5000, 0)
    shrunk = fit_table(table, True, shrinkage="auto")
    assert shrunk.summary.shrinkage > 0
    assert row_losses(shrunk.tree, new).mean() < row_losses(fit_table(table, True).tree, new).mean()


def test_a_grid_shares_the_reading_and_the_growing():
    table, shared, alone = mixed_table(6, 700), [], []
    grid = [{"maxDepth": 2}, {"maxDepth": 4}, {"maxDepth": 3, "seRule": 1}, {"maxDepth": 2, "priors": {0: 1, 1: 4}}]
    grid = [settings | {"numFolds": 2} | DISTRIBUTED for settings in grid]
    source, plan, _ = prepared(table, passes=shared, **DISTRIBUTED)
    parsed = [prepared(table, **settings)[2] for settings in grid]
    assert sharing_a_table([*parsed, prepared(table, maxBins=4)[2]]) == [[0, 1, 2, 3], [4]]
    for fitted, settings in zip(fit_grid(source, plan, parsed, FitMetrics()), grid):
        expected = fit_table(table, passes=alone, **settings)
        assert_same_tree(fitted.tree, expected.tree)
        np.testing.assert_allclose(fitted.path, expected.path)
    assert [sum(root_histograms(passes)) for passes in (shared, alone)] == [2 * 3, 4 * 3]


def root_histograms(passes):
    """For each pass that counts roots, how many it counts."""
    counts = (sum(r.phase == "count" and r.nodes.ids.tolist() == [0] for r in requests) for requests in passes)
    return [count for count in counts if count]


def test_the_trees_of_a_cross_validation_grow_in_the_same_passes():
    table, one, eleven = mixed_table(7, 20_000), [], []
    settings = {"maxDepth": 3, "maxMemoryInMB": 2, "pass_seconds": 1e-6}
    fit_table(table, pruning="none", passes=one, **settings)
    fit_table(table, passes=eleven, **settings)
    assert root_histograms(eleven) == [11] and len(eleven) < 2 * len(one)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"foldCol": "few", "pruning": "holdout"}, "would ignore foldCol"),
        ({"validationIndicatorCol": "yes", "pruning": "none"}, "would ignore validationIndicatorCol"),
        ({"foldCol": "few", "groupCol": "noise"}, "foldCol and groupCol"),
        ({"foldCol": "few"}, "holds a null"),
        ({"foldCol": "yes"}, "only one value"),
        ({"groupCol": "yes"}, "only one value"),
        ({"validationIndicatorCol": "yes"}, "is True in every row"),
        ({"shrinkage": "auto", "pruning": "none"}, "shrinkage='auto'"),
    ],
)
def test_validation_that_cannot_work_is_named(settings, message):
    with pytest.raises(SparkCartError, match=message):
        fit_table(mixed_table(0, 100).assign(yes=True), **settings)

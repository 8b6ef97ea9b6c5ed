from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from sparkcart.errors import SparkCartError
from sparkcart.export.rules import NodeRules
from sparkcart.report.gains import binned_gains_table, check_bins, gains_table
from sparkcart.report.statistics import training_statistics
from tests.random_trees import random_tree
from tests.report.row_statistics import row_statistics, sample


def gains(tree, *rows):
    training = training_statistics(tree, False, None)
    return gains_table(row_statistics(tree, *rows) if rows else training, training, tree, NodeRules(tree))


def test_gains_agree_with_a_group_by():
    tree = random_tree(1, classes=("a", "b", "c"))
    leaves, y, w = sample(tree)
    table = gains(tree, leaves, y, w)
    rows = pd.DataFrame({"rows": 1, "weight": w, "events": w * (np.array(y) == "c")})
    sums = rows.groupby(leaves).sum().loc[table.leaf].reset_index(drop=True)
    overall = sums.events.sum() / w.sum()
    assert table.probability.is_monotonic_decreasing
    assert set(table.positiveClass) == {"c"} == {table.attrs["positiveClass"]}
    assert table[["rows", "weight", "events"]].to_numpy() == pytest.approx(sums.to_numpy())
    assert list(table.lift) == pytest.approx(list(sums.events / sums.weight / overall))
    assert list(table.cumulativeGain) == pytest.approx(list(sums.events.cumsum() / sums.events.sum()))
    assert list(table.cumulativeResponseRate) == pytest.approx(list(sums.events.cumsum() / sums.weight.cumsum()))
    now, then = sums.weight / w.sum(), tree.share[table.leaf]
    assert table.attrs["psi"] == pytest.approx(((now - then) * np.log(now / then)).sum())
    assert list(table.trainingRate) == pytest.approx(tree.value[table.leaf, 2])


def test_training_is_stable_against_itself():
    tree = random_tree(2)
    table = gains(tree)
    assert (table.rows.sum(), table.events.sum(), table.attrs["psi"]) == (tree.count[0], tree.totals[0, 1], 0)
    assert table.description.tolist() == [NodeRules(tree).words(leaf) for leaf in table.leaf]


def test_chance_is_the_index_of_two_samples_from_one_population():
    tree, random = random_tree(2, 10), np.random.default_rng(0)
    shares, training_rows = tree.share[tree.is_leaf], tree.count[0]
    now, then = (random.multinomial(rows, shares, 500) / rows for rows in (900, training_rows))
    simulated = ((now - then) * np.log(now / then)).sum(1).mean()
    assert gains(tree, *sample(tree, 900)).attrs["psiByChance"] == pytest.approx(simulated, rel=0.1)


def test_chance_allows_for_uneven_weights():
    random, class_weights = np.random.default_rng(0), np.array([1.0, 20.0])
    tree = random_tree(2, 6)
    tree = replace(tree, totals=tree.totals * 50 * class_weights, count=tree.count * 50)
    leaves = np.flatnonzero(tree.is_leaf)
    cell_shares = (tree.totals[leaves] / class_weights).ravel() / tree.count[0]

    def weighted_shares(rows):
        weights = random.multinomial(rows, cell_shares, 2000).reshape(2000, -1, 2) @ class_weights
        return weights / weights.sum(axis=1, keepdims=True)

    now, then = weighted_shares(5000), weighted_shares(tree.count[0])
    simulated = ((now - then) * np.log(now / then)).sum(1).mean()
    leaf, label = np.divmod(random.choice(len(cell_shares), 5000, p=cell_shares), 2)
    table = gains(tree, leaves[leaf], np.array(["no", "yes"])[label].tolist(), class_weights[label])
    assert table.attrs["psiByChance"] == pytest.approx(simulated, rel=0.1)
    assert simulated > 1.3 * (len(leaves) - 1) * (1 / 5000 + 1 / tree.count[0])


def test_an_empty_leaf_stays_in_the_table_with_a_finite_index():
    tree = random_tree(1, 1)
    empty = gains(tree, [1] * 100, ["no"] * 100).set_index("leaf").loc[2]
    assert empty.rows == 0
    assert np.isnan([empty.responseRate, empty.lift, empty.gain]).all()
    assert empty.psi == pytest.approx((0.005 - tree.share[2]) * np.log(0.005 / tree.share[2]))


def test_regression_has_totals_and_means():
    tree = replace(random_tree(1, 1, ()), value=np.array([[3.0], [1.0], [5.0]]))
    table = gains(tree, [1, 1, 2, 2], [1.0, 3.0, 4.0, 8.0])
    expected = {"leaf": [2, 1], "mean": [6, 2], "gain": [0.75, 0.25], "lift": [1.5, 0.5], "trainingMean": [5, 1]}
    assert table[list(expected)].to_dict("list") == expected
    assert gains(tree, [1, 2], [-4.0, 1.0]).lift.isna().all()


@pytest.mark.parametrize("classes", [("no", "yes"), ()])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_deciles_are_those_of_sorted_rows_that_share_their_ties_outcome(classes, is_weighted):
    tree = random_tree(3, 14, classes)
    tree = replace(tree, value=tree.value.round(1))  # so that leaves tie
    leaves, labels, _ = sample(tree, 400)
    copies = np.tile([1, 4], 200) if is_weighted else np.ones(400, int)
    table = binned_gains_table(row_statistics(tree, leaves, labels, copies if is_weighted else None), tree, 10)

    outcomes = np.array(labels) == "yes" if classes else labels
    rows = pd.DataFrame({"score": tree.value[leaves, -1], "y": outcomes}).loc[np.repeat(range(400), copies)]
    rows = rows.sort_values("score", ascending=False, ignore_index=True)
    rows["y"] = rows.groupby("score").y.transform("mean")
    deciles = rows.groupby(rows.index * 10 // len(rows))
    score, amount, rate = ("probability", "events", "responseRate") if classes else ("prediction", "total", "mean")
    assert (table.bin.tolist(), table.rows.sum()) == (list(range(1, 11)), 400)
    assert list(table.share) == pytest.approx([0.1] * 10)
    assert list(table[amount]) == pytest.approx(list(deciles.y.sum()))
    assert list(table[rate]) == pytest.approx(list(deciles.y.mean()))
    assert list(table[score]) == pytest.approx(list(deciles.score.mean()))
    assert list(table.highestScore) == list(deciles.score.max())
    assert list(table.lowestScore) == list(deciles.score.min())
    assert list(table.cumulativeGain) == pytest.approx(list(deciles.y.sum().cumsum() / rows.y.sum()))


def test_bins_hold_whole_rows_and_skip_empty_leaves():
    tree = replace(random_tree(1, 2, ()), left=np.array([1, 3, -1, -1, -1]), value=np.arange(5.0)[:, None])
    statistics = row_statistics(tree, [4, 4, 4, 2, 2, 2, 2], [3.0] * 3 + [1.0] * 4)
    table = binned_gains_table(statistics, tree, 3)
    assert (table.rows.tolist(), table.total.tolist()) == ([2, 3, 2], pytest.approx([6, 5, 2]))
    table = binned_gains_table(statistics, tree, 10)
    assert table.rows.tolist() == [1] * 7
    assert table.highestScore.tolist() == table.lowestScore.tolist() == [4] * 3 + [2] * 4


def test_a_single_leaf_has_no_lift_in_any_bin():
    tree = random_tree(0, 0)
    assert list(binned_gains_table(training_statistics(tree, False, None), tree, 4).lift) == pytest.approx([1] * 4)


@pytest.mark.parametrize("bins", [0, -1, 2.5, True, "10"])
def test_bins_must_be_a_count(bins):
    with pytest.raises(SparkCartError, match="bins is"):
        check_bins(bins)

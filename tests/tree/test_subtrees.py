"""Subtrees of a given size and collapsed nodes, against a list of every subtree."""

from dataclasses import replace

import numpy as np
import pytest

from sparkcart import SparkCartError
from sparkcart.tree.fitted import Fitted, OffPath, PruningPath, Summary
from sparkcart.tree.pruning import collapse_alphas, subtrees_by_size
from tests.ml.made_models import bushy_tree, chain_tree
from tests.random_trees import random_rows, random_tree
from tests.tree.test_serialization import assert_same_tree, fitted_from_json, fitted_to_json, resealed


def fit_of(tree, fixed=()):
    """With a true pruning path, whose validation risk is made to be its risk plus 1."""
    alpha = collapse_alphas(tree.left, tree.risk, np.isin(np.arange(len(tree)), fixed))
    tree, alphas = replace(tree, alpha=alpha), np.unique(alpha[np.isfinite(alpha)])
    pruned = [tree.pruned(at) for at in alphas]
    leaves = np.array([each.is_leaf.sum() for each in pruned])
    risk = np.array([each.risk[each.is_leaf].sum() for each in pruned])
    return Fitted(tree, None, PruningPath(alphas, leaves, risk, risk + 1, risk * 0), Summary(100))


def every_subtree(tree, fixed, node=0):
    """Each as its list of leaves."""
    alone = [] if node in fixed else [[node]]
    if tree.is_leaf[node]:
        return alone
    lefts, rights = (every_subtree(tree, fixed, tree.left[node] + side) for side in (0, 1))
    return alone + [left + right for left in lefts for right in rights]


@pytest.mark.parametrize("fixed_count", [0, 3])
@pytest.mark.parametrize("seed", range(8))
def test_each_size_has_the_least_risk_of_all_subtrees(seed, fixed_count):
    tree = random_tree(seed, 13)
    fixed = np.flatnonzero(~tree.is_leaf)[:fixed_count].tolist()
    least = np.full(14, np.inf)
    for leaves in every_subtree(tree, fixed):
        least[len(leaves) - 1] = min(least[len(leaves) - 1], tree.risk[leaves].sum())
    fitted = fit_of(tree, fixed)
    for most in (1, 6, 99):
        subtrees = subtrees_by_size(tree.left, tree.risk, np.isinf(fitted.grown.alpha), most)
        assert subtrees.risk == pytest.approx(least[:most])
    for size in range(fixed_count + 1, 15):
        sized = fitted.with_leaves(size)
        assert sized.tree.is_leaf.sum() == sized.subtrees.leaves[sized.step] == size
        assert sized.subtrees.risk[sized.step] == pytest.approx(least[size - 1])
        assert np.isinf(sized.tree.alpha).sum() == fixed_count
        assert np.isnan(sized.subtrees.validation_risk[sized.step]) == (size not in fitted.path.leaves)
        assert (np.diff(sized.subtrees.leaves) <= 0).all()


@pytest.mark.parametrize("make", [lambda: bushy_tree(20_000), lambda: chain_tree(4000)])
def test_a_large_tree_is_pruned_to_a_size_in_little_memory(make):
    tree = make()
    risk = np.random.default_rng(0).random(len(tree))
    subtrees = subtrees_by_size(tree.left, risk, np.zeros(len(tree), bool), 2000)
    kept = replace(tree, risk=risk).keeping(subtrees.splits(2000))
    assert kept.is_leaf.sum() == 2000
    assert kept.risk[kept.is_leaf].sum() == pytest.approx(subtrees.risk[-1])
    assert subtrees.left_leaves.nbytes < 5e6


@pytest.mark.parametrize("leaves", [0, 1, 14, 2.0, True, "3"])
def test_an_impossible_size_is_refused_with_the_range(leaves):
    with pytest.raises(SparkCartError, match="from 2, which the splits fixed by hand make, to 13"):
        fit_of(random_tree(0), [0]).with_leaves(leaves)


@pytest.mark.parametrize("seed", range(3))
def test_a_collapsed_node_takes_the_rows_of_its_leaves(seed):
    fitted, rows = fit_of(random_tree(seed, 20)).with_leaves(12), random_rows(seed)
    tree = fitted.tree
    for node in range(len(tree)):
        expected = tree.leaves(rows)
        for row, above in enumerate(expected):
            while above > node:
                above = tree.parent[above]
            expected[row] = node if above == node else expected[row]
        collapsed = fitted_from_json(fitted_to_json(fitted.collapsed([node])))
        np.testing.assert_array_equal(collapsed.tree.predictProbability(rows), tree.value[expected])


def test_a_subtree_off_the_path_is_saved_whole_and_can_return_to_the_path():
    whole = fit_of(random_tree(1))
    summary = Summary(9, fitted_at="2020-02-29T12:00:00+00:00", suspect_codes={"x": (-999.0, 0.25)})
    fitted = replace(whole, off_path=OffPath(whole.with_leaves(5)._splits(), 0.5, 0.125), summary=summary)
    loaded = fitted_from_json(fitted_to_json(fitted))
    assert_same_tree(loaded.tree, fitted.tree)
    np.testing.assert_array_equal(loaded.subtrees, fitted.subtrees)
    assert (loaded.summary, loaded.subtrees.validation_risk[loaded.step]) == (summary, 0.5)
    assert_same_tree(loaded.at(0).tree, whole.at(0).tree)


@pytest.mark.parametrize("splits", [[2], [0, 1], [0, 0], [0, -1], [0, 99]])
def test_saved_splits_that_are_no_subtree_are_refused(splits):
    off_path = {"splits": splits, "validation": ["nan", "nan"]}
    text = resealed(fitted_to_json(fit_of(chain_tree(3))), lambda content: content["fit"].update(off_path=off_path))
    with pytest.raises(SparkCartError, match="not a subtree"):
        fitted_from_json(text)

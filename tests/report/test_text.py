from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest

from sparkcart.report.text import debug_string, summary
from sparkcart.tree.fitted import Fitted, Phase, PruningPath, Summary
from sparkcart.tree.schema import Feature, Kind, Target
from tests.export.trees import staircase, stump, variety
from tests.fits import fit_table
from tests.random_trees import random_tree


def fitted(tree, steps=3, alpha=None, **facts):
    rising = np.arange(steps) / 1000
    path = PruningPath(rising, np.arange(steps, 0, -1), rising, rising + 0.25, np.full(steps, 0.01))
    return Fitted(tree, alpha, path, Summary(1200, **facts))


def test_a_small_tree_in_full():
    tree = replace(
        stump(Feature("joined", Kind.DATE, "date"), date(2020, 2, 29)),
        target=Target("churn", "string", ("no", "yes"), positive=1),
        impurity="gini",
        count=np.array([12000, 11999, 1]),
        value=np.array([[0.75, 0.25], [0.9999, 0.0001], [0, 1]]),
        label=np.array([0, 0, 1]),
    )
    assert debug_string(tree).splitlines() == [
        "Classification tree for churn (gini): 3 nodes, 2 leaves, depth 1",
        "id) rule: rows, prediction (shares of no, yes); * marks a leaf",
        "A missing value or new level that no rule names follows the larger child.",
        "",
        "0) all rows: 12,000 rows, no (0.750 0.250)",
        "  1) joined <= 2020-02-29: 11,999 rows, no (1.000 0.0001) *",
        "  2) joined > 2020-02-29 or missing: 1 row, yes (0.000 1.000) *",
    ]
    costly = replace(tree, target=replace(tree.target, costs=((0, 1), (5, 0))))
    assert "least expected cost" in debug_string(costly).splitlines()[2]


@pytest.mark.parametrize("tree", [*variety(4), random_tree(0, classes=tuple("abcdefghij"))])
def test_each_node_has_one_line_under_its_parent(tree):
    lines, above = debug_string(tree).splitlines()[4:], {-1: -1}
    assert len(lines) == len(tree)
    for line in lines:
        node, depth = int(line.split(")")[0]), (len(line) - len(line.lstrip())) // 2
        assert (above[depth - 1], line.endswith("*")) == (tree.parent[node], tree.is_leaf[node])
        above[depth] = node


def test_lines_stay_short_at_any_depth():
    lines = debug_string(staircase(3000)[0]).splitlines()
    assert max(map(len, lines)) < 160
    assert "[depth 3000] 6000) x > 2999.5" in lines[-1]


def test_the_summary_gives_what_the_fit_saw_and_chose():
    tree = random_tree(1, surrogates=True)
    facts = {"rows_without_label": 7, "excluded_columns": {"id": "an identifier"}, "duplicate_share": 0.125}
    text = summary(fitted(tree, alpha=0.001, pruning="cv", folds=10, phases=(Phase("pack", 1.5, 2),), **facts))
    for expected in ("1,200 rows", "7 rows without a label", "column id: an identifier", "12.5%", "10-fold", "pack"):
        assert expected in text
    assert "About 12.5% of the rows are copies" in text and "groupCol" not in text
    assert [line.split()[:2] for line in text.splitlines() if "<- chosen" in line] == [["0.001", "2"]]
    assert text.count("    gain ") == (~tree.is_leaf).sum()
    assert text.count("agreement") == sum(len(tree.split(node).surrogates) for node in np.flatnonzero(~tree.is_leaf))
    assert f"{tree.importances.max():.1%}  {tree.features[tree.importances.argmax()].name}" in text


def test_a_long_summary_says_what_it_leaves_out():
    long = fitted(staircase(300)[0], steps=900, alpha=0.4)
    text = summary(long)
    assert "of 900 subtrees" in text and "<- chosen" in text and "100 more splits" in text
    assert text.count("\nNode ") == 200


def test_a_single_leaf_has_a_summary():
    text = summary(fitted(random_tree(0, 0, classes=()), steps=1))
    assert "1 node, 1 leaf, depth 0" in text and "Splits" not in text


def test_the_summary_points_out_a_likely_missing_code():
    fit = fitted(random_tree(1))
    facts = replace(fit.summary, suspect_codes={"debt": (-999.0, 0.213)})
    text = summary(replace(fit, summary=facts))
    assert "debt is -999 in 21.3% of the rows" in text and "missingValues={'debt': [-999]}" in text


def test_the_summary_names_a_limit_that_ruled_out_a_larger_tree():
    table = pd.DataFrame({"x": np.arange(400), "label": np.arange(400) // 50})
    assert "cross-validation, within maxLeaves=3" in summary(fit_table(table, maxLeaves=3))
    assert "maxLeaves" not in summary(fit_table(table, maxLeaves=8))


def test_the_summary_says_why_a_larger_gain_lost():
    random = np.random.default_rng(0)
    x, noise = random.random((2, 600))
    label = (x > 0.5) ^ (random.random(600) < 0.22)
    # A shop tells a little less than x does, but its many levels fit the noise as well.
    shop_numbers = 2 * random.integers(50, size=600) + (label ^ (random.random(600) < 0.24))
    shop = [f"shop {number}" for number in shop_numbers]
    table = pd.DataFrame({"x": x, "noise": noise, "shop": shop, "label": label})

    def notes(columns, **settings):
        text = summary(fit_table(table, featuresCols=columns, maxDepth=1, pruning="none", **settings))
        return [line for line in text.splitlines() if "gains more" in line or "gain more" in line]

    (guarded,) = notes(["x", "shop"])
    assert "guardManyLevels" in guarded and f"{len(set(shop))} levels" in guarded
    assert notes(["x", "shop"], guardManyLevels=False) == []
    (by_hand,) = notes(["x", "noise"], directives={"splits": [{"path": "", "feature": "noise", "threshold": 0.5}]})
    assert "made by hand" in by_hand

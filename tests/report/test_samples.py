"""Samples side by side: real change is marked, and chance is not."""

from dataclasses import replace

import lxml.html
import numpy as np
import pytest

from sparkcart.report.page import report_html
from sparkcart.report.samples import describe_samples
from sparkcart.report.statistics import ClassCounts, training_statistics
from sparkcart.settings import ClassifierSettings, RegressorSettings
from tests.ml.made_models import made_fit
from tests.random_trees import random_tree
from tests.report.row_statistics import row_statistics, sample

SMALL = random_tree(2, 9)
TREE = replace(SMALL, totals=SMALL.totals * 1000, count=SMALL.count * 1000)
LEAVES = np.flatnonzero(TREE.is_leaf)


def counts(cells):
    """From the rows of each leaf and class, (leaves, 2)."""
    rows = np.ravel(cells).astype(float)
    group, label = LEAVES.repeat(2), np.tile([0, 1], len(LEAVES))
    return ClassCounts(group=group, label=label, rows=rows, weight=rows, squared_weight=rows)


def page_of(tables, tree=TREE):
    settings = RegressorSettings() if tree.target.is_regression else ClassifierSettings()
    return lxml.html.fromstring(report_html(made_fit(tree), tree, settings, tables))


def texts(element, path):
    return [" ".join(each.text_content().split()) for each in element.xpath(path)]


def marks(page):
    rows = page.xpath("//*[@id='samples']//tbody/tr[.//mark]")
    return {int(row[0].text_content()): [text[0] for text in texts(row, ".//mark")] for row in rows}


@pytest.mark.parametrize("rows", [60, 3000])
def test_chance_is_seldom_taken_for_drift(rows):
    random, shares = np.random.default_rng(0), TREE.totals[LEAVES].ravel() / TREE.weight[0]
    tables = {str(draw): counts(random.multinomial(rows, shares)) for draw in range(150)}
    _, *samples = describe_samples(TREE, training_statistics(TREE, False, None), tables, False)
    alarms = [each.population_shift.size or each.outcome_shift.direction or each.moved_leaves.any() for each in samples]
    assert sum(map(bool, alarms)) <= 5


def test_a_change_too_small_to_matter_is_not_marked_however_many_the_rows():
    page = page_of({"new": counts(TREE.totals[LEAVES] * 1000 * [1, 1.02])})
    assert (marks(page), texts(page, "//*[@class='alert']")) == ({}, [])


def test_a_leaf_that_swells_is_marked_and_its_sample_named():
    cells = SMALL.totals[LEAVES] * 10
    swollen = cells.copy()
    swollen[3] *= 4
    page = page_of({"steady": counts(cells), "swollen": counts(swollen)})
    (alert,) = texts(page, "//*[@class='alert']")
    assert alert.startswith("The population has shifted in swollen.")
    assert [leaf for leaf, arrows in marks(page).items() if "▲" in arrows] == [LEAVES[3]]


def test_a_rate_that_rises_within_the_leaves_is_set_against_the_expected_one():
    cells = SMALL.totals[LEAVES] * 10
    moved = np.round(cells[:, 0] * 0.4)
    worse = cells + np.column_stack([-moved, moved])
    page = page_of({"2025": counts(worse)})
    actual, expected = worse[:, 1].sum() / worse.sum(), cells[:, 1].sum() / cells.sum()
    assert texts(page, "//*[@class='alert']") == [
        "The rate of y = yes is higher than expected in 2025. "
        f"It is {actual:.1%}, where the same leaves gave {expected:.1%} in training."
    ]
    assert {arrow for arrows in marks(page).values() for arrow in arrows} == {"▲"}


def test_each_sample_has_its_own_events_in_both_tables():
    first, second = SMALL.totals[LEAVES].astype(int), SMALL.totals[LEAVES].astype(int) + 5
    page = page_of({"Training": counts(first), "2025": counts(second)})
    assert texts(page, "//*[@id='samples']//tr[@class='names']/th") == ["As fitted", "Training", "2025"]
    for section, column, cells in (("rules", 5, first), ("samples", 4, first), ("samples", 8, second)):
        rows = [texts(row, "td") for row in page.xpath(f"//*[@id='{section}']//tbody/tr")]
        assert {int(row[0]): int(row[column]) for row in rows} == dict(zip(LEAVES, cells[:, 1]))


def test_a_regression_leads_with_rmse_and_marks_a_shifted_mean():
    tree = random_tree(2, 4, ())
    leaves, labels, _ = sample(tree, 2000)
    page = page_of({"later": row_statistics(tree, leaves, np.array(labels) - 2)}, tree)
    assert texts(page, "//*[@id='fit']//thead//th")[:2] == ["Sample", "RMSE"]
    assert any("mean of y is lower than expected in later" in text for text in texts(page, "//*[@class='alert']"))

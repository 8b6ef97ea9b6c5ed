"""The order of the classes, and which of them is the event."""

import numpy as np
import pandas as pd
import pytest

from tests.fits import fit_table
from tests.oracle import assert_same_tree, both_paths, mixed_table

X = np.arange(4000) % 100
LOANS = pd.DataFrame({"x": X, "label": np.where((X < 14) & (np.arange(4000) % 200 < 100), "bad", "good")})
LOANS["times"] = np.where(LOANS.label == "bad", 20, 1)


@pytest.mark.parametrize(
    ("table", "settings"),
    [
        (LOANS, {"weightCol": "times"}),
        (LOANS, {"frequencyCol": "times"}),
        (LOANS, {"priors": {"bad": 9, "good": 1}}),
        (LOANS, {"labelOrder": ["good", "bad"]}),
        (LOANS.loc[LOANS.index.repeat(LOANS.times)], {}),
    ],
    ids=["weights", "frequency", "priors", "order", "copies"],
)
def test_the_event_stays_the_rarer_class(table, settings, caplog):
    with caplog.at_level("INFO", "sparkcart"):
        tree = fit_table(table, featuresCols=["x"], monotone={"x": -1}, pruning="none", **settings).tree
    assert tree.target.classes[tree.target.positive] == "bad" and tree.thresholds.tolist() == [13.5]
    assert "The positive class is 'bad'" in caplog.text


@pytest.mark.parametrize("rarer", ["a", "b"])
def test_the_event_is_the_rarer_class_by_a_hair_or_among_equal_inputs(rarer):
    label = np.where(np.arange(30_001) < 15_000, rarer, "b" if rarer == "a" else "a")
    for x in (np.random.default_rng(0).random(30_001), np.arange(30_001) % 3):
        target = fit_table(pd.DataFrame({"x": x, "label": label}), maxDepth=0, pruning="none").tree.target
        assert target.classes[target.positive] == rarer


def test_slot_k_is_label_k_whatever_the_order():
    table = mixed_table(0, 600, 3)
    settings = {"impurity": "ordered", "maxDepth": 3, "pruning": "none"}
    shuffled = table.assign(label=table.label.map({0: 2, 1: 0, 2: 1}))
    tree, expected = fit_table(shuffled, labelOrder=[2, 0, 1], **settings).tree, fit_table(table, **settings).tree
    assert tree.target.classes == (0, 1, 2) and tree.thresholds.tolist() == expected.thresholds.tolist()
    np.testing.assert_allclose(tree.value[:, [2, 0, 1]], expected.value)


@pytest.mark.parametrize(("label", "classes"), [(0, (0, 1)), (1, (0, 1)), (False, (False, True))])
def test_one_class_alone_still_has_two_slots(label, classes):
    tree = fit_table(pd.DataFrame({"x": [1.0, 2.0], "label": label})).tree
    assert tree.target.classes == classes and tree.target.positive == 1 and tree.value[0, int(label)] == 1


@both_paths
@pytest.mark.parametrize("scale", [1e-250, 1 / 3, 1e90])
@pytest.mark.parametrize(("classes", "digits"), [(0, 9), (2, 0)])
def test_the_scale_of_the_weights_does_not_matter(classes, digits, scale, path):
    table = mixed_table(1, 700, classes).round(digits).assign(w=1.0 + np.arange(700) % 3)
    settings = {"weightCol": "w", "numFolds": 2, "maxDepth": 4, "seRule": 1, "minWeightFractionPerNode": 0.02}
    plain, scaled = (
        fit_table(table, not classes, **settings),
        fit_table(table.assign(w=table.w * scale), not classes, **settings, **path),
    )
    assert_same_tree(scaled.tree, plain.tree)
    np.testing.assert_allclose(scaled.path, plain.path, rtol=1e-8)
    np.testing.assert_allclose(scaled.tree.totals, plain.tree.totals * scale)

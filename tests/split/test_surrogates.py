import numpy as np
import pandas as pd
import pytest

from sparkcart.tree.routing import LEFT, RIGHT, UNDECIDED
from tests.fits import fit_table
from tests.oracle import assert_best_splits, both_paths, left_sides, mixed_table, rows_by_node, sides_of

SURROGATE = {"pruning": "none", "missing": "surrogate", "minInstancesPerNode": 1}


def best_agreement(column, primary, w):
    usable = column.notna().to_numpy() & (primary != UNDECIDED)
    least = 2 if column.dtype.kind == "f" else 0
    sides = [side for side in left_sides(column) if min((side & usable).sum(), (~side & usable).sum()) >= least]
    agreed = [w[usable & (side == (primary == way))].sum() for side in sides for way in (LEFT, RIGHT)]
    return max(agreed, default=0) / w[primary != UNDECIDED].sum()


@both_paths
@pytest.mark.parametrize("classes", [0, 3])
def test_primaries_and_surrogates_are_the_best(classes, path):
    table = mixed_table(11, 400, classes, missing=0.2).assign(w=1 + np.arange(400) % 5 * 2**0.5)
    table["mirror"] = table.noise - table.normal.fillna(0)
    settings = {"priors": "equal"} if classes else {}
    tree = fit_table(
        table, not classes, weightCol="w", maxDepth=3, maxSurrogates=2, **settings, **SURROGATE, **path
    ).tree
    growing = table.w / (np.bincount(table.label, table.w)[table.label] if classes else 1)
    assert_best_splits(tree, table, "gini" if classes else "lsd", 3, growing, learn=False)

    rows = rows_by_node(tree, table)
    assert (tree.conditions["low_side"] == RIGHT).any()
    for node in np.flatnonzero(~tree.is_leaf):
        here, split = table.iloc[rows[node]], tree.split(node)
        w, primary = here.w.to_numpy(), sides_of(split.primary, here[split.primary.feature.name])
        shares = np.bincount(primary[primary != UNDECIDED], w[primary != UNDECIDED]) / w[primary != UNDECIDED].sum()
        others = [best_agreement(here[f.name], primary, w) for f in tree.features if f != split.primary.feature]
        expected = sorted((agreement for agreement in others if agreement > shares.max() + 1e-9), reverse=True)[:2]
        assert split.default_side == shares.argmax()
        assert [s.strength for s in split.surrogates] == pytest.approx(expected)
        for surrogate in split.surrogates:
            same = (sides_of(surrogate, here[surrogate.feature.name]) == primary) & (primary != UNDECIDED)
            assert surrogate.strength == pytest.approx(w[same].sum() / w[primary != UNDECIDED].sum())
            assert surrogate.association == pytest.approx((surrogate.strength - shares.max()) / shares.min())


def test_surrogates_are_kept_on_complete_data_and_count_in_importance():
    x = np.arange(10.0)
    table = pd.DataFrame({"x": x, "twin": np.where(x < 4, "p", "q"), "label": x < 4})
    tree = fit_table(table, **SURROGATE).tree
    assert tree.importances.tolist() == [0.5, 0.5]
    assert tree.predict(pd.DataFrame({"x": np.nan, "twin": ["p", "q", None]})).tolist() == [True, False, False]


def test_a_surrogates_midpoint_uses_rows_that_lack_the_primary():
    table = pd.DataFrame(
        {"x": [1, 2, 3, 4, 5, 6, np.nan], "z": [10.0, 20, 30, 70, 80, 90, 40], "label": [0, 0, 0, 1, 1, 1, 1]}
    )
    directives = {"splits": [{"path": "", "feature": "x", "threshold": 3.5}]}
    assert fit_table(table, directives=directives, **SURROGATE).tree.split(0).surrogates[0].threshold == 35

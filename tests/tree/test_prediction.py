import pytest

from tests.random_trees import plain_leaf, random_rows, random_tree


@pytest.mark.parametrize("surrogates", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_rows_reach_the_leaf_that_a_plain_reading_of_the_splits_gives(seed, surrogates):
    tree, rows = random_tree(seed, splits=seed * 3, surrogates=surrogates), random_rows(seed)
    assert tree.leaves(rows).tolist() == [plain_leaf(tree, row) for row in rows.to_pylist()]

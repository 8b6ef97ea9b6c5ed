"""The files in format1/ hold `on_vector(bushy_tree(3, 2))` as format 1 wrote it. They must never be written again."""

import json
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pytest

from sparkcart import SparkCartError, Tree
from sparkcart.ml.persistence import stage_from_json
from tests.ml.made_models import bushy_tree, on_vector
from tests.random_trees import plain_leaf
from tests.tree.test_serialization import assert_same_tree

PLAIN = bushy_tree(3, 2)
ROWS = [[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]]
LEAVES = [plain_leaf(PLAIN, {"x0": x0, "x1": x1}) for x0, x1 in ROWS]


def format_1(name):
    return (Path(__file__).parent / "format1" / f"{name}.json").read_text()


def test_a_tree_opens_whole_and_is_saved_again_in_the_present_format():
    tree, expected = Tree.fromJSON(format_1("tree")), on_vector(PLAIN)
    unsized = tuple(replace(feature, vector_size=None) for feature in expected.features)
    assert_same_tree(tree, replace(expected, features=unsized))
    assert tree.leaves(pa.table({"features": ROWS})).tolist() == LEAVES
    assert json.loads(tree.toJSON())["version"] == 2
    assert_same_tree(Tree.fromJSON(tree.toJSON()), tree)


def test_a_model_that_read_every_slot_knows_its_vectors_size():
    model = stage_from_json(format_1("model"))
    assert_same_tree(model.tree, on_vector(PLAIN))
    with pytest.raises(SparkCartError, match="vectors of 2 values"):
        model.predict([0.0, 0.0, 0.0])


def test_a_model_that_left_out_the_last_slot_scores_its_own_vectors():
    model = stage_from_json(format_1("model_without_last_slot"))
    assert [model.predictLeaf([*row, 9.0]) for row in ROWS] == LEAVES

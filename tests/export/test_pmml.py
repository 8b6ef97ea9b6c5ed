import math
from dataclasses import replace
from datetime import datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from lxml import etree
from pypmml import Model

from sparkcart.errors import SparkCartError
from sparkcart.export.pmml import NAMESPACE, to_pmml
from sparkcart.tree.schema import Feature, Kind
from tests.export.trees import ALL_COLUMNS, many_levels, shaped, staircase, stump, variety
from tests.random_trees import random_rows, random_tree

# Only the thresholds that a double can express.
COLUMNS = [
    (feature, kind, values, [cut for cut in cuts if not isinstance(cut, Decimal) or abs(cut) < 2**53])
    for feature, kind, values, cuts in ALL_COLUMNS
    if feature.name != "wide"
]


@pytest.mark.parametrize("tree", variety(8, COLUMNS, splits=25))
def test_an_independent_engine_agrees(in_pmml, tree):
    rows = random_rows(len(tree.conditions), 150, COLUMNS)
    actual = in_pmml(tree, rows)
    assert list(map(int, actual["leaf"])) == tree.leaves(rows).tolist()
    assert actual["prediction"] == tree.predict(rows).tolist()
    for position in range(len(tree.target.classes)):
        expected = tree.predictProbability(rows)[:, position].tolist()
        assert actual[f"probability({tree.target.class_name(position)})"] == expected


@pytest.mark.parametrize("case", [staircase(400), many_levels(3000, 3)], ids=["deep", "many levels"])
def test_large_trees_load_and_agree(in_pmml, case):
    tree, rows = case
    assert etree.fromstring(to_pmml(tree).encode()).tag == f"{{{NAMESPACE}}}PMML"
    assert in_pmml(tree, rows)["prediction"] == tree.predict(rows).tolist()


def test_neighbouring_floats_stay_apart(in_pmml):
    low = np.nextafter(np.float32(1), np.float32(2))
    high = np.nextafter(low, np.float32(2))
    rows = pa.table({"x": pa.array([-math.inf, low, high], pa.float32())})
    feature = Feature("x", Kind.FLOAT, "float")
    assert in_pmml(stump(feature, (float(low) + float(high)) / 2), rows)["leaf"] == ["1", "1", "2"]
    assert in_pmml(stump(feature, -math.inf), rows)["leaf"] == ["1", "2", "2"]


def test_nulls_in_a_pandas_table_are_missing(in_pmml):
    columns = [column for column in COLUMNS if column[0].name in ("flag", "zip", "size")]
    tree, rows = random_tree(1, columns=columns), random_rows(1, 100, columns)
    assert list(Model.fromString(to_pmml(tree)).predict(rows.to_pandas()).leaf) == tree.leaves(rows).tolist()


def test_outputs_make_way_for_inputs(in_pmml):
    actual = in_pmml(stump(Feature("prediction", Kind.FLOAT, "double"), 0.5), pa.table({"prediction": [0.0, 1.0]}))
    assert actual["prediction_"] == [1, 2]


def test_a_shallow_tree_keeps_every_node():
    tree = random_tree(1, columns=COLUMNS)
    nodes = etree.fromstring(to_pmml(tree).encode()).iter(f"{{{NAMESPACE}}}Node")
    parents = {int(node.get("id")): int(node.getparent().get("id", -1)) for node in nodes}
    assert parents == dict(enumerate(tree.parent))


X = Feature("x", Kind.FLOAT, "double")


@pytest.mark.parametrize(
    ("tree", "message"),
    [
        (stump(Feature("n", Kind.EXACT, "bigint"), Decimal("9007199254740992.5")), "as doubles.*'n'"),
        (stump(Feature("n", Kind.NOMINAL, "bigint", (2**53, 2**53 + 1)), ([0], [1])), "as doubles.*'n'"),
        (stump(Feature("t", Kind.TIMESTAMP, "timestamp"), datetime(9000, 1, 1)), "as doubles.*'t'"),
        (stump(Feature("s", Kind.NOMINAL, "string", ("\x01", "a")), ([0], [1])), "cannot hold the character"),
        (stump(replace(X, name="\x01"), 0.5), "cannot hold the character"),
        (shaped([1, -1, 3, -1, -1], [X, X], [(0, 1.0, 0), (1, 1.0, 0)]), "two inputs are called 'x'"),
    ],
)
def test_refusals_say_why(tree, message):
    with pytest.raises(SparkCartError, match=message):
        to_pmml(tree)

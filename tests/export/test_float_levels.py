"""In every export, a value matches a level if the two are equal as the narrower of float and double."""

import math

import numpy as np
import pyarrow as pa
import pytest
import sqlglot

from sparkcart.export.float_levels import rounding_range
from sparkcart.export.rules import NodeRules
from sparkcart.export.sql import to_sql
from sparkcart.tree.routing import RIGHT
from sparkcart.tree.schema import Feature, Kind
from tests.export.trees import shaped

LEVELS = [0.0, 0.1, 0.2, 0.3, 0.5, 0.7]
WIDENED = np.float32(LEVELS).tolist()
NEAR = [0.1 + 0.2, 0.1000001, 0.15, -0.0, 1e-300, 1e300, -math.inf, math.nan, None]

pytestmark = [
    pytest.mark.parametrize("trained", ["float", "double"]),
    pytest.mark.parametrize("scored", ["float", "double"]),
]


def case(trained, scored, values=(*LEVELS, *WIDENED, *NEAR)):
    """A tree, rows, and their leaves by the rule. Unseen and missing values go right at both splits, to leaf 4."""
    feature = Feature("x", Kind.NOMINAL, trained, tuple(WIDENED if trained == "float" else LEVELS))
    tree = shaped([1, -1, 3, -1, -1], [feature], [(0, ([0, 1, 4], [2, 3, 5]), RIGHT), (0, ([3], [2, 5]), RIGHT)])
    rows = pa.table({"x": pa.array(values, pa.float64()).cast(pa.float32() if scored == "float" else pa.float64())})
    narrower = np.float32 if "float" in (trained, scored) else np.float64
    with np.errstate(over="ignore"):
        leaf_of = dict(zip(narrower(feature.levels).tolist(), [1, 1, 4, 3, 1, 4]))
        leaves = [leaf_of.get(value, 4) for value in np.array(rows["x"].to_pylist(), narrower).tolist()]
    if narrower is np.float64:  # a float that was widened on its way into a double column still matches
        widened_leaves = dict(zip(WIDENED, leaf_of.values()))
        leaves = [widened_leaves.get(value, leaf) for value, leaf in zip(values, leaves)]
    return tree, rows, leaves


def test_the_tree_itself(trained, scored):
    tree, rows, leaves = case(trained, scored)
    assert tree.leaves(rows).tolist() == leaves


@pytest.mark.parametrize("dialect", ["spark", "duckdb", "postgresql"])
def test_sql(request, dialect, trained, scored):
    tree, rows, leaves = case(trained, scored)
    assert request.getfixturevalue(f"in_{dialect}")(rows, [to_sql(tree, dialect, "leaf")]) == [leaves]


def test_rules(in_spark, trained, scored):
    tree, rows, leaves = case(trained, scored)
    conditions = [f"({NodeRules(tree).sql(node)}) IS TRUE" for node in (1, 3, 4)]
    assert in_spark(rows, conditions) == [[leaf == node for leaf in leaves] for node in (1, 3, 4)]


@pytest.mark.parametrize("dialect", ["snowflake", "bigquery"])
def test_engines_that_widen_floats(in_duckdb, dialect, trained, scored):
    edges = [edge for level in WIDENED for edge in rounding_range(level)] if trained == "float" else []
    beyond = [math.nextafter(edge, toward) for edge in edges for toward in (-1, 1)]
    tree, rows, leaves = case(trained, scored, [*LEVELS, *WIDENED, *NEAR, *edges, *beyond])
    translated = sqlglot.transpile(to_sql(tree, dialect, "leaf"), dialect, "duckdb")
    assert in_duckdb(pa.table({"x": rows["x"].cast(pa.float64())}), translated) == [leaves]


def test_pmml(in_pmml, trained, scored):
    tree, rows, leaves = case(trained, scored)
    assert list(map(int, in_pmml(tree, rows)["leaf"])) == leaves

"""Codes that mean missing, in every export. Here every column has some."""

import pytest
import sqlglot

from sparkcart.export.dot import to_dot
from sparkcart.export.rules import NodeRules
from sparkcart.export.sql import to_sql
from sparkcart.tree.routing import LEFT, RIGHT, UNDECIDED
from sparkcart.tree.schema import Feature, Kind
from tests.export.test_rules import conditions, memberships
from tests.export.trees import stump, variety
from tests.random_trees import CODED_COLUMNS, plain_leaf, random_rows

ROWS, TREES = random_rows(0, 200, CODED_COLUMNS), variety(8, CODED_COLUMNS)
LEAVES = [[plain_leaf(tree, row) for row in ROWS.to_pylist()] for tree in TREES]
DEBT = Feature("debt", Kind.FLOAT, "double", missing_values=(-999.0,))


@pytest.mark.parametrize(
    ("dialect", "engine"),
    [("spark", "spark"), ("duckdb", "duckdb"), ("postgres", "postgresql"), ("ansi", "postgresql"), ("ansi", "sqlite")],
)
def test_sql_agrees(request, dialect, engine):
    assert request.getfixturevalue(f"in_{engine}")(ROWS, [to_sql(tree, dialect, "leaf") for tree in TREES]) == LEAVES


def test_pmml_agrees(in_pmml):
    assert [list(map(int, in_pmml(tree, ROWS)["leaf"])) for tree in TREES] == LEAVES


@pytest.mark.parametrize("tree", TREES[:4])
def test_rules_agree(in_duckdb, tree):
    translated = [sqlglot.transpile(condition, "spark", "duckdb")[0] for condition in conditions(tree)]
    assert in_duckdb(ROWS, translated) == memberships(tree, ROWS)


@pytest.mark.parametrize(
    ("missing_side", "words"),
    [
        (RIGHT, ["debt <= 40 (not -999)", "debt > 40 or missing or -999"]),
        (UNDECIDED, ["debt <= 40 (not -999)", "debt > 40 or missing or -999"]),
        (LEFT, ["debt <= 40 or missing or -999", "debt > 40"]),
    ],
)
def test_words_say_where_a_code_goes(missing_side, words):
    tree = stump(DEBT, 40.0, missing_side)
    assert [NodeRules(tree).words(node) for node in (1, 2)] == words
    assert "-999" in to_dot(tree)


def test_a_level_that_is_a_code_is_named_only_with_the_missing():
    job = Feature("job", Kind.NOMINAL, "double", (0.0, 1.0, 2.0), ("clerk", "?", "smith"), missing_values=(1.0,))
    rules = NodeRules(stump(job, ([0], [2]), LEFT))
    assert [rules.words(node) for node in (1, 2)] == ['job is clerk or missing or "?"', "job is smith"]

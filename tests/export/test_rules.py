from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pytest
import sqlglot

from sparkcart.export import rules as rules_module
from sparkcart.export.dot import to_dot
from sparkcart.export.pmml import to_pmml
from sparkcart.export.rules import NodeRules
from sparkcart.export.sql import to_sql
from sparkcart.export.words import condition_text, threshold_text
from sparkcart.report.nodes import nodes_table
from sparkcart.report.page import compact_html
from sparkcart.report.text import debug_string
from sparkcart.tree import routing as r
from sparkcart.tree.schema import Feature, Kind
from tests.export.trees import ALL_COLUMNS, shaped, staircase, stump, variety
from tests.random_trees import random_rows, random_tree

AGE = Feature("age", Kind.EXACT, "int")
CITY = Feature("city", Kind.NOMINAL, "string", tuple("abcdef"))


def memberships(tree, rows):
    """For each node, whether each row passes through it."""
    passes = np.zeros((len(tree), len(rows)), bool)
    passes[tree.leaves(rows), np.arange(len(rows))] = True
    for node in range(len(tree) - 1, 0, -1):
        passes[tree.parent[node]] |= passes[node]
    return passes.tolist()


def conditions(tree):
    return [f"({rule}) IS TRUE" for rule in map(NodeRules(tree).sql, range(len(tree)))]


def test_spark_finds_each_row_in_the_nodes_of_its_path_and_no_others(in_spark):
    rows, trees = random_rows(3, 300, ALL_COLUMNS), variety(4, splits=8)
    uncompiled = {"spark.sql.codegen.wholeStage": "false", "spark.sql.codegen.factoryMode": "NO_CODEGEN"}  # quicker
    actual = in_spark(rows, [condition for tree in trees for condition in conditions(tree)], uncompiled)
    assert actual == [passes for tree in trees for passes in memberships(tree, rows)]


@pytest.mark.parametrize("seed", range(16))
def test_rules_hold_when_splits_keep_returning_to_a_column(in_duckdb, seed):
    columns = [column for column in ALL_COLUMNS if column[0].name in ("x", "size", "flag", "zip", "day")]
    tree, rows = random_tree(seed, 20, surrogates=seed % 2, columns=columns), random_rows(seed, 1500, columns)
    translated = [sqlglot.transpile(condition, "spark", "duckdb")[0] for condition in conditions(tree)]
    assert in_duckdb(rows, translated) == memberships(tree, rows)


def test_ranges_merge():
    cuts = [(0, Decimal("40.5"), r.LEFT), (0, Decimal(20), r.RIGHT), (0, Decimal(30), r.RIGHT)]
    rules = NodeRules(shaped([1, 3, -1, -1, 5, -1, -1], [AGE], cuts))
    assert (rules.sql(0), rules.words(0)) == ("TRUE", "all rows")
    assert (rules.sql(5), rules.words(5)) == ("`age` > 20 AND `age` <= 30", "20 < age <= 30")
    assert rules.sql(6) == "(`age` > 30 AND `age` <= 40.5) OR `age` IS NULL"
    assert (rules.words(6), rules.branch(6)) == ("30 < age <= 40.5 or missing", "age > 30 or missing")


def test_only_levels_that_can_reach_a_node_are_named():
    splits = [(0, ([0, 1, 2], [3, 4, 5]), r.RIGHT), (0, ([0], [1, 2]), r.RIGHT), (0, ([3, 4], [5]), r.LEFT)]
    rules = NodeRules(shaped([1, 3, 5, -1, -1, -1, -1], [CITY], splits))
    assert [(rules.sql(node), rules.words(node)) for node in (3, 4, 5, 6)] == [
        ("`city` = 'a'", "city is a"),
        ("`city` IN ('b', 'c')", "city in {b, c}"),
        ("`city` IN ('d', 'e') OR `city` IS NULL", "city in {d, e} or missing"),
        ("`city` NOT IN ('a', 'b', 'c', 'd', 'e')", "city is f"),
    ]
    assert rules.branch(4) == "city in {b, c}"


def test_a_deep_rule_stays_short():
    tree, _ = staircase(5000)
    assert NodeRules(tree).words(len(tree) - 2) == "4998.5 < x <= 4999.5"


def test_forgetting_paths_changes_nothing(monkeypatch):
    tree = random_tree(5, surrogates=True)
    expected = conditions(tree)
    monkeypatch.setattr(rules_module, "_MAX_CACHED_BYTES", 0)
    assert conditions(tree) == expected


@pytest.mark.parametrize(
    ("kind", "dtype", "threshold", "text"),
    [
        (Kind.FLOAT, "double", (0.1 + 0.2) / 2, "0.15"),
        (Kind.FLOAT, "double", 9.780000000000001, "9.78"),
        (Kind.FLOAT, "double", (-9.77 + 9.79) / 2, "0.01"),
        (Kind.FLOAT, "double", 1234567.5, "1234567.5"),
        (Kind.FLOAT, "double", 1699999999999.5, "1699999999999.5"),
        (Kind.FLOAT, "double", 1699999999999999.5, "1699999999999999.5"),
        (Kind.FLOAT, "double", 0.9999999999995, "0.9999999999995"),
        (Kind.FLOAT, "double", 1 / 3, "0.333333333333333"),
        (Kind.FLOAT, "double", -np.inf, "-inf"),
        (Kind.FLOAT, "float", 999999.5, "999999.5"),
        (Kind.FLOAT, "float", (float(np.float32(0.1)) + 0.25) / 2, "0.175"),
        (Kind.EXACT, "bigint", Decimal("9007199254740992.50"), "9007199254740992.5"),
        (Kind.EXACT, "bigint", Decimal("1E+2"), "100"),
        (Kind.DATE, "date", date(2020, 2, 29), "2020-02-29"),
        (Kind.TIMESTAMP, "timestamp", datetime(2020, 2, 29, 1), "2020-02-29 01:00:00 UTC"),
        (Kind.TIMESTAMP, "timestamp_ntz", datetime(2020, 2, 29, 1), "2020-02-29 01:00:00"),
    ],
)
def test_thresholds_read_as_people_write_them(kind, dtype, threshold, text):
    assert threshold_text(Feature("x", kind, dtype), threshold) == text


@pytest.mark.parametrize(("dtype", "stored_as"), [("double", float), ("float", np.float32), ("double", np.float32)])
def test_a_midpoint_of_prices_reads_as_their_decimal_midpoint(dtype, stored_as):
    feature = Feature("x", Kind.FLOAT, dtype)
    for cents in range(1, 30_000, 7):
        low, high = Decimal(cents) / 100, Decimal(cents + 1 + cents % 3) / 100
        midpoint = (float(stored_as(low)) + float(stored_as(high))) / 2
        assert Decimal(threshold_text(feature, midpoint)) == (low + high) / 2


def test_people_read_a_short_threshold_and_engines_an_exact_one():
    tree = stump(Feature("x", Kind.FLOAT, "double"), 9.780000000000001)
    nodes = nodes_table(tree)
    for text in (nodes.description[1], nodes.branch[1], to_dot(tree), debug_string(tree), compact_html(tree)):
        assert "= 9.78" in text and "9.780" not in text
    for text in (nodes.rule[1], to_sql(tree), to_pmml(tree)):
        assert "9.780000000000001" in text


def test_levels_in_words():
    def words(feature, left, right):
        return condition_text(stump(feature, (left, right)).split(0).primary)

    many = replace(CITY, levels=tuple(f"c{i:02}" for i in range(40)))
    assert words(many, range(30), [39]) == "city in {c00, c01, c02, c03, c04, c05, c06, c07, ... 22 more}"
    odd = replace(CITY, levels=("", "a\nb", "missing", "x, y", "z"))
    assert words(odd, range(4), [4]) == 'city in {"", "a\\nb", "missing", "x, y"}'
    indexed = Feature("city", Kind.NOMINAL, "double", (0.0, 1.0), ("Oslo", "Rome"))
    assert words(indexed, [1], [0]) == "city is Rome"
    assert words(replace(CITY, kind=Kind.ORDINAL), range(4), [4, 5]) == "city is a to d"

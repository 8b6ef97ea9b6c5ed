"""The indentation and the comment, neither of which may change what an expression does."""

import re
from dataclasses import replace

import pyarrow as pa
import pytest

from sparkcart.export.dialects import DIALECTS
from sparkcart.export.sql import to_sql
from sparkcart.tree.routing import RIGHT
from sparkcart.tree.schema import Feature, Kind, Target
from tests.export.trees import shaped, stump
from tests.random_trees import random_tree

X = Feature("x", Kind.FLOAT, "double")
ODD_NAME = "a */ + 1 /* b /*+ -- \n\r\u2028 ${x} {y} %s :z ? $$ ; ' \" ` \\ \0 /"


def named(tree, name):
    return replace(tree, target=replace(tree.target, name=name))


def test_each_branch_has_a_line_under_its_case():
    tree = shaped([1, 3, -1, -1, -1], [X], [(0, 2.0, RIGHT), (0, 1.0, RIGHT)])
    assert to_sql(tree, output="leaf").splitlines() == [
        "CASE /* The id of the leaf in the tree for y */",
        "  WHEN `x` <= 2.0D THEN",
        "    CASE",
        "      WHEN `x` <= 1.0D THEN 3",
        "      ELSE 4",
        "    END",
        "  ELSE 2",
        "END",
    ]


def test_the_comment_says_what_the_number_is():
    tree = replace(random_tree(1), target=Target("revenu_été", "string", ("<=50K", ">50K"), positive=1))
    assert "/* The predicted class of revenu_été */" in to_sql(tree)
    assert "/* The probability that revenu_été = >50K */" in to_sql(tree, output="probability")
    assert "/* The probability that revenu_été = <=50K */" in to_sql(tree, output="probability", of="<=50K")
    assert "/* The predicted value of y */" in to_sql(stump(X, 1.0))


def test_a_comment_holds_nothing_that_a_client_would_substitute_or_split_at():
    comment = re.fullmatch(r"CASE /\* (.*) \*/", to_sql(named(stump(X, 1.0), ODD_NAME)).splitlines()[0])[1]
    assert not set(comment) & set("*${}%:?;'\"`\\\0") and "--" not in comment


@pytest.mark.parametrize(
    ("engine", "dialect"),
    [("spark", "spark"), ("duckdb", "duckdb"), ("postgresql", "postgresql"), ("sqlite", "ansi")],
)
def test_the_expression_can_touch_operators_and_lose_its_line_breaks(request, engine, dialect):
    trees = [named(tree, ODD_NAME) for tree in (stump(X, 1.5), random_tree(0, 0, ()))]
    texts = [to_sql(tree, dialect, "leaf") for tree in trees]
    expressions = [f"2*{text}*3+1" for text in texts] + [" ".join(text.split()) for text in texts]
    run = request.getfixturevalue(f"in_{engine}")
    assert run(pa.table({"x": [1.0, 2.0]}), expressions) == [[7, 13], [1, 1], [1, 2], [0, 0]]


def test_layout_never_takes_a_tree_past_an_engines_limit(monkeypatch):
    tree = random_tree(1)
    compact = to_sql(tree, "bigquery", compact=True)
    monkeypatch.setattr(DIALECTS["bigquery"], "max_characters", len(compact))
    assert to_sql(tree, "bigquery") == compact

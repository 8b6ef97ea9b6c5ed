import pickle
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from sparkcart.report import nodes as nodes_module
from sparkcart.report.nodes import nodes_table, path_table
from sparkcart.tree import routing as r
from sparkcart.tree.fitted import Fitted, PruningPath, Summary
from sparkcart.tree.schema import Feature, Kind
from tests.export.trees import many_levels, stump, variety
from tests.random_trees import random_tree


@pytest.mark.parametrize("tree", variety(4))
def test_the_table_describes_the_tree(tree):
    nodes = nodes_table(tree)
    inner, leaves = nodes[nodes.left.notna()], nodes[nodes.left.isna()]
    assert list(nodes.id) == list(range(len(tree)))
    assert (nodes.rule[0], pd.isna(nodes.parent[0])) == ("TRUE", True)
    assert list(nodes.prediction) == list(tree.predictions)
    for node in inner.to_dict("records"):
        children = nodes.loc[[node["left"], node["right"]]]
        assert list(children.parent) == [node["id"]] * 2
        assert list(children.depth) == [node["depth"] + 1] * 2
        assert children["count"].sum() == node["count"]
        assert node["feature"] == tree.split(node["id"]).primary.feature.name
        assert node["improvement"] == pytest.approx(node["gain"] * node["count"] / nodes["count"][0])
    assert leaves[["right", "feature", "threshold", "gain", "improvement", "missingGoes"]].isna().all(axis=None)


def test_thresholds_are_floats_or_dates():
    numbers = nodes_table(stump(Feature("n", Kind.EXACT, "int"), Decimal("23.5"), r.LEFT))
    assert (numbers.threshold.dtype, numbers.threshold[0], numbers.missingGoes[0]) == (float, 23.5, "left")
    assert nodes_table(stump(Feature("d", Kind.DATE, "date"), date(2020, 2, 29))).threshold[0] == date(2020, 2, 29)


def test_huge_rules_are_all_there_in_little_memory(monkeypatch):
    monkeypatch.setattr(nodes_module, "_MAX_EAGER_CHARACTERS", 1_000_000)
    nodes = nodes_table(many_levels(50_000, 1000)[0])
    assert nodes.memory_usage(deep=True).sum() < 2_000_000
    assert nodes.rule.iloc[-1].count("'level ") == 25_000
    assert "... 24,992 more" in nodes.description.iloc[-1]


def test_text_written_on_demand_acts_like_ordinary_text(monkeypatch):
    tree = random_tree(2)
    eager = nodes_table(tree)
    monkeypatch.setattr(nodes_module, "_MAX_EAGER_NODES", 0)
    lazy = nodes_table(tree)
    assert lazy.rule.dtype != eager.rule.dtype
    uses = [
        lambda nodes: list(nodes[nodes.isLeaf].sort_values("count").rule),
        lambda nodes: nodes[["id", "rule"]].to_dict("records"),
        lambda nodes: list(nodes.rule.str.contains("NULL")),
        lambda nodes: list(nodes.rule.str.len()),
        lambda nodes: list(nodes.rule == "TRUE"),
        lambda nodes: list(nodes.rule != "TRUE"),
        lambda nodes: list("WHEN " + nodes.rule + " THEN"),
        lambda nodes: list(nodes.rule.reindex([1, -5]).isna()),
        lambda nodes: list(nodes.rule.where(nodes.isLeaf, "inner")),
        lambda nodes: list(pd.concat([nodes.rule, nodes.description])),
        lambda nodes: list(pd.DataFrame({"id": [3, 1]}).merge(nodes).rule),
        lambda nodes: nodes.groupby("branch")["count"].sum().to_dict(),
        lambda nodes: nodes.branch.value_counts().to_dict(),
        lambda nodes: nodes.to_csv(),
        lambda nodes: nodes[["id", "rule"]].to_json(),
        lambda nodes: nodes[["id", "rule"]].to_string(),
        lambda nodes: list(pickle.loads(pickle.dumps(nodes)).rule),
        lambda nodes: list(pa.Table.from_pandas(nodes[["rule"]]).to_pandas().rule),
    ]
    for use in uses:
        assert use(lazy) == use(eager)


def test_the_path_marks_the_chosen_subtree():
    path = PruningPath(*np.array([[0, 0.1, 0.3], [5, 3, 1], [0.1, 0.3, 0.9], [0.5, 0.4, 0.9], [0.01, 0.02, 0.03]]))
    table = path_table(Fitted(random_tree(0), 0.2, path, Summary(10)))
    assert list(table) == ["alpha", "leaves", "risk", "validationRisk", "standardError", "chosen"]
    assert list(table.iloc[1]) == [0.1, 3, 0.3, 0.4, 0.02, True]
    assert table.chosen.sum() == 1

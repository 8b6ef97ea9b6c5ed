import shutil
from dataclasses import replace

import graphviz
import pytest
from lxml import etree

from sparkcart.errors import SparkCartError
from sparkcart.export.dot import to_dot
from sparkcart.export.rules import NodeRules
from sparkcart.export.words import prediction_text
from tests.export.trees import variety
from tests.random_trees import random_tree

pytestmark = pytest.mark.skipif(
    not shutil.which("dot"), reason="needs Graphviz's dot program on PATH, to draw the exported source"
)


def drawn(source):
    """The lines of text that Graphviz draws for each node and edge."""
    svg = etree.fromstring(graphviz.Source(source).pipe("svg"))
    groups = [group for group in svg.iterfind(".//{*}g") if group.get("class") in ("node", "edge")]
    return {group.findtext("{*}title"): [text.text for text in group.iterfind("{*}text")] for group in groups}


def without_spaces(text):
    return "".join("".join(text).split())


@pytest.mark.parametrize("tree", variety(6))
def test_graphviz_draws_every_node_and_branch_as_written(tree):
    actual, rules = drawn(to_dot(tree)), NodeRules(tree)
    assert len(actual) == 2 * len(tree) - 1
    for node in range(len(tree)):
        assert actual[str(node)][0] == f"predict {prediction_text(tree, node)}"
        if node:
            assert without_spaces(actual[f"{tree.parent[node]}->{node}"]) == without_spaces(rules.branch(node))


@pytest.mark.parametrize("name", ["<b>x</b>", "&lt;", "\\N", 'a\\"b', "ends\\", '"]; evil [label="'])
def test_names_stay_text(name):
    tree = random_tree(0, 0, classes=(name,))
    source = to_dot(replace(tree, target=replace(tree.target, name=name)))
    assert drawn(source)["0"][:2] == [f"predict {name}", f"{name}: 100%"]
    assert etree.fromstring(graphviz.Source(source).pipe("svg")).findtext("{*}g/{*}text") == name


def test_depth_limits_the_drawing():
    tree = random_tree(1)
    actual = drawn(to_dot(tree, depth=1))
    assert set(actual) == {"0", "1", "2", "0->1", "0->2"}
    assert [actual[str(node)][-1] == "splits further" for node in (1, 2)] == list(~tree.is_leaf[1:3])
    with pytest.raises(SparkCartError, match="whole number"):
        to_dot(tree, depth=-1)

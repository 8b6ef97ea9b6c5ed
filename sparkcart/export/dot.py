"""Draws a tree: its nodes and branches as source for Graphviz."""

import textwrap

import graphviz
import numpy as np

from sparkcart.errors import SparkCartError
from sparkcart.export.rules import NodeRules
from sparkcart.export.words import counted, name_text, number_text, prediction_text, rate_words
from sparkcart.tree.tree import Tree

_COLOURS = ((86, 160, 220), (240, 150, 50), (80, 185, 140), (215, 125, 170), (225, 205, 70), (160, 140, 220))
_FONT = "Helvetica"
_MAX_CLASSES = 3  # named in one box
_LINE_WIDTH = 28
_MAX_LINES = 6  # for one piece of text


def to_dot(tree: Tree, depth: int | None = None) -> str:
    """Boxes give each node's rows and prediction, and edges the way to it. Nodes past `depth` are left out."""
    if depth is not None and (not isinstance(depth, int | np.integer) or depth < 0):
        raise SparkCartError(f"The depth to draw is {depth!r}, but must be a whole number of 0 or more, or None.")
    graph = graphviz.Digraph("tree")
    title = rate_words(tree) if tree.is_poisson else tree.target.name
    graph.attr("graph", label=_label(name_text(title)), labelloc="t", ordering="out", fontname=_FONT)
    graph.attr("node", shape="box", style="filled,rounded", color="gray45", fontname=_FONT, fontsize="11")
    graph.attr("edge", color="gray45", arrowsize="0.6", fontname=_FONT, fontsize="10")

    rules, fills = NodeRules(tree), _fills(tree)
    drawn_nodes = len(tree) if depth is None else int((tree.depths <= depth).sum())
    for node in range(drawn_nodes):
        rows = counted(tree.count[node], "row")
        lines = [f"predict {prediction_text(tree, node)}", *_details(tree, node), f"node {node}, {rows}"]
        style = None
        if tree.is_leaf[node]:
            style = "filled"
        elif tree.depths[node] == depth:
            style = "filled,rounded,dashed"
            lines.append("splits further")
        graph.node(str(node), label=_label(*lines), fillcolor=fills[node], style=style)
        if node:
            graph.edge(str(tree.parent[node]), str(node), label=_label(rules.branch(node), margin=" "))
    return graph.source


def _details(tree: Tree, node: int) -> list[str]:
    if tree.is_poisson:
        return [f"exposure {number_text(tree.weight[node])}"]
    if tree.target.is_regression:
        return [f"sd {number_text(max(tree.variance[node], 0.0) ** 0.5)}"]
    shares = tree.value[node].tolist()
    shown = sorted(sorted(range(len(shares)), key=shares.__getitem__, reverse=True)[:_MAX_CLASSES])
    return [f"{name_text(tree.target.class_name(at))}: {100 * shares[at]:.3g}%" for at in shown if shares[at]]


def _fills(tree: Tree) -> list[str]:
    """The predicted class gives the hue, and its lead the depth of colour; in a regression, the mean does."""
    if tree.value.shape[1] == 1:
        strength = (tree.value[:, 0] - tree.value.min()) / (np.ptp(tree.value) or 1)
    else:
        strength = np.diff(np.sort(tree.value, axis=1)[:, -2:])[:, 0]
    hues = np.array(_COLOURS)[tree.label % len(_COLOURS)]
    colours = (255 + (hues - 255) * (0.1 + 0.8 * strength[:, None])).astype(np.uint8)
    return ["#" + colour.tobytes().hex() for colour in colours]


def _label(*texts: str, margin: str = "") -> str:
    """The texts, wrapped into lines, as a label that Graphviz draws just as it is written."""
    lines = []
    for text in texts:
        is_short = len(text) <= _LINE_WIDTH
        lines += [text] if is_short else textwrap.wrap(text, _LINE_WIDTH, max_lines=_MAX_LINES, break_on_hyphens=False)
    # Graphviz reads entities such as &lt; even in a plain label.
    escaped = [margin + graphviz.escape(line.replace("&", "&amp;")) + margin for line in lines]
    return graphviz.nohtml("\\n".join(escaped))

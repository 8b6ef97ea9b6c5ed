"""The HTML report and the compact form that notebooks show: this gathers what `templates/` then lays out."""

import heapq
from functools import cache
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from sparkcart.export.rules import NodeRules
from sparkcart.report.charts import gains_chart, pruning_chart
from sparkcart.report.evaluation import evaluate_tree, figure
from sparkcart.report.gains import gains_table
from sparkcart.report.statistics import GroupStatistics, lacks_training_weights
from sparkcart.tree.fitted import Fitted
from sparkcart.tree.tree import Tree

_FIRST_SPLITS, _FIRST_DEPTH = 11, 4  # what is unfolded at first fits one screen
_COMPACT_SPLITS = 100
_LEAST_BAR_SHARE = 0.005
_PALETTE = ("#3b76af", "#e8833a", "#4f9d69", "#c8504f", "#8d6cb8", "#8c6249", "#d783b9", "#b5b034", "#3fb0c0")
_POSITIVE, _NEGATIVE = _PALETTE[1], "#9db9d5"


def report_html(
    fitted: Fitted, tree: Tree, training: GroupStatistics, evaluated: GroupStatistics | None, given_priors: bool
) -> str:
    """The whole page. `evaluated` is from the table that the report was asked about, if any."""
    lacks_weights = evaluated is not None and lacks_training_weights(evaluated, training)
    samples = {} if lacks_weights else {"Training": training}
    if evaluated is not None:
        samples["Evaluated"] = evaluated
    main_title = "Training" if evaluated is None else "Evaluated"

    rules = NodeRules(tree)
    evaluations = {title: evaluate_tree(sample, tree, given_priors) for title, sample in samples.items()}
    gains = {title: gains_table(sample, training, tree, rules) for title, sample in samples.items()}
    outcome = tree.target.name
    if not tree.target.is_regression:
        outcome += f" = {evaluations[main_title].positiveClass}"
    ranked = [column for column in np.argsort(-tree.importances, kind="stable") if tree.importances[column] > 0]
    nodes = _drawn_nodes(tree, rules, np.arange(len(tree)))
    nodes["open"] = _largest_splits(tree, _FIRST_SPLITS, _FIRST_DEPTH)
    return _render(
        "page.html",
        tree,
        nodes=nodes,
        summary=fitted.summary,
        alpha=fitted.alpha,
        grown_leaves=int(fitted.grown.is_leaf.sum()),
        outcome=outcome,
        bar_range=_bar_range(tree),
        evaluation=evaluations[main_title],
        training_figures=evaluations["Training"].figures() if len(samples) > 1 else {},
        has_table=evaluated is not None,
        lacks_weights=lacks_weights,
        gains=gains[main_title],
        gains_chart=gains_chart(gains, outcome),
        pruning_chart=pruning_chart(fitted),
        importances=[(tree.features[column].name, tree.importances[column]) for column in ranked],
    )


def compact_html(tree: Tree, ids: np.ndarray | None = None) -> str:
    """The tree's largest splits as a fragment that folds without a script, since notebooks may strip those."""
    splits = set(_largest_splits(tree, _COMPACT_SPLITS, _COMPACT_SPLITS))
    unfolded = splits
    if len(splits) > 2 * _FIRST_SPLITS:
        unfolded = set(_largest_splits(tree, _FIRST_SPLITS, _FIRST_DEPTH))

    steps: list[int | None] = []  # nodes depth-first; None closes a split
    pending: list[int | None] = [0]
    while pending:
        node = pending.pop()
        steps.append(node)
        if node is not None and node in splits:
            pending += [None, int(tree.left[node]) + 1, int(tree.left[node])]
    shown = [node for node in steps if node is not None]
    return _render(
        "compact.html",
        tree,
        ids=range(len(tree)) if ids is None else ids,  # the builder has ids of its own
        steps=steps,
        splits=splits,
        unfolded=unfolded,
        places={node: place for place, node in enumerate(shown)},
        nodes=_drawn_nodes(tree, NodeRules(tree), np.array(shown)),
    )


def _render(template: str, tree: Tree, **context: Any) -> str:
    target = tree.target
    trained = np.flatnonzero(tree.totals[0] > 0).tolist() if target.classes else []
    names = [target.class_name(position) for position in range(len(target.classes))]
    page = _environment().get_template(template)
    return page.render(tree=tree, target=target, trained=trained, names=names, colours=_colours(tree), **context)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("sparkcart.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(figure=figure, percent=_percent, whole="{:,.0f}".format)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment


def _percent(share: float | None) -> str:
    if share is None or np.isnan(share):
        return "n/a"
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def _colours(tree: Tree) -> list[str]:
    """One for each class, or the one of a regression's bars."""
    trained = tree.totals[0] > 0
    if tree.target.is_regression:
        return [_PALETTE[0]]
    if trained.sum() <= 2:
        return [_POSITIVE if position == tree.target.positive else _NEGATIVE for position in range(len(trained))]
    ranks = np.maximum(trained.cumsum() - 1, 0).tolist()
    if trained.sum() <= len(_PALETTE):
        return [_PALETTE[rank] for rank in ranks]
    # The golden angle keeps neighbours apart however many there are.
    return [f"hsl({(210 + rank * 137.5) % 360:.0f},48%,{(46, 60, 72)[rank % 3]}%)" for rank in ranks]


def _largest_splits(tree: Tree, max_splits: int, max_depth: int) -> list[int]:
    """The inner nodes with the most rows, above `max_depth`. Each one's ancestors are among them."""
    splits: list[int] = []
    candidates = [(0, 0)]
    while candidates and len(splits) < max_splits:
        _, node = heapq.heappop(candidates)
        if not tree.is_leaf[node] and tree.depths[node] < max_depth:
            splits.append(node)
            for child in (int(tree.left[node]), int(tree.left[node]) + 1):
                heapq.heappush(candidates, (-tree.count[child], child))
    return splits


def _bar_range(tree: Tree) -> tuple[float, float]:
    """The predictions at a bar's two ends. The outer 1 % of the rows lie beyond, lest they flatten every other bar."""
    leaves = np.flatnonzero(tree.is_leaf)
    leaves = leaves[np.argsort(tree.value[leaves, 0])]
    reached = tree.weight[leaves].cumsum()
    low, high = tree.value[leaves[np.searchsorted(reached, reached[-1] * np.array([0.01, 0.99]))], 0]
    return (min(low, 0), high) if low < high else (min(tree.value.min(), 0), tree.value.max())


def _drawn_nodes(tree: Tree, rules: NodeRules, nodes: np.ndarray) -> dict[str, list]:
    """What is drawn of these nodes. A bar is a list of (colour, share); a regression's has one entry."""
    target, value = tree.target, tree.value[nodes]
    if target.is_regression:
        predictions = [figure(mean) for mean in value[:, 0].tolist()]
        low, high = _bar_range(tree)
        value = np.clip((value - low) / ((high - low) or 1), 0, 1)
    else:
        labels = tree.label[nodes]
        shares = value[np.arange(len(nodes)), labels].tolist()
        predictions = [f"{target.class_name(label)} ({share:.0%})" for label, share in zip(labels.tolist(), shares)]
    bars: list[list] = [[] for _ in nodes]
    places, colours = np.nonzero(value >= _LEAST_BAR_SHARE)
    for place, colour, share in zip(places.tolist(), colours.tolist(), value[places, colours].round(3).tolist()):
        bars[place].append((colour, share))
    return {
        "left": tree.left[nodes].tolist(),
        "rows": tree.count[nodes].tolist(),
        "branch": list(map(rules.branch, nodes.tolist())),
        "prediction": predictions,
        "bar": bars,
    }

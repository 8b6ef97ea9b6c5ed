"""From a grown draft to a Tree: thresholds, tallies, values and each node's place on the pruning path."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from sparkcart.errors import SparkCartError
from sparkcart.learn.growth.draft import Draft
from sparkcart.learn.growth.levels import tally
from sparkcart.learn.search import descriptions as d
from sparkcart.learn.search.rules import LSD, Rules
from sparkcart.learn.table.packed import Packed
from sparkcart.learn.table.thresholds import Scale
from sparkcart.learn.values import labels, losses, node_values, plain_values
from sparkcart.limits import MAX_NODE_VALUES
from sparkcart.tree.pruning import collapse_alphas
from sparkcart.tree.routing import CUT, ORDINAL_CUT, SURROGATE, Router
from sparkcart.tree.schema import Kind
from sparkcart.tree.tree import Tree


@dataclass(frozen=True)
class Tallied:
    """A breadth-first draft with the descriptions of every node's growing rows and held rows."""

    packed: Packed
    rules: Rules
    draft: Draft
    growing: np.ndarray
    held: np.ndarray
    loss: str

    @cached_property
    def router(self) -> Router:
        return self.draft.router()

    @cached_property
    def risk(self) -> np.ndarray:
        outcome = self.packed.outcome
        found = losses(outcome, self.loss, plain_values(outcome, self.growing), self.growing)
        return found[:, 1] / found[0, 0]

    @cached_property
    def alpha(self) -> np.ndarray:
        return collapse_alphas(self.router.left, self.risk, self.draft.nodes["fixed"])

    def cut_to(self, depth: int, loss: str) -> "Tallied":
        """What a fit with this maxDepth and pruningLoss would have grown."""
        nodes = self.draft.nodes
        splits = (nodes["depth"] < depth) | nodes["fixed"]
        if splits[nodes["left"] >= 0].all():
            return self if loss == self.loss else replace(self, loss=loss)
        draft, kept = self.draft.in_order(splits)
        return Tallied(self.packed, self.rules, draft, self.growing[kept], self.held[kept], loss)

    def values(self, described: np.ndarray, shrinkage: float) -> np.ndarray:
        return node_values(self.packed.outcome, self.router, self.rules.direction, described, shrinkage)

    def tree(self, impurity: str, shrinkage: float) -> Tree:
        """Its counts and values come from all rows, and its gains and risks from the growing rows."""
        outcome, squared = self.packed.outcome, self.packed.outcome.scale**2
        regression = self.rules.criterion == LSD
        held = d.recentred(self.held, self.growing[:, d.CENTRE]) if regression else self.held
        described = d.merged([self.growing, held])
        values = self.values(described, shrinkage)
        totals, value = np.zeros((2, len(values), max(len(outcome.target.classes), 1)))
        totals[:, outcome.present] = described[:, [d.CASE_WEIGHT]] if regression else described[:, d.SUMS :]
        value[:, outcome.present] = values * outcome.scale
        weight = totals[:, outcome.present] @ outcome.growing_factors

        conditions, scales = self.router.conditions.copy(), self.packed.columns.scales
        thresholds = thresholds_of(conditions, scales, self.router.first[list(self.draft.given_thresholds)])
        for node, threshold in self.draft.given_thresholds.items():
            thresholds[self.router.first[node]] = threshold
        is_ordinal = np.array([scale.feature.kind is Kind.ORDINAL for scale in scales])
        conditions["form"][(conditions["form"] == CUT) & is_ordinal[conditions["column"]]] = ORDINAL_CUT
        conditions["strength"][conditions["role"] != SURROGATE] *= squared
        conditions["cut"] = conditions["above"] = 0
        return Tree(
            features=self.packed.columns.features,
            target=outcome.target,
            impurity="lsd" if regression else impurity,
            conditions=conditions,
            thresholds=thresholds,
            levels=self.router.levels,
            left=self.router.left,
            default_side=self.router.default_side,
            count=described[:, d.ROWS].astype(np.int64),
            totals=totals,
            value=value,
            label=outcome.present[labels(outcome, values)],
            variance=d.variances(described) * squared if regression else np.zeros(len(values)),
            share=weight / weight[0],
            risk=self.risk * squared,
            alpha=self.alpha * squared,
        )


def tallied(packed: Packed, rules: Rules, grown: Draft, held: int, loss: str) -> Tallied:
    draft, _ = grown.in_order()
    if len(draft) * max(len(packed.outcome.target.classes), 1) > MAX_NODE_VALUES:
        raise SparkCartError(
            f"The tree's {len(draft):,} nodes times its classes pass the limit of {MAX_NODE_VALUES:,}. "
            "Raise minInstancesPerNode or lower maxDepth."
        )
    # Held rows may lie between a cut's two values, and must go the way that the threshold will send them.
    routed, _ = draft.in_order()
    tree = routed.router()
    conditions, given = tree.conditions, tree.first[list(routed.given_thresholds)]
    for scale, here in _cuts_by_column(conditions, packed.columns.scales, given):
        conditions["cut"][here] = scale.cuts(conditions["cut"][here], conditions["above"][here])
    growing, held_rows = (
        d.summed_up(rules, draft.nodes["left"], rows) for rows in tally(packed.table, rules, routed, held)
    )
    return Tallied(packed, rules, draft, growing, held_rows, loss)


def thresholds_of(conditions: np.ndarray, scales: list[Scale], given: ArrayLike) -> np.ndarray:
    """None for a condition that is no cut, or whose position is among those `given` by hand."""
    thresholds = np.full(len(conditions), None, object)
    for scale, here in _cuts_by_column(conditions, scales, given):
        thresholds[here] = scale.thresholds(conditions["cut"][here], conditions["above"][here])
    return thresholds


def _cuts_by_column(conditions: np.ndarray, scales: list[Scale], given: ArrayLike) -> list[tuple[Scale, np.ndarray]]:
    found = conditions["form"] == CUT
    found[np.asarray(given, np.int64)] = False
    cuts = np.flatnonzero(found)
    cuts = cuts[np.argsort(conditions["column"][cuts], kind="stable")]
    columns, firsts = np.unique(conditions["column"][cuts], return_index=True)
    return [(scales[column], here) for column, here in zip(columns, np.split(cuts, firsts[1:]))]

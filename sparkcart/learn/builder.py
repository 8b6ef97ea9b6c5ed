"""A tree built by hand on a packed table. A node keeps its id through every later step."""

from typing import Any

import numpy as np

from sparkcart.errors import SparkCartError
from sparkcart.learn.assembly import Tallied, tallied, thresholds_of
from sparkcart.learn.by_hand import given_split, split_as_chosen, split_as_given
from sparkcart.learn.directives import SIDES, replayed, written
from sparkcart.learn.growth.draft import Draft
from sparkcart.learn.growth.levels import NO_FOLD, grow
from sparkcart.learn.growth.splitting import Choice, choice_of, listed
from sparkcart.learn.search import descriptions as d
from sparkcart.learn.search.exact import Found, search_splits
from sparkcart.learn.search.rules import ABOVE, BELOW, COUNT, FIRST, WEIGHT
from sparkcart.learn.selection import selected
from sparkcart.learn.table.packed import Packed
from sparkcart.names import input_position
from sparkcart.settings import Settings
from sparkcart.tree.fitted import Fitted
from sparkcart.tree.routing import LEFT, LEVEL_SET, PRIMARY
from sparkcart.tree.schema import Kind


def builder_settings(settings: Settings) -> Settings:
    """The builder sees every row and every cut, and prunes nothing."""
    if settings.max_bins:
        raise SparkCartError("interactive() lists exact splits, so it cannot use maxBins. Unset it.")
    shrinkage = 0.0 if settings.shrinkage == "auto" else settings.shrinkage
    unvalidated = {"pruning": "none", "ccp_alpha": None, "shrinkage": shrinkage}
    return settings.model_copy(
        update=unvalidated | dict.fromkeys(["fold_col", "group_col", "validation_indicator_col"])
    )


class HandBuilder:
    def __init__(self, packed: Packed, settings: Settings) -> None:
        self._packed, self._settings, self._rules = packed, settings, packed.rules(settings)
        self._history = [replayed(packed, self._rules, settings)]
        self._searched: dict[tuple[int, bool], Found] = {}
        self._tallied: tuple[Draft, Tallied] | None = None

    @property
    def _draft(self) -> Draft:
        return self._history[-1]

    def ids(self) -> np.ndarray:
        """The builder's id of each node of `fitted`."""
        return self._draft.in_order()[1]

    def candidates(self, node: int) -> list[dict[str, Any]]:
        """Each column's best split within the size limits, best first."""
        found, rules, features = self._search(self._node(node), True), self._rules, self._packed.columns.features
        conditions = listed(found.board, found.board.ranking(len(features)), PRIMARY)
        thresholds = thresholds_of(conditions, self._packed.columns.scales, [])
        rows = []
        for condition, threshold in zip(conditions, thresholds):
            feature = features[condition["column"]]
            sides = choice_of(rules, found, np.array([condition["column"]])).sides[0]
            entries = found.levels[condition["start"] : condition["stop"]].tolist()
            rows.append(
                {
                    "feature": feature.name,
                    "threshold": feature.level_name(threshold)
                    if feature.kind is Kind.ORDINAL and threshold is not None
                    else threshold,
                    "gain": condition["strength"] * self._packed.outcome.scale**2,
                    "levels": [feature.level_name(e >> 1) for e in entries if e & 1 == LEFT]
                    if condition["form"] == LEVEL_SET
                    else None,
                    "missing": {side: name for name, side in SIDES.items()}[condition["missing_side"]],
                    "leftCount": int(sides[0, COUNT]),
                    "rightCount": int(sides[1, COUNT]),
                    **self._rates(sides, found.described[0, d.CENTRE]),
                }
            )
        return rows

    def split(
        self, node: int, feature: str | None, threshold: Any, levels: list | None, missing: str | None
    ) -> tuple[int, int]:
        node, columns = self._node(node), self._packed.columns
        if self._draft.nodes["left"][node] >= 0:
            raise SparkCartError(f"Node {node} is split already. Collapse it first.")
        if missing not in SIDES:
            raise SparkCartError(f"missing is {missing!r}, but must be 'left', 'right' or None.")
        column = None if feature is None else input_position(feature, (f.name for f in columns.features), "feature")
        draft = self._draft.copy()
        try:
            if threshold is None and levels is None and missing is None:
                children = split_as_chosen(self._packed.table, self._rules, draft, node, self._best(node, column))
            elif column is None:
                raise SparkCartError("A threshold or levels need a feature.")
            else:
                given = given_split(column, columns.scales[column], threshold, levels, None, SIDES[missing])
                children = split_as_given(self._packed.table, self._rules, draft, node, given)
        except SparkCartError as error:
            raise SparkCartError(f"Node {node} cannot be split that way. {error}") from None
        self._history.append(draft)
        return int(children[0]), int(children[1])

    def grow(self, node: int, levels: int | None) -> None:
        """Grows every leaf at or below the node, to this many levels below it, or to maxDepth."""
        node, draft = self._node(node), self._draft.copy()
        if levels is not None and (not isinstance(levels, int | np.integer) or levels < 1):
            raise SparkCartError(f"levels is {levels!r}, but must be a whole number of 1 or more, or None.")
        below = draft.in_order(start=node)[1]
        depth = self._settings.max_depth if levels is None else int(draft.nodes["depth"][node]) + levels
        grow(self._packed.table, self._rules, draft, below[draft.nodes["left"][below] < 0], depth)
        self._history.append(draft)

    def collapse(self, node: int) -> None:
        node, draft = self._node(node), self._draft.copy()
        draft.collapse(node)
        self._history.append(draft)

    def undo(self) -> None:
        if len(self._history) == 1:
            raise SparkCartError("There is no step to undo.")
        self._history.pop()
        # The undone nodes' ids will be given out again.
        self._searched = {key: found for key, found in self._searched.items() if key[0] < len(self._draft)}

    def fitted(self) -> Fitted:
        return selected(self._tally(), [], self._settings)

    def directives(self) -> dict[str, Any]:
        return written(self.fitted().tree, self._tally().draft.nodes["fixed"], self.ids())

    def _tally(self) -> Tallied:
        if self._tallied is None or self._tallied[0] is not self._draft:
            self._tallied = (
                self._draft,
                tallied(self._packed, self._rules, self._draft, NO_FOLD, self._settings.pruning_loss),
            )
        return self._tallied[1]

    def _node(self, node: Any) -> int:
        if isinstance(node, bool) or not isinstance(node, int | float | np.number) or node not in self.ids():
            raise SparkCartError(f"The tree has no node {node!r}. nodes() lists those it has.")
        return int(node)

    def _search(self, node: int, limited: bool) -> Found:
        if (node, limited) not in self._searched:
            draft, ids = self._draft.copy(), np.array([node])
            draft.collapse(node)
            rules = self._rules._replace(sampled_cuts=0, min_gain=0.0) if limited else self._rules.without_limits()
            source = self._packed.table.at(rules, draft, ids, NO_FOLD)
            spans = source.bins.full_spans(1)
            self._searched[node, limited] = search_splits(source, rules, 0, draft.nodes[ids], spans, len(rules.levels))
        return self._searched[node, limited]

    def _best(self, node: int, column: int | None) -> Choice:
        """The split that `candidates` lists; failing that, the best one that ignores the size limits."""
        for limited in (True, False):
            found = self._search(node, limited)
            ranked = [c for c in found.board.ranking(len(self._rules.levels))[0] if c >= 0 and column in (None, c)]
            if ranked:
                return choice_of(self._rules, found, np.array(ranked[:1]))
        raise SparkCartError("No such split gains anything there. To force one, give a threshold or levels.")

    def _rates(self, sides: np.ndarray, centre: float) -> dict[str, float]:
        """The children's means, or their probabilities of the positive class."""
        outcome = self._packed.outcome
        if outcome.target.is_regression:
            means = (centre + (sides[:, ABOVE] + sides[:, BELOW]) / sides[:, WEIGHT]) * outcome.scale
            return {"leftMean": means[0], "rightMean": means[1]}
        weights = sides[:, FIRST:] * (outcome.prior_factors / outcome.growing_factors)
        rates = weights[:, outcome.positive] / weights.sum(axis=1)
        return {"leftRate": rates[0], "rightRate": rates[1]}

"""Breadth-first growth, written once for a table in memory and a table on executors.

Each round finds the splits of all open nodes, as many at a time as the budget allows. A table on executors hands off
the nodes that fit one task, and each is finished there by calling `grow` again on its rows. A level that needs many
rounds has its rows divided first, so that each round reads only its own share.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Protocol

import numpy as np

from sparkcart.learn.growth.draft import Draft, Splits, joined_splits
from sparkcart.learn.growth.splitting import best_splits
from sparkcart.learn.search import descriptions as d
from sparkcart.learn.search.exact import Source, batches, search_splits
from sparkcart.learn.search.rules import Rules
from sparkcart.tree.routing import Router

NO_FOLD = -1  # as `held`, which otherwise names the fold whose rows are left out of growing


class Frontier(Source, Protocol):
    def descend(self, draft: Draft, splits: Splits, wanted: np.ndarray, ids: np.ndarray) -> "Frontier":
        """The source for the children that are `wanted`, (nodes, 2), whose ids in the draft are `ids`."""

    def divided(self, rules: Rules, draft: Draft, runs: list[slice]) -> Iterator[tuple[slice, "Frontier"]] | None:
        """Groups of the `runs` of nodes, each with a source of its rows alone; None where that would not save time."""


class HandOff(Protocol):
    def takes(self, nodes: np.ndarray, max_depth: int) -> np.ndarray:
        """Which of these open nodes `finish` should grow."""

    def finish(self, rules: Rules, draft: Draft, ids: np.ndarray, max_depth: int, held: int) -> None: ...


class Table(Protocol):
    @property
    def hand_off(self) -> HandOff | None: ...

    def at(self, rules: Rules, draft: Draft, ids: np.ndarray, held: int) -> Frontier:
        """The rows of these leaves."""

    def describe(self, rules: Rules, tree: Router, ids: np.ndarray, held: int, centres: np.ndarray) -> np.ndarray:
        """(2, len(ids), ...): these leaves' growing rows, and their held rows."""


def grow(
    table: Table,
    rules: Rules,
    draft: Draft,
    ids: np.ndarray,
    max_depth: int,
    held: int = NO_FOLD,
    spread: Callable[..., Iterable[Splits]] = map,
) -> None:
    """Grows the draft from the leaves `ids`. `spread` maps over a level's batches of nodes, perhaps in threads."""
    handed: list[int] = []

    def staying(candidates: np.ndarray) -> np.ndarray:
        nodes = draft.nodes[candidates]
        is_open = (nodes["depth"] < max_depth) & (nodes["rows"] >= max(rules.min_split, 2 * rules.min_leaf))
        if table.hand_off:
            leaving = np.flatnonzero(is_open)[table.hand_off.takes(nodes[is_open], max_depth)]
            handed.extend(candidates[leaving].tolist())
            is_open[leaving] = False
        return is_open

    def grow_levels(source: Frontier, ids: np.ndarray) -> None:
        spans = source.bins.full_spans(len(ids))
        while True:
            runs = batches(source, rules)
            parts = source.divided(rules, draft, runs)
            if parts is not None:
                break
            splits = joined_splits(list(spread(partial(_split, source, rules, draft.nodes[ids], spans), runs)))
            children = draft.add(ids, splits)
            stay = staying(children)
            if not stay.any():
                return
            wanted = np.zeros((len(ids), 2), bool)
            wanted[splits.made] = stay.reshape(-1, 2)
            ids, spans = children[stay], spans[np.nonzero(wanted)[0]]
            source = source.descend(draft, splits, wanted, ids)
        for part, smaller in parts:
            grow_levels(smaller, ids[part])

    ids = ids[staying(ids)]
    if len(ids):
        grow_levels(table.at(rules, draft, ids, held), ids)
    if table.hand_off and handed:
        table.hand_off.finish(rules, draft, np.array(handed), max_depth, held)


def _split(source: Source, rules: Rules, nodes: np.ndarray, spans: np.ndarray, part: slice) -> Splits:
    found = search_splits(source, rules, part.start, nodes[part], spans[part], 1 + rules.runner_ups)
    return best_splits(source, rules, part.start, nodes[part], spans[part], found)


def tally(table: Table, rules: Rules, draft: Draft, held: int = NO_FOLD) -> tuple[np.ndarray, np.ndarray]:
    """Each leaf's descriptions of its growing rows and of its held rows, about the same centre."""
    tree, ids = draft.router(), draft.leaves()
    found = np.stack([d.blank(rules, draft.nodes["centre"])] * 2)
    found[:, ids] = d.settled(
        rules, draft.nodes["centre"][ids], lambda at: (*table.describe(rules, tree, ids, held, at),)
    )
    return found[0], found[1]

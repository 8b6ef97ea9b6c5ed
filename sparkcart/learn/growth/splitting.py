"""From a search's best conditions to splits: runner-ups, surrogates, the default side and the children."""

from typing import NamedTuple

import numpy as np

from sparkcart.learn.growth.draft import DRAFT_NODE, Splits, joined_conditions
from sparkcart.learn.search import descriptions as d
from sparkcart.learn.search.board import Board, blank_board
from sparkcart.learn.search.cells import Question
from sparkcart.learn.search.criteria import NODE
from sparkcart.learn.search.exact import Found, Source, search_agreement
from sparkcart.learn.search.rules import ABOVE, BELOW, COUNT, FIRST, LSD, TIE, WEIGHT, Rules
from sparkcart.tree.routing import PRESENCE, PRIMARY, RUNNER_UP, SURROGATE, compact_levels


class Choice(NamedTuple):
    """A primary condition for each node where `made`."""

    made: np.ndarray
    primaries: np.ndarray
    levels: np.ndarray
    sides: np.ndarray  # (nodes, 2, width): the sums of the rows that the primary sends each way
    described: np.ndarray


def choice_of(rules: Rules, found: Found, columns: np.ndarray) -> Choice:
    """Takes each node's best split of the given column, or none where that is -1."""
    board, nodes = found.board, np.arange(len(columns))
    primaries = board.best[nodes, columns]
    primaries["node"], primaries["column"], primaries["role"] = nodes, columns, PRIMARY
    total = board.totals if rules.learn_missing else board.totals - board.missing[nodes, columns]
    left = np.where(columns[:, None] >= 0, board.left[nodes, columns], 0)
    return Choice(columns >= 0, primaries, found.levels, np.stack([left, total - left], axis=1), found.described)


def listed(board: Board, ranking: np.ndarray, role: int) -> np.ndarray:
    """The conditions of a ranking, by node and then rank."""
    nodes, ranks = np.nonzero(ranking >= 0)
    conditions = board.best[nodes, ranking[nodes, ranks]]
    conditions["node"], conditions["column"], conditions["role"] = nodes, ranking[nodes, ranks], role
    return conditions


def best_splits(source: Source, rules: Rules, first: int, nodes: np.ndarray, spans: np.ndarray, found: Found) -> Splits:
    ranking = found.board.ranking(1 + rules.runner_ups)
    splits = splits_of(source, rules, first, nodes, spans, choice_of(rules, found, ranking[:, 0]))
    runner_ups = compact_levels(listed(found.board, ranking[:, 1:], RUNNER_UP), found.levels)
    conditions, levels = joined_conditions([(splits.conditions, splits.levels), runner_ups])
    return splits._replace(conditions=conditions, levels=levels)


def splits_of(source: Source, rules: Rules, first: int, nodes: np.ndarray, spans: np.ndarray, choice: Choice) -> Splits:
    weights = rules.case_weights(choice.sides)
    parts = [compact_levels(choice.primaries[choice.made], choice.levels)]
    if rules.surrogates and choice.made.any():
        parts.append(_surrogates(source, rules, first, spans, choice, weights))
    default_side = (weights[:, 1] > weights[:, 0] * (1 + TIE)).astype(np.int8)
    return Splits(choice.made, default_side, _children(rules, nodes, choice), *joined_conditions(parts))


def _surrogates(
    source: Source, rules: Rules, first: int, spans: np.ndarray, choice: Choice, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    totals = np.zeros((len(weights), FIRST + 2))
    totals[:, COUNT], totals[:, FIRST:] = choice.sides[..., COUNT].sum(axis=1), weights
    majority = weights.max(axis=1) / np.where(choice.made, weights.sum(axis=1), np.inf)
    nodes = np.zeros(len(weights), NODE)
    nodes["floor"], nodes["ceiling"], nodes["effective_rows"] = majority + 10 * TIE, 1 - majority, totals[:, COUNT]

    board = blank_board(nodes, totals, len(rules.levels))
    primaries = choice.primaries, choice.levels, source.bins.cut_codes(choice.primaries)
    question = Question(first, choice.made, np.zeros(len(nodes)), *primaries)
    levels = search_agreement(source, rules.for_surrogates(), question, board, spans, rules.surrogates)
    surrogates = listed(board, board.ranking(rules.surrogates), SURROGATE)
    surrogates["strength"] = np.minimum(surrogates["strength"], 1)
    surrogates["association"] = 1 - (1 - surrogates["strength"]) / (1 - majority[surrogates["node"]])
    return compact_levels(surrogates, levels)


def _children(rules: Rules, nodes: np.ndarray, choice: Choice) -> np.ndarray:
    sides, described = choice.sides, choice.described
    children = np.zeros((len(nodes), 2), DRAFT_NODE)
    children["left"], children["depth"] = -1, nodes["depth"][:, None] + 1
    salts = nodes["salt"][:, None] * 6364136223846793005 + np.array([1442695040888963407, 2685821657736338717])
    children["salt"] = salts ^ (salts >> 29)
    # Rows that surrogates will send on could all go either way.
    children["rows"] = described[:, [d.ROWS]] - sides[:, ::-1, COUNT]
    children["stored"] = np.minimum(children["rows"], described[:, [d.STORED]])

    weight = np.where(sides[..., WEIGHT] > 0, sides[..., WEIGHT], np.inf)
    if rules.criterion == LSD:
        values = described[:, [d.CENTRE]] + (sides[..., ABOVE] + sides[..., BELOW]) / weight
        children["centre"] = np.clip(values, described[:, [d.LEAST]], described[:, [d.GREATEST]])
    else:
        values = sides[..., FIRST + rules.positive] / weight
    lower, upper = nodes["lower"][:, None], nodes["upper"][:, None]
    direction = np.where(choice.primaries["form"] == PRESENCE, 0, rules.direction[choice.primaries["column"]])
    rank = direction[:, None] * np.array([-1, 1])  # +1 for the child that must be the higher
    middle = np.clip(values.mean(axis=1, keepdims=True), lower, upper)
    children["lower"], children["upper"] = np.where(rank > 0, middle, lower), np.where(rank < 0, middle, upper)
    return children

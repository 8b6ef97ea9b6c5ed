"""The state of the search for a batch of nodes' splits: each column's best so far."""

from typing import NamedTuple

import numpy as np

from sparkcart.learn.search import descriptions as d
from sparkcart.learn.search.criteria import NODE
from sparkcart.learn.search.rules import ABOVE, COUNT, ENTROPY, FIRST, GINI, LSD, TIE, WEIGHT, Rules
from sparkcart.tree.routing import CONDITION

NOTHING = -1.0  # the score of a column with no split
_NOISE = 1e-14  # a gain below this share of the node's ceiling is rounding


class Board(NamedTuple):
    nodes: np.ndarray  # (nodes,) NODE
    totals: np.ndarray  # (nodes, width)
    missing: np.ndarray  # (nodes, columns, width): the sums of the rows that lack the column
    reached: np.ndarray  # (nodes, columns): the best score of any legal split so far, even one with no exact cut yet
    score: np.ndarray  # (nodes, columns): that of `best`. It is the gain, less the guard's penalty
    best: np.ndarray  # (nodes, columns) CONDITION
    left: np.ndarray  # (nodes, columns, width): the sums on the low side of `best`

    def floors(self, keep: int) -> np.ndarray:
        """The score that a column must reach to be among each node's best `keep`."""
        columns = self.reached.shape[1]
        if keep > columns:
            return self.nodes["floor"].copy()
        return np.maximum(np.sort(self.reached, axis=1)[:, columns - keep], self.nodes["floor"])

    def ranking(self, keep: int) -> np.ndarray:
        """(nodes, keep): the best columns, the earlier one winning a tie; -1 where there are no more."""
        score = np.where(self.score >= self.nodes["floor"][:, None], self.score, NOTHING)
        nodes = np.arange(len(score))
        ranked = np.full((len(score), min(keep, score.shape[1])), -1)
        for rank in ranked.T:
            top = score.max(axis=1)
            first = (score >= top[:, None] * (1 - TIE)).argmax(axis=1)
            rank[top > NOTHING] = first[top > NOTHING]
            score[nodes, first] = NOTHING
        return ranked


def blank_board(nodes: np.ndarray, totals: np.ndarray, columns: int) -> Board:
    shape = (len(nodes), columns)
    missing, left = np.zeros((*shape, totals.shape[1])), np.empty((*shape, totals.shape[1]))
    return Board(
        nodes, totals, missing, np.full(shape, NOTHING), np.full(shape, NOTHING), np.zeros(shape, CONDITION), left
    )


def totals_of(rules: Rules, described: np.ndarray) -> np.ndarray:
    """Descriptions as vectors of statistics."""
    totals = np.zeros((len(described), rules.width))
    totals[:, COUNT] = described[:, d.ROWS]
    if rules.criterion == LSD:
        totals[:, WEIGHT], totals[:, ABOVE] = described[:, d.CASE_WEIGHT], described[:, d.SUMS]
    else:
        totals[:, FIRST:] = described[:, d.SUMS :] * rules.class_factors
        totals[:, WEIGHT] = totals[:, FIRST:].sum(axis=1)
    return totals


def nodes_of(rules: Rules, described: np.ndarray, totals: np.ndarray, open_nodes: np.ndarray) -> np.ndarray:
    """`open_nodes` are the draft's records of the described nodes."""
    nodes = np.zeros(len(described), NODE)
    nodes["centre"], nodes["least"], nodes["greatest"] = described[:, [d.CENTRE, d.LEAST, d.GREATEST]].T
    nodes["lower"], nodes["upper"] = open_nodes["lower"], open_nodes["upper"]
    weight = np.where(totals[:, WEIGHT] > 0, totals[:, WEIGHT], 1)
    nodes["effective_rows"] = weight**2 / np.where(described[:, d.SQUARES] > 0, described[:, d.SQUARES], 1)
    if rules.criterion == LSD:
        nodes["ceiling"] = d.variances(described)
    elif rules.criterion == ENTROPY:
        nodes["ceiling"] = 1
    else:
        shares = totals[:, FIRST:] / weight[:, None]
        largest = shares.max(axis=1)
        if rules.criterion == GINI:
            nodes["ceiling"] = np.minimum((shares * (1 - shares)).sum(axis=1), largest)
        else:
            nodes["ceiling"] = np.where(largest > 0.5, 4 * largest * (1 - largest), 1)
    nodes["floor"] = np.maximum(_NOISE * nodes["ceiling"], max(rules.min_gain * (1 - TIE), np.finfo(float).tiny))
    return nodes

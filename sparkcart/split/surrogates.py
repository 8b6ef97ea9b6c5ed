"""Surrogates: the splits on other columns that best agree with each node's primary one."""

from dataclasses import replace

import numpy as np

from sparkcart.passes.partition import TreeRows
from sparkcart.passes.request import Steps
from sparkcart.split.criteria.agreement import SENT_LEFT, SENT_RIGHT, UNSENT_ROWS
from sparkcart.split.open_nodes import BinPlanner, OpenNodes
from sparkcart.split.ranges import Candidates
from sparkcart.split.requests import NodeBatch
from sparkcart.split.responses import Primaries
from sparkcart.split.scoring import ScoredNodes
from sparkcart.split.search import count, cut_search, rank_columns
from sparkcart.split.statistics import COUNT, ROWS, SCORED_NODE, TIE, ratio


def search_surrogates(
    planner: BinPlanner, tree: TreeRows, nodes: OpenNodes, primaries: Candidates, statistics: np.ndarray
) -> Steps[Candidates]:
    """Each node's surrogates, best first. There is a primary split for each node."""
    parameters, sent_rows = planner.parameters, primaries.sides[..., COUNT].sum(axis=1)
    sent_weights = parameters.criterion.case_weight(primaries.sides.T).T
    majority = ratio(np.max(sent_weights, axis=1), np.sum(sent_weights, axis=1))
    planner = replace(planner, parameters=parameters.for_surrogates())

    sums = np.zeros((len(nodes.ids), planner.parameters.criterion.width()))
    sums[:, COUNT], sums[:, UNSENT_ROWS] = statistics[:, ROWS], statistics[:, ROWS] - sent_rows
    sums[:, [SENT_LEFT, SENT_RIGHT]] = sent_weights
    scored = np.zeros(len(sums), SCORED_NODE)
    scored["floor"], scored["ceiling"] = majority + 10 * TIE, 1 - majority
    scored["effective_rows"] = sent_rows / parameters.criterion.design_effects.max()

    nodes = nodes.take(np.arange(len(sums)))._replace(parent_counts=np.full(len(sums), None))
    own_columns = nodes.layout.binnings[np.arange(len(sums)), primaries.conditions["column"]]
    own_columns["first"], own_columns["last"] = 1, 0
    nodes.layout.binnings[np.arange(len(sums)), primaries.conditions["column"]] = own_columns
    batch = NodeBatch(tree, nodes.ids, np.zeros(len(sums)), Primaries(primaries.conditions, primaries.category_sets))
    histogram, _ = yield from count(planner, batch, nodes)
    search = cut_search(planner, ScoredNodes(scored, sums))
    ranking = yield from rank_columns(planner, search, (batch, nodes.records), histogram, parameters.options.surrogates)

    surrogates = ranking.splits.conditions
    surrogates["strength"] = np.minimum(surrogates["strength"], 1)
    surrogates["association"] = 1 - (1 - surrogates["strength"]) / (1 - majority[surrogates["node"]])
    return ranking.splits

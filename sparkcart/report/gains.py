"""The gains table: the leaves from the highest score down, beside what training saw in them."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from sparkcart.export.rules import NodeRules
from sparkcart.report.statistics import ClassCounts, GroupStatistics, ResidualSums, lacks_training_weights
from sparkcart.tree.tree import Tree


class _LeafSums(NamedTuple):
    """Each array is (leaves,), in the table's order."""

    rows: np.ndarray
    weight: np.ndarray
    squared_weight: np.ndarray
    outcome: np.ndarray  # the weight of the events, or the weighted sum of the labels

    @property
    def shares(self) -> np.ndarray:
        return self.weight / self.weight.sum()

    @property
    def rates(self) -> np.ndarray:
        return np.divide(self.outcome, self.weight, np.full(len(self.weight), np.nan), where=self.weight > 0)


def gains_table(evaluated: GroupStatistics, training: GroupStatistics, tree: Tree, rules: NodeRules) -> pd.DataFrame:
    """From statistics by leaf. The order is the model's, so that new data cannot flatter the curve."""
    target = tree.target
    score = tree.value[:, target.positive or 0]
    leaves = np.flatnonzero(tree.is_leaf)
    leaves = leaves[np.lexsort((-tree.count[leaves], -score[leaves]))]

    sums = _sum_by_leaf(evaluated, tree, leaves)
    training_sums = _sum_by_leaf(training, tree, leaves)
    by_rows = lacks_training_weights(evaluated, training)
    if by_rows:  # the tree records each leaf's rows, but its labels only with their weights
        training_sums = training_sums._replace(weight=training_sums.rows, outcome=np.full(len(leaves), np.nan))

    running_sums = _LeafSums._make(np.cumsum(each) for each in sums)
    cumulative = _measures(running_sums, sums, evaluated)
    positive_class = {} if target.is_regression else {"positiveClass": target.class_name(target.positive or 0)}
    table = pd.DataFrame(
        {
            "leaf": leaves,
            **positive_class,
            "prediction" if target.is_regression else "probability": score[leaves],
            **_measures(sums, sums, evaluated),
            **{f"cumulative{name[0].upper()}{name[1:]}": values for name, values in cumulative.items()},
            "trainingShare": training_sums.shares,
            "trainingMean" if target.is_regression else "trainingRate": training_sums.rates,
            "psi": _stability_terms(sums, training_sums),
            "description": list(map(rules.words, leaves.tolist())),
        }
    )

    # The tree does not record how uneven training's weights were within a leaf, so the table's stand in for them.
    design_effect = _design_effect(sums)
    training_effect = 1.0 if by_rows or training.has_even_weights else design_effect
    sampling_variance = design_effect / sums.rows.sum() + training_effect / training_sums.rows.sum()
    table.attrs = {
        **positive_class,
        "psi": float(table["psi"].sum()),
        "psiByChance": float((len(leaves) - 1) * sampling_variance),
        "rowsWithoutLabel": evaluated.rows_without_label,
    }
    return table


def _sum_by_leaf(statistics: GroupStatistics, tree: Tree, leaves: np.ndarray) -> _LeafSums:
    if isinstance(statistics, ResidualSums):
        outcome = statistics.weight * tree.predictions[statistics.group] + statistics.error
    else:
        assert isinstance(statistics, ClassCounts)
        outcome = statistics.weight * (statistics.label == tree.target.positive)

    def by_leaf(cells: np.ndarray) -> np.ndarray:
        return np.bincount(statistics.group, cells, len(tree))[leaves]

    return _LeafSums(
        rows=by_leaf(statistics.rows).round().astype(np.int64),
        weight=by_leaf(statistics.weight),
        squared_weight=by_leaf(statistics.squared_weight),
        outcome=by_leaf(outcome),
    )


def _measures(sums: _LeafSums, whole: _LeafSums, statistics: GroupStatistics) -> dict[str, np.ndarray]:
    """The columns that the table gives both for each leaf and cumulatively. `whole` adds up to the table."""
    total_weight = whole.weight.sum()
    total_outcome = whole.outcome.sum() if whole.outcome.sum() > 0 else np.nan  # else a share of it means nothing
    outcome = sums.outcome * statistics.weight_unit

    columns = {"rows": sums.rows}
    if statistics.is_weighted:
        columns["weight"] = sums.weight * statistics.weight_unit
    columns["share"] = sums.weight / total_weight
    if isinstance(statistics, ResidualSums):
        columns["total"] = outcome
        columns["mean"] = sums.rates
    else:
        columns["events"] = outcome if statistics.is_weighted else outcome.round().astype(np.int64)
        columns["responseRate"] = sums.rates
    columns["gain"] = sums.outcome / total_outcome
    columns["lift"] = sums.rates / (total_outcome / total_weight)
    return columns


def _stability_terms(sums: _LeafSums, training: _LeafSums) -> np.ndarray:
    """Each leaf's term of the population stability index.

    An empty leaf would make it infinite, so it is given half a row, or its expected share if that is less.
    """
    now = np.where(sums.shares > 0, sums.shares, np.minimum(0.5 / sums.rows.sum(), training.shares))
    then = np.where(training.shares > 0, training.shares, np.minimum(0.5 / training.rows.sum(), sums.shares))
    return (now - then) * np.log(np.divide(now, then, np.ones(len(now)), where=then > 0))


def _design_effect(sums: _LeafSums) -> float:
    """How many times larger the weights make the index that sampling alone gives. It is 1 if they are not known.

    That index is the sum of variance / share over the leaves, which without weights is (leaves - 1) / rows.
    """
    is_reached = sums.weight > 0
    if is_reached.sum() < 2 or np.isnan(sums.squared_weight).any():
        return 1.0
    shares = sums.shares[is_reached]
    inside = sums.squared_weight[is_reached] / sums.weight.sum() ** 2
    outside = inside.sum() - inside
    variances = inside * (1 - shares) ** 2 + outside * shares**2
    return float((variances / shares).sum() * sums.rows.sum() / (is_reached.sum() - 1))

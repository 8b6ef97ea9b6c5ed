"""The gains table: the leaves from the highest score down, beside what training saw in them."""

import numpy as np
import pandas as pd

from sparkcart.export.rules import Rules
from sparkcart.report.tally import ClassTally, ErrorTally, Tally
from sparkcart.tree.tree import Tree


def gains_table(tally: Tally, training: Tally, tree: Tree, rules: Rules) -> pd.DataFrame:
    """From tallies by leaf. The order is the model's, so that new data cannot flatter the curve."""
    score = tree.value[:, tree.target.positive or 0]
    leaves = np.flatnonzero(tree.is_leaf)
    leaves = leaves[np.lexsort((-tree.count[leaves], -score[leaves]))]
    rows, weight, outcome = _by_leaf(tally, tree, leaves)
    _, training_weight, training_outcome = _by_leaf(training, tree, leaves)
    share, training_share = weight / weight.sum(), training_weight / training_weight.sum()

    regression = tree.target.is_regression
    amount, rate = ("total", "mean") if regression else ("events", "responseRate")
    if not regression and not tally.weight_col:
        outcome = outcome.round().astype(np.int64)
    # A share of a total says nothing unless the total is above 0.
    whole = outcome.sum() if outcome.sum() > 0 else np.nan

    def measures(rows: np.ndarray, weight: np.ndarray, outcome: np.ndarray) -> dict[str, np.ndarray]:
        rates = _rates(outcome, weight)
        return {
            "rows": rows,
            **({"weight": weight} if tally.weight_col else {}),
            "share": weight / tally.weight.sum(),
            amount: outcome,
            rate: rates,
            "gain": outcome / whole,
            "lift": rates / (whole / tally.weight.sum()),
        }

    cumulative = measures(rows.cumsum(), weight.cumsum(), outcome.cumsum())
    named = {} if regression else {"positiveClass": tree.target.class_name(tree.target.positive or 0)}
    table = pd.DataFrame(
        {
            "leaf": leaves,
            **named,
            "prediction" if regression else "probability": score[leaves],
            **measures(rows, weight, outcome),
            **{f"cumulative{name[0].upper()}{name[1:]}": values for name, values in cumulative.items()},
            "trainingShare": training_share,
            "trainingMean" if regression else "trainingRate": _rates(training_outcome, training_weight),
            "psi": _stability(share, training_share, rows.sum(), tree.count[0]),
            "description": list(map(rules.words, leaves.tolist())),
        }
    )
    table.attrs = {
        **named,
        "psi": float(table["psi"].sum()),
        "psiByChance": float((len(leaves) - 1) * (1 / rows.sum() + 1 / tree.count[0])),
        "rowsWithoutLabel": tally.rows_without_label,
    }
    return table


def _by_leaf(tally: Tally, tree: Tree, leaves: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows, weight, and the weight of the events or the weighted sum of the labels."""
    if isinstance(tally, ErrorTally):
        outcome = tally.weight * tree.predictions[tally.group] + tally.error
    else:
        assert isinstance(tally, ClassTally)
        outcome = tally.weight * (tally.label == tree.target.positive)
    sums = [np.bincount(tally.group, cells, len(tree))[leaves] for cells in (tally.rows, tally.weight, outcome)]
    return sums[0].round().astype(np.int64), sums[1], sums[2]


def _rates(outcome: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return np.divide(outcome, weight, np.full(len(weight), np.nan), where=weight > 0)


def _stability(share: np.ndarray, training_share: np.ndarray, rows: int, training_rows: int) -> np.ndarray:
    """Each leaf's term of the population stability index.

    An empty leaf would make it infinite, so it is given half a row, or its expected share if that is less.
    """
    now = np.where(share > 0, share, np.minimum(0.5 / rows, training_share))
    then = np.where(training_share > 0, training_share, np.minimum(0.5 / training_rows, share))
    return (now - then) * np.log(np.divide(now, then, np.ones(len(now)), where=then > 0))

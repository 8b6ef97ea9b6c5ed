"""The steps that score one candidate split: its legality, its gain, and the bound on the cuts inside a bin.

A column is scored on the sums of all the node's rows if missing values learn their side, and otherwise on the sums of
the rows that have a value.
"""

from typing import NamedTuple

import numpy as np

from sparkcart.compiled import inlined, kernel
from sparkcart.split.criteria.base import Criterion
from sparkcart.split.parameters import SplitParameters
from sparkcart.split.statistics import COUNT, WEIGHT

NO_GAIN = -1.0  # the score where no split is allowed
_EVENT_ROUNDING = 1e-12  # of a node's events


class ScoredNodes(NamedTuple):
    """A batch of nodes whose splits are being scored."""

    records: np.ndarray  # (nodes,) SCORED_NODE
    sums: np.ndarray  # (nodes, width)


class Sweep(NamedTuple):
    """Scratch for one pass along a column. Each is (width,)."""

    left: np.ndarray
    total: np.ndarray
    right: np.ndarray
    inside: np.ndarray
    missing: np.ndarray

    @staticmethod
    def of_width(width: int) -> "Sweep":
        return Sweep(*np.zeros((5, width)))


@inlined
def start_column(parameters: SplitParameters, node_sums: np.ndarray, missing: np.ndarray, sweep: Sweep) -> float:
    """Fills in `sweep.total`, and returns the factor on the column's gains."""
    for k in range(parameters.criterion.width()):
        sweep.total[k] = node_sums[k] if parameters.options.learns_missing else node_sums[k] - missing[k]
    return parameters.criterion.gain_factor(sweep.total, node_sums)


@inlined
def missing_placements(parameters: SplitParameters, missing: np.ndarray) -> int:
    """2 if the missing rows are tried on the right and then on the left, and otherwise 1."""
    return 1 + np.int64(parameters.options.learns_missing and missing[COUNT] > 0)


@inlined
def legal_gain(parameters: SplitParameters, node: np.void, direction: int, sweep: Sweep) -> float:
    """Of sending `sweep.left` to the left; NO_GAIN if that is not allowed."""
    criterion, left, total = parameters.criterion, sweep.left, sweep.total
    rows = criterion.side_rows(left)
    if min(rows, criterion.side_rows(total) - rows) < parameters.limits.min_leaf:
        return NO_GAIN
    if parameters.limits.min_events and _lacks_events(parameters, node, 0.0, sweep):
        return NO_GAIN
    if parameters.options.is_constrained and not _meets_constraints(parameters, node, direction, sweep):
        return NO_GAIN
    return criterion.gain(left, total, node)


@inlined
def inside_bound(parameters: SplitParameters, node: np.void, inside: np.ndarray, sweep: Sweep) -> float:
    """On the cuts among the rows `inside` a bin that follows `sweep.left`; NO_GAIN if none of them can be legal."""
    criterion, left, total = parameters.criterion, sweep.left, sweep.total
    rows = criterion.side_rows(left)
    room = min(rows + criterion.side_rows(inside), criterion.side_rows(total) - rows)
    if inside[COUNT] < 2 or room < parameters.limits.min_leaf:
        return NO_GAIN
    if parameters.limits.min_events and _lacks_events(
        parameters, node, criterion.side_events(inside, node["centre"]), sweep
    ):
        return NO_GAIN
    return max(criterion.bound(left, inside, total, node), 0.0)


@inlined
def _lacks_events(parameters: SplitParameters, node: np.void, undecided: float, sweep: Sweep) -> bool:
    """Whether a side has too few events, even if it took all the `undecided` ones that are now on the right."""
    left = parameters.criterion.side_events(sweep.left, node["centre"])
    total = parameters.criterion.side_events(sweep.total, node["centre"])
    rounding = _EVENT_ROUNDING * total
    return min(left + undecided, total - left) < max(parameters.limits.min_events - rounding, rounding)


@inlined
def _meets_constraints(parameters: SplitParameters, node: np.void, direction: int, sweep: Sweep) -> bool:
    criterion, left, right = parameters.criterion, sweep.left, sweep.right
    for k in range(criterion.width()):
        right[k] = sweep.total[k] - left[k]
    if min(criterion.case_weight(left), criterion.case_weight(right)) < parameters.limits.min_weight:
        return False
    low, high = criterion.side_value(left, node["centre"]), criterion.side_value(right, node["centre"])
    slack = 1e-10 * (node["greatest"] - node["least"])
    is_within = min(low, high) >= node["lower"] - slack and max(low, high) <= node["upper"] + slack
    return is_within and direction * (high - low) >= 0


@kernel
def split_gain(criterion: Criterion, left: np.ndarray, total: np.ndarray, nodes: np.ndarray) -> float:
    """The gain of one split of nodes[0], whatever the limits say. The sums are (width,)."""
    return criterion.gain(left, total, nodes[0]) if total[WEIGHT] > 0 else 0.0

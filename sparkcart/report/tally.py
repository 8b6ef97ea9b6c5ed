"""What one pass over a table leaves on the driver. Every fit figure and the gains table follow from it.

A group is a set of rows that the model scores alike, such as a leaf's. Each row counts as often as its frequency.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np

from sparkcart.errors import SparkCartError
from sparkcart.limits import MAX_CLASSES
from sparkcart.tree.schema import Level, Target, spelling
from sparkcart.tree.structure import depth_slices
from sparkcart.tree.tree import Tree


@dataclass(frozen=True, kw_only=True)
class Tally:
    """One entry for each cell: a group in regression, a group and a label in classification."""

    group: np.ndarray
    rows: np.ndarray
    weight: np.ndarray
    squared_weight: np.ndarray
    rows_without_label: int = 0
    weight_col: str | None = None
    frequency_col: str | None = None


@dataclass(frozen=True, kw_only=True)
class ClassTally(Tally):
    label: np.ndarray  # a position in the model's classes followed by `unseen`
    unseen: tuple[str, ...] = ()  # the names of labels that the model lacks


@dataclass(frozen=True, kw_only=True)
class ErrorTally(Tally):
    """Sums over rows of weight w and error e, the label less the prediction. Errors keep digits that labels lose."""

    error: np.ndarray  # w e
    absolute_error: np.ndarray  # w |e|
    squared_error: np.ndarray  # w e²
    loss_moment: np.ndarray  # w² e²
    squared_loss_moment: np.ndarray  # w² e⁴
    lowest: np.ndarray  # label
    highest: np.ndarray


def label_positions(labels: Sequence[Level], target: Target) -> tuple[np.ndarray, tuple[str, ...]]:
    """`label` and `unseen` of a ClassTally. Numbers match by value, whatever their type."""
    known: dict[Any, int] = {level: position for position, level in enumerate(target.classes)}
    distinct = set(labels)
    # 0.1 is not Decimal("0.1"), but a cast between the two column types makes one from the other.
    rounded = {float(level): position for level, position in known.items() if isinstance(level, float | Decimal)}
    for label in distinct - known.keys():
        if isinstance(label, float | Decimal) and float(label) in rounded:
            known[label] = rounded[float(label)]
    unseen = sorted(distinct - known.keys())
    if len(unseen) > MAX_CLASSES:
        raise SparkCartError(
            f"Label column {target.name!r} holds {len(unseen):,} values that are not among the model's classes, and "
            f"at most {MAX_CLASSES:,} are allowed. Check that it is the column that the model predicts."
        )
    known |= {label: len(target.classes) + place for place, label in enumerate(unseen)}
    return np.array([known[label] for label in labels], np.int64), tuple(spelling(label) for label in unseen)


def training_tally(tree: Tree, shrunk: bool, weight_col: str | None) -> Tally:
    """The tally of the training rows, as far as the tree records it; the other sums are NaN."""
    leaves = np.flatnonzero(tree.is_leaf & (tree.weight > 0))
    if tree.target.is_regression:
        weight, unknown = tree.weight[leaves], np.full(len(leaves), np.nan)
        errors = (_plain_means(tree) - tree.predictions)[leaves] if shrunk else np.zeros(len(leaves))
        return ErrorTally(
            group=leaves,
            rows=tree.count[leaves],
            weight=weight,
            squared_weight=unknown,
            weight_col=weight_col,
            error=weight * errors,
            absolute_error=unknown,
            squared_error=weight * (tree.variance[leaves] + errors**2),
            loss_moment=unknown,
            squared_loss_moment=unknown,
            lowest=np.full(len(leaves), -np.inf),
            highest=np.full(len(leaves), np.inf),
        )
    places, label = np.nonzero(tree.totals[leaves])
    group = leaves[places]
    weight = tree.totals[group, label]
    return ClassTally(
        group=group,
        label=label,
        rows=weight / tree.weight[group] * tree.count[group],
        weight=weight,
        squared_weight=np.full(len(group), np.nan) if weight_col else weight,
        weight_col=weight_col,
    )


def _plain_means(tree: Tree) -> np.ndarray:
    """Each node's mean before shrinkage. The variance that a split removes is pL pR times its children's gap²."""
    means = tree.predictions.copy()
    for tier in depth_slices(tree.left):
        nodes = tier.start + np.flatnonzero(~tree.is_leaf[tier])
        left = tree.left[nodes]
        share = tree.weight[left] / tree.weight[nodes]
        removed = tree.variance[nodes] - share * tree.variance[left] - (1 - share) * tree.variance[left + 1]
        gap = np.sqrt(np.divide(removed, share * (1 - share), np.zeros(len(nodes)), where=removed > 0))
        gap *= np.sign(tree.predictions[left + 1] - tree.predictions[left])
        means[left], means[left + 1] = means[nodes] - (1 - share) * gap, means[nodes] + share * gap
    return means

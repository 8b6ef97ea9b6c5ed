"""Everything that a fit finds: the whole grown tree, its pruning path and the point chosen on it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sparkcart.errors import SparkCartError
from sparkcart.tree.tree import Tree


class PruningPath(NamedTuple):
    """One entry for each subtree, by rising alpha. The last two are NaN where nothing was validated."""

    alpha: np.ndarray
    leaves: np.ndarray
    risk: np.ndarray
    validation_risk: np.ndarray
    standard_error: np.ndarray


@dataclass(frozen=True)
class Phase:
    """What one phase of a fit cost."""

    name: str
    seconds: float
    passes: int = 0
    bytes_read: int = 0  # by tasks
    bytes_to_driver: int = 0


@dataclass(frozen=True)
class Summary:
    """What a fit saw and did."""

    rows: int  # rows used, each counted as often as its frequency
    rows_without_label: int = 0
    excluded_columns: dict[str, str] = field(default_factory=dict)  # column -> the reason
    duplicate_share: float | None = None  # of the rows that repeat another; known where folds were drawn by row
    pruning: str = "none"  # what chose the subtree: "none", "cv", "holdout" or "ccpAlpha"
    pruning_loss: str = "brier"
    folds: int = 0
    shrinkage: float = 0.0
    phases: tuple[Phase, ...] = ()


@dataclass(frozen=True, eq=False)
class Fitted:
    grown: Tree
    alpha: float | None  # None leaves the grown tree whole
    path: PruningPath
    summary: Summary

    @cached_property
    def tree(self) -> Tree:
        """The tree that predicts."""
        return self.grown if self.alpha is None else self.grown.pruned(self.alpha)

    @property
    def step(self) -> int:
        """The position of `tree` on `path`."""
        return int(np.searchsorted(self.path.alpha, self.alpha or 0.0, side="right")) - 1

    def at(self, alpha: float) -> "Fitted":
        if isinstance(alpha, bool) or not isinstance(alpha, int | float | np.number) or not alpha >= 0:
            raise SparkCartError(f"alpha is {alpha!r}, but must be a number of 0 or more. Take one from pruningPath().")
        return replace(self, alpha=float(alpha), summary=replace(self.summary, pruning="ccpAlpha"))

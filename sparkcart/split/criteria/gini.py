"""Gini: the fall in the chance that two rows of a node differ in class. It equals pL pR Σ d_j²."""

import numpy as np

from sparkcart.split.criteria.base import Criterion
from sparkcart.split.criteria.classification import ClassCriterion, TwoClassCriterion
from sparkcart.split.statistics import FIRST_SLOT, WEIGHT


class Gini(ClassCriterion):
    name = "gini"

    def specialised(self) -> Criterion:
        return TwoClassGini(*self) if len(self.class_weights) == 2 else self

    def gain(self, left: np.ndarray, total: np.ndarray, node: np.void) -> float:
        share, squares = left[WEIGHT] / total[WEIGHT], 0.0
        for k in range(FIRST_SLOT, FIRST_SLOT + self.slot_count()):
            squares += (left[k] - share * total[k]) ** 2
        spread = left[WEIGHT] * (total[WEIGHT] - left[WEIGHT])
        return squares / spread if spread > 0 else 0.0

    def share_ceilings(self, shares: np.ndarray) -> np.ndarray:
        return np.minimum((shares * (1 - shares)).sum(axis=1), shares.max(axis=1))


class TwoClassGini(TwoClassCriterion, Gini):  # type: ignore[misc]
    def gap_multiple(self) -> float:
        return 2.0

"""Twoing: the best two-class gain over all ways to merge the classes into two. It equals pL pR (Σ |d_j|)²."""

import numpy as np

from sparkcart.split.criteria.base import Criterion
from sparkcart.split.criteria.classification import ClassCriterion, TwoClassCriterion
from sparkcart.split.statistics import FIRST_SLOT, WEIGHT


class Twoing(ClassCriterion):
    name = "twoing"

    def specialised(self) -> Criterion:
        return TwoClassTwoing(*self) if len(self.class_weights) == 2 else self

    def gain(self, left: np.ndarray, total: np.ndarray, node: np.void) -> float:
        share, distance = left[WEIGHT] / total[WEIGHT], 0.0
        for k in range(FIRST_SLOT, FIRST_SLOT + self.slot_count()):
            distance += abs(left[k] - share * total[k])
        spread = left[WEIGHT] * (total[WEIGHT] - left[WEIGHT])
        return distance**2 / spread if spread > 0 else 0.0

    def bound(self, left: np.ndarray, inside: np.ndarray, total: np.ndarray, node: np.void) -> float:
        """The gain is the squared sum of the roots of the classes' terms, so it rises with each of them."""
        roots = 0.0
        for k in range(FIRST_SLOT, FIRST_SLOT + self.slot_count()):
            if total[k] > 0:
                roots += np.sqrt(self.class_bound(left[k], inside[k], total[k], left, (inside[WEIGHT], total[WEIGHT])))
        return roots**2

    def share_ceilings(self, shares: np.ndarray) -> np.ndarray:
        largest = shares.max(axis=1)
        return np.where(largest > 0.5, 4 * largest * (1 - largest), 1)


class TwoClassTwoing(TwoClassCriterion, Twoing):  # type: ignore[misc]
    def gap_multiple(self) -> float:
        return 4.0

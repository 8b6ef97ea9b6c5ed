"""Ordered twoing: twoing in which only neighbouring classes merge. It equals 4 pL pR max_c (Σ_{j≤c} d_j)²."""

import numpy as np

from sparkcart.split.criteria.base import Criterion
from sparkcart.split.criteria.twoing import TwoClassTwoing, Twoing
from sparkcart.split.statistics import FIRST_SLOT, WEIGHT


class OrderedTwoing(Twoing):
    name = "ordered"

    def specialised(self) -> Criterion:
        return TwoClassOrderedTwoing(*self) if len(self.class_weights) == 2 else self

    def gain(self, left: np.ndarray, total: np.ndarray, node: np.void) -> float:
        share, excess, widest = left[WEIGHT] / total[WEIGHT], 0.0, 0.0
        for k in range(FIRST_SLOT, FIRST_SLOT + self.slot_count()):
            excess += left[k] - share * total[k]
            widest = max(widest, abs(excess))
        spread = left[WEIGHT] * (total[WEIGHT] - left[WEIGHT])
        return 4 * widest**2 / spread if spread > 0 else 0.0

    def bound(self, left: np.ndarray, inside: np.ndarray, total: np.ndarray, node: np.void) -> float:
        """The classes up to each one are bounded as if they were a single class."""
        bound = part = own = whole_part = 0.0
        for k in range(FIRST_SLOT, FIRST_SLOT + self.slot_count()):
            part, own, whole_part = part + left[k], own + inside[k], whole_part + total[k]
            bound = max(bound, self.class_bound(part, own, whole_part, left, (inside[WEIGHT], total[WEIGHT])))
        return 4 * bound


class TwoClassOrderedTwoing(TwoClassTwoing):
    name = "ordered"

"""Least squares: the fall in the label's variance."""

import numpy as np

from sparkcart.split.criteria.base import squared_gap
from sparkcart.split.criteria.regression import ABOVE, BELOW, MeanCriterion, recentred
from sparkcart.split.statistics import CASE_WEIGHT, MOMENTS, WEIGHT


class LeastSquares(MeanCriterion):
    name = "lsd"
    label_power = 2

    def mean_gain(self, deviation: float, weight: float, total: np.ndarray, node: np.void) -> float:
        return squared_gap(deviation, weight, total[ABOVE] + total[BELOW], total[WEIGHT])

    def ceilings(self, statistics: np.ndarray, sums: np.ndarray) -> np.ndarray:
        return self.leaf_variances(statistics)

    def losses(self, loss: str, values: np.ndarray, statistics: np.ndarray) -> np.ndarray:
        about_values = recentred(statistics, values[:, 0])
        return np.maximum(about_values[:, [CASE_WEIGHT, MOMENTS + 1, MOMENTS + 3]], 0)

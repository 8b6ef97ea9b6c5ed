"""Poisson: the fall in the mean deviance of a count of events.

A row's label is its count over its exposure, and its weight includes the exposure, so a node's mean is its rate.
A row's deviance from a rate r is 2 (a - y log r + r), where a = y log y - y depends on the label y alone.
"""

import numpy as np

from sparkcart.compiled import inlined
from sparkcart.split.criteria.regression import ABOVE, BELOW, POWERS, MeanCriterion, means
from sparkcart.split.statistics import CASE_WEIGHT, GREATEST, MOMENTS, SQUARES, WEIGHT, ratio

# After the powers come the rows that have events, the weighted sum of a, and then the sums of a, y, a², ay and y² under
# the squared weights, which give the standard error.
_EVENT_ROWS, _OWN_TERMS, _SQUARED_WEIGHT_SUMS = range(MOMENTS + POWERS, MOMENTS + POWERS + 3)


class Poisson(MeanCriterion):
    name = "poisson"
    needs_events = True
    label_power = 1

    def moment_count(self) -> int:
        return POWERS + 7

    def add_moments(self, statistics: np.ndarray, label: float, weight: float, copies: float) -> None:
        self.add_powers(statistics, label, weight, copies)
        if label > 0:
            own, squared_weight = label * np.log(label) - label, weight**2 * copies * self.design_effects[0]
            statistics[_EVENT_ROWS] += copies
            statistics[_OWN_TERMS] += weight * copies * own
            for place, term in enumerate((own, label, own * own, own * label, label * label)):
                statistics[_SQUARED_WEIGHT_SUMS + place] += squared_weight * term

    def mean_gain(self, deviation: float, weight: float, total: np.ndarray, node: np.void) -> float:
        mean_deviation = (total[ABOVE] + total[BELOW]) / total[WEIGHT]
        rate, excess = node["centre"] + mean_deviation, deviation - weight * mean_deviation
        halves = _half_deviance(excess, rate * weight) + _half_deviance(-excess, rate * (total[WEIGHT] - weight))
        return 2 * halves / total[WEIGHT]

    def side_events(self, sums: np.ndarray, centre: float) -> float:
        return centre * sums[WEIGHT] + sums[ABOVE] + sums[BELOW]

    def ceilings(self, statistics: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """No split gains more than the deviance. With rare events Pearson's statistic is larger, and sets chance."""
        rates = means(statistics)
        deviances = ratio(self._deviances(rates, statistics), statistics[:, CASE_WEIGHT])
        return np.maximum(deviances, ratio(self.leaf_variances(statistics), rates))

    def leaf_values(self, statistics: np.ndarray) -> np.ndarray:
        """Only a split made by hand can leave a node no events. The root's rate then counts as one event's evidence."""
        rates, root = means(statistics), statistics[0]
        expected_rows = root[_EVENT_ROWS] * ratio(statistics[:, CASE_WEIGHT], root[CASE_WEIGHT])
        unseen = max(rates[0], np.finfo(float).eps) / (1 + expected_rows)
        return np.where(statistics[:, GREATEST] > 0, rates, unseen)[:, None]

    def losses(self, loss: str, values: np.ndarray, statistics: np.ndarray) -> np.ndarray:
        """Exposures vary too much for the usual standard error, so the squares are taken under the squared weights."""
        rates, logs = values[:, 0], np.log(values[:, 0])
        a, y, aa, ay, yy = statistics[:, _SQUARED_WEIGHT_SUMS:].T
        squares = aa - 2 * logs * ay + logs**2 * yy + 2 * rates * (a - logs * y) + rates**2 * statistics[:, SQUARES]
        per_weight = ratio(statistics[0, CASE_WEIGHT], statistics[0, SQUARES])
        return np.stack(
            [statistics[:, CASE_WEIGHT], self._deviances(rates, statistics), 4 * per_weight * squares], axis=1
        )

    def _deviances(self, rates: np.ndarray, statistics: np.ndarray) -> np.ndarray:
        weights, logs = statistics[:, CASE_WEIGHT], np.log(np.where(rates > 0, rates, 1))
        return np.maximum(2 * (statistics[:, _OWN_TERMS] - weights * (means(statistics) * logs - rates)), 0)


@inlined
def _half_deviance(excess: float, expected: float) -> float:
    """Of a side with this many more events than the node's rate would give it. It is convex in both."""
    if expected <= 0:
        return 0.0
    return (expected + excess) * np.log1p(excess / expected) - excess if expected + excess > 0 else expected

"""What the criteria that predict a mean share.

Labels are measured from a centre near each node's own mean, so that an outlier elsewhere costs no digits. The sums keep
the weighted deviations above and below the centre apart, which is what the bound needs.
"""

from abc import abstractmethod
from math import comb

import numpy as np

from sparkcart.compiled import kernel_method
from sparkcart.split.criteria.base import Criterion
from sparkcart.split.statistics import (
    CASE_WEIGHT,
    CENTRE,
    COUNT,
    FIRST_SLOT,
    GREATEST,
    LEAST,
    MOMENTS,
    ROWS,
    SQUARES,
    WEIGHT,
    ratio,
)

ABOVE, BELOW = FIRST_SLOT, FIRST_SLOT + 1
POWERS = 4  # the first moments are the weighted sums of the deviations' powers from 1 to this


class MeanCriterion(Criterion):
    is_regression = True

    def slot_count(self) -> int:
        return 2

    def contribution(self, label: float, weight: float, copies: float, centre: float) -> tuple[int, float, float]:
        deviation = weight * copies * (label - centre)
        return ABOVE + np.int64(deviation < 0), deviation, weight * copies

    def moment_count(self) -> int:
        return POWERS

    def add_moments(self, statistics: np.ndarray, label: float, weight: float, copies: float) -> None:
        self.add_powers(statistics, label, weight, copies)

    @kernel_method
    def add_powers(self, statistics: np.ndarray, label: float, weight: float, copies: float) -> None:
        statistics[SQUARES] += weight**2 * copies * self.design_effects[0]
        deviation, term = label - statistics[CENTRE], weight * copies
        for power in range(POWERS):
            term *= deviation
            statistics[MOMENTS + power] += term

    def sums_of(self, statistics: np.ndarray) -> np.ndarray:
        """Only a bin needs its deviations kept apart, so ABOVE takes them all."""
        sums = np.zeros((len(statistics), self.width()))
        sums[:, [COUNT, WEIGHT, ABOVE]] = statistics[:, [ROWS, CASE_WEIGHT, MOMENTS]]
        return sums

    def better_centres(self, statistics: np.ndarray) -> np.ndarray | None:
        centres, better = statistics[:, CENTRE], means(statistics)
        is_far = _per_weight(statistics, 1) ** 2 > 1000 * self.leaf_variances(statistics)
        can_move = np.abs(better - centres) > 4 * np.spacing(np.abs(centres))  # a mean's last few bits are unknown
        return better if (is_far & can_move & (statistics[:, LEAST] < statistics[:, GREATEST])).any() else None

    def about_one_centre(self, parts: list[np.ndarray]) -> list[np.ndarray]:
        weights = np.array([part[:, CASE_WEIGHT] for part in parts])
        centres = ratio((np.array([means(part) for part in parts]) * weights).sum(axis=0), weights.sum(axis=0))
        return [recentred(part, centres) for part in parts]

    @kernel_method
    @abstractmethod
    def mean_gain(self, deviation: float, weight: float, total: np.ndarray, node: np.void) -> float:
        """The gain of a left side with these sums, in both of which it must be convex."""

    def gain(self, left: np.ndarray, total: np.ndarray, node: np.void) -> float:
        return self.mean_gain(left[ABOVE] + left[BELOW], left[WEIGHT], total, node)

    def bound(self, left: np.ndarray, inside: np.ndarray, total: np.ndarray, node: np.void) -> float:
        """Any row is a blend of the node's greatest label, its least and its centre: three classes, in effect.

        A bin therefore holds a weight `high` of the greatest label and `low` of the least. The polygon's corners take
        all of one of those and none of the other, with or without the weight at the centre.
        """
        high = inside[ABOVE] / (node["greatest"] - node["centre"]) if inside[ABOVE] > 0 else 0.0
        low = inside[BELOW] / (node["least"] - node["centre"]) if inside[BELOW] < 0 else 0.0
        deviation, weight = left[ABOVE] + left[BELOW], left[WEIGHT]
        return max(
            self.mean_gain(deviation + inside[ABOVE], weight + high, total, node),
            self.mean_gain(deviation + inside[ABOVE], weight + inside[WEIGHT] - low, total, node),
            self.mean_gain(deviation + inside[BELOW], weight + low, total, node),
            self.mean_gain(deviation + inside[BELOW], weight + inside[WEIGHT] - high, total, node),
        )

    def side_value(self, sums: np.ndarray, centre: float) -> float:
        return centre + (sums[ABOVE] + sums[BELOW]) / sums[WEIGHT]

    def case_weight(self, sums: np.ndarray) -> float:
        return sums[WEIGHT]

    def category_rate(self, sums: np.ndarray, node: np.void) -> float:
        return self.side_value(sums, node["centre"] - node["least"]) / (node["greatest"] - node["least"])

    def leaf_values(self, statistics: np.ndarray) -> np.ndarray:
        return means(statistics)[:, None]

    def leaf_weights(self, statistics: np.ndarray) -> np.ndarray:
        return statistics[:, [CASE_WEIGHT]]

    def leaf_variances(self, statistics: np.ndarray) -> np.ndarray:
        spread = np.maximum(_per_weight(statistics, 2) - _per_weight(statistics, 1) ** 2, 0)
        return np.where(statistics[:, LEAST] < statistics[:, GREATEST], spread, 0)


def means(statistics: np.ndarray) -> np.ndarray:
    """The centre, where a node has no rows."""
    mean = statistics[:, CENTRE] + _per_weight(statistics, 1)
    return np.where(statistics[:, ROWS] > 0, np.clip(mean, statistics[:, LEAST], statistics[:, GREATEST]), mean)


def recentred(statistics: np.ndarray, centres: np.ndarray) -> np.ndarray:
    moved = statistics.copy()
    offset, moved[:, CENTRE] = statistics[:, CENTRE] - centres, centres
    sums = [statistics[:, CASE_WEIGHT], *statistics[:, MOMENTS : MOMENTS + POWERS].T]
    for power in range(1, POWERS + 1):
        terms = (comb(power, k) * sums[k] * offset ** (power - k) for k in range(power + 1))
        moved[:, MOMENTS + power - 1] = sum(terms)
    return moved


def _per_weight(statistics: np.ndarray, power: int) -> np.ndarray:
    return ratio(statistics[:, MOMENTS + power - 1], statistics[:, CASE_WEIGHT])

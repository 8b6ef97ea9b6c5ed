"""Turns cuts between keys into thresholds of the column's own type, and back."""

import math
from bisect import bisect_right
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Context, Decimal
from fractions import Fraction

import numpy as np

from sparkcart.errors import SparkCartError
from sparkcart.tree.keys import float_keys, key_floats
from sparkcart.tree.routing import HIGHEST, MISSING
from sparkcart.tree.schema import Feature, Kind, Threshold

_EXACT = Context(prec=90)
_EPOCH = datetime(1970, 1, 1)


@dataclass(frozen=True)
class KeyScale:
    """How a column's keys stand for its values."""

    feature: Feature
    digits: int = 0  # after the point, in an exact number's key
    ranked: tuple[Decimal, ...] = ()  # the values, if keys are ranks
    grid: np.ndarray | None = None  # under maxBins, (cuts, 2): the keys on either side of the cut after each bin
    zero_bin: int = 0  # under maxBins a key is its bin's number less this, so that 0 stays 0 in a sparse column

    def cuts(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """The greatest key that goes left at the threshold between these neighbours."""
        if self.grid is not None:
            return low
        if self.ranked:
            return np.array([self.cut_at(threshold) for threshold in self.thresholds(low, high)], np.int64)
        return middle_keys(self.feature.kind, low, high)

    def thresholds(self, low: np.ndarray, high: np.ndarray) -> list[Threshold]:
        if self.grid is not None:
            low, high = self.grid[low + self.zero_bin].T
        kind = self.feature.kind
        if kind is Kind.EXACT:
            pairs = list(zip(low.tolist(), high.tolist()))
            halves = {pair: _EXACT.divide(_EXACT.add(*map(self._exact, pair)), 2) for pair in set(pairs)}
            return [halves[pair] for pair in pairs]
        middle = middle_keys(kind, low, high)
        if kind is Kind.FLOAT:
            return key_floats(middle).tolist()
        if kind is Kind.ORDINAL:
            return middle.tolist()
        moments = middle.astype("datetime64[D]" if kind is Kind.DATE else "datetime64[us]").tolist()
        if any(isinstance(moment, int) for moment in moments):
            raise SparkCartError(
                f"Column {self.feature.name!r} holds dates outside the years 1 to 9999. Set them to null."
            )
        return moments

    def cut_at(self, threshold: Threshold) -> int:
        """The greatest key that is at most the threshold."""
        if isinstance(threshold, Decimal):
            if self.ranked:
                return bisect_right(self.ranked, threshold) - 1
            return min(max(math.floor(Fraction(threshold) * 10**self.digits), MISSING), HIGHEST)
        if isinstance(threshold, datetime):
            return (threshold - _EPOCH) // timedelta(microseconds=1)
        if isinstance(threshold, date):
            return (threshold - _EPOCH.date()).days
        return int(float_keys(np.array([threshold]))[0]) if isinstance(threshold, float) else threshold

    def _exact(self, key: int) -> Decimal:
        return self.ranked[key] if self.ranked else _EXACT.scaleb(key, -self.digits)


def middle_keys(kind: Kind, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The midpoints, rounded down; `low` where no midpoint below `high` can be represented."""
    if kind is not Kind.FLOAT:
        return (low >> 1) + (high >> 1) + (low & high & 1)
    below, above = key_floats(low), key_floats(high)
    with np.errstate(over="ignore", invalid="ignore"):
        middle = np.where(np.isfinite(below + above), (below + above) / 2, below / 2 + above / 2)
    return float_keys(np.where(middle < above, middle, below))


def equal_frequency_grid(keys: np.ndarray, copies: np.ndarray, bins: int) -> np.ndarray:
    """(cuts, 2): the sample's values on either side of at most bins - 1 cuts."""
    values, owners = np.unique(keys[keys != MISSING], return_inverse=True)
    after = np.arange(len(values) - 1)
    if len(values) > bins:
        counts = np.bincount(owners, copies[keys != MISSING])
        # A value that fills several bins takes only one, which leaves the others to the rest.
        share = counts.sum() / bins
        for _ in range(8):
            heavy = counts > share
            share = counts[~heavy].sum() / max(bins - heavy.sum(), 1)
        filled = np.cumsum(np.minimum(counts, share))[:-1]
        targets = (filled[-1] + min(counts[-1], share)) * np.arange(1, bins) / bins
        halfway = (filled[1:] + filled[:-1]) / 2
        after = np.unique(np.searchsorted(halfway, targets))
    return np.stack([values[after], values[after + 1]], axis=1)

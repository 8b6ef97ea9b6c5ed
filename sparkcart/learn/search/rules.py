"""What growing needs to know, resolved against the data, in a form that kernels take."""

from typing import NamedTuple

import numpy as np

GINI, TWOING, ORDERED, ENTROPY, LSD, AGREEMENT = range(6)
CRITERIA = {"gini": GINI, "twoing": TWOING, "ordered": ORDERED, "entropy": ENTROPY, "lsd": LSD, "variance": LSD}

TIE = 1e-10  # gains within this share of each other are tied

# The statistics of a set of rows are a vector of sums. From FIRST on it holds each class's weight under the priors;
# for LSD, the weighted deviations above and below a centre; for AGREEMENT, the weight that the primary sends each way.
COUNT, WEIGHT, FIRST = 0, 1, 2
ABOVE, BELOW = FIRST, FIRST + 1
WITHOUT_PRIMARY = WEIGHT  # AGREEMENT has no use for WEIGHT, but needs these rows' values for its midpoints


class Rules(NamedTuple):
    criterion: int
    width: int  # of a vector of statistics
    unit: bool  # every row counts once and weighs 1
    min_leaf: float
    min_split: float
    min_gain: float
    min_weight: float
    learn_missing: bool
    surrogates: int
    runner_ups: int
    sampled_cuts: int  # 0 for all
    positive: int  # the class that `direction` speaks of
    constrained: bool  # by `direction` or `min_weight`
    class_factors: np.ndarray  # (classes,) turns case weight into weight under the altered priors
    levels: np.ndarray  # (columns,) int64: a nominal column's number of levels; 0 for an ordered column
    is_float: np.ndarray  # (columns,) bool
    guarded: np.ndarray  # (columns,) bool
    direction: np.ndarray  # (columns,) int8: +1 or -1 where monotone

    def for_surrogates(self) -> "Rules":
        return self._replace(
            criterion=AGREEMENT,
            width=FIRST + 2,
            min_leaf=2.0,
            min_gain=0.0,
            sampled_cuts=0,
            constrained=False,
        )

    def without_limits(self) -> "Rules":
        """For a split made by hand."""
        return self._replace(min_leaf=1.0, min_split=2.0, min_gain=0.0, min_weight=0.0, sampled_cuts=0)

    def case_weights(self, sums: np.ndarray) -> np.ndarray:
        if self.criterion == LSD:
            return sums[..., WEIGHT]
        return sums[..., FIRST:] @ (1 / self.class_factors)

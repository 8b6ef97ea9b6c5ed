"""Agreement: the share of a node's case weight that a surrogate sends the same way as the primary split.

The search for surrogates is the search for splits, with each row's side under the primary as its label. Rows that the
primary cannot send have the label NO_SIDE. They add nothing to the agreement, but their values count for midpoints.
"""

import numpy as np

from sparkcart.split.criteria.base import Criterion
from sparkcart.split.statistics import COUNT, FIRST_SLOT, TIE
from sparkcart.tree.routing import LEFT, RIGHT, UNDECIDED

NO_SIDE = 2
SENT_LEFT, SENT_RIGHT, UNSENT_ROWS = FIRST_SLOT + LEFT, FIRST_SLOT + RIGHT, FIRST_SLOT + NO_SIDE


class Agreement(Criterion):
    """It only scores splits, so it has no node statistics and no leaves."""

    counts_labels = True

    @staticmethod
    def create() -> "Agreement":
        return Agreement(np.ones(3), np.ones(3), np.zeros((3, 3)), np.ones(3), 0)  # type: ignore[abstract]

    def slot_count(self) -> int:
        return 3

    def contribution(self, label: float, weight: float, copies: float, centre: float) -> tuple[int, float, float]:
        amount = copies if label == NO_SIDE else weight * copies
        return FIRST_SLOT + np.int64(label), amount, amount

    def gain(self, left: np.ndarray, total: np.ndarray, node: np.void) -> float:
        """The better of running with the primary and against it."""
        lean = left[SENT_LEFT] - left[SENT_RIGHT]
        return max(total[SENT_RIGHT] + lean, total[SENT_LEFT] - lean)

    def bound(self, left: np.ndarray, inside: np.ndarray, total: np.ndarray, node: np.void) -> float:
        lean = left[SENT_LEFT] - left[SENT_RIGHT]
        return max(total[SENT_RIGHT] + lean + inside[SENT_LEFT], total[SENT_LEFT] - lean + inside[SENT_RIGHT])

    def gain_factor(self, scored: np.ndarray, whole_node: np.ndarray) -> float:
        return 1 / (whole_node[SENT_LEFT] + whole_node[SENT_RIGHT])

    def chance_gain(self, node: np.void, explained: float) -> float:
        return node["ceiling"] * np.sqrt(explained)

    def side_value(self, sums: np.ndarray, centre: float) -> float:
        return 0.0

    def case_weight(self, sums: np.ndarray) -> float:
        return sums[SENT_LEFT] + sums[SENT_RIGHT]

    def side_rows(self, sums: np.ndarray) -> float:
        return sums[COUNT] - sums[UNSENT_ROWS]

    def low_side(self, left: np.ndarray, total: np.ndarray) -> int:
        runs_against = 2 * (left[SENT_LEFT] - left[SENT_RIGHT]) < total[SENT_LEFT] - total[SENT_RIGHT]
        return RIGHT if runs_against else LEFT

    def is_separable(self) -> bool:
        return True

    def category_side(self, sums: np.ndarray, whole_node: np.ndarray) -> int:
        """Its heavier side, or else the majority's."""
        if self.side_rows(sums) == 0:
            return UNDECIDED
        majority = RIGHT if whole_node[SENT_RIGHT] > whole_node[SENT_LEFT] * (1 + TIE) else LEFT
        is_against = sums[FIRST_SLOT + 1 - majority] > sums[FIRST_SLOT + majority] * (1 + TIE)
        return 1 - majority if is_against else majority

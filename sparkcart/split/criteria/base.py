"""What a criterion must provide: its statistics, its gain, a bound on that gain, and its leaves' values.

Why a bound from corners is safe
--------------------------------
A cut inside a bin sends left all the rows below the bin, and some subset of the bin's own. The subset is unknown, but
its sums lie in a polygon whose corners follow from the bin's sums: for two classes, the box from no rows to all rows
of each class. Every gain here is convex in the left side's sums, or is built from terms that are. Any point of a
polygon is a weighted mean of its corners, and a convex function of a mean is at most the mean of the function. So no
cut inside the bin gains more than the best corner, and a bin whose best corner is below a known cut can be ignored.

The gain is convex because it is the node's impurity, a constant, less W * impurity(sums / W) for each side of weight
W. That is the perspective of a concave function, and so is concave itself. Each side's sums are linear in the left's.
"""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np

from sparkcart.compiled import inlined, kernel_method
from sparkcart.split.statistics import COUNT, FIRST_SLOT, WEIGHT, blank_statistics
from sparkcart.tree.routing import LEFT, UNDECIDED


class _CriterionFields(NamedTuple):
    """The arrays have an entry for each class that has rows. A regression has one entry."""

    class_weights: np.ndarray  # case weight to weight under the priors, as the costs alter them
    prior_weights: np.ndarray  # the same under the priors alone
    costs: np.ndarray  # [actual, predicted]
    design_effects: np.ndarray  # how many copies a row has, on average
    positive: int  # the class that `monotone` and minEventsPerNode speak of
    # Set to add a last entry to the sums: the rows of the positive class. Being a type, None costs kernels nothing.
    counts_events: bool | None = None


class Criterion(_CriterionFields):
    """A subclass adds no fields. Kernels call the `kernel_method`s, which must be code that numba can compile."""

    name = ""
    is_regression = False
    counts_labels = False  # whether the slots are weighted counts of whole-number labels, which integers can hold
    needs_events = False  # whether the label is a count of events, of which every child must have some
    label_power = 0  # gains and losses grow with this power of the label's scale

    def specialised(self) -> "Criterion":
        """A faster class for these fields, if there is one."""
        return self

    # Statistics

    @kernel_method
    @abstractmethod
    def slot_count(self) -> int: ...

    @kernel_method
    def width(self) -> int:
        """The length of a vector of sums."""
        return FIRST_SLOT + self.slot_count() + (self.counts_events is not None)

    @kernel_method
    @abstractmethod
    def contribution(self, label: float, weight: float, copies: float, centre: float) -> tuple[int, float, float]:
        """The one slot that a record adds to, how much it adds there, and how much it adds to WEIGHT."""

    @abstractmethod
    def moment_count(self) -> int: ...

    @kernel_method
    @abstractmethod
    def add_moments(self, statistics: np.ndarray, label: float, weight: float, copies: float) -> None:
        """Adds a record to SQUARES and the moments of one node's statistics."""

    @abstractmethod
    def sums_of(self, statistics: np.ndarray) -> np.ndarray:
        """(nodes, width)"""

    def blank_statistics(self, centres: np.ndarray) -> np.ndarray:
        return blank_statistics(self.moment_count(), centres)

    def better_centres(self, statistics: np.ndarray) -> np.ndarray | None:
        """Centres to measure about again, if these were so poor that digits were lost."""
        return None

    def about_one_centre(self, parts: list[np.ndarray]) -> list[np.ndarray]:
        """The statistics of each node's parts, in a form that can be merged."""
        return parts

    def is_pure(self, sums: np.ndarray) -> np.ndarray:
        """Where exact (..., width) sums prove that all the rows have one label."""
        return np.zeros(sums.shape[:-1], bool)

    # Gains

    @kernel_method
    @abstractmethod
    def gain(self, left: np.ndarray, total: np.ndarray, node: np.void) -> float: ...

    @kernel_method
    @abstractmethod
    def bound(self, left: np.ndarray, inside: np.ndarray, total: np.ndarray, node: np.void) -> float:
        """The most that `left` can gain by taking some, but not all, of the rows whose sums are `inside`."""

    @abstractmethod
    def ceilings(self, statistics: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """(nodes,) the most that any split could gain."""

    @kernel_method
    def gain_factor(self, scored: np.ndarray, whole_node: np.ndarray) -> float:
        """Scales the gains of a column that is scored on only some of the node's rows."""
        return scored[WEIGHT] / whole_node[WEIGHT]

    @kernel_method
    def chance_gain(self, node: np.void, explained: float) -> float:
        """The gain of a column that explains this share of the node's variation."""
        return node["ceiling"] * explained

    # Sides. The first two also take sums whose first axis is the vector, and whose others are anything.

    @kernel_method
    @abstractmethod
    def side_value(self, sums: np.ndarray, centre: float) -> float:
        """What `monotone` keeps in order: the mean, or the positive class's share."""

    @kernel_method
    @abstractmethod
    def case_weight(self, sums: np.ndarray) -> float: ...

    @kernel_method
    def side_events(self, sums: np.ndarray, centre: float) -> float:
        """What minEventsPerNode limits."""
        return sums[self.width() - 1]

    @kernel_method
    def side_rows(self, sums: np.ndarray) -> float:
        """The rows that count towards the least size of a child."""
        return sums[COUNT]

    @kernel_method
    def low_side(self, left: np.ndarray, total: np.ndarray) -> int:
        """Where the values up to a cut go."""
        return LEFT

    @kernel_method
    def has_one_order(self) -> bool:
        """Whether the best set of categories is always a prefix of them in the order of `category_rate`."""
        return self.slot_count() <= 2

    @kernel_method
    def category_rate(self, sums: np.ndarray, node: np.void) -> float:
        """From 0 to 1."""
        return sums[FIRST_SLOT + self.slot_count() - 1] / sums[WEIGHT]

    @kernel_method
    def is_separable(self) -> bool:
        """Whether each category can choose its side alone, by `category_side`, with no search among subsets."""
        return False

    @kernel_method
    def category_side(self, sums: np.ndarray, whole_node: np.ndarray) -> int:
        return UNDECIDED

    # Leaves

    @abstractmethod
    def leaf_values(self, statistics: np.ndarray) -> np.ndarray:
        """(nodes, classes) probabilities, or (nodes, 1) predictions."""

    @abstractmethod
    def leaf_weights(self, statistics: np.ndarray) -> np.ndarray:
        """(nodes, classes) or (nodes, 1) case weights."""

    def leaf_variances(self, statistics: np.ndarray) -> np.ndarray:
        return np.zeros(len(statistics))

    def leaf_classes(self, values: np.ndarray) -> np.ndarray:
        return np.zeros(len(values), np.int64)

    @abstractmethod
    def losses(self, loss: str, values: np.ndarray, statistics: np.ndarray) -> np.ndarray:
        """(nodes, 3): the rows' weight, and the weighted sums of their losses under `values` and of the squares."""


@inlined
def squared_gap(part: float, weight: float, whole_part: float, whole: float) -> float:
    """pL pR d², where d is how far the sides differ in `part` per unit of weight. It is convex in (part, weight)."""
    spread = weight * (whole - weight)
    excess = part - weight * (whole_part / whole)
    return excess * excess / spread if spread > 0 else 0.0

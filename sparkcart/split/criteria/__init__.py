"""The splitting criteria, a file for each. `base.py` says what one must provide."""

from sparkcart.split.criteria.base import Criterion
from sparkcart.split.criteria.entropy import Entropy
from sparkcart.split.criteria.gini import Gini
from sparkcart.split.criteria.least_squares import LeastSquares
from sparkcart.split.criteria.ordered_twoing import OrderedTwoing
from sparkcart.split.criteria.poisson import Poisson
from sparkcart.split.criteria.twoing import Twoing

# By the value of `impurity`. The settings take their legal values from this table.
CRITERIA: dict[str, type[Criterion]] = {
    "gini": Gini,
    "twoing": Twoing,
    "ordered": OrderedTwoing,
    "entropy": Entropy,
    "lsd": LeastSquares,
    "variance": LeastSquares,
    "poisson": Poisson,
}

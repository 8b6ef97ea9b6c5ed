"""The values that an integer or decimal column can hold on either side of a threshold."""

import math
import re
from decimal import Decimal
from fractions import Fraction

from sparkcart.tree.schema import Feature


def digits(feature: Feature) -> tuple[int, int]:
    """How many digits the column has at most, before and after the point."""
    decimal = re.fullmatch(r"decimal\((\d+), ?(\d+)\)", feature.dtype)
    return (int(decimal[1]) - int(decimal[2]), int(decimal[2])) if decimal else (20, 0)


def neighbours(feature: Feature, threshold: Decimal) -> tuple[Decimal, Decimal]:
    """The greatest value that is not above the threshold, and the next one."""
    scale = digits(feature)[1]
    units = math.floor(Fraction(threshold) * 10**scale)
    return Decimal(f"{units}e-{scale}"), Decimal(f"{units + 1}e-{scale}")

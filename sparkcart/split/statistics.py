"""The two kinds of statistics that describe a set of rows. Both add up over blocks.

*Sums* are what a split's gain is computed from, and what a histogram holds for each bin: a vector of COUNT, WEIGHT and,
from FIRST_SLOT on, the criterion's own slots.

*Node statistics* say more, and are kept for whole nodes only. From MOMENTS on they hold the criterion's own moments,
from which it computes a node's sums, value and loss.
"""

from collections.abc import Sequence

import numpy as np

from sparkcart.data.ipc import record_dtype

COUNT, WEIGHT, FIRST_SLOT = range(3)

# LEAST and GREATEST are labels, and moments are taken about CENTRE. RECORDS counts stored rows, and ROWS their copies.
# SQUARES sums the units' squared weights, which gives the effective number of rows.
LEAST, GREATEST, CENTRE, RECORDS, ROWS, CASE_WEIGHT, SQUARES, MOMENTS = range(8)

TIE = 1e-10  # gains within this share of each other are tied

# What scoring a node's splits needs to know of it, besides its sums.
SCORED_NODE = record_dtype(
    [
        ("floor", np.float64),  # the least score worth having
        ("ceiling", np.float64),  # no split can gain more
        ("centre", np.float64),
        ("least", np.float64),  # of the label
        ("greatest", np.float64),
        ("lower", np.float64),  # under `monotone`, the children's values must lie between these
        ("upper", np.float64),
        ("effective_rows", np.float64),
    ]
)


def blank_statistics(moments: int, centres: np.ndarray) -> np.ndarray:
    """(nodes, MOMENTS + moments), of no rows."""
    statistics = np.zeros((len(centres), MOMENTS + moments))
    statistics[:, LEAST], statistics[:, GREATEST], statistics[:, CENTRE] = np.inf, -np.inf, centres
    return statistics


def merged_statistics(parts: Sequence[np.ndarray]) -> np.ndarray:
    """The parts share their centres."""
    total = parts[0].copy()
    for part in parts[1:]:
        np.minimum(total[..., LEAST], part[..., LEAST], out=total[..., LEAST])
        np.maximum(total[..., GREATEST], part[..., GREATEST], out=total[..., GREATEST])
        total[..., RECORDS:] += part[..., RECORDS:]
    return total


def ratio(amounts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """For amounts that are 0 wherever their totals are."""
    return amounts / np.where(totals > 0, totals, 1)

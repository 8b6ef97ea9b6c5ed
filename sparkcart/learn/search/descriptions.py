"""What a node's rows amount to: a row of numbers for each node, which adds up across blocks and up the tree."""

from collections.abc import Callable, Sequence
from math import comb
from typing import TypeVar

import numpy as np

from sparkcart.compiled import kernel
from sparkcart.learn.search.rules import LSD, Rules
from sparkcart.tree.structure import depth_slices

# STORED counts records and ROWS their frequencies. SQUARES sums each row's squared weight under the priors.
# From SUMS on: each class's case weight, or the weighted sums of the powers 1 to 4 of the label's distance from CENTRE.
LEAST, GREATEST, CENTRE, STORED, ROWS, CASE_WEIGHT, SQUARES, SUMS = range(8)
POWERS = 4

Other = TypeVar("Other")


def blank(rules: Rules, centres: np.ndarray) -> np.ndarray:
    found = np.zeros((len(centres), SUMS + (POWERS if rules.criterion == LSD else len(rules.class_factors))))
    found[:, LEAST], found[:, GREATEST], found[:, CENTRE] = np.inf, -np.inf, centres
    return found


def merged(parts: Sequence[np.ndarray]) -> np.ndarray:
    """The parts share their centres."""
    found = parts[0].copy()
    for part in parts[1:]:
        np.minimum(found[..., LEAST], part[..., LEAST], out=found[..., LEAST])
        np.maximum(found[..., GREATEST], part[..., GREATEST], out=found[..., GREATEST])
        found[..., STORED:] += part[..., STORED:]
    return found


def _per_weight(found: np.ndarray, power: int) -> np.ndarray:
    return found[:, SUMS + power - 1] / np.where(found[:, CASE_WEIGHT] > 0, found[:, CASE_WEIGHT], 1)


def means(found: np.ndarray) -> np.ndarray:
    """The centre, where a node has no rows."""
    mean = found[:, CENTRE] + _per_weight(found, 1)
    return np.where(found[:, ROWS] > 0, np.clip(mean, found[:, LEAST], found[:, GREATEST]), mean)


def variances(found: np.ndarray) -> np.ndarray:
    spread = np.maximum(_per_weight(found, 2) - _per_weight(found, 1) ** 2, 0)
    return np.where(found[:, LEAST] < found[:, GREATEST], spread, 0)


def recentred(found: np.ndarray, centres: np.ndarray) -> np.ndarray:
    moved = found.copy()
    offset, moved[:, CENTRE] = found[:, CENTRE] - centres, centres
    sums = [found[:, CASE_WEIGHT], *found[:, SUMS:].T]
    for power in range(1, POWERS + 1):
        moved[:, SUMS + power - 1] = sum(comb(power, k) * sums[k] * offset ** (power - k) for k in range(power + 1))
    return moved


def settled(
    rules: Rules, centres: np.ndarray, measure: Callable[[np.ndarray], tuple[np.ndarray, Other]]
) -> tuple[np.ndarray, Other]:
    """Measures about guessed centres, and again if one was so far from its node's mean that digits were lost."""
    while True:
        found, other = measure(centres)
        if rules.criterion != LSD:
            return found, other
        better = means(found)
        far = (found[:, LEAST] < found[:, GREATEST]) & (_per_weight(found, 1) ** 2 > 1000 * variances(found))
        # A mean is known only to its last few bits.
        if not (far & (np.abs(better - centres) > 4 * np.spacing(np.abs(centres)))).any():
            return found, other
        centres = better


def can_split(rules: Rules, found: np.ndarray) -> np.ndarray:
    return (found[:, ROWS] >= max(rules.min_split, 2 * rules.min_leaf)) & (found[:, LEAST] < found[:, GREATEST])


def summed_up(rules: Rules, left: np.ndarray, found: np.ndarray) -> np.ndarray:
    """Fills in the inner nodes of a breadth-first tree from its leaves."""
    found = found.copy()
    for tier in depth_slices(left)[-2::-1]:
        inner = tier.start + np.flatnonzero(left[tier] >= 0)
        sides = [found[left[inner] + side] for side in (0, 1)]
        if rules.criterion == LSD:
            weight = sides[0][:, CASE_WEIGHT] + sides[1][:, CASE_WEIGHT]
            centres = sum(means(side) * side[:, CASE_WEIGHT] for side in sides) / np.where(weight > 0, weight, 1)
            sides = [recentred(side, centres) for side in sides]
        found[inner] = merged(sides)
    return found


@kernel
def describe(
    rules: Rules, start: np.ndarray, label: np.ndarray, weight: np.ndarray, count: np.ndarray, found: np.ndarray
) -> None:
    """Adds rows start[n] to start[n + 1] to found[n]. `weight` and `count` are empty when every row's are 1."""
    for node in range(len(found)):
        out = found[node]
        least, greatest, centre = out[LEAST], out[GREATEST], out[CENTRE]
        rows = mass = squares = first = second = third = fourth = 0.0
        for i in range(np.uint64(start[node]), np.uint64(start[node + 1])):
            y = label[i]
            w, copies = (weight[i], count[i]) if len(weight) else (1.0, 1.0)
            least, greatest, rows, mass = min(least, y), max(greatest, y), rows + copies, mass + w
            if rules.criterion == LSD:
                d = y - centre
                first, second, third, fourth = first + w * d, second + w * d**2, third + w * d**3, fourth + w * d**4
            else:
                out[SUMS + np.int64(y)] += w
                w *= rules.class_factors[np.int64(y)]
            squares += w * w / copies if len(weight) else w * w
        out[LEAST], out[GREATEST] = least, greatest
        out[STORED] += start[node + 1] - start[node]
        out[ROWS] += rows
        out[CASE_WEIGHT] += mass
        out[SQUARES] += squares
        if rules.criterion == LSD:
            out[SUMS] += first
            out[SUMS + 1] += second
            out[SUMS + 2] += third
            out[SUMS + 3] += fourth

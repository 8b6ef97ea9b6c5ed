"""Nominal columns: the best way to merge a node's levels into two sides."""

from typing import NamedTuple

import numpy as np

from sparkcart.compiled import kernel, step
from sparkcart.learn.search.board import NOTHING, Board
from sparkcart.learn.search.cells import Cells
from sparkcart.learn.search.criteria import chance_gain, contest, gain, is_legal
from sparkcart.learn.search.rules import ABOVE, AGREEMENT, BELOW, COUNT, FIRST, LSD, TIE, WEIGHT, Rules
from sparkcart.learn.search.sorting import SORT_SCRATCH, sort_pairs
from sparkcart.tree.routing import LEFT, LEVEL_SET, RIGHT, UNDECIDED

EVERY_SUBSET_UP_TO = 12
_RATE_STEPS = 2.0**33  # rates that differ only by rounding must tie, so that their names order them
_POWER_STEPS = 24


class Workspace(NamedTuple):
    left: np.ndarray  # each (width,)
    joined: np.ndarray
    total: np.ndarray
    axis: np.ndarray
    sides: np.ndarray  # (levels,) int8
    pairs: np.ndarray  # (levels, 2) int64
    spare: np.ndarray
    scratch: np.ndarray


def workspace(width: int, levels: int) -> Workspace:
    left, joined, total, axis = np.empty((4, width))
    pairs, spare = np.empty((2, levels, 2), np.int64)
    return Workspace(
        left, joined, total, axis, np.empty(levels, np.int8), pairs, spare, np.empty(SORT_SCRATCH, np.int64)
    )


@kernel
def score_levels(
    rules: Rules, board: Board, windows: np.ndarray, cells: Cells, pool: np.ndarray, offset: int, work: Workspace
) -> int:
    """Writes each nominal window's level set to `pool`, whose place among all sets is `offset`. Returns its length."""
    used = 0
    for w in range(len(windows)):
        n, column, first, stop = windows[w]["node"], windows[w]["column"], cells.start[w], cells.start[w + 1]
        if not rules.levels[column] or first == stop or cells.low[first] < cells.high[first]:
            continue
        node, missing, sums = board.nodes[n], board.missing[n, column], cells.sums[first:stop]
        penalty = chance_gain(rules.criterion, node, len(sums)) if rules.guarded[column] else 0.0
        if penalty >= node["ceiling"] * (1 + TIE):
            continue
        scale = contest(rules, board.totals[n], missing, work.total)
        if rules.criterion == AGREEMENT:
            found, missing_side = _follow_heavier_sides(sums, board.totals[n], work.sides), UNDECIDED
        elif rules.width > FIRST + 2 and len(sums) <= EVERY_SUBSET_UP_TO:
            found, missing_side = _try_subsets(rules, node, sums, missing, work)
        else:
            found, missing_side = _try_orderings(rules, node, sums, missing, work)
        if found == NOTHING or scale * found < penalty:
            continue

        best, left = board.best[n, column], board.left[n, column]
        board.score[n, column] = board.reached[n, column] = scale * found - penalty
        best["form"], best["strength"], best["missing_side"] = LEVEL_SET, scale * found, missing_side
        best["start"] = offset + used
        for k in range(len(left)):
            left[k] = (missing_side == LEFT) * missing[k]
        for level in range(len(sums)):
            if work.sides[level] != UNDECIDED:
                pool[used] = 2 * cells.low[first + level] + work.sides[level]
                used += 1
            if work.sides[level] == LEFT:
                for k in range(len(left)):
                    left[k] += sums[level, k]
        best["stop"] = offset + used
    return used


@step
def _follow_heavier_sides(sums: np.ndarray, total: np.ndarray, sides: np.ndarray) -> float:
    majority = RIGHT if total[FIRST + 1] > total[FIRST] * (1 + TIE) else LEFT
    agreed = 0.0
    for level in range(len(sums)):
        against = sums[level, FIRST + 1 - majority] > sums[level, FIRST + majority] * (1 + TIE)
        side = 1 - majority if against else majority
        sides[level] = side if sums[level, COUNT] else UNDECIDED
        agreed += sums[level, FIRST + side]
    return agreed


@step
def _try(rules: Rules, node: np.void, missing: np.ndarray, work: Workspace) -> tuple[float, int]:
    """The gain of `work.left`, with the missing rows on their better side, and that side."""
    learnt = rules.learn_missing and missing[COUNT] > 0
    best, best_side, left = NOTHING, UNDECIDED, work.left
    for joined in range(1 + learnt):
        if joined:
            left = work.joined
            for k in range(len(left)):
                left[k] = work.left[k] + missing[k]
        if is_legal(rules, node, np.int64(0), left, work.total):
            found = gain(rules.criterion, left, work.total)
            if found > best * (1 + TIE):
                best, best_side = found, (LEFT if joined else RIGHT) if learnt else UNDECIDED
    return best, best_side


@step
def _try_subsets(
    rules: Rules, node: np.void, sums: np.ndarray, missing: np.ndarray, work: Workspace
) -> tuple[float, int]:
    # In Gray code order one level changes side at each step. The first level stays left.
    best, best_side, best_set, members = NOTHING, UNDECIDED, 0, 0
    work.left[:] = 0
    for turn in range(1 << (len(sums) - 1)):
        level = 0
        while turn and not (2 * turn) >> level & 1:
            level += 1
        members ^= 1 << level
        sign = 1.0 if members >> level & 1 else -1.0
        for k in range(len(work.left)):
            work.left[k] += sign * sums[level, k]
        found, side = _try(rules, node, missing, work)
        if found > best * (1 + TIE) and found > NOTHING:
            best, best_side, best_set = found, side, members
    for level in range(len(sums)):
        work.sides[level] = LEFT if best_set >> level & 1 else RIGHT
    return best, best_side


@step
def _try_orderings(
    rules: Rules, node: np.void, sums: np.ndarray, missing: np.ndarray, work: Workspace
) -> tuple[float, int]:
    """Every prefix of the levels by mean, or by each class's rate and then along the first principal component."""
    best, best_side, width = NOTHING, UNDECIDED, rules.width
    first, stop = (FIRST, width + 1) if width > FIRST + 2 else (FIRST + 1, width)
    for by in range(first, stop):
        if by == width:
            _principal_axis(sums, work)
        elif rules.criterion != LSD and work.total[by] == 0:
            continue
        for level in range(len(sums)):
            if rules.criterion == LSD:
                mean = (sums[level, ABOVE] + sums[level, BELOW]) / sums[level, WEIGHT]
                rate = (mean + (node["centre"] - node["least"])) / (node["greatest"] - node["least"])
            else:
                rate = sums[level, by] / sums[level, WEIGHT] if by < width else _projection(sums[level], work)
            work.pairs[level, 0], work.pairs[level, 1] = np.int64(np.floor(rate * _RATE_STEPS + 0.5)), level
        sort_pairs(work.pairs, np.int64(0), len(sums), work.spare, work.scratch)

        work.left[:] = 0
        taken = 0
        for place in range(len(sums)):
            for k in range(width):
                work.left[k] += sums[work.pairs[place, 1], k]
            found, side = _try(rules, node, missing, work)
            if found > best * (1 + TIE) and found > NOTHING:
                best, best_side, taken = found, side, place + 1
        if taken:
            for place in range(len(sums)):
                work.sides[work.pairs[place, 1]] = LEFT if place < taken else RIGHT
    return best, best_side


@step
def _projection(level: np.ndarray, work: Workspace) -> float:
    along = 0.0
    for k in range(FIRST, len(level)):
        along += (level[k] / level[WEIGHT] - work.total[k] / work.total[WEIGHT]) * work.axis[k]
    return along


@step
def _principal_axis(sums: np.ndarray, work: Workspace) -> None:
    """Power iteration on the weighted covariance of the levels' class shares."""
    axis, turned = work.axis, work.joined
    for k in range(FIRST, len(axis)):
        axis[k] = np.sin(1.0 * k * k)  # any fixed start that no symmetry of the classes cancels
    for _ in range(_POWER_STEPS):
        turned[:] = 0
        for level in range(len(sums)):
            along, share = _projection(sums[level], work), sums[level, WEIGHT] / work.total[WEIGHT]
            for k in range(FIRST, len(axis)):
                turned[k] += along * (sums[level, k] - share * work.total[k])
        length = 0.0
        for k in range(FIRST, len(axis)):
            length += turned[k] ** 2
        if length == 0:
            return
        for k in range(FIRST, len(axis)):
            axis[k] = turned[k] / np.sqrt(length)

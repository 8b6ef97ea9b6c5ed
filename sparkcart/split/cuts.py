"""Ordered columns: scores the cut after each sub-bin of a range, and finds the sub-bins that may hide a better."""

from typing import NamedTuple

import numpy as np

from sparkcart.compiled import inlined, kernel
from sparkcart.data.bins import count_up_to
from sparkcart.split.parameters import SplitParameters
from sparkcart.split.ranges import Candidates, Ranges, SubBins
from sparkcart.split.scoring import (
    NO_GAIN,
    ScoredNodes,
    Sweep,
    inside_bound,
    legal_gain,
    missing_placements,
    start_column,
)
from sparkcart.split.statistics import COUNT, TIE
from sparkcart.tree.routing import CUT, HIGHEST, LEFT, MISSING, PRESENCE, RIGHT, UNDECIDED


class AllowedCuts(NamedTuple):
    """Under maxCandidates, the keys that a cut may follow. Empty arrays allow every cut."""

    start: np.ndarray  # column c of node n has the rising keys from start[n * columns + c] to the next
    keys: np.ndarray


ALL_CUTS = AllowedCuts(np.empty(0, np.int64), np.empty(0, np.int64))


class CutSearch(NamedTuple):
    """What stays the same while a batch's ranges are narrowed."""

    parameters: SplitParameters
    nodes: ScoredNodes
    allowed: AllowedCuts
    most_range_rows: float  # neighbouring sub-bins join in one range up to this size


class _Marks(NamedTuple):
    """Scratch, with an entry for each sub-bin of one range."""

    gains: np.ndarray  # of the cut after it
    missing_sides: np.ndarray  # int8, for that cut
    bounds: np.ndarray  # on the cuts inside it


def score_cuts(search: CutSearch, ranges: Ranges, sub_bins: SubBins) -> tuple[Candidates, Ranges]:
    """Each range's best exact cut, if that reaches its floor, and the narrower ranges that are still in contention."""
    width, count = sub_bins.sums.shape[1], sub_bins.start[-1]
    longest = np.diff(sub_bins.start).max(initial=0)
    candidates = Candidates.with_room_for(len(ranges.records), width)
    narrower = Ranges.with_room_for(int(np.count_nonzero(sub_bins.low[:count] < sub_bins.high[:count])), width)
    scratch = Sweep.of_width(width), _Marks(np.empty(longest), np.empty(longest, np.int8), np.empty(longest))
    offered, made = _score_cuts(search, ranges, sub_bins, scratch, candidates, narrower)
    return candidates.take(slice(offered)), Ranges(*(values[:made].copy() for values in narrower))


@inlined
def _may_cut_within(search: CutSearch, key_range: np.void, low: int, high: int) -> bool:
    allowed = search.allowed
    if not len(allowed.start):
        return True
    place = key_range["node"] * len(search.parameters.columns.categories) + key_range["column"]
    after = count_up_to(allowed.keys, allowed.start[place], allowed.start[place + 1], high)
    return after > allowed.start[place] and allowed.keys[after - 1] >= low


@inlined
def _mark(search: CutSearch, ranges: Ranges, r: int, sub_bins: SubBins, sweep: Sweep, marks: _Marks) -> float:
    """Fills in the marks of range r. Returns the best gain of a cut that is sure to be allowed."""
    parameters, key_range, missing = search.parameters, ranges.records[r], ranges.missing[r]
    node, left, reached = search.nodes.records[key_range["node"]], sweep.left, NO_GAIN
    first, count = sub_bins.start[r], sub_bins.start[r + 1] - sub_bins.start[r]
    factor = start_column(parameters, search.nodes.sums[key_range["node"]], missing, sweep)
    for i in range(count):
        marks.gains[i] = marks.bounds[i] = NO_GAIN
    placements = missing_placements(parameters, missing)
    for missing_left in range(placements):
        side = UNDECIDED if placements == 1 else LEFT if missing_left else RIGHT
        for k in range(parameters.criterion.width()):
            left[k] = ranges.below[r, k] + missing_left * missing[k]
        for i in range(count):
            low, high, inside = sub_bins.low[first + i], sub_bins.high[first + i], sub_bins.sums[first + i]
            may_cut = _may_cut_within(search, key_range, low, high)
            bound = inside_bound(parameters, node, inside, sweep) if low < high and may_cut else NO_GAIN
            if bound > NO_GAIN:
                marks.bounds[i] = max(marks.bounds[i], factor * bound * (1 + TIE))
            for k in range(parameters.criterion.width()):
                left[k] += inside[k]
            # After the node's last value, the cut asks "missing or not", which has no direction.
            is_presence = i == count - 1 and key_range["after"] == MISSING
            direction = np.int64(parameters.columns.direction[key_range["column"]]) * (not is_presence)
            gain = legal_gain(parameters, node, direction, sweep) if may_cut or is_presence else NO_GAIN
            if gain > NO_GAIN and factor * gain > marks.gains[i] * (1 + TIE):
                marks.gains[i], marks.missing_sides[i] = factor * gain, side
                if low == high or is_presence or not len(search.allowed.start):
                    reached = max(reached, factor * gain)
    return reached


@inlined
def _offer(search: CutSearch, missing: np.ndarray, sweep: Sweep, candidates: Candidates, place: int) -> None:
    """Completes a candidate whose cut follows the present values in `sweep.left`."""
    condition, sides = candidates.conditions[place], candidates.sides[place]
    condition["strength"] = candidates.scores[place]
    condition["form"] = PRESENCE if condition["above"] == MISSING else CUT
    for k in range(sides.shape[1]):
        sides[0, k] = sweep.left[k] + (condition["missing_side"] == LEFT) * missing[k]
        sides[1, k] = sweep.total[k] - sides[0, k]
    condition["low_side"] = search.parameters.criterion.low_side(sides[0], sweep.total)


@kernel
def _score_cuts(
    search: CutSearch, ranges: Ranges, sub_bins: SubBins, scratch: tuple, candidates: Candidates, narrower: Ranges
) -> tuple[int, int]:
    """Returns how many `candidates` and `narrower` ranges it has filled in."""
    sweep, marks = scratch
    offered = made = 0
    for r in range(len(ranges.records)):
        key_range, first, stop = ranges.records[r], sub_bins.start[r], sub_bins.start[r + 1]
        if search.parameters.columns.categories[key_range["column"]]:
            if first == stop or sub_bins.low[first] == sub_bins.high[first]:
                continue
            floor, marks.gains[0], marks.bounds[0] = 0.0, NO_GAIN, np.inf  # its categories share a bin: refine it
        else:
            floor = max(key_range["floor"], _mark(search, ranges, r, sub_bins, sweep, marks) * (1 - 2 * TIE))
        for k in range(len(sweep.left)):
            sweep.left[k] = ranges.below[r, k]
        best, is_open, gain_before = NO_GAIN, False, NO_GAIN
        for i in range(stop - first):
            low, high, inside = sub_bins.low[first + i], sub_bins.high[first + i], sub_bins.sums[first + i]
            after, gain = sub_bins.low[first + i + 1] if first + i + 1 < stop else key_range["after"], marks.gains[i]
            # A midpoint needs the true values on both sides, so a cut in contention keeps both its sub-bins.
            survives = low < high and max(marks.bounds[i], gain_before, NO_GAIN if after == MISSING else gain) >= floor
            if survives:
                if not is_open or narrower.records[made - 1]["rows"] + inside[COUNT] > search.most_range_rows:
                    new = narrower.records[made]
                    new["node"], new["column"] = key_range["node"], key_range["column"]
                    new["low"], new["rows"], new["floor"] = low, 0.0, floor
                    new["first_code"] = sub_bins.codes[first + i, 0] if len(sub_bins.codes) else key_range["first_code"]
                    for k in range(len(inside)):
                        narrower.below[made, k], narrower.missing[made, k] = sweep.left[k], ranges.missing[r, k]
                    made += 1
                last = narrower.records[made - 1]
                last["high"], last["after"], last["rows"] = high, after, last["rows"] + inside[COUNT]
                last["last_code"] = sub_bins.codes[first + i, 1] if len(sub_bins.codes) else key_range["last_code"]
            is_open, gain_before = survives, gain
            for k in range(len(inside)):
                sweep.left[k] += inside[k]
            if gain >= floor and gain > best * (1 + TIE) and (low == high or after == MISSING):
                condition = candidates.conditions[offered]
                condition["node"], condition["column"] = key_range["node"], key_range["column"]
                condition["cut"], condition["above"] = HIGHEST if after == MISSING else high, after
                condition["missing_side"] = marks.missing_sides[i]
                best = candidates.scores[offered] = gain
                _offer(search, ranges.missing[r], sweep, candidates, offered)
        offered += best > NO_GAIN
    return offered, made

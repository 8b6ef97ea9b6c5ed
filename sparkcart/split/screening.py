"""The first look at a histogram: which columns of each node could hold one of its best splits.

It scores every cut between bins, and bounds the cuts inside each bin, but keeps only each column's greatest of both.
"""

from typing import NamedTuple

import numpy as np

from sparkcart.compiled import kernel
from sparkcart.data.bins import RANKED, Bins
from sparkcart.split.criteria.base import Criterion
from sparkcart.split.histogram import Histogram, bin_count, codes_of_bin, load_bin
from sparkcart.split.parameters import SplitParameters
from sparkcart.split.ranges import Ranges, SubBins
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
from sparkcart.tree.routing import MISSING


class Screening(NamedTuple):
    """Each is (nodes, columns), and NO_GAIN where a column has no split."""

    reached: np.ndarray  # the best score of a legal split that is known to exist
    possible: np.ndarray  # the most that any split of the column could score


def screen(parameters: SplitParameters, bins: Bins, nodes: ScoredNodes, histogram: Histogram) -> Screening:
    """Of the ordered columns."""
    screening = Screening(*np.full((2, *histogram.binnings.shape), NO_GAIN))
    _screen(parameters, bins.storage, nodes, histogram, screening, Sweep.of_width(nodes.sums.shape[1]))
    return screening


def column_ranges(criterion: Criterion, bins: Bins, histogram: Histogram, chosen: np.ndarray) -> tuple[Ranges, SubBins]:
    """A range for each whole column in the (nodes, columns) mask, with its bins as sub-bins. Floors are left unset."""
    ranges = Ranges.with_room_for(int(np.count_nonzero(chosen)), criterion.width())
    ranges.records["node"], ranges.records["column"] = np.nonzero(chosen)
    sub_bins = SubBins.with_room_for(len(ranges.records), _count_bins(histogram, ranges.records), criterion.width())
    sub_bins = sub_bins._replace(codes=np.empty((len(sub_bins.low), 2), np.uint16))
    _load_columns(criterion, bins, histogram, ranges, sub_bins)
    return ranges, sub_bins


@kernel
def _screen(
    parameters: SplitParameters,
    storage: np.ndarray,
    nodes: ScoredNodes,
    histogram: Histogram,
    screening: Screening,
    sweep: Sweep,
) -> None:
    criterion, left, inside, missing = parameters.criterion, sweep.left, sweep.inside, sweep.missing
    for n in range(len(nodes.records)):
        node = nodes.records[n]
        for column in range(len(storage) * (histogram.start[n] >= 0)):
            binning = histogram.binnings[n, column]
            if parameters.columns.categories[column] or not bin_count(binning):
                continue
            offset = histogram.start[n] + binning["offset"]
            present = nodes.sums[n, COUNT] - load_bin(criterion, histogram.values, offset, missing)
            factor = start_column(parameters, nodes.sums[n], missing, sweep)
            bins_are_values = storage[column] == RANKED and binning["shift"] == 0
            reached = possible = NO_GAIN
            for missing_left in range(missing_placements(parameters, missing)):
                for k in range(criterion.width()):
                    left[k] = missing_left * missing[k]
                passed = 0.0
                for position in range(offset + 1, offset + bin_count(binning)):
                    if load_bin(criterion, histogram.values, position, inside) == 0:
                        continue
                    if not bins_are_values:
                        possible = max(possible, inside_bound(parameters, node, inside, sweep))
                    for k in range(criterion.width()):
                        left[k] += inside[k]
                    passed += inside[COUNT]
                    # After the last value, the cut asks "missing or not", which has no direction.
                    direction = np.int64(parameters.columns.direction[column]) * (passed < present)
                    reached = max(reached, legal_gain(parameters, node, direction, sweep))
            if reached > NO_GAIN:
                screening.reached[n, column] = factor * reached
            if max(reached, possible) > NO_GAIN:
                screening.possible[n, column] = factor * max(reached, possible * (1 + TIE))


@kernel
def _count_bins(histogram: Histogram, ranges: np.ndarray) -> int:
    count = 0
    for key_range in ranges:
        count += bin_count(histogram.binnings[key_range["node"], key_range["column"]])
    return count


@kernel
def _load_columns(criterion: Criterion, bins: Bins, histogram: Histogram, ranges: Ranges, sub_bins: SubBins) -> None:
    made = 0
    for r in range(len(ranges.records)):
        key_range = ranges.records[r]
        binning, codes = histogram.binnings[key_range["node"], key_range["column"]], bins.start[key_range["column"]]
        offset = histogram.start[key_range["node"]] + binning["offset"]
        key_range["after"], ranges.below[r] = MISSING, 0.0
        load_bin(criterion, histogram.values, offset, ranges.missing[r])
        for number in range(1, bin_count(binning)):
            if load_bin(criterion, histogram.values, offset + number, sub_bins.sums[made]):
                first, last = codes_of_bin(binning, number)
                sub_bins.low[made], sub_bins.high[made] = bins.lows[codes + first], bins.highs[codes + last]
                sub_bins.codes[made, 0], sub_bins.codes[made, 1] = first, last
                made += 1
        sub_bins.start[r + 1] = made

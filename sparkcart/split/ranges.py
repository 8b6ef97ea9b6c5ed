"""The shapes that the search works with once a histogram is counted.

A *range* is a run of one column's keys in one node, in which a best cut may still lie. It is scored from its
*sub-bins*: narrower runs, each with the sums of its rows. A sub-bin of one value is exact. Scoring gives *candidates*,
which are exact splits, and narrower ranges for the sub-bins that could still hide a better one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sparkcart.data.ipc import record, record_dtype
from sparkcart.tree.routing import CONDITION

RANGE = record_dtype(
    [
        ("node", np.int32),
        ("column", np.int32),
        ("first_code", np.int32),  # the codes that hold its keys, and perhaps others
        ("last_code", np.int32),
        ("low", np.int64),
        ("high", np.int64),
        ("after", np.int64),  # where the node's next keys start, or MISSING if it has none above `high`
        ("rows", np.float64),
        ("floor", np.float64),  # the least gain that could matter
    ]
)


@record
class Ranges(NamedTuple):
    """In order of node, column and key."""

    records: np.ndarray  # (ranges,) RANGE
    below: np.ndarray  # (ranges, width): the sums of the node's rows with a lesser key
    missing: np.ndarray  # (ranges, width): the sums of its rows that lack the column

    @staticmethod
    def with_room_for(count: int, width: int) -> "Ranges":
        return Ranges(np.empty(count, RANGE), np.empty((count, width)), np.empty((count, width)))

    @staticmethod
    def concatenate(parts: Sequence["Ranges"]) -> "Ranges":
        return parts[0] if len(parts) == 1 else Ranges(*map(joined_arrays, zip(*parts)))

    def take(self, ranges: np.ndarray | slice) -> "Ranges":
        return Ranges(*(values[ranges] for values in self))


class SubBins(NamedTuple):
    """Range r has the sub-bins from start[r] to start[r + 1], in rising order. None is empty."""

    start: np.ndarray
    low: np.ndarray
    high: np.ndarray
    sums: np.ndarray  # (sub-bins, width)
    codes: np.ndarray = np.empty(
        (0, 2), np.uint16
    )  # (sub-bins, 2) the first and last of each, if they are a histogram's

    @staticmethod
    def with_room_for(ranges: int, count: int, width: int) -> "SubBins":
        low, high = np.empty((2, count), np.int64)
        return SubBins(np.zeros(ranges + 1, np.int64), low, high, np.empty((count, width)))


@record
class Candidates(NamedTuple):
    conditions: np.ndarray  # (candidates,) CONDITION
    scores: np.ndarray  # the gain, less the guard's penalty
    sides: np.ndarray  # (candidates, 2, width): the sums of the rows that go each way
    category_sets: np.ndarray  # of the conditions

    @staticmethod
    def with_room_for(count: int, width: int, categories: int = 0) -> "Candidates":
        conditions = np.zeros(count, CONDITION)
        return Candidates(conditions, np.empty(count), np.empty((count, 2, width)), np.empty(categories, np.int32))

    @staticmethod
    def concatenate(parts: Sequence["Candidates"]) -> "Candidates":
        joined = Candidates(*map(joined_arrays, zip(*parts)))
        shift_category_sets(joined.conditions, [(len(part.conditions), len(part.category_sets)) for part in parts])
        return joined

    def take(self, candidates: np.ndarray | slice) -> "Candidates":
        return Candidates(self.conditions[candidates], self.scores[candidates], self.sides[candidates], self[-1])


def joined_arrays(parts: Sequence[np.ndarray]) -> np.ndarray:
    """np.concatenate, which would otherwise repack an array of records, and copy it field by field."""
    if parts[0].dtype.names is None:
        return np.concatenate(parts)
    return np.concatenate([np.ascontiguousarray(part).view(np.uint8) for part in parts]).view(parts[0].dtype)


def shift_category_sets(conditions: np.ndarray, sizes: Sequence[tuple[int, int]]) -> None:
    """Repoints conditions that were joined from parts with these numbers of conditions and of category set entries."""
    counts, entries = np.array(sizes).T
    if entries.any():
        shifts = np.repeat(np.cumsum(entries) - entries, counts)
        conditions["start"] += shifts
        conditions["stop"] += shifts

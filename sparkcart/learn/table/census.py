"""What the one read of a table learns about it. Every part merges to the same result in any order."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sparkcart.learn.search.bins import SAMPLE_ROWS
from sparkcart.limits import MAX_CLASSES

SKETCH = 4096
LISTED_LEVELS = 65_536  # a column with more is likely an identifier, and is listed only if it turns out not to be


def least_hashes(parts: Sequence[np.ndarray], count: int = SKETCH) -> np.ndarray:
    hashes = np.sort(np.concatenate(parts))
    return hashes[np.concatenate([[True], hashes[1:] != hashes[:-1]])[: len(hashes)]][:count]


def united(parts: Sequence[pa.Array | None], limit: int) -> pa.Array | None:
    """The distinct values, or None if they pass the limit."""
    if any(part is None for part in parts):
        return None
    values = pa.concat_arrays(parts).unique() if len(parts) > 1 else parts[0]
    return values if values is not None and len(values) <= limit else None


class Distinct(NamedTuple):
    """A column's values."""

    values: pa.Array | None  # None past LISTED_LEVELS
    sketch: np.ndarray  # the least hashes
    rows: float  # that have a value

    @property
    def size(self) -> float:
        if self.values is not None:
            return len(self.values)
        return (SKETCH - 1) / (float(self.sketch[-1]) / 2**64 + 0.5)


class Sample(NamedTuple):
    """The distinct rows of least hash."""

    hashes: np.ndarray
    copies: np.ndarray
    keys: np.ndarray  # (plain columns, rows)


def sample_size(columns: int) -> int:
    return min(SAMPLE_ROWS, (1 << 20) // max(columns, 1))


def merged_samples(parts: Sequence[Sample]) -> Sample:
    if len(parts) == 1:
        return parts[0]
    hashes, copies, keys = (np.concatenate(arrays, axis=-1) for arrays in zip(*parts))
    distinct, firsts, owners = np.unique(hashes, return_index=True, return_inverse=True)
    size = sample_size(len(keys))
    return Sample(distinct[:size], np.bincount(owners, copies)[:size], keys.take(firsts[:size], axis=1))


@dataclass
class Census:
    stored: int = 0
    rows: float = 0.0
    unlabelled: float = 0.0
    weight: float = 0.0
    least: float = np.inf  # of a regression's label
    greatest: float = -np.inf
    label_sum: float = 0.0
    problems: set[str] = field(default_factory=set)
    classes: dict[Any, float] = field(default_factory=dict)  # -> case weight
    folds: set[Any] = field(default_factory=set)  # the values of foldCol or validationIndicatorCol
    groups: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # the least hashes of groupCol
    distinct: dict[int, Distinct] = field(default_factory=dict)  # by input
    least_integers: set[tuple[int, int]] = field(default_factory=set)  # (input, value), for the two least of 64 bits
    unlike_label: set[int] = field(default_factory=set)  # inputs that an indexed label was not made from
    samples: list[Sample] = field(default_factory=list)

    @property
    def is_refused(self) -> bool:
        return bool(self.problems) or max(len(self.classes), len(self.folds)) > MAX_CLASSES

    def add(self, other: "Census") -> None:
        self.stored += other.stored
        self.rows += other.rows
        self.unlabelled += other.unlabelled
        self.weight += other.weight
        self.label_sum += other.label_sum
        self.least, self.greatest = min(self.least, other.least), max(self.greatest, other.greatest)
        self.problems |= other.problems
        self.folds |= other.folds
        self.unlike_label |= other.unlike_label
        self.least_integers |= other.least_integers
        self.groups = least_hashes([self.groups, other.groups])
        for label, weight in other.classes.items():
            self.classes[label] = self.classes.get(label, 0.0) + weight
        for column, new in other.distinct.items():
            if old := self.distinct.get(column):
                values = united([old.values, new.values], LISTED_LEVELS)
                new = Distinct(values, least_hashes([old.sketch, new.sketch]), old.rows + new.rows)
            self.distinct[column] = new
        self.samples += other.samples
        if self.samples and sum(len(part.hashes) for part in self.samples) > 4 * sample_size(len(self.samples[0].keys)):
            self.samples = [merged_samples(self.samples)]


def merged_census(parts: Sequence[Census]) -> Census:
    census = Census()
    for part in parts:
        census.add(part)
    return census

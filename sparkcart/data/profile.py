"""The profile: what the one read of a table learns about it. Profiles merge to the same result in any order."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from sparkcart.data.arrays import Ragged
from sparkcart.data.hashing import category_hashes
from sparkcart.data.ipc import record
from sparkcart.data.sample import HashSample
from sparkcart.limits import MAX_CLASSES

MOST_EXAMPLES = 256


@record
@dataclass(frozen=True)
class ValueList:
    """A column's distinct values, while they are within both limits."""

    values: pa.Array | None
    most_values: int
    most_bytes: int

    @staticmethod
    def of(values: pa.Array, most_values: int, most_bytes: int) -> "ValueList":
        is_within = len(values) <= most_values and values.nbytes <= most_bytes
        return ValueList(values if is_within else None, most_values, most_bytes)

    def merged(self, other: "ValueList") -> "ValueList":
        if self.values is None or other.values is None:
            return ValueList(None, self.most_values, self.most_bytes)
        values = pa.concat_arrays([self.values, other.values]).unique()
        return ValueList.of(values, self.most_values, self.most_bytes)


@record
@dataclass(frozen=True)
class CategoryProfile:
    """Of an input that has a dictionary."""

    listed: ValueList
    examples: pa.Array  # of text: short values, chosen by their hashes

    def merged(self, other: "CategoryProfile") -> "CategoryProfile":
        examples = least_by_hash(pa.concat_arrays([self.examples, other.examples]).unique())
        return CategoryProfile(self.listed.merged(other.listed), examples)


@record
@dataclass(frozen=True)
class DistinctProfile:
    """Of an input that may be an identifier."""

    sample: HashSample  # of its values
    rows: float  # that have a value

    def merged(self, other: "DistinctProfile") -> "DistinctProfile":
        return DistinctProfile(self.sample.merged(other.sample), self.rows + other.rows)


@record
@dataclass(frozen=True)
class ClassProfile:
    values: pa.Array
    totals: np.ndarray  # (2, classes): rows, and case weight

    def merged(self, other: "ClassProfile") -> "ClassProfile":
        encoded = pa.concat_arrays([self.values, other.values]).dictionary_encode()
        totals = [np.bincount(encoded.indices, amounts) for amounts in np.hstack([self.totals, other.totals])]
        return ClassProfile(encoded.dictionary, np.array(totals))


@record
@dataclass(frozen=True)
class FewKeys:
    """The numeric inputs that have few distinct keys, with those keys in rising order."""

    inputs: np.ndarray
    keys: Ragged
    limit: int

    def merged(self, other: "FewKeys") -> "FewKeys":
        inputs, mine, theirs = np.intersect1d(self.inputs, other.inputs, return_indices=True)
        united = [np.unique(np.concatenate([self.keys[i], other.keys[j]])) for i, j in zip(mine, theirs)]
        kept = [place for place, keys in enumerate(united) if len(keys) <= self.limit]
        return FewKeys(inputs[kept], Ragged.of([united[place] for place in kept]), self.limit)


@record
@dataclass
class Profile:
    least_bigints: np.ndarray  # (inputs, 2) bool: whether it holds the second least 64-bit value, and the least
    missing_rows: np.ndarray  # (inputs,)
    records: int = 0
    rows: float = 0.0  # each record counted as often as its frequency
    unlabelled_rows: float = 0.0
    sparse_entries: int = 0
    weight: float = 0.0
    greatest_weight: float = 0.0
    least_label: float = np.inf  # these three are of a regression
    greatest_label: float = -np.inf
    label_sum: float = 0.0
    problems: list[str] = field(default_factory=list)
    unlike_label: list[int] = field(default_factory=list)  # inputs that an indexed label was not made from
    categories: dict[int, CategoryProfile] = field(default_factory=dict)  # by input
    distinct: dict[int, DistinctProfile] = field(default_factory=dict)  # by input
    classes: ClassProfile | None = None
    folds: ValueList | None = None  # the values of foldCol or validationIndicatorCol
    few_keys: FewKeys | None = None
    key_sample: HashSample | None = None  # rows for the bins. Totals: copies. Values: the keys of the numeric inputs
    row_sample: HashSample | None = None  # distinct rows. Totals: copies. Values: hashes of the class and of `distinct`

    @property
    def is_refused(self) -> bool:
        return bool(self.problems) or (self.classes is not None and len(self.classes.values) > MAX_CLASSES)

    def add(self, other: "Profile") -> None:
        for name in ("records", "rows", "unlabelled_rows", "sparse_entries", "weight", "label_sum", "missing_rows"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.least_bigints |= other.least_bigints
        self.greatest_weight = max(self.greatest_weight, other.greatest_weight)
        self.least_label = min(self.least_label, other.least_label)
        self.greatest_label = max(self.greatest_label, other.greatest_label)
        self.problems = sorted({*self.problems, *other.problems})
        self.unlike_label = sorted({*self.unlike_label, *other.unlike_label})
        self.categories |= {i: _merged(self.categories.get(i), part) for i, part in other.categories.items()}
        self.distinct |= {i: _merged(self.distinct.get(i), part) for i, part in other.distinct.items()}
        for name in ("classes", "folds", "few_keys", "key_sample", "row_sample"):
            setattr(self, name, _merged(getattr(self, name), getattr(other, name)))


def merged_profiles(profiles: Iterable[Profile]) -> Profile:
    remaining = iter(profiles)
    total = next(remaining)
    for profile in remaining:
        total.add(profile)
    return total


def least_by_hash(values: pa.Array) -> pa.Array:
    if len(values) <= MOST_EXAMPLES:
        return values
    return values.take(np.argpartition(category_hashes(values), MOST_EXAMPLES)[:MOST_EXAMPLES])


def _merged(one: Any, other: Any) -> Any:
    if one is None or other is None:
        return other if one is None else one
    return one.merged(other)

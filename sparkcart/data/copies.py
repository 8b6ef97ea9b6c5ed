"""Tells copies of one observation from rows that repeat by nature.

Oversampling, or a join that fans out, makes copies. If they fell into different folds, a tree would be validated on
rows that it grew on, and pruning would keep all of it. Yet in a table of a few coded columns, equal rows are separate
observations, and must spread over the folds. So rows with equal inputs are taken for copies unless:

- chance explains the match, because their values are common enough for the number of distinct rows; or
- they are a large part of the table.

The labels can overrule that for the whole table, since copies never disagree in them. If the rows that chance cannot
explain often disagree, all repeats are natural. If those rows are most of the repeats, and the rest agree too, all are
copies.

A *unit* is one observation: all the copies of a row together, or a single row that repeats by nature.
"""

from dataclasses import dataclass, replace

import numpy as np

from sparkcart.data.arrays import Ragged
from sparkcart.data.bins import Bins
from sparkcart.data.hashing import add_hashes, hashed, salt_of
from sparkcart.data.input_hashes import grouped_input_hashes, input_hashes
from sparkcart.data.ipc import record
from sparkcart.data.plan import LABEL, WEIGHT
from sparkcart.data.rows import Rows
from sparkcart.data.sample import HashSample, choose
from sparkcart.tree.keys import float_keys, key_floats

_SAMPLE_SIZE = 8192
_COLUMN_GROUPS = 16  # a wider table's columns are judged in groups, each as if it were one column
_BUCKETS = 4096
_BY_CHANCE = 0.01  # the least expected number of chance matches that explains a match
_DISAGREEING = 0.25  # of the disagreement that unrelated labels would show
_COMMON_LABELS = 32
_LARGE_SHARE, _LARGE_ROWS = 0.01, 100
_FEW_REPEATS = 0.01  # a smaller share of rows that repeat by nature can stay in one fold without harm


@record
@dataclass(frozen=True)
class Repeats:
    """How often a table's combinations of inputs occur."""

    # Totals: rows, and the sum of their labels' hashes. Values: one row's label, then each group of columns' hash.
    sample: HashSample
    bucket_rows: np.ndarray  # rows by their inputs' hash, which shows a large repeat that the sample misses

    def merged(self, other: "Repeats") -> "Repeats":
        return Repeats(self.sample.merged(other.sample), self.bucket_rows + other.bucket_rows)


@dataclass(frozen=True)
class InputHasher:
    bins: Bins
    salts: np.ndarray

    def by_column_group(self, rows: Rows) -> np.ndarray:
        """(groups, rows)"""
        groups = np.argsort(np.argsort(self.salts, kind="stable")) % _COLUMN_GROUPS
        return grouped_input_hashes(rows, self.bins, self.salts, groups)

    def second_hashes(self, rows: Rows) -> np.ndarray:
        """Unrelated to `Rows.input_hash`. In billions of rows, one 64-bit hash does collide."""
        return input_hashes(rows, self.bins, hashed(np.arange(len(self.salts)), 0))


def count_repeats(rows: Rows, hasher: InputHasher, so_far: Repeats | None) -> Repeats:
    assert rows.input_hash is not None
    copies, labels = rows.copies_or_ones().astype(np.int64), float_keys(rows.label)
    chosen = choose(rows.input_hash, _SAMPLE_SIZE, None if so_far is None else so_far.sample)
    values = np.vstack([labels[chosen.firsts], hasher.by_column_group(rows.take(chosen.firsts))])
    bucket_rows = np.bincount(_bucket(rows.input_hash), rows.copies, _BUCKETS).astype(float)
    repeats = Repeats(chosen.sample([copies, copies * hashed(labels, 0)], values), bucket_rows)
    return repeats if so_far is None else so_far.merged(repeats)


@dataclass(frozen=True)
class CopyRule:
    """Decides from a row's inputs alone whether other rows with the same inputs are separate observations."""

    least_matches: float  # a row repeats by nature if chance would give it this many
    distinct_rows: float
    common_values: Ragged  # for each group of columns, its sampled hashes in rising order
    sample_size: int
    is_large_bucket: np.ndarray

    @staticmethod
    def of(repeats: Repeats) -> "CopyRule":
        sample = repeats.sample
        common_values = Ragged.of(list(np.sort(sample.values[1:])))
        rule = CopyRule(_BY_CHANCE, sample.population, common_values, len(sample.hashes), _large_buckets(repeats))
        is_repeated, is_natural = sample.totals[0] > 1, rule.is_natural(sample.hashes, sample.values[1:])
        explained, unexplained = is_repeated & is_natural, is_repeated & ~is_natural
        if _often_disagree(sample, unexplained):
            return replace(rule, least_matches=0.0)
        if unexplained.sum() > explained.sum() and not _often_disagree(sample, explained):
            return replace(rule, least_matches=np.inf)
        return rule

    def is_natural(self, hashes: np.ndarray, group_hashes: np.ndarray) -> np.ndarray:
        matches = np.full(len(hashes), self.distinct_rows, float)
        for group, values in enumerate(group_hashes):
            common = self.common_values[group]
            times = np.searchsorted(common, values, side="right") - np.searchsorted(common, values)
            matches *= np.maximum(times - 1, 0) / self.sample_size + 1 / self.distinct_rows
        return (matches >= self.least_matches * (1 - 1e-9)) | self.is_large_bucket[_bucket(hashes)]


@dataclass(frozen=True)
class CopyEstimate:
    rule: CopyRule
    copy_share: float  # of the rows that are a further copy of another
    has_natural_repeats: bool  # enough of them that they must spread over the folds
    design_effects: np.ndarray  # (classes,) the mean size of a row's unit; (1,) in regression


def estimate_copies(repeats: Repeats, class_shares: np.ndarray) -> CopyEstimate:
    """`class_shares` are by rows. A regression has one class."""
    rule, sample = CopyRule.of(repeats), repeats.sample
    rows, agrees = sample.totals[0].astype(float), _has_one_label(sample)
    is_natural = rule.is_natural(sample.hashes, sample.values[1:])
    unit_size = np.where(is_natural | ~agrees, 1, rows)
    classes = key_floats(sample.values[0, agrees]).astype(int) * (len(class_shares) > 1)
    class_rows, class_sizes = (
        np.bincount(classes, amount[agrees], len(class_shares)) + class_shares * amount[~agrees].sum()
        for amount in (rows, rows * unit_size)
    )
    repeated = rows[(is_natural | ~agrees) & (rows > 1)].sum()
    return CopyEstimate(
        rule=rule,
        copy_share=float((unit_size - 1).sum() / rows.sum()),
        has_natural_repeats=bool(repeated >= _FEW_REPEATS * rows.sum() or rule.is_large_bucket.any()),
        design_effects=np.where(class_rows > 0, class_sizes, 1) / np.where(class_rows > 0, class_rows, 1),
    )


@dataclass(frozen=True)
class UnitMaker:
    """Prepares a table with natural repeats for folds.

    Identical rows have the same hash, yet must draw their folds apart. So they are merged into one record, each of
    whose copies then draws for itself. That gives the same folds under any partitioning, and for an aggregated table.
    """

    rule: CopyRule
    hasher: InputHasher
    greatest_weight: float

    def with_units(self, rows: Rows) -> Rows:
        assert rows.input_hash is not None
        rows = merge_identical(rows, self.hasher)
        assert rows.input_hash is not None
        is_natural = self.rule.is_natural(rows.input_hash, self.hasher.by_column_group(rows))
        own = rows.input_hash + hashed(float_keys(rows.label), salt_of(LABEL))
        if rows.weight is not None:  # rounded and relative, so that the weights' scale cannot change a fold
            add_hashes(own, float_keys((rows.weight / self.greatest_weight).astype(np.float32)), salt_of(WEIGHT))
        return replace(rows, unit=np.where(is_natural, own, rows.input_hash), is_independent=is_natural)


def merge_identical(rows: Rows, hasher: InputHasher) -> Rows:
    """One record for each set of rows with the same inputs, label and weight."""
    assert rows.input_hash is not None
    others = [rows.label] if rows.weight is None else [rows.label, rows.weight]
    hashes = rows.input_hash + sum(hashed(float_keys(values), salt) for salt, values in enumerate(others))
    order, second = np.argsort(hashes), hasher.second_hashes(rows)
    differs = np.zeros(len(rows) - 1, bool)
    for values in (hashes, second, *others):
        differs |= np.diff(values[order]) != 0
    firsts = np.flatnonzero(np.concatenate([[True], differs]))
    return replace(rows.take(order[firsts]), copies=np.add.reduceat(rows.copies_or_ones()[order], firsts))


def _bucket(hashes: np.ndarray) -> np.ndarray:
    return hashes & (_BUCKETS - 1)


def _has_one_label(sample: HashSample) -> np.ndarray:
    return sample.totals[1] == sample.totals[0] * hashed(sample.values[0], 0)


def _often_disagree(sample: HashSample, chosen: np.ndarray) -> bool:
    """Whether the labels differ among the chosen repeats about as they would among unrelated rows."""
    agrees = _has_one_label(sample)
    label_counts = np.sort(np.unique(sample.values[0, agrees], return_counts=True)[1])[-_COMMON_LABELS:]
    would_agree = ((label_counts / max(agrees.sum(), 1)) ** sample.totals[0, chosen, None]).sum(axis=1)
    return bool((chosen & ~agrees).sum() > _DISAGREEING * (1 - would_agree).sum())


def _large_buckets(repeats: Repeats) -> np.ndarray:
    """Those that hold a large repeat, unless the sample shows that it is one label's copies."""
    sample, agrees = repeats.sample, _has_one_label(repeats.sample)
    explained = np.bincount(_bucket(sample.hashes[agrees]), sample.totals[0, agrees], _BUCKETS)
    return repeats.bucket_rows - explained >= max(_LARGE_SHARE * repeats.bucket_rows.sum(), _LARGE_ROWS)

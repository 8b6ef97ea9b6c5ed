"""Each row's fold, drawn from a hash of its content, so that partitioning cannot change it.

Identical rows have the same hash, yet must spread over the folds as independent rows would. So they are merged into one
record with a frequency, and each of its copies draws its own fold. An aggregated table then gives the same folds.
"""

from dataclasses import dataclass, replace

import numpy as np

from sparkcart.compiled import inlined, kernel
from sparkcart.learn.growth.records import Records
from sparkcart.learn.search.sorting import mixed
from sparkcart.learn.table.hashing import scrambled

DEALT_UP_TO = 2000  # with so few rows or groups, drawing could leave folds uneven or empty, so they are dealt
_DRAWN_ONE_BY_ONE = 100  # copies for each fold; past that, the normal approximation is as good


@dataclass(frozen=True)
class Folding:
    starts: np.ndarray  # (folds,) fold k takes the draws from starts[k], in [0, 1), to the next
    seed: int
    groups: np.ndarray | None = None  # with groupCol: the hashes of all groups if they are few, else empty

    def by_group(self, records: Records) -> Records:
        assert self.groups is not None and records.tag is not None
        if len(self.groups):
            known = np.searchsorted(self.groups, records.tag).clip(max=len(self.groups) - 1)
            return replace(records, fold=self._dealt(self.groups)[known])
        return replace(records, fold=self._drawn(records.tag))

    def by_row(self, records: Records, whole_table: bool) -> tuple[Records, float]:
        """Also gives the number of rows that repeat another. All copies of a row must be among the records."""
        records = merged_duplicates(records)
        assert records.tag is not None
        copies = np.ones(len(records)) if records.frequency is None else records.frequency
        repeats = copies.sum() - len(records)
        if whole_table and copies.sum() <= DEALT_UP_TO:
            owners = np.repeat(np.arange(len(records)), copies.astype(int))
            folds = self._dealt(records.tag[owners] + np.arange(len(owners)) - np.searchsorted(owners, owners))
            pairs, dealt = np.unique(owners * len(self.starts) + folds, return_counts=True)
            shares = dealt.astype(float)
            owners, folds = np.divmod(pairs, len(self.starts))
        elif repeats:
            owners, folds = np.empty((2, int(np.minimum(copies, len(self.starts)).sum())), np.int64)
            shares, counts = np.empty(len(owners)), np.empty(len(self.starts))
            made = _divide(scrambled(records.tag, self.seed), copies, self.starts, owners, folds, shares, counts)
            owners, folds, shares = owners[:made], folds[:made], shares[:made]
        else:
            return replace(records, fold=self._drawn(records.tag), frequency=None), 0
        frequency = shares if repeats else None
        return replace(records.take(owners), frequency=frequency, fold=folds.astype(np.int16)), repeats

    def _drawn(self, hashes: np.ndarray) -> np.ndarray:
        folds = np.empty(len(hashes), np.int16)
        _draw(scrambled(hashes, self.seed), self.starts, folds)
        return folds

    def _dealt(self, hashes: np.ndarray) -> np.ndarray:
        ranks = np.argsort(np.argsort(scrambled(hashes, self.seed)))
        folds = np.searchsorted(self.starts, (ranks + 1e-9) / len(ranks), side="right") - 1
        return np.where(ranks == len(ranks) - 1, len(self.starts) - 1, folds).astype(np.int16)


def merged_duplicates(records: Records) -> Records:
    """One record for each set of identical rows."""
    assert records.tag is not None
    hashes = np.sort(records.tag)
    if (hashes[1:] != hashes[:-1]).all():
        return records
    order = np.argsort(records.tag)
    pairs = np.flatnonzero(hashes[1:] == hashes[:-1])
    same = np.ones(len(pairs), bool)
    for column in (*records.keys, records.label, *([] if records.weight is None else [records.weight])):
        same &= column[order[pairs]] == column[order[pairs + 1]]  # in billions of rows, hashes do collide
    is_first = np.ones(len(order), bool)
    is_first[pairs[same] + 1] = False
    copies, firsts = np.zeros(len(order)), np.flatnonzero(is_first)
    frequency = np.ones(len(order)) if records.frequency is None else records.frequency[order]
    copies[order[firsts]] = np.add.reduceat(frequency, firsts)
    return replace(records, frequency=copies).take(np.flatnonzero(copies))


@inlined
def _uniform(seed: int, turn: int) -> float:
    return (mixed(seed + turn) >> np.uint64(11)) / 2.0**53


@inlined
def _fold(starts: np.ndarray, draw: float) -> int:
    fold = 0
    for start in starts[1:]:
        fold += draw >= start
    return fold


@kernel
def _draw(seeds: np.ndarray, starts: np.ndarray, folds: np.ndarray) -> None:
    for row in range(len(seeds)):
        folds[row] = _fold(starts, _uniform(seeds[row], np.int64(0)))


@kernel
def _divide(
    seeds: np.ndarray,
    copies: np.ndarray,
    starts: np.ndarray,
    owners: np.ndarray,
    folds: np.ndarray,
    shares: np.ndarray,
    counts: np.ndarray,
) -> int:
    """Lists each record's copies in each fold, as a multinomial draw. Returns the length of the list."""
    made = 0
    for row in range(len(seeds)):
        counts[:] = 0
        left = copies[row]
        if left <= _DRAWN_ONE_BY_ONE * len(starts):
            for copy in range(np.int64(left)):
                counts[_fold(starts, _uniform(seeds[row], copy))] += 1
        else:
            for fold in range(len(starts) - 1):
                chance = (starts[fold + 1] - starts[fold]) / (1 - starts[fold])
                radius = np.sqrt(-2 * np.log(1 - _uniform(seeds[row], 2 * fold)))
                normal = radius * np.cos(2 * np.pi * _uniform(seeds[row], 2 * fold + 1))
                drawn = np.floor(left * chance + normal * np.sqrt(left * chance * (1 - chance)) + 0.5)
                counts[fold] = min(max(drawn, 0.0), left)
                left -= counts[fold]
            counts[-1] = left
        for fold in range(len(starts)):
            if counts[fold]:
                owners[made], folds[made], shares[made] = row, fold, counts[fold]
                made += 1
    return made

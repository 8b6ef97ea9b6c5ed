"""A sample of distinct things: those whose hashes are least. It is the same under any partitioning or row order."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sparkcart.data.ipc import record
from sparkcart.tree.routing import HIGHEST


@record
@dataclass(frozen=True)
class HashSample:
    """A thing that is in the sample has been counted wherever it occurs."""

    capacity: int
    hashes: np.ndarray  # (things,) rising
    totals: np.ndarray  # (any, things) int64, added up over a thing's occurrences
    values: np.ndarray  # (any, things) int64, from one of its occurrences

    @property
    def is_complete(self) -> bool:
        return len(self.hashes) < self.capacity

    @property
    def population(self) -> float:
        """How many distinct things there are: exact if the sample is complete, and otherwise an estimate."""
        if self.is_complete:
            return len(self.hashes)
        return (self.capacity - 1) / (float(self.hashes[-1]) / 2**64 + 0.5)

    def merged(self, other: "HashSample | None") -> "HashSample":
        if other is None:
            return self
        hashes = np.concatenate([self.hashes, other.hashes])
        chosen = choose(hashes, self.capacity)
        totals, values = np.hstack([self.totals, other.totals]), np.hstack([self.values, other.values])
        return chosen.sample(totals, values[:, chosen.firsts])


@dataclass(frozen=True)
class Chosen:
    """The occurrences that a sample takes from a list of hashes."""

    capacity: int
    hashes: np.ndarray
    occurrences: np.ndarray  # positions in the list, thing by thing
    start: np.ndarray  # where each thing's occurrences start

    @property
    def firsts(self) -> np.ndarray:
        return self.occurrences[self.start].astype(np.uint32)

    def sample(self, amounts: Sequence[np.ndarray] | np.ndarray = (), values: np.ndarray | None = None) -> HashSample:
        """Each of `amounts` has an entry for every hash in the list. `values` is (any, things)."""
        totals = np.zeros((len(amounts), len(self.hashes)), np.int64)
        for total, amount in zip(totals, amounts if len(self.hashes) else ()):
            total[:] = np.add.reduceat(amount[self.occurrences].astype(np.int64), self.start)
        return HashSample(self.capacity, self.hashes, totals, totals[:0] if values is None else values)


def choose(hashes: np.ndarray, capacity: int, so_far: HashSample | None = None) -> Chosen:
    """`so_far` is a sample that the result will be merged with, so that greater hashes than its own can be skipped."""
    limit = HIGHEST if so_far is None or so_far.is_complete else int(so_far.hashes[-1])
    share = 1.2 * capacity / max(len(hashes), 1)
    while True:  # sorting only the hashes below a guess saves most of the time
        guess = min(int(share * 2**64) - 2**63, limit)
        occurrences = np.flatnonzero(hashes <= guess)
        occurrences = occurrences[np.argsort(hashes[occurrences])]
        rising = hashes[occurrences]
        start = np.flatnonzero(np.concatenate([[True], rising[1:] != rising[:-1]])[: len(rising)])
        if len(start) >= capacity or guess == limit:
            stop = start[capacity] if len(start) > capacity else len(rising)
            return Chosen(capacity, rising[start[:capacity]], occurrences[:stop], start[:capacity])
        share *= 8

"""A stable sort of (key, item) pairs, for kernels."""

import numpy as np

from sparkcart.compiled import inlined, step

_DIGIT_BITS = 8
_FEW = 24
# Bucket counts, then a stack of ranges: each of a key's 8 digits can leave 256 of them waiting.
SORT_SCRATCH = 257 + 2 * 256 * 9


@inlined
def _bucket(key: int, low: int, shift: int) -> int:
    """Unsigned, because the distance between two keys can pass 2^63."""
    return np.int64((np.uint64(key) - np.uint64(low)) >> np.uint64(shift))


@inlined
def _shift_for(low: int, high: int, buckets: int) -> int:
    """The least shift that puts the keys from `low` to `high` in at most this many buckets, for 2 or more."""
    span, shift = np.uint64(high) - np.uint64(low), 0
    while span >> np.uint64(shift) >= np.uint64(buckets):
        shift += 1
    return shift


@step
def sort_pairs(pairs: np.ndarray, start: int, stop: int, spare: np.ndarray, scratch: np.ndarray) -> None:
    """Sorts pairs[start:stop], which is (n, 2) int64, by its first column. `spare` holds as many pairs.

    Most significant digit first, over the keys' own range: runs of equal keys cost one pass.
    """
    top = 257
    while True:
        if stop - start <= _FEW:
            for i in range(start + 1, stop):
                key, item, j = pairs[i, 0], pairs[i, 1], i
                while j > start and pairs[j - 1, 0] > key:
                    pairs[j, 0], pairs[j, 1] = pairs[j - 1, 0], pairs[j - 1, 1]
                    j -= 1
                pairs[j, 0], pairs[j, 1] = key, item
        else:
            low = high = pairs[start, 0]
            for i in range(start, stop):
                low, high = min(low, pairs[i, 0]), max(high, pairs[i, 0])
            if low < high:
                shift = _shift_for(low, high, min(stop - start, 1 << _DIGIT_BITS))
                buckets = _bucket(high, low, shift) + 1
                for b in range(buckets + 1):
                    scratch[b] = 0
                for i in range(start, stop):
                    spare[i - start, 0], spare[i - start, 1] = pairs[i, 0], pairs[i, 1]
                    scratch[_bucket(pairs[i, 0], low, shift) + 1] += 1
                scratch[0] = start
                for b in range(buckets):
                    if shift and scratch[b + 1] > 1:
                        scratch[top], scratch[top + 1] = scratch[b], scratch[b] + scratch[b + 1]
                        top += 2
                    scratch[b + 1] += scratch[b]
                for i in range(stop - start):
                    b = _bucket(spare[i, 0], low, shift)
                    pairs[scratch[b], 0], pairs[scratch[b], 1] = spare[i, 0], spare[i, 1]
                    scratch[b] += 1
        if top == 257:
            return
        top -= 2
        start, stop = scratch[top], scratch[top + 1]

"""maxCandidates: a node's sampled cuts follow its values of least hash, so no order of the rows can change them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sparkcart.compiled import kernel, step
from sparkcart.learn.search.counting import Grouped
from sparkcart.learn.search.cuts import Allowed
from sparkcart.learn.search.rules import Rules
from sparkcart.learn.search.sorting import SORT_SCRATCH, mixed, sort_pairs
from sparkcart.tree.routing import HIGHEST, MISSING


class Draw(NamedTuple):
    """Candidate keys for each lane, which is node * columns + column."""

    lanes: np.ndarray
    hashes: np.ndarray
    keys: np.ndarray
    greatest: np.ndarray  # (lanes,) no cut follows a node's greatest key, so one more key than needed is drawn


def blank_draw(lanes: int) -> Draw:
    none = np.empty(0, np.int64)
    return Draw(none, none, none, np.full(lanes, MISSING))


def draw(rules: Rules, rows: Grouped, first: int, salts: np.ndarray) -> Draw:
    columns, wanted = len(rules.levels), rules.sampled_cuts + 1
    sizes = np.diff(rows.start[first : first + len(salts) + 1])
    pairs = np.empty((columns * np.minimum(sizes, wanted).sum() + sizes.max(), 2), np.int64)
    ends, greatest = np.zeros(len(salts) * columns, np.int64), np.full(len(salts) * columns, MISSING)
    spare, scratch = np.empty((sizes.max(), 2), np.int64), np.empty(SORT_SCRATCH, np.int64)
    _draw(rules.levels, wanted, rows, first, salts, pairs, ends, greatest, spare, scratch)
    hashes, keys = pairs[: ends[-1]].T.copy()
    return Draw(np.repeat(np.arange(len(ends)), np.diff(ends, prepend=0)), hashes, keys, greatest)


def merged_draws(rules: Rules, parts: Sequence[Draw]) -> Draw:
    lanes, hashes, keys = (np.concatenate([part[field] for part in parts]) for field in range(3))
    order = np.lexsort((hashes, lanes))
    order = order[(np.diff(lanes[order], prepend=-1) != 0) | (keys[order] != np.roll(keys[order], 1))]
    order = order[_places(lanes[order]) <= rules.sampled_cuts]
    return Draw(lanes[order], hashes[order], keys[order], np.max([part.greatest for part in parts], axis=0))


def allowed_cuts(rules: Rules, drawn: Draw) -> Allowed:
    kept = np.flatnonzero(drawn.keys != drawn.greatest[drawn.lanes])
    kept = kept[_places(drawn.lanes[kept]) < rules.sampled_cuts]
    kept = kept[np.lexsort((drawn.keys[kept], drawn.lanes[kept]))]
    return Allowed(np.searchsorted(drawn.lanes[kept], np.arange(len(drawn.greatest) + 1)), drawn.keys[kept])


def _places(lanes: np.ndarray) -> np.ndarray:
    return np.arange(len(lanes)) - np.searchsorted(lanes, lanes)


@kernel
def _draw(
    levels: np.ndarray,
    wanted: int,
    rows: Grouped,
    first: int,
    salts: np.ndarray,
    pairs: np.ndarray,
    ends: np.ndarray,
    greatest: np.ndarray,
    spare: np.ndarray,
    scratch: np.ndarray,
) -> None:
    end = np.int64(0)
    for lane in range(len(ends)):
        node, column = lane // len(levels), lane % len(levels)
        if not levels[column]:
            salt, start, limit, top = np.int64(mixed(salts[node] + column)), end, HIGHEST, MISSING
            for i in range(rows.start[first + node], rows.start[first + node + 1]):
                key = rows.keys[column, rows.members[i]]
                hashed, top = np.int64(mixed(key ^ salt)), max(top, key)
                if hashed < limit and key != MISSING:
                    pairs[end, 0], pairs[end, 1] = hashed, key
                    end += 1
                    if end - start >= 2 * wanted + 16:
                        end = _least_distinct(pairs, start, end, wanted, spare, scratch)
                        limit = pairs[end - 1, 0] if end - start == wanted else limit
            end, greatest[lane] = _least_distinct(pairs, start, end, wanted, spare, scratch), top
        ends[lane] = end


@step
def _least_distinct(
    pairs: np.ndarray, start: int, stop: int, wanted: int, spare: np.ndarray, scratch: np.ndarray
) -> int:
    sort_pairs(pairs, start, stop, spare, scratch)
    end = start
    for i in range(start, stop):
        if end - start < wanted and (end == start or pairs[i, 0] != pairs[end - 1, 0]):
            pairs[end, 0], pairs[end, 1] = pairs[i, 0], pairs[i, 1]
            end += 1
    return end

"""maxCandidates: a node's sampled cuts follow its values of least hash, so no order of the rows can change them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sparkcart.compiled import kernel, step
from sparkcart.data.block import BlockInputs, key_at
from sparkcart.data.hashing import mixed
from sparkcart.data.ipc import record
from sparkcart.passes.request import Request
from sparkcart.passes.task_block import TaskBlock
from sparkcart.split.cuts import AllowedCuts
from sparkcart.split.requests import NodeBatch
from sparkcart.split.sorting import SORT_SCRATCH, sort_pairs
from sparkcart.tree.routing import HIGHEST, MISSING


@record
class DrawnKeys(NamedTuple):
    """The keys of least hash for each *owner*, which is node * columns + column."""

    owners: np.ndarray  # rising, and by hash within an owner
    hashes: np.ndarray
    keys: np.ndarray
    greatest: np.ndarray  # (owners,) no cut follows a node's greatest key, so one more key than needed is drawn


class _Drawing(NamedTuple):
    is_nominal: np.ndarray  # (columns,)
    salts: np.ndarray  # (nodes,)
    wanted: int
    pairs: np.ndarray  # (room for every owner's, 2): hash and key
    stops: np.ndarray  # (owners,) where each one's pairs stop
    greatest: np.ndarray


@dataclass(frozen=True)
class CutSampleRequest(Request):
    """Its one result is the DrawnKeys."""

    nodes: NodeBatch
    salts: np.ndarray  # (nodes,) a hash of the seed and the node's path
    is_nominal: np.ndarray
    cuts: int
    phase = "sample cuts"

    def piece_bytes(self, tasks: int) -> np.ndarray:
        return np.array([tasks * self.result_bytes()])

    def result_bytes(self) -> float:
        return 24.0 * len(self.salts) * len(self.is_nominal) * (self.cuts + 1)

    def map(self, blocks: Iterable[TaskBlock]) -> Iterator[tuple[int, DrawnKeys]]:
        none, owners = np.empty(0, np.int64), len(self.salts) * len(self.is_nominal)
        drawn = DrawnKeys(none, none, none, np.full(owners, MISSING))
        for block in blocks:
            drawn = self._merged([drawn, self._draw(block, owners)])
        yield 0, drawn

    def reduce(self, part: int, pieces: Iterator[DrawnKeys]) -> DrawnKeys:
        return self._merged(list(pieces))

    def allowed_cuts(self, drawn: DrawnKeys) -> AllowedCuts:
        kept = np.flatnonzero(drawn.keys != drawn.greatest[drawn.owners])
        kept = kept[_places(drawn.owners[kept]) < self.cuts]
        kept = kept[np.lexsort((drawn.keys[kept], drawn.owners[kept]))]
        return AllowedCuts(np.searchsorted(drawn.owners[kept], np.arange(len(drawn.greatest) + 1)), drawn.keys[kept])

    def _draw(self, block: TaskBlock, owners: int) -> DrawnKeys:
        rows = block.node_rows(self.nodes.tree, self.nodes.ids)
        sizes, wanted = np.diff(rows.start), self.cuts + 1
        pairs = np.empty((len(self.is_nominal) * np.minimum(sizes, wanted).sum() + sizes.max(), 2), np.int64)
        drawing = _Drawing(
            self.is_nominal, self.salts, wanted, pairs, np.zeros(owners, np.int64), np.full(owners, MISSING)
        )
        sorting = np.empty((sizes.max(), 2), np.int64), np.empty(SORT_SCRATCH, np.int64)
        _draw_keys(block.block.inputs, rows.start, rows.members, drawing, sorting)
        hashes, keys = pairs[: drawing.stops[-1]].T.copy()
        return DrawnKeys(
            np.repeat(np.arange(owners), np.diff(drawing.stops, prepend=0)), hashes, keys, drawing.greatest
        )

    def _merged(self, parts: Sequence[DrawnKeys]) -> DrawnKeys:
        owners, hashes, keys = (np.concatenate([part[field] for part in parts]) for field in range(3))
        order = np.lexsort((hashes, owners))
        order = order[(np.diff(owners[order], prepend=-1) != 0) | (keys[order] != np.roll(keys[order], 1))]
        order = order[_places(owners[order]) <= self.cuts]
        return DrawnKeys(owners[order], hashes[order], keys[order], np.max([part.greatest for part in parts], axis=0))


def _places(owners: np.ndarray) -> np.ndarray:
    """Each entry's place among those of its owner."""
    return np.arange(len(owners)) - np.searchsorted(owners, owners)


@kernel
def _draw_keys(inputs: BlockInputs, start: np.ndarray, members: np.ndarray, drawing: _Drawing, sorting: tuple) -> None:
    pairs, stop = drawing.pairs, np.int64(0)
    for owner in range(len(drawing.stops)):
        node, column = divmod(owner, len(drawing.is_nominal))
        if not drawing.is_nominal[column]:
            salt, first, limit, greatest = np.int64(mixed(drawing.salts[node] + column)), stop, HIGHEST, MISSING
            for row in members[start[node] : start[node + 1]]:
                key = key_at(inputs, np.int64(row), column)
                hashed, greatest = np.int64(mixed(key ^ salt)), max(greatest, key)
                if hashed < limit and key != MISSING:
                    pairs[stop, 0], pairs[stop, 1] = hashed, key
                    stop += 1
                    if stop - first >= 2 * drawing.wanted + 16:
                        stop = _keep_least_distinct(pairs, first, stop, drawing.wanted, sorting)
                        limit = pairs[stop - 1, 0] if stop - first == drawing.wanted else limit
            stop, drawing.greatest[owner] = _keep_least_distinct(pairs, first, stop, drawing.wanted, sorting), greatest
        drawing.stops[owner] = stop


@step
def _keep_least_distinct(pairs: np.ndarray, first: int, stop: int, wanted: int, sorting: tuple) -> int:
    sort_pairs(pairs, first, stop, sorting[0], sorting[1])
    kept = first
    for i in range(first, stop):
        if kept - first < wanted and (kept == first or pairs[i, 0] != pairs[kept - 1, 0]):
            pairs[kept, 0], pairs[kept, 1] = pairs[i, 0], pairs[i, 1]
            kept += 1
    return kept

"""Picks the values that lie in some ranges out of a block, and sorts such values into sub-bins of one value each."""

from typing import NamedTuple

import numpy as np

from sparkcart.compiled import inlined, kernel, prefetch
from sparkcart.data.arrays import offsets, take
from sparkcart.data.bins import SPARSE, code_of_key, count_up_to
from sparkcart.data.block import Block, BlockInputs, code_at, key_at
from sparkcart.data.ipc import record
from sparkcart.passes.partition import NodeRows
from sparkcart.split.ranges import SubBins
from sparkcart.split.responses import Contributions, Primaries, Responses, or_one
from sparkcart.split.sorting import SORT_SCRATCH, sort_pairs
from sparkcart.split.statistics import COUNT, WEIGHT

_CHUNK_ROWS = 4096  # their codes stay in the processor's cache while each column is looked through
_ROWS_AHEAD = 80
_u = np.uint64  # an unsigned index spares numba's test for a negative one


@record
class Extract(NamedTuple):
    """A value for each row and range that holds it, node by node."""

    ranges: np.ndarray  # (values,) uint32
    keys: np.ndarray  # (values,) int64
    responses: Responses

    def take(self, values: np.ndarray) -> "Extract":
        return Extract(take(self.ranges, values), take(self.keys, values), self.responses.take(values))

    @staticmethod
    def concatenate(parts: list["Extract"]) -> "Extract":
        if len(parts) == 1:
            return parts[0]
        ranges, keys, responses = zip(*parts)
        return Extract(np.concatenate(ranges), np.concatenate(keys), Responses.concatenate(list(responses)))


class _Picked(NamedTuple):
    start: np.ndarray  # (nodes + 1,)
    ranges: np.ndarray  # each (values,)
    keys: np.ndarray
    rows: np.ndarray


class _Scratch(NamedTuple):
    lows: np.ndarray  # (ranges,) the least key of each
    codes: np.ndarray  # (ranges, 2) the first and last code of each
    is_wanted: np.ndarray  # by code; all false between uses
    hits: np.ndarray  # (_CHUNK_ROWS + 1,) uint32


def extract(block: Block, nodes: NodeRows, ranges: np.ndarray, primaries: Primaries | None) -> Extract:
    """`ranges` are RANGE records, whose `node` is a position in `nodes`."""
    most = int(np.minimum(ranges["rows"], np.diff(nodes.start)[ranges["node"]]).sum())
    picked = _Picked(
        np.zeros_like(nodes.start), np.empty(most, np.uint32), np.empty(most, np.int64), np.empty(most, np.uint32)
    )
    scratch = _Scratch(
        lows=ranges["low"].copy(),
        codes=np.empty((len(ranges), 2), np.int64),
        is_wanted=np.zeros(1 << 16, bool),
        hits=np.empty(_CHUNK_ROWS + 1, np.uint32),
    )
    first_ranges = offsets(np.bincount(ranges["node"], minlength=len(nodes.start) - 1))
    _pick(block.inputs, (nodes.start, nodes.members), ranges, first_ranges, scratch, picked)
    count = picked.start[-1]
    responses = Responses.of(block, NodeRows(picked.start, picked.rows[:count], nodes.copies), primaries)
    return Extract(picked.ranges[:count], picked.keys[:count], responses)


def distinct_values(keys: np.ndarray, start: np.ndarray, added: Contributions, width: int) -> SubBins:
    """A sub-bin for each distinct key of each range. Range r has the values from start[r] to start[r + 1]."""
    sub_bins = SubBins.with_room_for(len(start) - 1, len(keys), width)
    pairs = np.empty((2, np.diff(start).max(), 2), np.int64)
    _sum_by_key(keys, start, added, sub_bins, pairs, np.empty(SORT_SCRATCH, np.int64))
    return sub_bins


@inlined
def _find_hits(inputs: BlockInputs, rows: np.ndarray, count: int, column: int, scratch: _Scratch) -> int:
    """Lists those of the first `count` rows whose code is wanted. Returns how many there are."""
    hits, position, width = _u(0), inputs.bins.code_position[column], inputs.codes.shape[1]
    if inputs.bins.storage[column] == SPARSE:
        for i in range(count):
            scratch.hits[hits] = rows[i]
            hits += _u(scratch.is_wanted[code_at(inputs, np.int64(rows[i]), column)])
    else:
        for i in range(count):
            prefetch(inputs.codes, rows[_u(min(i + _ROWS_AHEAD, len(rows) - 1))] * width + position)
            scratch.hits[hits] = rows[i]
            hits += _u(scratch.is_wanted[inputs.codes[rows[i], _u(position)]])
    return np.int64(hits)


@inlined
def _want_codes(scratch: _Scratch, first_range: int, stop_range: int, is_wanted: bool) -> None:
    for r in range(first_range, stop_range):
        scratch.is_wanted[scratch.codes[r, 0] : scratch.codes[r, 1] + 1] = is_wanted


@kernel
def _pick(
    inputs: BlockInputs, nodes: tuple, ranges: np.ndarray, first_ranges: np.ndarray, scratch: _Scratch, picked: _Picked
) -> None:
    """`nodes` is the start and members of NodeRows. Node n has the ranges from first_ranges[n] to the next."""
    start, members = nodes
    count = 0
    for node in range(len(start) - 1):
        for r in range(first_ranges[node], first_ranges[node + 1] * (start[node] < start[node + 1])):
            scratch.codes[r, 0] = code_of_key(inputs.bins, np.int64(ranges[r]["column"]), ranges[r]["low"])
            scratch.codes[r, 1] = code_of_key(inputs.bins, np.int64(ranges[r]["column"]), ranges[r]["high"])
        for chunk in range(start[node], start[node + 1], _CHUNK_ROWS):
            first = first_ranges[node]
            while first < first_ranges[node + 1]:
                column, stop = np.int64(ranges[first]["column"]), first
                while stop < first_ranges[node + 1] and ranges[stop]["column"] == column:
                    stop += 1
                _want_codes(scratch, first, stop, True)
                hits = _find_hits(inputs, members[chunk:], min(_CHUNK_ROWS, start[node + 1] - chunk), column, scratch)
                _want_codes(scratch, first, stop, False)
                for row in scratch.hits[:hits]:
                    prefetch(inputs.keys, inputs.bins.key_position[column] * inputs.keys.shape[1] + row)
                for row in scratch.hits[:hits]:
                    key = key_at(inputs, np.int64(row), column)
                    r = count_up_to(scratch.lows, first, stop, key) - 1
                    # A code can hold keys outside the ranges. And a table that changed can hold more than were counted.
                    if r >= first and key <= ranges[r]["high"] and count < len(picked.keys):
                        picked.ranges[count], picked.keys[count], picked.rows[count] = r, key, row
                        count += 1
                first = stop
        picked.start[node + 1] = count


@kernel
def _sum_by_key(
    keys: np.ndarray,
    start: np.ndarray,
    added: Contributions,
    sub_bins: SubBins,
    scratch: np.ndarray,
    sorting: np.ndarray,
) -> None:
    """`scratch` is (2, the most values in a range, 2)."""
    pairs, sums, last = scratch[0], sub_bins.sums, -1
    for r in range(len(start) - 1):
        count = start[r + 1] - start[r]
        for i in range(count):
            pairs[i, 0], pairs[i, 1] = keys[start[r] + i], start[r] + i
        sort_pairs(pairs, np.int64(0), count, scratch[1], sorting)
        for i in range(count):
            key, value = pairs[i, 0], _u(pairs[i, 1])
            if i == 0 or key != pairs[i - 1, 0]:
                last += 1
                sub_bins.low[last] = sub_bins.high[last] = key
                for k in range(sums.shape[1]):
                    sums[_u(last), k] = 0
            sums[_u(last), COUNT] += or_one(added.copies, pairs[i, 1])
            sums[_u(last), WEIGHT] += added.weights[value]
            sums[_u(last), added.slots[value]] += added.amounts[value]
            if len(added.events):
                sums[_u(last), -1] += added.events[value]
        sub_bins.start[r + 1] = last + 1

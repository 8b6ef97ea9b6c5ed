"""Picks the values that lie in some ranges out of a block, and sorts such values into sub-bins of one value each."""

from typing import NamedTuple

import numpy as np

from sparkcart.compiled import inlined, kernel, prefetch, step
from sparkcart.data.arrays import offsets, take
from sparkcart.data.bins import SPARSE, count_up_to
from sparkcart.data.block import Block, BlockInputs, code_at, key_at
from sparkcart.data.ipc import record
from sparkcart.passes.partition import NodeRows
from sparkcart.split.ranges import SubBins
from sparkcart.split.responses import Contributions, Primaries, Responses, or_one
from sparkcart.split.sorting import SORT_SCRATCH, sort_pairs
from sparkcart.split.statistics import COUNT, WEIGHT

_CHUNK_ROWS = 4096  # their codes stay in the processor's cache while each column is looked through
_FEW_ROWS = 128  # are looked through once for each range, which spares marking its codes in a table
_ROWS_AHEAD, _KEYS_AHEAD = 80, 32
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
    """Each is (values,)."""

    ranges: np.ndarray
    keys: np.ndarray
    rows: np.ndarray


class _RangeScratch(NamedTuple):
    """A *hit* is a row whose code may lie in one of a run of ranges, all of one column."""

    lows: np.ndarray  # (ranges,) the least key of each
    is_wanted: np.ndarray  # by code; all false between uses
    hit_rows: np.ndarray  # (2 * _CHUNK_ROWS + 1,) uint32
    hit_ranges: np.ndarray  # (as many, 2) uint32: where each hit's run of ranges starts and stops


def extract(block: Block, nodes: NodeRows, ranges: np.ndarray, primaries: Primaries | None) -> Extract:
    """`ranges` are RANGE records, whose `node` is a position in `nodes`."""
    most, room = int(np.minimum(ranges["rows"], np.diff(nodes.start)[ranges["node"]]).sum()), 2 * _CHUNK_ROWS + 1
    picked = _Picked(np.empty(most, np.uint32), np.empty(most, np.int64), np.empty(most, np.uint32))
    scratch = _RangeScratch(
        ranges["low"].copy(), np.zeros(1 << 16, bool), np.empty(room, np.uint32), np.empty((room, 2), np.uint32)
    )
    first_ranges = offsets(np.bincount(ranges["node"], minlength=len(nodes.start) - 1))
    count = _pick(block.inputs, (nodes.start, nodes.members), ranges, first_ranges, scratch, picked)
    start = np.searchsorted(picked.ranges[:count], first_ranges.astype(np.uint32))  # they are in order by node
    responses = Responses.of(block, NodeRows(start, picked.rows[:count], nodes.copies), primaries)
    return Extract(picked.ranges[:count], picked.keys[:count], responses)


def distinct_values(keys: np.ndarray, start: np.ndarray, added: Contributions, width: int) -> SubBins:
    """A sub-bin for each distinct key of each range. Range r has the values from start[r] to start[r + 1]."""
    sub_bins = SubBins.with_room_for(len(start) - 1, len(keys), width)
    pairs = np.empty((2, np.diff(start).max(), 2), np.int64)
    _sum_by_key(keys, start, added, sub_bins, pairs, np.empty(SORT_SCRATCH, np.int64))
    return sub_bins


@inlined
def _find_hits(
    inputs: BlockInputs, rows: np.ndarray, count: int, ranges: np.ndarray, scratch: _RangeScratch, hits: int
) -> int:
    """Adds those of the first `count` rows whose code lies in these ranges to the hits. Returns their new number."""
    column, first_code, last_code = np.int64(ranges[0]["column"]), ranges[0]["first_code"], ranges[-1]["last_code"]
    position, width, hit = inputs.bins.code_position[column], inputs.codes.shape[1], _u(hits)
    if len(ranges) == 1 and inputs.bins.storage[column] != SPARSE:
        for i in range(count):
            prefetch(inputs.codes, rows[_u(min(i + _ROWS_AHEAD, len(rows) - 1))] * width + position)
            scratch.hit_rows[hit] = rows[i]
            hit += _u(_u(inputs.codes[rows[i], _u(position)] - first_code) <= _u(last_code - first_code))
        return np.int64(hit)
    for key_range in ranges:
        scratch.is_wanted[key_range["first_code"] : key_range["last_code"] + 1] = True
    if inputs.bins.storage[column] == SPARSE:
        for i in range(count):
            scratch.hit_rows[hit] = rows[i]
            hit += _u(scratch.is_wanted[code_at(inputs, np.int64(rows[i]), column)])
    else:
        for i in range(count):
            prefetch(inputs.codes, rows[_u(min(i + _ROWS_AHEAD, len(rows) - 1))] * width + position)
            scratch.hit_rows[hit] = rows[i]
            hit += _u(scratch.is_wanted[inputs.codes[rows[i], _u(position)]])
    for key_range in ranges:
        scratch.is_wanted[key_range["first_code"] : key_range["last_code"] + 1] = False
    return np.int64(hit)


@step
def _read_keys(
    inputs: BlockInputs, ranges: np.ndarray, scratch: _RangeScratch, hits: int, picked: _Picked, count: int
) -> int:
    """Adds the hits whose keys lie in a range to the `count` values picked so far. Returns their new number."""
    for hit in range(hits):
        ahead = min(hit + _KEYS_AHEAD, hits - 1)
        key_row = inputs.bins.key_position[ranges[scratch.hit_ranges[ahead, 0]]["column"]]
        prefetch(inputs.keys, key_row * inputs.keys.shape[1] + scratch.hit_rows[ahead])
        row, first, stop = (
            scratch.hit_rows[hit],
            np.int64(scratch.hit_ranges[hit, 0]),
            np.int64(scratch.hit_ranges[hit, 1]),
        )
        key = key_at(inputs, np.int64(row), np.int64(ranges[first]["column"]))
        r = count_up_to(scratch.lows, first + 1, stop, key) - 1
        # A code can hold keys outside the ranges. And a table that changed can hold more than were counted.
        if ranges[r]["low"] <= key <= ranges[r]["high"] and count < len(picked.keys):
            picked.ranges[count], picked.keys[count], picked.rows[count] = r, key, row
            count += 1
    return count


@kernel
def _pick(
    inputs: BlockInputs,
    nodes: tuple,
    ranges: np.ndarray,
    first_ranges: np.ndarray,
    scratch: _RangeScratch,
    picked: _Picked,
) -> int:
    """Returns how many values it picked. Keys are scattered in memory, so they are read many hits at a time.

    `nodes` is the start and members of NodeRows. Node n has the ranges from first_ranges[n] to the next.
    """
    start, members = nodes
    count = hits = np.int64(0)
    for node in range(len(start) - 1):
        for chunk in range(start[node], start[node + 1], _CHUNK_ROWS):
            first, rows = first_ranges[node], min(_CHUNK_ROWS, start[node + 1] - chunk)
            while first < first_ranges[node + 1]:
                stop = first + 1
                while (
                    rows > _FEW_ROWS
                    and stop < first_ranges[node + 1]
                    and ranges[stop]["column"] == ranges[first]["column"]
                ):
                    stop += 1
                earlier, hits = hits, _find_hits(inputs, members[chunk:], rows, ranges[first:stop], scratch, hits)
                for hit in range(earlier, hits):
                    scratch.hit_ranges[hit, 0], scratch.hit_ranges[hit, 1] = first, stop
                if hits >= _CHUNK_ROWS:
                    count, hits = _read_keys(inputs, ranges, scratch, hits, picked, count), np.int64(0)
                first = stop
    return _read_keys(inputs, ranges, scratch, hits, picked, count)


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

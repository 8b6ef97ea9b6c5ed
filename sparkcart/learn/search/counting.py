"""The kernels that read rows: histograms, reopened windows, and sending rows to a node's children."""

from typing import NamedTuple

import numpy as np

from sparkcart.compiled import inlined, kernel
from sparkcart.learn.search.cells import Cells, Question
from sparkcart.learn.search.rules import ABOVE, AGREEMENT, BELOW, COUNT, FIRST, LSD, WEIGHT, WITHOUT_PRIMARY, Rules
from sparkcart.learn.search.sorting import bucket, sort_pairs
from sparkcart.tree.routing import MISSING, UNDECIDED, Router, condition_side, node_side

# Indexes in the innermost loops are unsigned, which spares numba's test for negative ones.
_u = np.uint64


class Grouped(NamedTuple):
    """Rows in node order: node n has positions start[n] to start[n + 1]. Only `keys` stays in the table's order."""

    start: np.ndarray
    members: np.ndarray  # uint32: each position's row of `keys`
    keys: np.ndarray  # (columns, rows) int64
    codes: np.ndarray  # (columns, at least positions) uint16
    label: np.ndarray  # float64: the label, or its class's number
    weight: np.ndarray  # case weight times frequency; empty under Rules.unit
    copies: np.ndarray  # frequency; likewise


@inlined
def _primary_side(rows: Grouped, primary: np.void, levels: np.ndarray, cut_code: int, i: np.uint64) -> int:
    """Keys are scattered in memory and codes are not, so a key is read only where its code leaves doubt."""
    code = rows.codes[np.uint32(primary["column"]), i]
    if cut_code and code and code != cut_code:
        return np.int64(code > cut_code)
    return condition_side(primary, levels, rows.keys[primary["column"], rows.members[i]] if code else MISSING)


@inlined
def _contribution(rules: Rules, rows: Grouped, question: Question, node: int, i: int) -> tuple[int, float]:
    """The one sum, besides COUNT and WEIGHT, that a row adds to, and how much."""
    weight = 1.0 if rules.unit else rows.weight[i]
    if rules.criterion == AGREEMENT:
        side = _primary_side(rows, question.primaries[node], question.levels, question.cut_codes[node], _u(i))
        if side == UNDECIDED:
            return WITHOUT_PRIMARY, 1.0 if rules.unit else rows.copies[i]
        return FIRST + side, weight
    if rules.criterion == LSD:
        deviation = weight * (rows.label[i] - question.centres[node])
        return BELOW if deviation < 0 else ABOVE, deviation
    k = np.int64(rows.label[i])
    return FIRST + k, weight * rules.class_factors[k]


@kernel
def add_histograms(
    rules: Rules,
    rows: Grouped,
    question: Question,
    lanes: np.ndarray,
    histogram: np.ndarray,
    slots: np.ndarray,
    amounts: np.ndarray,
    places: np.ndarray,
    counters: np.ndarray,
) -> None:
    """`histogram` is (bins * width,). The rest is scratch: `counters` is zeros, and is left so."""
    counts_only = rules.unit and rules.criterion != LSD
    lowest = WITHOUT_PRIMARY if rules.criterion == AGREEMENT else FIRST
    for node in range(len(lanes)):
        first, stop = rows.start[question.first + node], rows.start[question.first + node + 1]
        if not question.active[node]:
            continue
        for i in range(stop - first):
            slots[i], amounts[i] = _contribution(rules, rows, question, node, first + i)
        for column in range(lanes.shape[1]):
            lane = lanes[node, column]
            sums, shift = histogram[lane["offset"] * rules.width :], lane["shift"]
            below = np.int32(lane["base"] - (1 << shift))
            # Packed integer counters stay in the first-level cache, which repays copying them out for many rows.
            needed = lane["bins"] * (rules.width - lowest)
            packed = counts_only and needed <= min(len(counters), (stop - first) // 2)
            width, skipped = np.int32(rules.width - lowest * packed), np.int32(lowest * packed)
            for start in range(first, stop, len(places)):
                end = min(start + len(places), stop)
                codes, slot, amount = rows.codes[column, start:end], slots[start - first :], amounts[start - first :]
                # Working out the places in a loop of their own lets it run on vectors.
                for i in range(len(codes)):
                    b = max(np.int32(np.int32(codes[i] - below) >> shift), np.int32(0))
                    places[i] = np.int32(b * width) + np.int32(slot[i] * counts_only) - skipped
                if packed:
                    for i in range(len(codes)):
                        counters[places[i]] += 1
                elif counts_only:
                    for i in range(len(codes)):
                        sums[places[i]] += 1.0
                elif rules.unit:
                    for i in range(len(codes)):
                        sums[places[i]] += 1.0
                        sums[_u(places[i]) + _u(slot[i])] += amount[i]
                else:
                    count, weight = rows.copies[start:end], rows.weight[start:end]
                    for i in range(len(codes)):
                        sums[places[i]] += count[i]
                        sums[_u(places[i]) + _u(slot[i])] += amount[i]
                        if rules.criterion == LSD:
                            sums[_u(places[i]) + _u(WEIGHT)] += weight[i]
            for b in range(lane["bins"] * packed):
                for k in range(width):
                    sums[_u(b * rules.width + lowest + k)] += counters[_u(b * width + k)]
                    counters[_u(b * width + k)] = 0


@kernel
def gather_windows(
    rows: Grouped,
    first_node: int,
    windows: np.ndarray,
    pairs: np.ndarray,
    ends: np.ndarray,
    wanted: np.ndarray,
    spare: np.ndarray,
    scratch: np.ndarray,
) -> int:
    """Lists each window's rows as sorted (key, position) `pairs`, up to ends[w]. Returns the number of cells.

    `wanted` is all false, with an entry for each code. `spare` holds a pair for each row of the largest node.
    """
    w = taken = cells = np.int64(0)  # a literal would compile the sort a second time
    flagged = spare.reshape(-1)
    while w < len(windows):
        node, column, stop = windows[w]["node"], windows[w]["column"], w
        while stop < len(windows) and windows[stop]["node"] == node and windows[stop]["column"] == column:
            wanted[windows[stop]["first_code"] : windows[stop]["last_code"] + 1] = True
            stop += 1
        first = rows.start[first_node + node]
        codes, keys = rows.codes[column, first : rows.start[first_node + node + 1]], rows.keys[column]
        found = _u(0)
        for i in range(len(codes)):
            flagged[found] = first + i
            found += _u(wanted[codes[i]])
        wanted[windows[w]["first_code"] : windows[stop - 1]["last_code"] + 1] = False

        read = end = taken
        for j in range(found):
            pairs[_u(end), 0], pairs[_u(end), 1] = keys[rows.members[_u(flagged[j])]], flagged[j]
            end += 1
        sort_pairs(pairs, taken, end, spare, scratch)
        for v in range(w, stop):  # a code may hold keys outside the windows
            window, last = windows[v], -1
            while read < end and pairs[read, 0] <= window["high"]:
                if pairs[read, 0] >= window["low"]:
                    here = bucket(pairs[read, 0], window["low"], window["shift"])
                    cells += here != last or taken == (ends[v - 1] if v else 0)
                    last = here
                    pairs[taken, 0], pairs[taken, 1] = pairs[read, 0], pairs[read, 1]
                    taken += 1
                read += 1
            ends[v] = taken
        w = stop
    return cells


@kernel
def fill_cells(
    rules: Rules,
    rows: Grouped,
    question: Question,
    windows: np.ndarray,
    pairs: np.ndarray,
    ends: np.ndarray,
    cells: Cells,
) -> None:
    cell, first = -1, 0
    for w in range(len(windows)):
        window, last = windows[w], -1
        for j in range(first, ends[w]):
            key, i = pairs[j, 0], pairs[j, 1]
            here = bucket(key, window["low"], window["shift"])
            if here != last or j == first:
                cell, last = cell + 1, here
                cells.low[cell] = key
            cells.high[cell] = key
            slot, amount = _contribution(rules, rows, question, np.int64(window["node"]), i)
            cells.sums[cell, slot] += amount
            cells.sums[cell, COUNT] += 1.0 if rules.unit else rows.copies[i]
            if rules.criterion == LSD and not rules.unit:
                cells.sums[cell, WEIGHT] += rows.weight[i]
        cells.start[w + 1], first = cell + 1, ends[w]


@kernel
def order_children(
    rows: Grouped,
    splits: Router,
    cut_codes: np.ndarray,
    wanted: np.ndarray,
    order: np.ndarray,
    start: np.ndarray,
    spare: np.ndarray,
) -> None:
    """Lists the positions of the children that are `wanted`, which is (nodes, 2), child by child."""
    taken, child = _u(0), 0
    for node in range(len(wanted)):
        if not (wanted[node, 0] or wanted[node, 1]):
            continue
        begun, waiting, primary = taken, _u(0), splits.conditions[splits.first[node]]
        for i in range(_u(rows.start[node]), _u(rows.start[node + 1])):
            side = _primary_side(rows, primary, splits.levels, cut_codes[node], i)
            if side == UNDECIDED:
                side = node_side(splits, node, rows.keys, np.int64(rows.members[i]))
            order[taken] = spare[waiting] = i
            taken, waiting = taken + _u(1 - side), waiting + _u(side)
        if wanted[node, 0]:
            child += 1
            start[child] = taken
        else:
            taken = begun
        if wanted[node, 1]:
            for j in range(waiting):
                order[taken + j] = spare[j]
            taken, child = taken + waiting, child + 1
            start[child] = taken


@kernel
def order_by_group(groups: np.ndarray, order: np.ndarray, start: np.ndarray) -> None:
    """A counting sort of the rows whose group is 0 or more. `start` is zeros, two more than there are groups."""
    for group in groups:
        if group >= 0:
            start[group + 2] += 1
    for group in range(2, len(start)):
        start[group] += start[group - 1]
    for row in range(len(groups)):
        if groups[row] >= 0:
            order[start[groups[row] + 1]] = row
            start[groups[row] + 1] += 1


@kernel
def take_columns(source: np.ndarray, order: np.ndarray, out: np.ndarray) -> None:
    for column in range(len(source)):
        values, taken = source[column], out[column]
        for i in range(len(order)):
            taken[i] = values[order[i]]

"""Rows as arrays: the form in which a block, a piece of one, or a whole small table is worked on."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields

import numpy as np

from sparkcart.learn.search.counting import order_by_group, take_columns


@dataclass(frozen=True)
class Records:
    keys: np.ndarray  # (columns, rows) int64
    label: np.ndarray  # float64: the scaled label, or its class's number
    weight: np.ndarray | None = None
    frequency: np.ndarray | None = None  # float64
    fold: np.ndarray | None = None  # int16
    tag: np.ndarray | None = None  # int64: a hash of the row while folds are drawn, its node in a hand-off

    def __len__(self) -> int:
        return len(self.label)

    def beside_keys(self) -> dict[str, np.ndarray]:
        return {f.name: values for f in fields(self)[1:] if (values := getattr(self, f.name)) is not None}

    def take(self, rows: np.ndarray) -> "Records":
        rows = rows.astype(np.uint32, copy=False)
        keys = np.empty((len(self.keys), len(rows)), np.int64)
        take_columns(self.keys, rows, keys)
        return Records(keys, **{name: taken(values, rows) for name, values in self.beside_keys().items()})


def taken(values: np.ndarray, order: np.ndarray) -> np.ndarray:
    """values[order], without numpy's widening and checking of each index. Types of one size share a kernel."""
    bits = {2: np.uint16, 4: np.uint32, 8: np.int64}[values.itemsize]
    out = np.empty(len(order), values.dtype)
    take_columns(values.view(bits)[None], order, out.view(bits)[None])
    return out


def grouping(groups: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows group by group, without those of group -1, and where each group starts."""
    order, start = np.empty(len(groups), np.uint32), np.zeros(count + 2, np.int64)
    order_by_group(groups, order, start)
    return order[: start[count]], start[:-1]


def groups_of(groups: np.ndarray, count: int) -> Iterator[tuple[int, np.ndarray]]:
    """The rows of each group that has any."""
    order, start = grouping(groups, count)
    for group in np.flatnonzero(np.diff(start)).tolist():
        yield group, order[start[group] : start[group + 1]]


def joined_beside_keys(parts: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    # Only a frequency can be absent from some parts: those whose rows have no duplicates.
    return {
        name: np.concatenate([part[name] if name in part else np.ones(len(part["label"])) for part in parts])
        for name in set().union(*parts)
    }


def joined(parts: list[Records]) -> Records:
    """Empties `parts` as it goes, so that the rows are never held twice."""
    if len(parts) == 1:
        return parts.pop()
    others = joined_beside_keys([part.beside_keys() for part in parts])
    keys = np.empty((len(parts[0].keys), len(others["label"])), np.int64)
    stop = keys.shape[1]
    while parts:
        part = parts.pop()
        keys[:, stop - len(part) : stop] = part.keys
        stop -= len(part)
    return Records(keys, **others)


def in_runs(parts: Iterable[Records], least_rows: int) -> Iterator[Records]:
    """Joins consecutive parts until each has at least this many rows."""
    waiting: list[Records] = []
    for part in parts:
        waiting.append(part)
        if sum(map(len, waiting)) >= least_rows:
            yield joined(waiting)
    if waiting:
        yield joined(waiting)

"""The input columns, resolved against the census: which are kept, their levels, and their grids under maxBins."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkcart.errors import SparkCartError, suggestion
from sparkcart.learn.ledger import log
from sparkcart.learn.search.bins import MOST_CODES, Bins, sample_bins
from sparkcart.learn.table.census import Census, merged_samples, united
from sparkcart.learn.table.packing import DICTIONARIES
from sparkcart.learn.table.plan import Input, Plan
from sparkcart.learn.table.store import Block, Emit, Store
from sparkcart.learn.table.thresholds import Scale, equal_frequency_grid, middle_keys
from sparkcart.limits import MAX_LEVELS
from sparkcart.tree.keys import LOWEST
from sparkcart.tree.routing import MISSING
from sparkcart.tree.schema import Feature, Kind

_IDENTIFIER_SHARE = 0.9  # of distinct values
_IDENTIFIER_ROWS = 100  # in a smaller table, distinct values prove nothing
_IDENTIFIER = "it is text and nearly every value is distinct, like an identifier; cast it if it holds numbers or dates"
_FEW_LEVELS = 32


@dataclass(frozen=True)
class Columns:
    kept: list[int]  # inputs
    scales: list[Scale]  # one for each of those
    levels: dict[int, pa.Array]  # by input, in the order of their keys
    grid_edges: dict[int, np.ndarray]  # by input
    excluded: dict[str, str]
    samples: list[np.ndarray]  # of each column's keys

    @property
    def features(self) -> tuple[Feature, ...]:
        return tuple(scale.feature for scale in self.scales)

    @property
    def level_counts(self) -> np.ndarray:
        return np.array([len(f.levels) if f.kind is Kind.NOMINAL else 0 for f in self.features], np.int64)

    @property
    def is_float(self) -> np.ndarray:
        return np.array([scale.feature.kind is Kind.FLOAT and scale.grid is None for scale in self.scales])

    def bins(self) -> Bins:
        return sample_bins(self.samples, self.level_counts)


def resolve_columns(plan: Plan, census: Census, raw: Store, max_bins: int | None, exact: Collection[int]) -> Columns:
    """`exact` lists the inputs that `max_bins` does not apply to."""
    sample = merged_samples(census.samples)
    sampled = dict(zip(plan.plain, sample.keys))
    found = Columns([], [], {}, {}, dict(plan.excluded), [])
    for position, column in enumerate(plan.inputs):
        scale = Scale(column.feature, column.scale)
        if column.by_dictionary:
            distinct = census.distinct[position]
            if plan.target.class_names and column.is_default_text and position not in census.unlike_label:
                found.excluded[column.feature.name] = "the label was indexed from it"
                continue
            if column.is_default_text and distinct.values is not None:
                _warn_of_numbers(column.feature.name, distinct.values)
            if column.is_default_text and distinct.size >= _IDENTIFIER_SHARE * distinct.rows >= _IDENTIFIER_ROWS * 0.9:
                found.excluded[column.feature.name] = _IDENTIFIER
                continue
            values = (
                distinct.values if distinct.values is not None else _all_values(raw, position, column, distinct.size)
            )
            scale, found.levels[position] = _with_levels(column, values.sort())
            keys = _evenly(len(found.levels[position]))
        else:
            if {(position, MISSING), (position, LOWEST)} <= census.least_integers:
                raise SparkCartError(
                    f"Column {column.feature.name!r} holds both {MISSING} and {LOWEST}, the one pair of bigints "
                    "that cannot be told apart. Cast it to decimal(20,0)."
                )
            keys = sampled[position]
            if max_bins and position not in exact:
                grid = equal_frequency_grid(keys, sample.copies, max_bins)
                scale, keys = replace(scale, grid=grid), _evenly(len(grid) + 1)
                found.grid_edges[position] = middle_keys(column.feature.kind, *grid.T) + 1
        found.kept.append(position)
        found.scales.append(scale)
        found.samples.append(keys)
    if not found.kept:
        reasons = "; ".join(f"{name!r}: {reason}" for name, reason in found.excluded.items())
        raise SparkCartError(f"No input column is left ({reasons}). Name the inputs in featuresCols.")
    return found


def _warn_of_numbers(name: str, values: pa.Array) -> None:
    """One blank cell makes Spark read a CSV column as text. Whole numbers pass, because they are often codes."""
    if len(values) > _FEW_LEVELS and pc.mean(pc.match_substring_regex(values, r"^ *[-+]?\d*[.,]\d+ *$")).as_py() > 0.5:
        log.warning("Column %r holds numbers as text, so no threshold is tried on it. Cast it to double.", name)


def _evenly(count: int) -> np.ndarray:
    """A sample of the keys from 0 that gives each a code of its own, if there are enough codes."""
    return np.repeat(np.arange(count + 1), 2) if count < MOST_CODES - 3 else np.arange(count)


def _with_levels(column: Input, values: pa.Array) -> tuple[Scale, pa.Array]:
    feature, found = column.feature, tuple(values.to_pylist())
    if column.ranked:
        return Scale(feature, ranked=found), values
    if not all(np.isfinite(level) for level in found if isinstance(level, float)):
        raise SparkCartError(f"Column {feature.name!r} holds an infinity, which cannot be a level. Set it to null.")
    if not feature.levels:
        return Scale(replace(feature, levels=found)), values
    declared = set(feature.levels)
    if stray := [level for level in found if level not in declared]:
        where = "ordinalCols" if feature.kind is Kind.ORDINAL and not feature.level_names else "its metadata"
        raise SparkCartError(
            f"Column {feature.name!r} holds {stray[0]!r}, which {where} does not list. List every level, or set "
            f"the others to null.{suggestion(str(stray[0]), map(str, feature.levels))}"
        )
    return Scale(feature), pa.array(feature.levels, values.type)


def _all_values(raw: Store, position: int, column: Input, estimate: float) -> pa.Array:
    values = None
    if estimate <= 1.1 * MAX_LEVELS:
        values = raw.reduce("list levels", [DICTIONARIES], partial(_list_values, position), _merged_lists)[0]
    if values is None:
        found = "distinct values that need over 18 digits" if column.ranked else "levels"
        fix = "Cast it to double, or round it." if column.ranked else "Leave it out, or merge its rare levels."
        raise SparkCartError(f"Column {column.feature.name!r} has more than the limit of {MAX_LEVELS:,} {found}. {fix}")
    return values


def _list_values(position: int, blocks: Iterator[Block], _: Emit) -> list[pa.Array | None]:
    found: list[pa.Array | None] = []
    for block in blocks:
        found.append(block[DICTIONARIES][position])
        if len(found) > 8:
            found = _merged_lists([found])
    return _merged_lists([found])


def _merged_lists(parts: Sequence[list[pa.Array | None]]) -> list[pa.Array | None]:
    found = [values for part in parts for values in part]
    return [united(found, MAX_LEVELS)] if found else []

"""Scoring a pandas or Arrow table.

Thresholds are typed, and a scored column may have a wider type than it had in training. So the thresholds are
turned into keys of the column's type as it is found, and no value is narrowed.
"""

import math
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any, NoReturn
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa

from sparkcart.errors import SparkCartError
from sparkcart.names import Names
from sparkcart.tree.keys import decimal_words, float_keys, level_keys, plain_levels, write_keys
from sparkcart.tree.routing import CUT, HIGHEST, MISSING, ORDINAL_CUT, PRESENCE, UNSEEN, Router
from sparkcart.tree.schema import Feature, Kind
from sparkcart.tree.tree import Tree

KeyWriter = Callable[[pa.Array, np.ndarray], None]

_CELLS_AT_ONCE = 1 << 20


class Scorer:
    """A tree prepared for columns of given Arrow types. Only the columns that routing reads are named."""

    def __init__(self, tree: Tree, types: dict[int, pa.DataType]) -> None:
        conditions = tree.conditions.copy()
        conditions["cut"][conditions["form"] == PRESENCE] = HIGHEST
        self._writers: dict[int, KeyWriter] = {}
        for place, (column, found) in enumerate(types.items()):
            here = tree.conditions["column"] == column
            conditions["column"][here] = place
            here &= np.isin(conditions["form"], (CUT, ORDINAL_CUT))
            conditions["cut"][here], self._writers[column] = _prepare(
                tree.features[column], found, tree.thresholds[here]
            )
        self.router: Router = tree.structure._replace(conditions=conditions)

    def keys(self, columns: dict[int, pa.Array], rows: int) -> np.ndarray:
        """(len(types), rows): what `router` reads."""
        keys = np.empty((len(self._writers), rows), np.int64)
        for out, (column, write) in zip(keys, self._writers.items()):
            write(columns[column], out)
        return keys

    def leaves(self, columns: dict[int, pa.Array], rows: int) -> np.ndarray:
        reached = np.empty(rows, np.int64)
        step = max(_CELLS_AT_ONCE // max(len(columns), 1), 1024)
        for start in range(0, rows, step):
            part = {column: values.slice(start, step) for column, values in columns.items()}
            reached[start : start + step] = self.router.leaves(self.keys(part, min(step, rows - start)))
        return reached


_scorers: WeakKeyDictionary[Tree, dict[tuple, Scorer]] = WeakKeyDictionary()


def scorer(tree: Tree, columns: dict[int, pa.Array]) -> Scorer:
    """The scorer for these columns, by feature position; it is prepared once for each set of types."""
    types = {column: values.type for column, values in columns.items()}
    prepared, signature = _scorers.setdefault(tree, {}), tuple(types.items())
    if signature not in prepared:
        prepared[signature] = Scorer(tree, types)
    return prepared[signature]


def leaves(tree: Tree, table: Any) -> np.ndarray:
    columns = read_columns(tree, table)
    return scorer(tree, columns).leaves(columns, len(table))


def read_columns(tree: Tree, table: Any) -> dict[int, pa.Array]:
    """The columns of a pandas or Arrow table that the tree reads, by feature position."""
    names = getattr(table, "column_names", None) or getattr(table, "columns", None)
    if names is None:
        raise SparkCartError(f"A tree scores a pandas or Arrow table, but was given a {type(table).__name__}.")
    by_name = {str(name): name for name in names}
    found: dict[int, pa.Array] = {}
    vectors: dict[str, pa.Array] = {}
    for column in tree.structure.columns().tolist():
        feature = tree.features[column]
        if feature.vector in by_name:
            if feature.vector not in vectors:
                vectors[feature.vector] = _array(table, by_name, feature.vector)
            found[column] = _slot(vectors[feature.vector], feature)
        else:
            found[column] = _array(table, by_name, feature.name)
    return found


def _array(table: Any, by_name: dict[str, Any], name: str) -> pa.Array:
    values = table[list(by_name.values())[Names(by_name).position(name, "The model")]]
    try:
        values = values if isinstance(values, pa.Array | pa.ChunkedArray) else pa.array(values, from_pandas=True)
    except (pa.ArrowException, TypeError) as error:
        raise SparkCartError(f"Column {name!r} does not hold one type of value: {error}") from None
    if isinstance(values, pa.ChunkedArray):
        values = values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    return values.dictionary_decode() if pa.types.is_dictionary(values.type) else values


def _slot(vectors: pa.Array, feature: Feature) -> pa.Array:
    try:
        return pa.compute.list_element(vectors, feature.slot)
    except pa.ArrowException as error:
        raise SparkCartError(f"Column {feature.vector!r} must hold lists with a slot {feature.slot}: {error}") from None


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def _prepare(feature: Feature, found: pa.DataType, thresholds: np.ndarray) -> tuple[Any, KeyWriter]:
    """The thresholds as keys, and the function that writes the column's keys."""
    if pa.types.is_null(found):
        return 0, lambda values, out: out.fill(MISSING)
    if feature.has_levels:
        return thresholds.astype(np.int64), _level_writer(feature, found)
    if feature.kind is Kind.DATE and (pa.types.is_date(found) or pa.types.is_timestamp(found)):
        days = thresholds.astype("datetime64[D]").astype(np.int64)
        return days, lambda values, out: write_keys(values.cast(pa.date32()), out)
    if feature.kind is Kind.TIMESTAMP and pa.types.is_timestamp(found):
        return thresholds.astype("datetime64[us]").astype(np.int64), write_keys
    if feature.kind is Kind.EXACT and (pa.types.is_integer(found) or pa.types.is_decimal(found)):
        return _exact_cuts(found, thresholds)
    if feature.kind in (Kind.FLOAT, Kind.EXACT) and _is_number(found):
        return float_keys(thresholds.astype(np.float64)), lambda values, out: write_keys(_doubles(values), out)
    _refuse(feature, found)


def _refuse(feature: Feature, found: pa.DataType) -> NoReturn:
    raise SparkCartError(
        f"Column {feature.name!r} was {feature.dtype} in training, but is {found} here. Cast it to {feature.dtype}."
    )


def _doubles(values: pa.Array) -> pa.Array:
    # Arrow rounds a decimal to the nearest double, as SQL does, only by way of its text.
    return (values.cast(pa.string()) if pa.types.is_decimal(values.type) else values).cast(pa.float64(), safe=False)


def _exact_cuts(found: pa.DataType, thresholds: np.ndarray) -> tuple[Any, KeyWriter]:
    unit = Fraction(10) ** getattr(found, "scale", 0)
    floors = {threshold: math.floor(Fraction(threshold) * unit) for threshold in set(thresholds)}
    if found != pa.uint64() and getattr(found, "precision", 0) <= 18:
        return [min(max(floors[threshold], MISSING), HIGHEST) for threshold in thresholds], write_keys

    # Too wide for 64 bits: a value's key is the number of cuts below it.
    wide = np.dtype([("high", np.int64), ("low", np.uint64)])
    rising = sorted(set(floors.values()))
    ranks = {cut: rank for rank, cut in enumerate(rising)}
    cuts = np.array([divmod(min(max(cut, -(2**127)), 2**127 - 1), 2**64) for cut in rising], wide)

    def write(values: pa.Array, out: np.ndarray) -> None:
        words = decimal_words(values if pa.types.is_decimal(found) else values.cast(pa.decimal128(38, 0)))
        out[:] = np.searchsorted(cuts, np.ascontiguousarray(words[:, ::-1]).view(wide)[:, 0])
        out[values.is_null().to_numpy(zero_copy_only=False)] = MISSING

    return [ranks[floors[threshold]] for threshold in thresholds], write


def _level_writer(feature: Feature, found: pa.DataType) -> KeyWriter:
    if _is_number(found) and feature.dtype not in ("string", "boolean"):
        positions = {Decimal(level): position for position, level in enumerate(feature.levels)}
        if pa.types.is_floating(found) or feature.dtype in ("float", "double"):
            levels = pa.array([float(level) for level in feature.levels], pa.float64())
            return lambda values, out: np.copyto(out, level_keys(plain_levels(_doubles(values)), levels, UNSEEN))

        def write(values: pa.Array, out: np.ndarray) -> None:
            distinct = values.drop_null().unique()
            known = np.array([*(positions.get(value, UNSEEN) for value in distinct.to_pylist()), MISSING])
            out[:] = known[np.maximum(level_keys(values, distinct, UNSEEN), -1)]

        return write

    levels = pa.array(feature.levels, pa.bool_() if feature.dtype == "boolean" else None)

    def write_matching(values: pa.Array, out: np.ndarray) -> None:
        values = plain_levels(values)
        if values.null_count == len(values):  # pandas gives an empty text column as NaN
            out.fill(MISSING)
        elif values.type != levels.type:
            _refuse(feature, found)
        else:
            out[:] = level_keys(values, levels, UNSEEN)

    return write_matching

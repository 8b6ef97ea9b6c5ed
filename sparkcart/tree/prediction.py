"""Finding each row's leaf, from the Arrow columns that a tree reads.

Thresholds are typed, and a scored column may have a wider type than it had in training. So the thresholds are
turned into keys of the scored column's type, and no value that meets a threshold is narrowed.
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
from sparkcart.tree.keys import decimal_words, float_keys, level_keys, plain_levels, write_keys
from sparkcart.tree.levels import float_aliases
from sparkcart.tree.missing_codes import is_missing_code
from sparkcart.tree.plain import PlainTree
from sparkcart.tree.routing import CUT, HIGHEST, MISSING, ORDINAL_CUT, PRESENCE, UNSEEN, Router
from sparkcart.tree.schema import Feature, Kind
from sparkcart.tree.tables import doubles, is_number

KeyWriter = Callable[[pa.Array, np.ndarray], None]

_CELLS_AT_ONCE = 1 << 20


class Scorer:
    """A tree prepared for columns of given Arrow types. Only the columns that routing reads are named."""

    def __init__(self, tree: PlainTree, types: dict[int, pa.DataType]) -> None:
        conditions = tree.conditions.copy()
        conditions["cut"][conditions["form"] == PRESENCE] = HIGHEST
        self._writers: dict[int, KeyWriter] = {}
        for place, (column, scored_type) in enumerate(types.items()):
            here = tree.conditions["column"] == column
            conditions["column"][here] = place
            here &= np.isin(conditions["form"], (CUT, ORDINAL_CUT))
            conditions["cut"][here], self._writers[column] = _prepare(
                tree.features[column], scored_type, tree.thresholds[here]
            )
        self._coded = {column: tree.features[column] for column in types if tree.features[column].missing_values}
        self.router: Router = tree.structure._replace(conditions=conditions)

    def keys(self, columns: dict[int, pa.Array], rows: int) -> np.ndarray:
        """(len(types), rows): what `router` reads."""
        keys = np.empty((len(self._writers), rows), np.int64)
        for out, (column, write) in zip(keys, self._writers.items()):
            write(columns[column], out)
            if column in self._coded:
                out[is_missing_code(self._coded[column], columns[column])] = MISSING
        return keys

    def leaves(self, columns: dict[int, pa.Array], rows: int) -> np.ndarray:
        reached = np.empty(rows, np.int64)
        step = max(_CELLS_AT_ONCE // max(len(columns), 1), 1024)
        for start in range(0, rows, step):
            part = {column: values.slice(start, step) for column, values in columns.items()}
            reached[start : start + step] = self.router.leaves(self.keys(part, min(step, rows - start)))
        return reached


_scorers: WeakKeyDictionary[PlainTree, dict[tuple, Scorer]] = WeakKeyDictionary()


def scorer(tree: PlainTree, columns: dict[int, pa.Array]) -> Scorer:
    """The scorer for these columns, by feature position; it is prepared once for each set of types."""
    types = {column: values.type for column, values in columns.items()}
    prepared, signature = _scorers.setdefault(tree, {}), tuple(types.items())
    if signature not in prepared:
        prepared[signature] = Scorer(tree, types)
    return prepared[signature]


def refuse_unseen_levels(tree: PlainTree, columns: dict[int, pa.Array]) -> None:
    """What `unseenLevels="error"` asks for."""
    if not any(tree.features[column].has_levels for column in columns):
        return
    keys = scorer(tree, columns).keys(columns, len(next(iter(columns.values()))))
    for (column, values), column_keys in zip(columns.items(), keys):
        feature = tree.features[column]
        if feature.has_levels and len(unseen := np.flatnonzero(column_keys == UNSEEN)):
            raise SparkCartError(
                f"Column {feature.name!r} holds {_described(values[unseen[0]])}, a level that training "
                "never saw. Correct the data, fit again, or set unseenLevels='route'."
            )


def _described(value: pa.Scalar) -> str:
    try:
        return repr(value.as_py())
    except UnicodeDecodeError as error:
        return f"{error.object!r} (text that is not UTF-8)"


def _prepare(feature: Feature, scored_type: pa.DataType, thresholds: np.ndarray) -> tuple[Any, KeyWriter]:
    """The thresholds as keys, and the function that writes the column's keys."""
    if pa.types.is_null(scored_type):
        return 0, lambda values, out: out.fill(MISSING)
    if feature.has_levels:
        return thresholds.astype(np.int64), _level_writer(feature, scored_type)
    if feature.kind is Kind.DATE and (pa.types.is_date(scored_type) or pa.types.is_timestamp(scored_type)):
        days = thresholds.astype("datetime64[D]").astype(np.int64)
        return days, lambda values, out: write_keys(values.cast(pa.date32()), out)
    if feature.kind is Kind.TIMESTAMP and pa.types.is_timestamp(scored_type):
        return thresholds.astype("datetime64[us]").astype(np.int64), write_keys
    if feature.kind is Kind.EXACT and (pa.types.is_integer(scored_type) or pa.types.is_decimal(scored_type)):
        return _exact_cuts(scored_type, thresholds)
    if feature.kind in (Kind.FLOAT, Kind.EXACT) and is_number(scored_type):
        return float_keys(thresholds.astype(np.float64)), lambda values, out: write_keys(doubles(values), out)
    _refuse(feature, scored_type)


def _refuse(feature: Feature, scored_type: pa.DataType) -> NoReturn:
    raise SparkCartError(
        f"Column {feature.name!r} was {feature.dtype} in training, but is {scored_type} here. "
        f"Cast it to {feature.dtype}."
    )


def _exact_cuts(scored_type: pa.DataType, thresholds: np.ndarray) -> tuple[Any, KeyWriter]:
    unit = Fraction(10) ** getattr(scored_type, "scale", 0)
    floors = {threshold: math.floor(Fraction(threshold) * unit) for threshold in set(thresholds)}
    if scored_type != pa.uint64() and getattr(scored_type, "precision", 0) <= 18:
        return [min(max(floors[threshold], MISSING), HIGHEST) for threshold in thresholds], write_keys

    # Too wide for 64 bits: a value's key is the number of cuts below it.
    wide = np.dtype([("high", np.int64), ("low", np.uint64)])
    rising = sorted(set(floors.values()))
    ranks = {cut: rank for rank, cut in enumerate(rising)}
    cuts = np.array([divmod(min(max(cut, -(2**127)), 2**127 - 1), 2**64) for cut in rising], wide)

    def write(values: pa.Array, out: np.ndarray) -> None:
        words = decimal_words(values if pa.types.is_decimal(scored_type) else values.cast(pa.decimal128(38, 0)))
        out[:] = np.searchsorted(cuts, np.ascontiguousarray(words[:, ::-1]).view(wide)[:, 0])
        out[values.is_null().to_numpy(zero_copy_only=False)] = MISSING

    return [ranks[floors[threshold]] for threshold in thresholds], write


def _level_writer(feature: Feature, scored_type: pa.DataType) -> KeyWriter:
    if not is_number(scored_type) or feature.dtype in ("string", "boolean"):
        return _text_level_writer(feature, scored_type)
    if pa.types.is_floating(scored_type) or feature.dtype in ("float", "double"):
        return _float_level_writer(feature, scored_type)
    positions = {Decimal(level): position for position, level in enumerate(feature.levels)}

    def write(values: pa.Array, out: np.ndarray) -> None:
        distinct = values.drop_null().unique()
        keys = np.array([*(positions.get(value, UNSEEN) for value in distinct.to_pylist()), MISSING])
        out[:] = keys[np.maximum(level_keys(values, distinct, UNSEEN), -1)]

    return write


def _float_level_writer(feature: Feature, scored_type: pa.DataType) -> KeyWriter:
    """The float 0.1 is not the double 0.1, so where either side is a float, both are compared as floats."""
    as_floats = feature.dtype == "float" or pa.types.is_float32(scored_type)

    def compared(values: pa.Array) -> pa.Array:
        return plain_levels(doubles(values).cast(pa.float32(), safe=False) if as_floats else doubles(values))

    levels = compared(pa.array([float(level) for level in feature.levels], pa.float64()))
    if as_floats and len(levels.unique()) < len(levels):
        raise SparkCartError(
            f"Column {feature.name!r} is float here, which cannot tell apart the levels that it had in training. "
            f"Read it as {feature.dtype}."
        )
    aliases = {} if as_floats else float_aliases(feature.levels)
    known_values = pa.concat_arrays([levels, pa.array(list(aliases), pa.float64())])
    positions = np.array([*range(len(levels)), *aliases.values()], np.int64)

    def write(values: pa.Array, out: np.ndarray) -> None:
        out[:] = level_keys(compared(values), known_values, UNSEEN)
        is_alias = out >= len(levels)
        out[is_alias] = positions[out[is_alias]]

    return write


def _text_level_writer(feature: Feature, scored_type: pa.DataType) -> KeyWriter:
    """For text and booleans."""
    levels = pa.array(feature.levels, pa.bool_() if feature.dtype == "boolean" else None)

    def write(values: pa.Array, out: np.ndarray) -> None:
        values = plain_levels(values)
        if values.null_count == len(values):  # pandas gives an empty text column as NaN
            out.fill(MISSING)
        elif values.type != levels.type:
            _refuse(feature, scored_type)
        else:
            out[:] = level_keys(values, levels, UNSEEN)

    return write

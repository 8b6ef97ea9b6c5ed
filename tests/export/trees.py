"""Trees that strain an export: deep, wide, with many levels, or over unusual columns."""

import math
from dataclasses import replace
from datetime import datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa

from sparkcart.tree import routing as r
from sparkcart.tree.schema import Feature, Kind
from tests.random_trees import CODED_COLUMNS, COLUMNS, random_tree

ODD_TEXTS = tuple(
    sorted(["a\nb", "tab\t", "x'); DROP TABLE t; --", "\\", "\\'", "${env:HOME}", "$", "A", "a", "%_", "😀"])
)
CODES = (-1.5, *map(float, range(30)), math.inf)
CLOCKS = [datetime(2021, 3, 14, 2, 30), datetime(2021, 3, 14, 3, 30), datetime(2021, 11, 7, 1, 30, 0, 5)]
HUGE = [Decimal(-(10**37)), Decimal(10**37), Decimal(10**37 + 1)]

MORE_COLUMNS = [
    (Feature("select", Kind.NOMINAL, "string", ODD_TEXTS), pa.string(), [*ODD_TEXTS, "new"], []),
    (Feature("code", Kind.NOMINAL, "double", CODES), pa.float64(), [*CODES, -0.0, -0.0, -0.0, 0.5, math.nan], []),
    (Feature("clock", Kind.TIMESTAMP, "timestamp_ntz"), pa.timestamp("us"), CLOCKS, CLOCKS[:-1]),
    (Feature("yes or no", Kind.NOMINAL, "boolean", (False, True)), pa.bool_(), [False, True], []),
    (
        Feature("tiny", Kind.FLOAT, "double"),
        pa.float64(),
        [0.0, 5e-324, 1e-300, 1 + 2**-52, 1 + 2**-51, 1e22, 1e23],
        [0.0, 5e-324, 1 + 2**-52, 1e22],
    ),
    (
        Feature("grade", Kind.ORDINAL, "int", (5, 3, 1, 2)),
        pa.int32(),
        [1, 2, 3, 4, 5],
        [0, 1, 2],
    ),
    (
        Feature("huge", Kind.EXACT, "decimal(38,0)"),
        pa.decimal128(38, 0),
        HUGE,
        [Decimal("0.5"), Decimal(f"{10**37}.5")],
    ),
]
FLOATS = tuple(np.float32([-math.inf, 0, 0.1, 0.2, 3, np.finfo(np.float32).max, math.inf]).tolist())
FLOAT_LEVELS = (Feature("rate", Kind.NOMINAL, "float", FLOATS), pa.float32(), [*FLOATS, -0.0, 0.15, math.nan], [])
ALL_COLUMNS = [*COLUMNS, *MORE_COLUMNS, FLOAT_LEVELS, *CODED_COLUMNS]
SLOTS = [
    (
        Feature(f"slot {slot}", Kind.FLOAT, "double", vector="v0", slot=slot),
        pa.float64(),
        [0.0, 0.0, -1.5, 0.30000000000000004, math.inf, math.nan],
        [-1.0, 0.0, 0.3],
    )
    for slot in range(3)
]


def variety(seeds, columns=ALL_COLUMNS, splits=14):
    """Trees with and without surrogates, with every kind of label, and one that is a single leaf."""
    labels = [("no", "O'\\${y}"), (), (0, 1, 2), (False, True)]
    trees = [random_tree(seed, splits, labels[seed // 2 % 4], seed % 2 == 1, columns) for seed in range(seeds)]
    return [*trees, random_tree(0, 0, columns=columns)]


def slot_rows(seed, rows=80):
    random = np.random.default_rng(seed)
    return pa.table({"v0": random.choice(SLOTS[0][2], (rows, len(SLOTS))).tolist()})


def shaped(left, features, questions):
    """A regression tree whose inner nodes ask (column, threshold or (left levels, right levels), missing side)."""
    left = np.array(left)
    conditions, thresholds, levels = [], [], []
    for node, (column, test, missing_side) in zip(np.flatnonzero(left >= 0), questions):
        start, is_set = len(levels), isinstance(test, tuple)
        if is_set:
            levels += sorted(2 * level + side for side in (0, 1) for level in test[side])
        form = r.LEVEL_SET if is_set else r.CUT
        conditions.append((node, column, 0, 0, start, len(levels), 0.5, 0, r.PRIMARY, form, r.LEFT, missing_side))
        thresholds.append(None if is_set else test)
    ones = np.ones(len(left))
    return replace(
        random_tree(0, 0, classes=()),
        features=tuple(features),
        conditions=np.array(conditions, r.CONDITION),
        thresholds=np.array(thresholds, object),
        levels=np.array(levels, np.int32),
        left=left,
        default_side=(left >= 0).astype(np.int8),
        count=ones.astype(np.int64),
        totals=ones[:, None],
        value=np.arange(len(left), dtype=float)[:, None],
        label=np.zeros(len(left), np.int64),
        variance=ones,
        share=ones,
        risk=ones,
        alpha=ones,
    )


def stump(feature, test, missing_side=r.RIGHT):
    return shaped([1, -1, -1], [feature], [(0, test, missing_side)])


def staircase(depth):
    """Each split peels off the lowest value of x, on the left. Returns the tree, and rows for every leaf."""
    left = [1] + [child for step in range(1, depth) for child in (-1, 2 * step + 1)] + [-1, -1]
    questions = [(0, step + 0.5, int(step != depth // 2)) for step in range(depth)]
    rows = pa.table({"x": [*map(float, range(depth + 1)), math.nan, None]})
    return shaped(left, [Feature("x", Kind.FLOAT, "double")], questions), rows


def many_levels(levels, depth):
    """The root halves a column's levels, and a staircase in x follows on its right."""
    names = tuple(f"level {i:06}" for i in range(levels))
    left = staircase(depth)[0].left
    questions = [(1, (range(0, levels, 2), range(1, levels, 2)), r.RIGHT)]
    questions += [(0, step + 0.5, r.RIGHT) for step in range(depth)]
    features = [Feature("x", Kind.FLOAT, "double"), Feature("id", Kind.NOMINAL, "string", names)]
    ids = [*names[:3], *names[-3:], "new", None]
    return shaped(left, features, questions), pa.table({"x": np.arange(8.0), "id": ids})

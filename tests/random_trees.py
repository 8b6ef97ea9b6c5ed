"""Random trees over awkward columns, the rows that probe them, and a plain-Python reading of their splits."""

import math
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa

from sparkcart.tree import routing as r
from sparkcart.tree.schema import Feature, Kind, Target
from sparkcart.tree.tree import Tree

TEXTS = tuple(sorted(["", "NULL", "O'Neil", 'a"b', "c\\d", "`t`", "${x}", "<b>&amp;", "é 中", " pad "]))
DAYS = [date(1969, 12, 31), date(2020, 2, 28), date(2020, 2, 29), date(2031, 1, 1)]
MOMENTS = [datetime(1969, 12, 31, 23, 59, 59, 999999), datetime(2021, 3, 28, 1, 30), datetime(2021, 3, 28, 1, 30, 0, 1)]
WIDE = [Decimal("-1.5"), Decimal("12345678901234567890.0000000001"), Decimal("12345678901234567890.0000000002")]

# feature, Arrow type, values that rows take, thresholds that splits take
COLUMNS = [
    (
        Feature("x", Kind.FLOAT, "double"),
        pa.float64(),
        [-math.inf, -2.5, -0.0, 0.1, 0.30000000000000004, 1.5e308, math.inf, math.nan],
        [-math.inf, -1.0, 0.0, 0.1, 0.3, 1.5e308],
    ),
    (Feature("a `b`.c", Kind.FLOAT, "float"), pa.float32(), [0.1, 0.25, 7.0, math.nan], [0.1, 0.25, 3.0]),
    (
        Feature('big "n"', Kind.EXACT, "bigint"),
        pa.int64(),
        [-(2**63), -3, 0, 4, 2**53, 2**53 + 1, 2**63 - 1],
        [Decimal("-1.5"), Decimal(0), Decimal("2.5"), Decimal("9007199254740992.5")],
    ),
    (
        Feature("price${x}", Kind.EXACT, "decimal(9,2)"),
        pa.decimal128(9, 2),
        [Decimal("-0.01"), Decimal("0.10"), Decimal("0.11"), Decimal("99.99")],
        [Decimal("-0.005"), Decimal("0.10"), Decimal("0.105")],
    ),
    (
        Feature("wide", Kind.EXACT, "decimal(38,10)"),
        pa.decimal128(38, 10),
        WIDE,
        [Decimal("-1.5"), Decimal("12345678901234567890.00000000015")],
    ),
    (Feature("day", Kind.DATE, "date"), pa.date32(), DAYS, DAYS[:-1]),
    (Feature("moment", Kind.TIMESTAMP, "timestamp"), pa.timestamp("us", "UTC"), MOMENTS, MOMENTS[:-1]),
    (Feature("size", Kind.ORDINAL, "string", ("S", "M", "L")), pa.string(), ["S", "M", "L", "new"], [0, 1]),
    (Feature("<名'字\\>", Kind.NOMINAL, "string", TEXTS), pa.string(), [*TEXTS, "new"], []),
    (Feature("flag", Kind.NOMINAL, "boolean", (False, True)), pa.bool_(), [False, True], []),
    (Feature("zip", Kind.NOMINAL, "int", (7, 10, 99)), pa.int32(), [7, 10, 99, 8], []),
]


def _coded(name, kind, dtype, codes, levels=()):
    return Feature(name, kind, dtype, levels, missing_values=codes)


_FLOAT_CODE = float(np.float32(-99.9))
# As COLUMNS, with codes that mean missing: beyond the thresholds, between them and on them.
CODED_COLUMNS = [
    (
        _coded("debt", Kind.FLOAT, "double", (-999.0, 0.0, 99.9)),
        pa.float64(),
        [-999.0, -998.5, 0.0, -0.0, 0.5, 99.9, 100.0, math.nan],
        [-1000.0, -1.0, 0.0, 50.0],
    ),
    (_coded("ratio", Kind.FLOAT, "float", (_FLOAT_CODE,)), pa.float32(), [-99.9, -100.0, 1.0, math.nan], [-99.95, 0.5]),
    (
        _coded("months", Kind.EXACT, "int", (-1, 9999)),
        pa.int32(),
        [-2, -1, 0, 9999, 10000],
        [Decimal("-1.5"), Decimal(5)],
    ),
    (
        _coded("limit", Kind.EXACT, "decimal(9,2)", (Decimal("-0.01"),)),
        pa.decimal128(9, 2),
        [Decimal("-0.02"), Decimal("-0.01"), Decimal(0)],
        [Decimal("-0.015"), Decimal("-0.005")],
    ),
    (_coded("closed", Kind.DATE, "date", (DAYS[1], date.max)), pa.date32(), [*DAYS, date.max], DAYS[:-1]),
    (_coded("seen", Kind.TIMESTAMP, "timestamp", (MOMENTS[1],)), pa.timestamp("us", "UTC"), MOMENTS, MOMENTS[:-1]),
    (_coded("job", Kind.NOMINAL, "string", ("", "n'a"), ("a", "b", "c")), pa.string(), [*"abcd", "", "n'a"], []),
    (
        _coded("band", Kind.ORDINAL, "string", ("?",), ("lo", "?", "mid", "hi")),
        pa.string(),
        ["lo", "?", "mid", "hi", "x"],
        [0, 1, 2],
    ),
    (_coded("area", Kind.NOMINAL, "int", (0,), (1, 2, 3)), pa.int32(), [0, 1, 2, 3, 4], []),
    (_coded("owns", Kind.NOMINAL, "boolean", (False,), (False, True)), pa.bool_(), [False, True], []),
]


def random_rows(seed, rows=300, columns=COLUMNS):
    random = np.random.default_rng(seed)
    return pa.table(
        {
            feature.name: pa.array([[*values, None][i] for i in random.integers(len(values) + 1, size=rows)], kind)
            for feature, kind, values, _ in columns
        }
    )


def random_tree(seed, splits=12, classes=("no", "yes"), surrogates=False, columns=COLUMNS):
    """`classes=()` gives a regression. Splits ignore one another, so some leaves cannot be reached."""
    random = np.random.default_rng(seed)
    left = [-1]
    for node in range(2 * splits):
        if len(left) < 2 * splits + 1 and (node == len(left) - 1 or random.random() < 0.75):
            left[node] = len(left)
            left += [-1, -1]
    left = np.array(left)

    conditions, thresholds, levels = [], [], []
    for node in np.flatnonzero(left >= 0):
        roles = [r.PRIMARY] + [r.SURROGATE] * (random.integers(3) if surrogates else 0) + [r.RUNNER_UP]
        for role, column in zip(roles, random.permutation(len(columns))):
            feature, _, _, cuts = columns[column]
            start, threshold = len(levels), None
            missing_side = r.UNDECIDED if surrogates else random.integers(2)
            if not surrogates and random.random() < 0.1:
                form = r.PRESENCE
            elif feature.kind is Kind.NOMINAL:
                form = r.LEVEL_SET
                seen = random.permutation(len(feature.levels))[: random.integers(2, len(feature.levels) + 1)]
                levels += sorted(2 * level + i % 2 for i, level in enumerate(seen))
            else:
                form = r.ORDINAL_CUT if feature.kind is Kind.ORDINAL else r.CUT
                threshold = cuts[random.integers(len(cuts))]
            low_side = random.integers(2) if role == r.SURROGATE and threshold is not None else r.LEFT
            if form == r.PRESENCE:
                low_side = 1 - missing_side
            strength, association = random.random(), random.random() * (role == r.SURROGATE)
            conditions.append(
                (node, column, 0, 0, start, len(levels), strength, association, role, form, low_side, missing_side)
            )
            thresholds.append(threshold)

    totals = random.integers(1, 40, (len(left), max(len(classes), 1))).astype(float)
    sums = totals * random.normal(size=totals.shape)
    for node in np.flatnonzero(left >= 0)[::-1]:
        totals[node], sums[node] = (array[left[node]] + array[left[node] + 1] for array in (totals, sums))
    weight = totals.sum(1)
    value = totals / weight[:, None] if classes else sums / totals
    dtype = {str: "string", bool: "boolean", int: "int"}[type(classes[0])] if classes else "double"
    return Tree(
        features=tuple(feature for feature, *_ in columns),
        target=Target("y", dtype, tuple(classes), (), len(classes) - 1 if classes else None, (1.0,) * len(classes)),
        impurity="gini" if classes else "lsd",
        conditions=np.array(conditions, r.CONDITION),
        thresholds=np.array(thresholds, object),
        levels=np.array(levels, np.int32),
        left=left,
        default_side=(random.integers(2, size=len(left)) * (left >= 0)).astype(np.int8),
        count=weight.astype(np.int64),
        totals=totals,
        value=value,
        label=value.argmax(1),
        variance=np.zeros(len(left)) if classes else np.ones(len(left)),
        share=weight / weight[0],
        risk=weight / weight[0] * (1 - (value**2).sum(1) if classes else 1),
        alpha=np.where(left >= 0, 1 / (1 + np.arange(len(left))), 0.0),
    )


def plain_side(condition, value):
    if isinstance(value, datetime):
        value = value.replace(tzinfo=None)
    if value is None or value != value or value in condition.feature.missing_values:
        return condition.missing_side
    if condition.form == r.PRESENCE:
        return condition.low_side
    if condition.feature.has_levels:
        if value not in condition.feature.levels:
            return r.UNDECIDED
        value = condition.feature.levels.index(value)
    if condition.form == r.LEVEL_SET:
        return r.LEFT if value in condition.left_levels else r.RIGHT if value in condition.right_levels else r.UNDECIDED
    return condition.low_side if value <= condition.threshold else 1 - condition.low_side


def plain_leaf(tree, row):
    node = 0
    while not tree.is_leaf[node]:
        split = tree.split(node)
        sides = [plain_side(c, row[c.feature.name]) for c in (split.primary, *split.surrogates)]
        node = tree.left[node] + next((side for side in sides if side != r.UNDECIDED), split.default_side)
    return node

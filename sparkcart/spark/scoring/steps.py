"""A middling tree as native expressions: constant tables, through which each row takes one step per projection.

The code that Spark generates then grows with the tree's depth, where a CASE's grows with its leaves. A row's state
is the next condition to ask, or `~leaf` once it has arrived. Its inputs are one array of doubles: NaN for a missing
value, and for a level its entry in a condition's row of the table.
"""

from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcart.export.dialects import Spark
from sparkcart.export.exact import digits, neighbours
from sparkcart.export.sql_conditions import constant
from sparkcart.export.value_sets import sides
from sparkcart.tree import routing as r
from sparkcart.tree.schema import Feature, Kind, Threshold
from sparkcart.tree.tree import Condition, Tree

# Past these, Python workers are quicker: Spark copies the tables into its plan at each step, and scans for a level.
_MAX_STEPS = 40
_MAX_ENTRIES_TIMES_STEPS = 400_000
_MAX_LEVELS = 500
_MAX_INPUTS = 90

_NAN = "double('nan')"
_EPOCH = datetime(1970, 1, 1)


class Steps(NamedTuple):
    """The first four have an entry for each condition."""

    place: list[int]  # of its column among the inputs
    cut: list[float]
    listed: list[bool]  # whether its row goes by level
    row: list[int]  # where its row starts in `following`
    following: list[int]  # a row is the states for [missing, low, high], or for [missing, unseen, each level...]
    longest: int  # the most conditions that one row can be asked


def plan_steps(tree: Tree) -> Steps | None:
    """None if the tree is too large, or has a threshold that doubles cannot keep apart from its neighbours."""
    columns = tree.structure.columns().tolist()
    asked = (tree.structure.last - tree.structure.first).tolist()
    widths = np.array([2 + len(feature.levels) if feature.has_levels else 3 for feature in tree.features])
    entries = widths[tree.conditions["column"][tree.conditions["role"] != r.RUNNER_UP]].sum()
    levels = sum(len(tree.features[column].levels) for column in columns)
    if entries * tree.depths[-1] > _MAX_ENTRIES_TIMES_STEPS or levels > _MAX_LEVELS or len(columns) > _MAX_INPUTS:
        return None
    if not columns or not all(_is_steppable(tree.features[column]) for column in columns):
        return None

    entering = np.where(tree.is_leaf, ~np.arange(len(tree)), np.cumsum(asked) - asked).tolist()
    steps, before = Steps([], [], [], [], [], 0), [0] * len(tree)
    for node in np.flatnonzero(~tree.is_leaf).tolist():
        split, left = tree.split(node), int(tree.left[node])
        before[left] = before[left + 1] = before[node] + asked[node]
        for rank, condition in enumerate((split.primary, *split.surrogates), 1):
            cut = _as_double(condition.feature, condition.threshold) if condition.form == r.CUT else np.inf
            if cut is None:
                return None
            undecided = entering[node] + rank if rank < asked[node] else entering[left + split.default_side]
            states = {r.LEFT: entering[left], r.RIGHT: entering[left + 1], r.UNDECIDED: undecided}
            steps.place.append(columns.index(condition.column))
            steps.cut.append(cut)
            steps.listed.append(condition.feature.has_levels)
            steps.row.append(len(steps.following))
            steps.following.extend(states[side] for side in _sides(condition))
    longest = max(before)
    return (
        steps._replace(longest=longest)
        if longest <= _MAX_STEPS and entries * longest <= _MAX_ENTRIES_TIMES_STEPS
        else None
    )


def _is_steppable(feature: Feature) -> bool:
    """Spark counts a wall clock's microseconds through a time zone, and finds a decimal only among its own type."""
    return feature.dtype != "timestamp_ntz" and not (feature.has_levels and feature.dtype.startswith("decimal"))


def _sides(condition: Condition) -> list[int]:
    if not condition.feature.has_levels:
        return [condition.missing_side, condition.low_side, 1 - condition.low_side]
    left, right, _ = sides(condition)
    found = [
        r.LEFT if left.members >> bit & 1 else r.RIGHT if right.members >> bit & 1 else r.UNDECIDED
        for bit in range(len(condition.feature.levels) + 1)
    ]
    return [condition.missing_side, found[-1], *found[:-1]]


def _as_double(feature: Feature, threshold: Threshold | None) -> float | None:
    if isinstance(threshold, datetime):
        micros = (threshold - _EPOCH) // timedelta(microseconds=1)
        return micros if abs(micros) < 2**53 else None
    if isinstance(threshold, date):
        return (threshold - _EPOCH.date()).days
    if isinstance(threshold, Decimal):
        low, high = neighbours(feature, threshold)
        return (float(low) + float(high)) / 2 if abs(float(low)) * 10 ** digits(feature)[1] < 1e14 else None
    return threshold


def _input(feature: Feature, name: str) -> str:
    if feature.has_levels:
        levels = ", ".join(constant(Spark(), level) for level in feature.levels)
        value = f"nanvl({name}, NULL)" if feature.dtype in ("float", "double") else name
        name = own_method(f"array_position(array({levels}), {value}) + 1")
    elif feature.kind in (Kind.DATE, Kind.TIMESTAMP):
        name = f"{'unix_date' if feature.kind is Kind.DATE else 'unix_micros'}({name})"
    return f"coalesce(double({name}), {_NAN})"


def _table(values: list, dtype: str) -> str:
    """One token to parse, where array(...) would be thousands."""
    return f"CAST(split('{','.join(map(str, values))}', ',') AS array<{dtype}>)"


def own_method(expression: str) -> str:
    """The same value. Spark compiles a repeated expression once, as a method of its own, and so keeps the stage's
    loop under the 8,000 bytes past which the JVM stops compiling to machine code."""
    return f"greatest({expression}, {expression})"


def with_stepped_leaf(df: DataFrame, tree: Tree, steps: Steps, names: dict[int, str], leaf: str) -> DataFrame:
    """`names` are the plain names in `df` of the tree's inputs. Adds `leaf`."""
    state, inputs, place, cut, listed, row, following = scratch = [f"{leaf}_{letter}" for letter in "sipclrf"]
    df = df.selectExpr(
        "*",
        f"0 AS {state}",
        f"array({', '.join(_input(tree.features[column], name) for column, name in names.items())}) AS {inputs}",
        f"{_table(steps.place, 'int')} AS {place}",
        f"{_table(steps.cut, 'double')} AS {cut}",
        f"{_table(steps.listed, 'boolean')} AS {listed}",
        f"{_table(steps.row, 'int')} AS {row}",
        f"{_table(steps.following, 'int')} AS {following}",
    )
    value = f"{inputs}[{place}[{state}]]"
    entry = f"1 + int({value} > {cut}[{state}])"  # with no branch on the comparison, none is mispredicted
    if any(steps.listed):
        entry = f"if({listed}[{state}], int({value}), {entry})"
    step = F.expr(own_method(f"if({state} < 0, {state}, {following}[{row}[{state}] + if(isnan({value}), 0, {entry})])"))
    for _ in range(steps.longest):
        df = df.withColumn(state, step)
    # Spark would push a filter on the result down through every step, multiplying its size at each. It cannot
    # pass a generator, which filters on the table's own columns can.
    return df.selectExpr("*", f"explode_outer(array(~{state})) AS {leaf}").drop(*scratch)

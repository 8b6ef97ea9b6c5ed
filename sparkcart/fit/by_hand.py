"""Splits that a person chose: reading a threshold or levels as given, and making the split on the table's rows."""

from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from sparkcart.data.selection import AllRows
from sparkcart.data.thresholds import KeyScale, parse_moment
from sparkcart.errors import SparkCartError, suggestion
from sparkcart.grow.growing_tree import Conditions, Splits
from sparkcart.grow.loop import Growth
from sparkcart.grow.measuring import measure_leaves
from sparkcart.grow.splitting import splits_of
from sparkcart.passes.request import Steps
from sparkcart.split.open_nodes import BinPlanner
from sparkcart.split.ranges import Candidates
from sparkcart.split.requests import NodeBatch
from sparkcart.split.scoring import split_gain
from sparkcart.split.search import scored_nodes
from sparkcart.split.statistics import COUNT, TIE, WEIGHT, merged_statistics, ratio
from sparkcart.tree.levels import match_level
from sparkcart.tree.routing import CONDITION, CUT, HIGHEST, LEFT, LEVEL_SET, PRESENCE, RIGHT, UNDECIDED
from sparkcart.tree.schema import Feature, Kind, Threshold

SIDES = {"left": LEFT, "right": RIGHT, None: UNDECIDED}


class AskedSplit(NamedTuple):
    """As a person gave it. With neither a threshold nor levels, it asks "missing or not"."""

    threshold: Any = None
    levels: list | None = None  # that go left
    other_levels: list | None = None  # that go right; by default, all the rest
    missing: str | None = None  # a key of SIDES


class GivenSplit(NamedTuple):
    condition: Conditions  # just one
    threshold: Threshold | None


def given_split(column: int, scale: KeyScale, asked: AskedSplit) -> GivenSplit:
    feature, threshold, levels = scale.feature, asked.threshold, asked.levels
    condition, category_set = np.zeros(1, CONDITION), []
    condition["column"], condition["missing_side"] = column, SIDES[asked.missing]
    if levels is not None and feature.kind is Kind.ORDINAL and threshold is None:
        left = sorted(_level(feature, level) for level in levels)
        if left != list(range(len(left))) or not left:
            raise SparkCartError(f"{feature.name!r} is ordinal, so the levels that go left must be its first ones.")
        threshold, levels = feature.levels[left[-1]], None
    if levels is not None:
        if feature.kind is not Kind.NOMINAL or threshold is not None:
            raise SparkCartError(
                f"Give either levels, for a nominal column, or a threshold. {feature.name!r} is {feature.kind}."
            )
        right = range(len(feature.levels)) if asked.other_levels is None else _levels(feature, asked.other_levels)
        sides = dict.fromkeys(right, RIGHT) | dict.fromkeys(_levels(feature, levels), LEFT)
        category_set = sorted(2 * category + side for category, side in sides.items())
        condition["form"], condition["stop"] = LEVEL_SET, len(category_set)
    elif threshold is not None:
        threshold = _typed(feature, threshold)
        condition["form"], condition["cut"] = CUT, scale.cut_at(threshold)
    else:
        condition = _presence(column, LEFT if asked.missing == "left" else RIGHT)
    return GivenSplit(Conditions(condition, np.array(category_set, np.int32)), threshold)


def _presence(column: int, missing_side: int) -> np.ndarray:
    condition = np.zeros(1, CONDITION)
    condition["column"], condition["form"], condition["cut"] = column, PRESENCE, HIGHEST
    condition["missing_side"], condition["low_side"] = missing_side, 1 - missing_side
    return condition


def _levels(feature: Feature, given: list) -> list[int]:
    known = {level: position for position, level in enumerate(feature.levels)}
    return [known[level] if level in known else _level(feature, level) for level in given]


def _level(feature: Feature, given: Any) -> int:
    position = match_level(given, feature.levels, feature.dtype, feature.level_names)
    if position is None:
        names = map(feature.level_name, range(len(feature.levels)))
        raise SparkCartError(f"Column {feature.name!r} has no level {given!r}.{suggestion(str(given), names)}")
    return position


def _typed(feature: Feature, given: Any) -> Threshold:
    if feature.kind is Kind.NOMINAL:
        raise SparkCartError(f"Column {feature.name!r} is nominal, so it takes levels, not the threshold {given!r}.")
    if feature.kind is Kind.ORDINAL:
        return _level(feature, given)
    try:
        if feature.kind in (Kind.DATE, Kind.TIMESTAMP):
            return parse_moment(given, feature.kind)
        number = Decimal(str(given))
        if number.is_finite() or (feature.kind is Kind.FLOAT and number < 0):
            return float(number) if feature.kind is Kind.FLOAT else number
    except (ValueError, TypeError, ArithmeticError):
        pass
    wanted = "a finite number" if feature.kind in (Kind.FLOAT, Kind.EXACT) else "a date or its ISO text"
    raise SparkCartError(f"The threshold is {given!r}, but for column {feature.name!r} it must be {wanted}.")


def split_as_given(planner: BinPlanner, growth: Growth, node: int, given: GivenSplit) -> Steps[int]:
    """Splits a leaf, whatever the size limits say, and returns its left child. What is not given is learnt from the
    tree's own rows. Only a tree of all the rows must send some each way.
    """
    parameters, criterion = planner.parameters, planner.parameters.criterion
    parts = yield from _measure_outcomes(planner, growth, node, given.condition)
    left, right, unlisted, missing = criterion.sums_of(parts)
    statistics = merged_statistics(list(parts))[None]
    scored = scored_nodes(parameters, statistics, growth.tree.nodes[[node]])
    primary, sides = given.condition.records.copy(), np.stack([left, right])
    if parameters.options.learns_missing:
        sides[int(criterion.case_weight(right) > criterion.case_weight(left) * (1 + TIE))] += unlisted
        if missing[COUNT] and primary["missing_side"] == UNDECIDED:
            total = sides.sum(axis=0) + missing
            to_left, to_right = (
                split_gain(criterion, low, total, scored.records) for low in (sides[0] + missing, sides[0])
            )
            primary["missing_side"] = LEFT if to_left > to_right * (1 + TIE) else RIGHT
    if primary["missing_side"] != UNDECIDED:
        sides[primary["missing_side"][0]] += missing
    if growth.selection == AllRows() and not sides[:, COUNT].all():
        raise SparkCartError(f"The split sends no rows {'right' if sides[0, COUNT] else 'left'}.")
    share = ratio(sides[:, WEIGHT].sum(), scored.sums[0, WEIGHT])
    primary["strength"] = share * split_gain(criterion, sides[0], sides.sum(axis=0), scored.records)

    chosen = Candidates(primary, primary["strength"], sides[None], given.condition.category_sets)
    first_child = yield from split_as_chosen(planner, growth, node, chosen, statistics)
    growth.tree.fix(node, given.threshold)
    return first_child


def split_as_chosen(
    planner: BinPlanner, growth: Growth, node: int, chosen: Candidates, statistics: np.ndarray
) -> Steps[int]:
    """Splits a leaf by its one candidate, and returns its left child."""
    nodes = planner.open(np.array([node]), growth.tree.nodes[[node]])
    first_child = growth.tree.add((yield from splits_of(planner, growth.rows(), nodes, chosen, statistics)))
    growth.tree.fix(node, None)
    return first_child


def _measure_outcomes(planner: BinPlanner, growth: Growth, node: int, condition: Conditions) -> Steps[np.ndarray]:
    """The statistics of the node's rows that go left, that go right, whose level is not listed, and that lack a value.

    A trial tree peels them off in turn, by asking the condition with each default side.
    """
    criterion, trial = planner.parameters.criterion, growth.tree.copy()
    is_present = condition._replace(records=_presence(condition.records["column"][0], RIGHT))
    children, rest, peeled = np.tile(trial.nodes[node], (1, 2)), node, []
    for asked, default_side in ((is_present, LEFT), (condition, LEFT), (condition, RIGHT)):
        rest = trial.add(
            Splits(np.array([rest]), np.array([default_side], np.int8), children, asked, Conditions.none())
        )
        peeled.append(rest + 1)
    missing, right, unlisted = peeled
    ids = np.array([rest, right, unlisted, missing])
    leaves = NodeBatch(trial.rows(growth.selection, None), ids, trial.nodes["centre"][ids])
    statistics = yield from measure_leaves(criterion, leaves, planner.table.executor.resources.pass_bytes)
    return np.concatenate(criterion.about_one_centre(list(statistics[:, None])))

"""Splits that a person chose: reading a threshold or levels as given, and making the split on the table's rows."""

from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from sparkcart.errors import SparkCartError, suggestion
from sparkcart.learn.growth.draft import Draft, Splits
from sparkcart.learn.growth.levels import NO_FOLD, Table, tally
from sparkcart.learn.growth.splitting import Choice, splits_of
from sparkcart.learn.search import descriptions as d
from sparkcart.learn.search.board import totals_of
from sparkcart.learn.search.criteria import split_gain
from sparkcart.learn.search.rules import COUNT, LSD, TIE, WEIGHT, Rules
from sparkcart.learn.table.thresholds import Scale
from sparkcart.tree.levels import match_level
from sparkcart.tree.routing import CONDITION, CUT, HIGHEST, LEFT, LEVEL_SET, PRESENCE, RIGHT, UNDECIDED
from sparkcart.tree.schema import Feature, Kind, Threshold


class Given(NamedTuple):
    condition: np.ndarray  # (1,) CONDITION
    levels: np.ndarray
    threshold: Threshold | None


def given_split(
    column: int, scale: Scale, threshold: Any, levels: list | None, other_levels: list | None, missing_side: int
) -> Given:
    """With neither a threshold nor levels, the split asks "missing or not". `other_levels` defaults to all the rest."""
    feature, condition, listed = scale.feature, np.zeros(1, CONDITION), []
    condition["column"], condition["missing_side"] = column, missing_side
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
        sides = dict.fromkeys(
            range(len(feature.levels)) if other_levels is None else _levels(feature, other_levels), RIGHT
        )
        sides |= dict.fromkeys(_levels(feature, levels), LEFT)
        listed = sorted(2 * level + side for level, side in sides.items())
        condition["form"], condition["stop"] = LEVEL_SET, len(listed)
    elif threshold is not None:
        threshold = _typed(feature, threshold)
        condition["form"], condition["cut"] = CUT, scale.cut_at(threshold)
    else:
        condition["form"], condition["cut"], condition["missing_side"] = PRESENCE, HIGHEST, RIGHT
    return Given(condition, np.array(listed, np.int32), threshold)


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
            moment = datetime.fromisoformat(given.isoformat() if isinstance(given, date) else given)
            moment = moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
            return moment.date() if feature.kind is Kind.DATE else moment
        number = Decimal(str(given))
        if number.is_finite() or (feature.kind is Kind.FLOAT and number < 0):
            return float(number) if feature.kind is Kind.FLOAT else number
    except (ValueError, TypeError, ArithmeticError):
        pass
    wanted = "a finite number" if feature.kind in (Kind.FLOAT, Kind.EXACT) else "a date or its ISO text"
    raise SparkCartError(f"The threshold is {given!r}, but for column {feature.name!r} it must be {wanted}.")


def split_as_given(table: Table, rules: Rules, draft: Draft, node: int, given: Given) -> np.ndarray:
    """Splits a leaf, whatever the size limits say. Returns its children."""
    described = _probe(table, rules, draft, node, given)
    left, right, unlisted, missing = totals_of(rules, described)
    primary, sides = given.condition.copy(), np.stack([left, right])
    if rules.learn_missing or primary["form"] == PRESENCE:
        sides[int(rules.case_weights(right) > rules.case_weights(left) * (1 + TIE))] += unlisted
        if missing[COUNT] and primary["missing_side"] == UNDECIDED:
            total = sides.sum(axis=0) + missing
            to_left, to_right = (split_gain(rules.criterion, low, total) for low in (sides[0] + missing, sides[0]))
            primary["missing_side"] = LEFT if to_left > to_right * (1 + TIE) else RIGHT
        sides[primary["missing_side"][0]] += missing
    else:
        primary["missing_side"] = UNDECIDED
    if not sides[:, COUNT].all():
        raise SparkCartError(f"The split sends no rows {'right' if sides[0, COUNT] else 'left'}.")
    whole = d.merged(list(described))[None]
    share = sides[:, WEIGHT].sum() / totals_of(rules, whole)[0, WEIGHT]
    primary["strength"] = share * split_gain(rules.criterion, sides[0], sides.sum(axis=0))

    if given.threshold is not None:
        draft.given_thresholds[node] = given.threshold
    return split_as_chosen(
        table, rules, draft, node, Choice(np.ones(1, bool), primary, given.levels, sides[None], whole)
    )


def split_as_chosen(table: Table, rules: Rules, draft: Draft, node: int, choice: Choice) -> np.ndarray:
    ids = np.array([node])
    source = table.at(rules, draft, ids, NO_FOLD)
    children = draft.add(ids, splits_of(source, rules, 0, draft.nodes[ids], source.bins.full_spans(1), choice))
    draft.fix(node)
    return children


def _probe(table: Table, rules: Rules, draft: Draft, node: int, given: Given) -> np.ndarray:
    """Describes the node's rows that go left, that go right, whose level is not listed, and whose value is missing."""
    presence = given.condition.copy()
    presence["form"], presence["cut"], presence["missing_side"] = PRESENCE, HIGHEST, RIGHT
    probe, rest = draft.copy(), np.array([node])
    peeled: list[int] = []
    for condition, undecided in ((presence, LEFT), (given.condition, LEFT), (given.condition, RIGHT)):
        children = np.tile(probe.nodes[rest], (1, 2))
        pair = probe.add(
            rest, Splits(np.ones(1, bool), np.array([undecided], np.int8), children, condition, given.levels)
        )
        rest, peeled = pair[:1], [pair[1], *peeled]
    unlisted, right, missing = peeled
    described = tally(table, rules, probe)[0][[rest[0], right, unlisted, missing]]
    if rules.criterion == LSD and (weight := described[:, d.CASE_WEIGHT]).any():
        return d.recentred(described, np.full(4, np.average(d.means(described), weights=weight)))
    return described

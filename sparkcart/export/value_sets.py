"""Turns splits into sets of values: the form from which SQL, PMML, rules and words are all written."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sparkcart.tree.plain import Condition, Split
from sparkcart.tree.routing import CUT, LEFT, LEVEL_SET, PRESENCE, RIGHT, UNDECIDED
from sparkcart.tree.schema import Feature


class ValueSet(NamedTuple):
    """Some of one column's values.

    In a column with levels, `members` has one bit for each. A negative number has endless high bits, which stand
    for the levels that training never saw. In any other column it is -1 for `low < value <= high`, or 0 for no value.
    """

    members: int
    missing: bool
    low: Any = None
    high: Any = None

    @property
    def is_empty(self) -> bool:
        return not (self.members or self.missing)

    @property
    def has_unseen(self) -> bool:
        """In a column with levels, whether the set holds those that training never saw."""
        return self.members < 0

    @property
    def listed(self) -> int:
        """The levels that spell the set out: those in it or, if it holds unseen levels, those outside it."""
        return ~self.members if self.has_unseen else self.members

    def has_every_value(self, feature: Feature) -> bool:
        """Missing ones aside."""
        return self.members == everything(feature).members and self.low is None and self.high is None

    def __and__(self, other: "ValueSet") -> "ValueSet":
        low = _tighter(self.low, other.low, max)
        high = _tighter(self.high, other.high, min)
        members, missing = self.members & other.members, self.missing and other.missing
        if not members or (low is not None and high is not None and low >= high):
            return ValueSet(0, missing)
        return ValueSet(members, missing, low, high)

    def plus(self, undecided: "ValueSet") -> "ValueSet":
        """The union with a set that has no bounds of its own."""
        return ValueSet(self.members | undecided.members, self.missing or undecided.missing, self.low, self.high)

    def among(self, possible: "ValueSet") -> "ValueSet":
        """The briefest set that picks the same values out of `possible`."""
        both = self & possible
        if both.has_unseen:
            return ValueSet(self.members | ~possible.members, both.missing, self.low, self.high)
        return both


NOTHING = ValueSet(0, False)


class RouteStep(NamedTuple):
    """One column's part in sending a row to a side: `taken` goes there, and `passed` is left to the next step."""

    column: int
    taken: ValueSet
    passed: ValueSet


Route = tuple[RouteStep, ...]  # the way to one side of a split: its own column, then its surrogates'


def everything(feature: Feature) -> ValueSet:
    """All that the column can hold. A boolean that has shown both its levels has no unseen ones."""
    return ValueSet(0b11 if feature.dtype == "boolean" and len(feature.levels) == 2 else -1, True)


def sides(condition: Condition) -> tuple[ValueSet, ValueSet, ValueSet]:
    """What the condition sends left, sends right, and leaves undecided."""
    missing = [condition.missing_side == side for side in (LEFT, RIGHT, UNDECIDED)]
    if condition.form == CUT:
        bounds = [(None, condition.threshold), (condition.threshold, None)]
        return (
            ValueSet(-1, missing[0], *bounds[condition.low_side]),
            ValueSet(-1, missing[1], *bounds[1 - condition.low_side]),
            ValueSet(0, missing[2]),
        )
    present = everything(condition.feature).members
    if condition.form == PRESENCE:
        left, right = (present, 0) if condition.low_side == LEFT else (0, present)
    elif condition.form == LEVEL_SET:
        left, right = _bits(condition.left_levels), _bits(condition.right_levels)
    else:
        assert isinstance(condition.threshold, int | np.integer)
        low = (2 << int(condition.threshold)) - 1
        high = (1 << len(condition.feature.levels)) - 1 - low
        left, right = (low, high) if condition.low_side == LEFT else (high, low)
    return ValueSet(left, missing[0]), ValueSet(right, missing[1]), ValueSet(present & ~(left | right), missing[2])


def routes(split: Split, possible: Callable[[int], ValueSet]) -> tuple[Route, Route]:
    """The ways left and right, for rows whose value in each column is among `possible(column)`."""
    left: list[RouteStep] = []
    right: list[RouteStep] = []
    conditions = (split.primary, *split.surrogates)
    for condition in conditions:
        *taken, undecided = sides(condition)
        reaching = possible(condition.column)
        if condition is conditions[-1]:
            taken[split.default_side], undecided = taken[split.default_side].plus(undecided), NOTHING
        undecided = undecided.among(reaching)
        left.append(RouteStep(condition.column, taken[LEFT].among(reaching), undecided))
        right.append(RouteStep(condition.column, taken[RIGHT].among(reaching), undecided))
        if undecided.is_empty:
            break
    return tuple(left), tuple(right)


def positions(bits: int) -> list[int]:
    """Where the bits of a number that is not negative are set, rising."""
    octets = np.frombuffer(bits.to_bytes((bits.bit_length() + 7) // 8, "little"), np.uint8)
    return np.unpackbits(octets, bitorder="little").view(bool).nonzero()[0].tolist()


def _tighter(bound: Any, other: Any, choose: Callable[[Any, Any], Any]) -> Any:
    """None is no bound."""
    if bound is None or other is None:
        return other if bound is None else bound
    return choose(bound, other)


def _bits(levels: Sequence[int]) -> int:
    if len(levels) <= 32:
        return sum(1 << level for level in levels)
    flags = np.zeros(max(levels) + 1, bool)
    flags[list(levels)] = True
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")

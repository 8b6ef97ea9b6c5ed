"""Matching a name that a user or a model gives to one of a table's columns, or to one of a tree's inputs."""

from collections.abc import Iterable
from enum import Enum, auto

from sparkcart.errors import SparkCartError, suggestion

_MOST_LISTED = 20


class LetterCase(Enum):
    """The part that letter case plays in a match."""

    MATTERS = auto()  # Spark with spark.sql.caseSensitive on
    IGNORED = auto()  # Spark's default, under which `x` is ambiguous beside `X`
    BREAKS_TIES = auto()  # the exact name if it is there, and otherwise the name in any case


class Names:
    """A list of names, indexed for look-up."""

    def __init__(self, names: Iterable[str], case: LetterCase = LetterCase.BREAKS_TIES) -> None:
        self._names = list(names)
        self._case = case
        self._positions: dict[str, list[int]] = {}
        for position, name in enumerate(self._names):
            self._positions.setdefault(name.lower(), []).append(position)

    def __contains__(self, name: str) -> bool:
        return bool(self.matches(name))

    def matches(self, name: str) -> list[int]:
        """The position of every name that `name` may mean."""
        in_any_case = self._positions.get(name.lower(), [])
        if self._case is LetterCase.IGNORED:
            return in_any_case
        exact = [position for position in in_any_case if self._names[position] == name]
        return exact if exact or self._case is LetterCase.MATTERS else in_any_case

    def position(self, name: str, asker: str, holder: str = "the table") -> int:
        """The position of the one match. An error reads "`asker` names 'x', but `holder` has no such column"."""
        matches = self.matches(name)
        if len(matches) > 1:
            raise SparkCartError(
                f"{asker} names {name!r}, but {holder} has {len(matches)} such columns. Rename all but one."
            )
        if not matches:
            listed = ", ".join(map(repr, self._names[:_MOST_LISTED]))
            more = ", ..." if len(self._names) > _MOST_LISTED else ""
            hint = suggestion(name, self._names) or f" Its columns are {listed}{more}."
            raise SparkCartError(f"{asker} names {name!r}, but {holder} has no such column.{hint}")
        return matches[0]


def input_position(name: str, input_names: Iterable[str], setting: str) -> int:
    """The position of the input that a setting names."""
    return Names(input_names).position(name, setting, "the list of inputs")

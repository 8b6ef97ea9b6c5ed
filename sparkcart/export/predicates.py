"""Sets of values as SQL conditions.

Conditions are joined only by AND and OR, so one that is NULL acts as false, and most need no test for nulls.
"""

from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from sparkcart.export.dialects import Dialect, Spark
from sparkcart.export.exact import digits, neighbours
from sparkcart.export.values import Route, ValueSet, positions
from sparkcart.tree.schema import Feature, Kind, Level

_MAX_DECIMAL_DIGITS = 38
_MAX_LIST = 10_000  # Snowflake limits the length of an IN list


class Sql(NamedTuple):
    text: str
    is_or: bool = False  # so it needs brackets inside an AND


TRUE, FALSE = Sql("TRUE"), Sql("FALSE")


def all_of(parts: Iterable[Sql]) -> Sql:
    needed = [part for part in parts if part is not TRUE]
    if len(needed) < 2:
        return needed[0] if needed else TRUE
    if FALSE in needed:
        return FALSE
    return Sql(" AND ".join([f"({text})" if is_or else text for text, is_or in needed]))


def any_of(parts: Iterable[Sql]) -> Sql:
    needed = [part for part in parts if part is not FALSE]
    if len(needed) < 2:
        return needed[0] if needed else FALSE
    if TRUE in needed:
        return TRUE
    return Sql(" OR ".join([text if is_or or " AND " not in text else f"({text})" for text, is_or in needed]), True)


class SqlConditions:
    def __init__(self, features: Sequence[Feature], dialect: Dialect, columns: Mapping[int, str]) -> None:
        """`columns` gives the SQL that reads each feature, by position."""
        self._features, self._dialect, self._columns = features, dialect, columns
        self._level_texts: dict[int, dict[int, str]] = {column: {} for column in columns}

    def route(self, route: Route, known: Mapping[int, ValueSet]) -> Sql:
        """`known` says what some columns can hold here, which spares tests."""
        rest = FALSE
        for column, taken, passed in reversed(route):
            may_be_missing = column not in known or known[column].missing
            if rest is not FALSE:
                rest = all_of([self.values(column, passed, may_be_missing), rest])
            rest = any_of([self.values(column, taken, may_be_missing), rest])
        return rest

    def values(self, column: int, values: ValueSet, may_be_missing: bool = True) -> Sql:
        feature, name = self._features[column], self._columns[column]
        has_nan = may_be_missing and (feature.kind is Kind.FLOAT or feature.dtype in ("float", "double"))
        nan = [Sql(self._dialect.is_nan(name))] if has_nan else []
        if not values.members:
            tests, passes_nan = [FALSE], False
        elif values.has_every_value(feature):
            if values.missing or not may_be_missing:
                return TRUE
            tests, passes_nan = [Sql(f"{name} IS NOT NULL")], True
        elif feature.has_levels:
            tests, passes_nan = [self._listing(column, values)], values.members < 0
        else:
            bounds = ((">", values.low), ("<=", values.high))
            tests = [Sql(f"{name} {sign} {self._threshold(feature, at)}") for sign, at in bounds if at is not None]
            passes_nan = values.high is None and self._dialect.nan_is_greatest
        if values.missing:
            return any_of([all_of(tests), Sql(f"{name} IS NULL"), *([] if passes_nan else nan)])
        return all_of(tests + [Sql(f"NOT {test.text}") for test in nan if passes_nan])

    def _listing(self, column: int, values: ValueSet) -> Sql:
        feature, name, texts = self._features[column], self._columns[column], self._level_texts[column]
        listed = positions(values.listed)
        for position in listed:
            if position not in texts:
                texts[position] = constant(self._dialect, feature.levels[position])
        items = [texts[position] for position in listed]
        if len(items) == 1:
            return Sql(f"{name} {'<>' if values.members < 0 else '='} {items[0]}")
        if isinstance(self._dialect, Spark) and "0.0D" in items:
            name = f"{name} + 0D"  # Spark hashes a long list, and there -0.0 is not 0.0
        lists = [", ".join(items[start : start + _MAX_LIST]) for start in range(0, len(items), _MAX_LIST)]
        if values.members < 0:
            return all_of(Sql(f"{name} NOT IN ({part})") for part in lists)
        return any_of(Sql(f"{name} IN ({part})") for part in lists)

    def _threshold(self, feature: Feature, threshold: Any) -> str:
        if feature.kind is Kind.FLOAT:
            return self._dialect.double(float(threshold))
        if feature.kind is Kind.DATE:
            return f"DATE '{threshold}'"
        if feature.kind is Kind.TIMESTAMP:
            return self._dialect.timestamp(threshold, feature.dtype != "timestamp_ntz")
        # A midpoint has one more decimal place than its column. Engines round where no type can hold both.
        if digits(feature)[0] - threshold.as_tuple().exponent > _MAX_DECIMAL_DIGITS:
            threshold = neighbours(feature, threshold)[0]
        return self._dialect.exact(threshold)


def constant(dialect: Dialect, value: Level) -> str:
    if isinstance(value, str):
        return dialect.text(value)
    if isinstance(value, bool):
        return str(value).upper()
    return dialect.double(float(value)) if isinstance(value, float) else dialect.exact(Decimal(value))

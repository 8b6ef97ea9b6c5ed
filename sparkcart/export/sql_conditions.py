"""Writes sets of values, and the routes made of them, as SQL conditions.

Conditions are joined only by AND and OR, so one that is NULL acts as false, and most need no test for nulls.
"""

from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from decimal import Decimal
from typing import Any, NamedTuple

from sparkcart.export.dialects import Dialect, Spark
from sparkcart.export.exact import digits, neighbours
from sparkcart.export.float_levels import level_aliases, rounding_range
from sparkcart.export.value_sets import Route, ValueSet, positions
from sparkcart.tree.missing_codes import coded_levels, codes_as_levels
from sparkcart.tree.schema import Feature, Kind, Level

_MAX_DECIMAL_DIGITS = 38
_MAX_LIST = 10_000  # Snowflake limits the length of an IN list


class Sql(NamedTuple):
    """A condition."""

    text: str
    is_or: bool = False  # so it needs brackets inside an AND


TRUE, FALSE = Sql("TRUE"), Sql("FALSE")


class _CodeTests(NamedTuple):
    """Whether a column holds one of its missing codes. Neither is true of a null."""

    is_code: Sql
    is_no_code: Sql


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
    """Writes conditions on one tree's features in one dialect."""

    def __init__(self, features: Sequence[Feature], dialect: Dialect, reads: Mapping[int, str]) -> None:
        """`reads` gives the SQL that reads each feature, by position."""
        self._features, self._dialect, self._reads = features, dialect, reads
        self._aliases = {column: level_aliases(features[column]) for column in reads}
        self._level_texts: dict[int, dict[int, str]] = {column: {} for column in reads}
        self._code_tests = {
            column: self._write_code_tests(column) for column in reads if features[column].missing_values
        }
        self._with_coded_levels = {column for column in reads if coded_levels(features[column])}

    def takes_route(self, route: Route, known: Mapping[int, ValueSet]) -> Sql:
        """`known` says what some columns can hold here, which spares tests."""
        later_steps = FALSE
        for column, taken, passed in reversed(route):
            may_be_missing = column not in known or known[column].missing
            if later_steps is not FALSE:
                later_steps = all_of([self.is_in(column, passed, may_be_missing), later_steps])
            later_steps = any_of([self.is_in(column, taken, may_be_missing), later_steps])
        return later_steps

    def is_in(self, column: int, values: ValueSet, may_be_missing: bool = True) -> Sql:
        """The condition that the column's value is in the set. Null, NaN and the column's codes are missing."""
        feature, read = self._features[column], self._reads[column]
        passes_nan: bool | None  # None if that depends on the engine
        if not values.members:
            tests, passes_nan = [FALSE], False
        elif values.has_every_value(feature):
            if values.missing or not may_be_missing:
                return TRUE
            tests, passes_nan = [Sql(f"{read} IS NOT NULL")], True
        elif feature.has_levels:
            tests, passes_nan = [self._level_test(column, values)], values.has_unseen
        else:
            bounds = {">": values.low, "<=": values.high}
            tests = [self._comparison(column, operator, at) for operator, at in bounds.items() if at is not None]
            passes_nan = values.high is None and self._dialect.nan_is_greatest

        may_be_nan = may_be_missing and (feature.kind is Kind.FLOAT or feature.dtype in ("float", "double"))
        may_be_code = may_be_missing and column in self._code_tests
        if values.missing:
            alternatives = [all_of(tests), Sql(f"{read} IS NULL")]
            if may_be_nan and not passes_nan:
                alternatives.append(Sql(self._dialect.is_nan(read)))
            if may_be_code:
                alternatives.append(self._code_tests[column].is_code)
            return any_of(alternatives)
        if may_be_nan and passes_nan is not False:
            tests.append(Sql(self._dialect.is_not_nan(read)))
        if may_be_code and (values.has_unseen or not feature.has_levels or column in self._with_coded_levels):
            tests.append(self._code_tests[column].is_no_code)
        return all_of(tests)

    def _write_code_tests(self, column: int) -> _CodeTests:
        feature = self._features[column]
        if feature.kind in (Kind.DATE, Kind.TIMESTAMP):
            by_code = [self._moment_tests(column, code) for code in feature.missing_values]
            return _CodeTests(any_of(test.is_code for test in by_code), all_of(test.is_no_code for test in by_code))
        codes = SqlConditions([codes_as_levels(feature)], self._dialect, {0: self._reads[column]})
        every_code = (1 << len(feature.missing_values)) - 1
        return _CodeTests(*(codes._level_test(0, ValueSet(bits, False)) for bits in (every_code, ~every_code)))

    def _moment_tests(self, column: int, code: Any) -> _CodeTests:
        """A date or time is matched as a range, since dialects know only how to compare one by order."""
        tick = timedelta(days=1) if self._features[column].kind is Kind.DATE else timedelta(microseconds=1)
        inside, outside = [], []
        if code > code.min:
            inside.append(self._comparison(column, ">", code - tick))
            outside.append(self._comparison(column, "<=", code - tick))
        if code < code.max:
            inside.append(self._comparison(column, "<=", code))
            outside.append(self._comparison(column, ">", code))
        return _CodeTests(all_of(inside), any_of(outside))

    def _level_test(self, column: int, values: ValueSet) -> Sql:
        """A set that holds unseen levels is written as the negation of the list of levels outside it."""
        feature, read, dialect = self._features[column], self._reads[column], self._dialect
        listed, is_negated = positions(values.listed), values.has_unseen

        if feature.dtype == "float" and not dialect.has_float_type:
            operator, joined = ("NOT BETWEEN", all_of) if is_negated else ("BETWEEN", any_of)
            ranges = (rounding_range(float(feature.levels[position])) for position in listed)
            return joined(
                Sql(f"{read} {operator} {dialect.double(low)} AND {dialect.double(high)}") for low, high in ranges
            )

        matched = dialect.rounded_to_float(read) if feature.dtype == "float" else read
        return self._list_test(matched, self._level_constants(column, listed), is_negated)

    def _level_constants(self, column: int, listed: list[int]) -> list[str]:
        """The levels and their aliases. Each level is spelt once, however many splits list it."""
        texts, levels = self._level_texts[column], self._features[column].levels
        for position in listed:
            if position not in texts:
                texts[position] = constant(self._dialect, levels[position])
        aliases = self._aliases[column]
        constants = [texts[position] for position in listed]
        return constants + [self._dialect.double(aliases[position]) for position in listed if position in aliases]

    def _list_test(self, read: str, constants: list[str], is_negated: bool) -> Sql:
        if len(constants) == 1:
            return Sql(f"{read} {'<>' if is_negated else '='} {constants[0]}")
        if isinstance(self._dialect, Spark) and "0.0D" in constants:
            read = f"{read} + 0D"  # Spark hashes a long list, and there -0.0 is not 0.0
        lists = [", ".join(constants[start : start + _MAX_LIST]) for start in range(0, len(constants), _MAX_LIST)]
        if is_negated:
            return all_of(Sql(f"{read} NOT IN ({part})") for part in lists)
        return any_of(Sql(f"{read} IN ({part})") for part in lists)

    def _comparison(self, column: int, operator: str, threshold: Any) -> Sql:
        feature, read = self._features[column], self._reads[column]
        if feature.kind is Kind.TIMESTAMP:
            was_zoned = feature.dtype != "timestamp_ntz"
            return Sql(self._dialect.compare_timestamp(read, operator, threshold, was_zoned))
        if feature.kind is Kind.DATE:
            return Sql(self._dialect.compare_date(read, operator, threshold))
        if feature.kind is Kind.FLOAT:
            return Sql(self._dialect.compare_double(read, operator, float(threshold)))
        return Sql(f"{read} {operator} {self._exact_threshold(feature, threshold)}")

    def _exact_threshold(self, feature: Feature, threshold: Any) -> str:
        # A midpoint has one more decimal place than its column. Engines round where no type can hold both.
        whole_digits, _ = digits(feature)
        _, threshold_digits, exponent = threshold.as_tuple()
        if whole_digits - exponent > _MAX_DECIMAL_DIGITS or len(threshold_digits) > self._dialect.exact_digits:
            threshold, _ = neighbours(feature, threshold)
        return self._dialect.exact(threshold)


def constant(dialect: Dialect, value: Level) -> str:
    """A level or a result as SQL."""
    if isinstance(value, str):
        return dialect.text(value)
    if isinstance(value, bool):
        return str(value).upper()
    return dialect.double(float(value)) if isinstance(value, float) else dialect.exact(Decimal(value))

"""How each SQL engine spells names and constants, so that none is rounded, reinterpreted or run."""

import math
import re
from datetime import datetime
from decimal import Decimal

from sparkcart.errors import SparkCartError, suggestion


class Dialect:
    """Standard SQL. Subclasses hold each engine's departures from it."""

    name: str
    nan_is_greatest = True  # otherwise every comparison with NaN fails
    max_characters = math.inf
    _double_type = "DOUBLE"
    _timestamp_types = ("TIMESTAMP", "TIMESTAMPTZ")  # a wall clock, an instant

    def identifier(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def identity(self, name: str) -> str | bytes:
        """Names with the same identity are one column to the engine."""
        return name

    def text(self, value: str) -> str:
        return "'" + value.replace("'", "''") + "'"

    def double(self, value: float) -> str:
        if math.isinf(value):
            return f"CAST('{value}' AS {self._double_type})"
        return self._finite(repr(value))

    def _finite(self, digits: str) -> str:
        return digits

    def exact(self, value: Decimal) -> str:
        return f"{value:f}"

    def timestamp(self, value: datetime, is_instant: bool) -> str:
        return f"{self._timestamp_types[is_instant]} '{value}{'+00:00' * is_instant}'"

    def is_nan(self, column: str) -> str:
        return f"isnan({column})"

    def slot(self, array: str, slot: int) -> str:
        return f"{array}[{slot + 1}]"

    def _concatenated(self, value: str, awkward: re.Pattern[str]) -> str:
        """Text in which the characters that `awkward` captures are given by their codes."""
        parts = [f"chr({ord(part)})" if i % 2 else f"'{part}'" for i, part in enumerate(awkward.split(value)) if part]
        return f"concat({', '.join(parts)})" if len(parts) > 1 else parts[0] if parts else "''"


class Spark(Dialect):
    name = "spark"
    _timestamp_types = ("TIMESTAMP_NTZ", "TIMESTAMP")
    # Escapes depend on spark.sql.parser.escapedStringLiterals, and ${x} is substituted even between quotes.
    _AWKWARD = re.compile(r"(['\\\x00-\x1f]|\$(?=\{))")

    def identifier(self, name: str) -> str:
        quoted = "`" + name.replace("`", "``") + "`"
        return f"IDENTIFIER({self.text(quoted)})" if "${" in name else quoted

    def text(self, value: str) -> str:
        return self._concatenated(value, self._AWKWARD)

    def _finite(self, digits: str) -> str:
        return digits + "D"

    def vector_parts(self, vector: str, alias: str, body: str) -> str:
        """`body`, with `alias` naming the parts of an MLlib vector. JSON is the one way in which SQL can open one."""
        parts = f"from_json(to_json(array({vector})), 'array<struct<indices:array<int>,values:array<double>>>')"
        return f"transform({parts}, {alias} -> {body})[0]"

    def slot(self, array: str, slot: int) -> str:
        """`array` is an alias from `vector_parts`."""
        sparse = f"coalesce(map_from_arrays({array}.indices, {array}.values)[{slot}], 0D)"
        return f"if({array}.indices IS NULL, {array}.values[{slot}], {sparse})"


class DuckDB(Dialect):
    name = "duckdb"
    _AWKWARD = re.compile(r"(\x00)")

    def identity(self, name: str) -> bytes:
        return name.encode().lower()

    def text(self, value: str) -> str:
        return self._concatenated(value.replace("'", "''"), self._AWKWARD)

    def _finite(self, digits: str) -> str:
        return digits if "e" in digits else digits + "e0"  # without an exponent it would be a decimal


class PostgreSQL(Dialect):
    name = "postgresql"
    _double_type = "float8"

    def identity(self, name: str) -> bytes:
        return name.encode()[:63]

    def text(self, value: str) -> str:
        if "\0" in value:
            raise SparkCartError(f"PostgreSQL text cannot hold the NUL character in {value!r}. Remove it and refit.")
        # E'' reads the same whatever standard_conforming_strings says.
        return "E" + super().text(value.replace("\\", "\\\\")) if "\\" in value else super().text(value)

    def _finite(self, digits: str) -> str:
        return digits + "::float8"

    def is_nan(self, column: str) -> str:
        return f"{column} = 'NaN'::float8"


class Snowflake(Dialect):
    name = "snowflake"

    def text(self, value: str) -> str:
        return super().text(_escaped(value))

    def _finite(self, digits: str) -> str:
        return f"'{digits}'::DOUBLE"  # unquoted, it would pass through a decimal of 38 digits

    def timestamp(self, value: datetime, is_instant: bool) -> str:
        return f"'{value}+00:00'::TIMESTAMP_TZ" if is_instant else f"'{value}'::TIMESTAMP_NTZ"

    def is_nan(self, column: str) -> str:
        return f"{column} = 'NaN'::DOUBLE"

    def slot(self, array: str, slot: int) -> str:
        return f"{array}[{slot}]::DOUBLE"


class BigQuery(Dialect):
    name = "bigquery"
    nan_is_greatest = False
    max_characters = 1_024_000
    _double_type = "FLOAT64"
    _timestamp_types = ("DATETIME", "TIMESTAMP")

    def identifier(self, name: str) -> str:
        return "`" + _escaped(name).replace("`", "\\`") + "`"

    def identity(self, name: str) -> str:
        return name.lower()

    def text(self, value: str) -> str:
        return "'" + _escaped(value).replace("'", "\\'") + "'"

    def exact(self, value: Decimal) -> str:
        whole, _, fraction = f"{value.copy_abs():f}".partition(".")
        if not fraction and int(whole) < 2**63:
            return f"{value:f}"
        # A bare fraction would be a double.
        return f"{'NUMERIC' if len(whole) <= 29 and len(fraction) <= 9 else 'BIGNUMERIC'} '{value:f}'"

    def is_nan(self, column: str) -> str:
        return f"IS_NAN({column})"

    def slot(self, array: str, slot: int) -> str:
        return f"{array}[OFFSET({slot})]"


DIALECTS = {dialect.name: dialect for dialect in (Spark(), DuckDB(), PostgreSQL(), Snowflake(), BigQuery())}


def dialect_named(name: str) -> Dialect:
    folded = str(name).lower()
    found = DIALECTS.get("postgresql" if folded == "postgres" else folded)
    if found is None:
        raise SparkCartError(
            f"dialect is {name!r}, but must be one of {', '.join(DIALECTS)}.{suggestion(folded, DIALECTS)}"
        )
    return found


def _escaped(value: str) -> str:
    return re.sub(r"[\x00-\x1f]", lambda found: f"\\x{ord(found[0]):02x}", value.replace("\\", "\\\\"))

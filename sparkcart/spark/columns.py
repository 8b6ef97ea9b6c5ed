"""Finding a column by its name, as Spark would."""

from collections.abc import Callable, Sequence

from pyspark.sql import DataFrame
from pyspark.sql.types import StructField

from sparkcart.errors import SparkCartError, suggestion


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def name_rule(df: DataFrame) -> Callable[[str], str]:
    """Names that this maps alike are the same name."""
    return str if str(df.sparkSession.conf.get("spark.sql.caseSensitive")).lower() == "true" else str.lower


class Names:
    def __init__(self, names: Sequence[str], rule: Callable[[str], str]) -> None:
        self._names, self._rule = names, rule
        self._positions: dict[str, list[int]] = {}
        for position, name in enumerate(names):
            self._positions.setdefault(rule(name), []).append(position)

    def __contains__(self, name: str) -> bool:
        return self._rule(name) in self._positions

    def position(self, name: str, role: str) -> int:
        found = self._positions.get(self._rule(name), [])
        if len(found) > 1:
            raise SparkCartError(
                f"{role} names {name!r}, but the table has {len(found)} such columns. Rename all but one."
            )
        if not found:
            listed = ", ".join(map(repr, self._names[:20])) + ", ..." * (len(self._names) > 20)
            hint = suggestion(name, self._names) or f" Its columns are {listed}."
            raise SparkCartError(f"{role} names {name!r}, but the table has no such column.{hint}")
        return found[0]


def resolve(df: DataFrame, name: str, role: str) -> StructField:
    return df.schema.fields[Names(df.columns, name_rule(df)).position(name, role)]

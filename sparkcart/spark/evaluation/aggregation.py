"""The one pass that turns scored rows into a tally."""

import logging
from typing import Any, NamedTuple

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkcart.errors import SparkCartError
from sparkcart.limits import MAX_NODES
from sparkcart.report.tally import ClassTally, ErrorTally, label_positions
from sparkcart.spark.columns import quoted, resolve
from sparkcart.tree.schema import Target

log = logging.getLogger("sparkcart")

_MOST_CELLS = MAX_NODES
_ALLOWED = {
    "weightCol": "finite numbers of 0 or more",
    "frequencyCol": "whole numbers of 0 or more",
    "labelCol": "finite numbers or nulls",
}


class Roles(NamedTuple):
    """Names of columns."""

    label: str
    weight: str | None
    frequency: str | None


def tally_classes(df: DataFrame, keys: list[Column], roles: Roles, target: Target) -> tuple[list[tuple], ClassTally]:
    """The distinct values of `keys`, and a tally whose groups are positions among them."""
    label = label_column(df, roles.label, "labelCol", target.dtype)
    cells = _Cells(df, [*keys, label], label, roles, {}, {})
    groups, group = _numbered([key[:-1] for key in cells.keys])
    positions, unseen = label_positions([key[-1] for key in cells.keys], target)
    return groups, ClassTally(group=group, label=positions, unseen=unseen, **cells.sums)


def tally_errors(df: DataFrame, key: Column, prediction: Column, roles: Roles) -> tuple[list[tuple], ErrorTally]:
    """As `tally_classes`. Rows that share `key` must share `prediction`."""
    label = label_column(df, roles.label, "labelCol", "double").cast("double")
    weight, frequency = _amounts(df, roles)
    error, copies = label - prediction, weight * frequency
    loss = error * error
    sums = {
        "error": F.sum(copies * error),
        "absolute_error": F.sum(copies * F.abs(error)),
        "squared_error": F.sum(copies * loss),
        "loss_moment": F.sum(copies * weight * loss),
        "squared_loss_moment": F.sum(copies * weight * loss * loss),
        "lowest": F.min(label),
        "highest": F.max(label),
    }
    cells = _Cells(df, [key], label, roles, sums, {"labelCol": (label, F.abs(label) < np.inf)})
    return cells.keys, ErrorTally(group=np.arange(len(cells.keys)), **cells.sums)


def label_column(df: DataFrame, name: str, role: str, trained: str) -> Column:
    """A column of labels of the kind that the Spark type `trained` is. NaN is null."""
    field = resolve(df, name, role)
    column, kind = F.col(quoted(field.name)), field.dataType
    wanted = trained if trained in ("string", "boolean") else "numeric"
    if isinstance(kind, T.NullType):
        return column.cast(trained)
    if wanted == "string" and isinstance(kind, T.StringType | T.CharType | T.VarcharType):
        return column.cast("binary").cast("string")  # classes match exactly, whatever the column's collation
    if wanted == "numeric" and isinstance(kind, T.FloatType | T.DoubleType):
        return F.when(~F.isnan(column), column)
    if (wanted == "numeric" and isinstance(kind, T.NumericType)) or kind.simpleString() == wanted:
        return column
    raise SparkCartError(f"{role} {field.name!r} is {kind.simpleString()}, but must be {wanted}. Cast it to {trained}.")


def _amounts(df: DataFrame, roles: Roles) -> list[Column]:
    """Each row's weight and frequency."""
    named = {"weightCol": roles.weight, "frequencyCol": roles.frequency}
    return [
        label_column(df, name, role, "double").cast("double") if name else F.lit(1.0) for role, name in named.items()
    ]


def _numbered(keys: list[tuple]) -> tuple[list[tuple], np.ndarray]:
    places: dict[tuple, int] = {}
    group = [places.setdefault(key, len(places)) for key in keys]
    return list(places), np.array(group, np.int64)


class _Cells:
    """The labelled rows' sums by `keys`. `checks` give a role's column and what its values must meet."""

    def __init__(
        self,
        df: DataFrame,
        keys: list[Column],
        label: Column,
        roles: Roles,
        more_sums: dict[str, Column],
        checks: dict[str, tuple[Column, Column]],
    ) -> None:
        weight, frequency = _amounts(df, roles)
        checks = checks | {
            "weightCol": (weight, (weight >= 0) & (weight < np.inf)),
            "frequencyCol": (frequency, (frequency >= 0) & (frequency < np.inf) & (frequency % 1 == 0)),
        }
        sums = {
            "rows": F.sum(frequency),
            "weight": F.sum(weight * frequency),
            "squared_weight": F.sum(weight * weight * frequency),
            **more_sums,
        }
        # Spark adds up doubles fastest, so a fault is kept as one; null is NaN.
        faults = [
            F.max(F.when(good, None).otherwise(F.coalesce(value, F.lit(np.nan)))) for value, good in checks.values()
        ]
        present = df.where(~weight.eqNullSafe(0.0) & ~frequency.eqNullSafe(0.0))
        grouped = present.groupBy(label.isNotNull(), *keys).agg(*faults, *sums.values())
        cells = grouped.toDF(*(f"c{place}" for place in range(len(grouped.columns)))).limit(_MOST_CELLS + 1).collect()
        if len(cells) > _MOST_CELLS:
            raise SparkCartError(
                f"The rows have over {_MOST_CELLS:,} different pairs of score and label, which is the most allowed. "
                f"Check that a tree scored them, and that {roles.label!r} is the column that it predicts."
            )

        first_fault, first_sum = 1 + len(keys), 1 + len(keys) + len(checks)
        labelled = [cell for cell in cells if cell[0]]
        names = dict(zip(("labelCol", "weightCol", "frequencyCol"), roles))
        for place, role in enumerate(checks, first_fault):
            if (fault := next((cell[place] for cell in labelled if cell[place] is not None), None)) is not None:
                raise SparkCartError(
                    f"{role} {names[role]!r} holds {'a null or NaN' if np.isnan(fault) else fault}, but must hold "
                    f"{_ALLOWED[role]}. Correct those rows or filter them out."
                )
        if not labelled:
            raise SparkCartError(
                f"There is nothing to evaluate: no row has a label in {roles.label!r} and counts for more than 0."
            )
        without_label = np.nansum(np.array([cell[first_sum] for cell in cells if not cell[0]], float))
        rows_without_label = int(np.clip(without_label, 0, 2**63))
        if rows_without_label:
            log.info("%s rows have no label and are left out.", f"{rows_without_label:,}")

        self.keys = [tuple(map(_hashable, cell[1:first_fault])) for cell in labelled]
        self.sums: dict[str, Any] = dict(zip(sums, np.array([cell[first_sum:] for cell in labelled], float).T))
        self.sums.update(rows_without_label=rows_without_label, weight_col=roles.weight, frequency_col=roles.frequency)


def _hashable(key: Any) -> Any:
    return tuple(key) if isinstance(key, list) else key

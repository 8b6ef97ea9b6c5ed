"""The one Spark aggregation that reduces scored, labelled rows to the statistics behind every fit figure."""

import logging
from typing import Any, NamedTuple

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkcart.errors import SparkCartError
from sparkcart.limits import MAX_NODES
from sparkcart.report.statistics import ClassCounts, RateSums, ResidualSums, label_positions
from sparkcart.spark.columns import column_names, quoted, resolve
from sparkcart.tree.schema import Target

log = logging.getLogger("sparkcart")

_MAX_CELLS = MAX_NODES
_EXPONENT_STEP = 128  # weights from 2**-128 to 2**128, which is all everyday ones, are summed as they are


class LabelColumns(NamedTuple):
    """The names of the label's column, and of those that say how much each row counts."""

    label: str
    weight: str | None
    frequency: str | None
    exposure: str | None = None


class _WeightedSum(NamedTuple):
    """The sum over rows of frequency * weight ** weight_power * term."""

    term: Column
    weight_power: int


class _ValueCheck(NamedTuple):
    """What a column must hold in every labelled row."""

    setting: str
    name: str | None
    values: Column
    is_allowed: Column
    allowed: str


class _CollectedCells(NamedTuple):
    """The labelled rows' cells. Two cells may have the same key."""

    keys: list[tuple]
    fields: dict[str, Any]  # of a GroupStatistics, by name


def count_classes(
    df: DataFrame, keys: list[Column], columns: LabelColumns, target: Target
) -> tuple[list[tuple], ClassCounts]:
    """The distinct values of `keys`, and statistics whose groups are positions among them."""
    label = typed_column(df, columns.label, "labelCol", target.dtype)
    cells = _Aggregation(df, label, columns).collect([*keys, label])
    groups: dict[tuple, int] = {}
    group = np.array([groups.setdefault(key[:-1], len(groups)) for key in cells.keys], np.int64)
    positions, unseen = label_positions([key[-1] for key in cells.keys], target)
    return list(groups), ClassCounts(group=group, label=positions, unseen=unseen, **cells.fields)


def sum_residuals(
    df: DataFrame, key: Column, prediction: Column, columns: LabelColumns
) -> tuple[list[tuple], ResidualSums]:
    """Each group's value of `key`, and the groups' statistics. Rows that share `key` must share `prediction`."""
    label = typed_column(df, columns.label, "labelCol", "double").cast("double")
    aggregation = _Aggregation(df, label, columns)
    aggregation.checks.append(
        _ValueCheck("labelCol", columns.label, label, F.abs(label) < np.inf, allowed="finite numbers or nulls")
    )
    _add_residuals(aggregation, label, prediction)
    cells = aggregation.collect([key])
    return cells.keys, ResidualSums(group=np.arange(len(cells.keys)), **cells.fields)


def sum_rates(df: DataFrame, key: Column, prediction: Column, columns: LabelColumns) -> tuple[list[tuple], RateSums]:
    """As `sum_residuals`, where the label is a count of events and the prediction is their rate."""
    if columns.exposure and columns.exposure not in column_names(df):
        raise SparkCartError(
            f"The table lacks exposureCol {columns.exposure!r}, without which its counts cannot be compared with "
            f"rates. Add it. If each row is one unit of exposure, use withColumn({columns.exposure!r}, lit(1))."
        )
    count = typed_column(df, columns.label, "labelCol", "double").cast("double")
    exposure = _numbers_or_ones(df, columns.exposure, "exposureCol")
    is_absent = exposure.eqNullSafe(0.0) & (F.coalesce(count, F.lit(0.0)) == 0)
    aggregation = _Aggregation(df.where(~is_absent), count, columns, exposure)
    is_count, is_exposure = (count >= 0) & (count < np.inf), (exposure > 0) & (exposure < np.inf)
    aggregation.checks += [
        _ValueCheck("labelCol", columns.label, count, is_count, allowed="finite counts of 0 or more, or nulls"),
        _ValueCheck(
            "exposureCol", columns.exposure, exposure, is_exposure, "finite numbers above 0, or 0 with no events"
        ),
    ]

    rate = F.try_divide(count, exposure)
    log_term = F.when(rate > 0, rate * F.log(F.try_divide(rate, prediction))).otherwise(0.0)
    deviance = 2 * (log_term - rate + prediction)
    _add_residuals(aggregation, rate, prediction)
    aggregation.sums.update(
        events=_WeightedSum(rate, weight_power=1),
        deviance=_WeightedSum(deviance, weight_power=1),
        deviance_moment=_WeightedSum(deviance, weight_power=2),
        squared_deviance_moment=_WeightedSum(deviance * deviance, weight_power=2),
        unit_variance=_WeightedSum(F.try_divide(F.lit(1.0), exposure), weight_power=2),
    )
    cells = aggregation.collect([key])
    return cells.keys, RateSums(group=np.arange(len(cells.keys)), exposure_col=columns.exposure, **cells.fields)


def _add_residuals(aggregation: "_Aggregation", label: Column, prediction: Column) -> None:
    error = label - prediction
    loss = error * error
    aggregation.sums.update(
        error=_WeightedSum(error, weight_power=1),
        absolute_error=_WeightedSum(F.abs(error), weight_power=1),
        squared_error=_WeightedSum(loss, weight_power=1),
        error_moment=_WeightedSum(error, weight_power=2),
        loss_moment=_WeightedSum(loss, weight_power=2),
        squared_loss_moment=_WeightedSum(loss * loss, weight_power=2),
    )
    aggregation.extremes.update(lowest_label=F.min(label), highest_label=F.max(label))


def typed_column(df: DataFrame, name: str, setting: str, dtype: str) -> Column:
    """The named column, which must be text, boolean or numeric as the Spark type `dtype` is. NaN becomes null."""
    field = resolve(df, name, setting)
    column, actual = F.col(quoted(field.name)), field.dataType
    wanted = dtype if dtype in ("string", "boolean") else "numeric"
    if isinstance(actual, T.NullType):
        return column.cast(dtype)
    if wanted == "string" and isinstance(actual, T.StringType | T.CharType | T.VarcharType):
        return column.cast("binary").cast("string")  # classes match exactly, whatever the column's collation
    if wanted == "numeric" and isinstance(actual, T.FloatType | T.DoubleType):
        return F.when(~F.isnan(column), column)
    if (wanted == "numeric" and isinstance(actual, T.NumericType)) or actual.simpleString() == wanted:
        return column
    raise SparkCartError(
        f"{setting} {field.name!r} is {actual.simpleString()}, but must be {wanted}. Cast it to {dtype}."
    )


class _Aggregation:
    """One grouped query. It starts with the checks and sums that every model needs, and callers may add their own."""

    def __init__(self, df: DataFrame, label: Column, columns: LabelColumns, exposure: Column | None = None) -> None:
        weight = _numbers_or_ones(df, columns.weight, "weightCol")
        frequency = _numbers_or_ones(df, columns.frequency, "frequencyCol")
        self._rows = df.where(~weight.eqNullSafe(0.0) & ~frequency.eqNullSafe(0.0))
        self._label, self._frequency, self._columns = label, frequency, columns
        self._weight = weight if exposure is None else weight * exposure

        is_weight = (weight >= 0) & (weight < np.inf)
        is_frequency = (frequency >= 0) & (frequency < np.inf) & (frequency % 1 == 0)
        self.checks = [
            _ValueCheck("weightCol", columns.weight, weight, is_weight, allowed="finite numbers of 0 or more"),
            _ValueCheck(
                "frequencyCol", columns.frequency, frequency, is_frequency, allowed="whole numbers of 0 or more"
            ),
        ]
        self.sums = {
            "rows": _WeightedSum(F.lit(1.0), weight_power=0),
            "weight": _WeightedSum(F.lit(1.0), weight_power=1),
            "squared_weight": _WeightedSum(F.lit(1.0), weight_power=2),
        }
        self.extremes: dict[str, Column] = {}

    def collect(self, keys: list[Column]) -> _CollectedCells:
        """Runs the query, and refuses bad values."""
        key_names = [f"key{position}" for position in range(len(keys))]
        query = self._query(dict(zip(key_names, keys)))
        cells = query.limit(_MAX_CELLS + 1).collect()
        if len(cells) > _MAX_CELLS:
            raise SparkCartError(
                f"The rows have over {_MAX_CELLS:,} different pairs of score and label, which is the most allowed. "
                f"Check that a tree scored them, and that {self._columns.label!r} is the column that it predicts."
            )
        labelled = [cell for cell in cells if cell["has_label"]]
        if not labelled:
            raise SparkCartError(
                f"There is nothing to evaluate: no row has a label in {self._columns.label!r} and counts for more "
                "than 0."
            )
        results = dict(zip(query.columns, zip(*labelled)))
        for check in self.checks:
            _refuse_faults(check, results[check.setting])

        exponents = np.array(results["weight_exponent"])
        to_common_unit = 2.0 ** (exponents - exponents.max())
        fields: dict[str, Any] = {name: np.array(results[name], float) for name in [*self.sums, *self.extremes]}
        for name, weighted_sum in self.sums.items():
            fields[name] *= to_common_unit**weighted_sum.weight_power
        fields.update(
            weight_unit=float(2.0 ** exponents.max()),
            rows_without_label=_count_unlabelled(cells),
            weight_col=self._columns.weight,
            frequency_col=self._columns.frequency,
        )
        cell_keys = [tuple(map(_hashable, key)) for key in zip(*(results[name] for name in key_names))]
        return _CollectedCells(cell_keys, fields)

    def _query(self, keys: dict[str, Column]) -> DataFrame:
        # The square of a huge or tiny weight is not a double. So each weight is divided by a power of two near it,
        # and rows share a cell only if they share that power.
        magnitude = F.log2(self._weight)
        exponent = magnitude - magnitude % _EXPONENT_STEP
        weight = self._weight / F.pow(F.lit(2.0), exponent)
        factors = {0: self._frequency, 1: self._frequency * weight, 2: self._frequency * weight * weight}

        grouping = {"has_label": self._label.isNotNull(), "weight_exponent": exponent, **keys}
        aggregates = {name: F.sum(factors[each.weight_power] * each.term) for name, each in self.sums.items()}
        aggregates |= self.extremes
        for check in self.checks:
            # Spark aggregates doubles fastest, so a bad value is reported as one, and a null as NaN.
            fault = F.when(check.is_allowed, None).otherwise(F.coalesce(check.values, F.lit(np.nan)))
            aggregates[check.setting] = F.max(fault)
        return self._rows.groupBy(*grouping.values()).agg(*aggregates.values()).toDF(*grouping, *aggregates)


def _numbers_or_ones(df: DataFrame, name: str | None, setting: str) -> Column:
    return typed_column(df, name, setting, "double").cast("double") if name else F.lit(1.0)


def _refuse_faults(check: _ValueCheck, faults: tuple[float | None, ...]) -> None:
    for fault in faults:
        if fault is not None:
            raise SparkCartError(
                f"{check.setting} {check.name!r} holds {'a null or NaN' if np.isnan(fault) else fault}, but must hold "
                f"{check.allowed}. Correct those rows or filter them out."
            )


def _count_unlabelled(cells: list[T.Row]) -> int:
    """Their frequencies are not checked, so the sum may be anything."""
    frequencies = np.array([cell["rows"] for cell in cells if not cell["has_label"]], float)
    rows = int(np.clip(np.nansum(frequencies), 0, 2**63))
    if rows:
        log.info("%s rows have no label and are left out.", f"{rows:,}")
    return rows


def _hashable(key: Any) -> Any:
    return tuple(key) if isinstance(key, list) else key

"""Counting a table's missing values, unseen levels and rows by leaf, in one pass and with no label."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from pyspark.sql import Column, DataFrame, Observation
from pyspark.sql import functions as F

from sparkcart.errors import SparkCartError
from sparkcart.export.dialects import Spark
from sparkcart.export.sql_conditions import SqlConditions
from sparkcart.export.value_sets import ValueSet
from sparkcart.report.drift import InputCounts, drift_table, inputs_table
from sparkcart.settings import Settings
from sparkcart.spark.columns import column_names, quoted, resolve
from sparkcart.spark.scoring.inputs import ScoredInputs, find_inputs
from sparkcart.spark.scoring.transform import with_inputs_and_leaf
from sparkcart.tree.tree import Tree


class _InputTests(NamedTuple):
    """Conditions on one input of a row."""

    is_missing: Column
    is_unseen: Column | None  # None if the input has no levels


def drift(df: DataFrame, tree: Tree, settings: Settings) -> pd.DataFrame:
    inputs = find_inputs(df, tree)
    if df.isStreaming:
        raise SparkCartError("drift counts a table's rows, but was given a stream. Call it in foreachBatch.")
    frequency = _frequency(df, settings.frequency_col)
    counters = _counters(_input_tests(inputs), frequency)
    by_leaf = with_inputs_and_leaf(df, inputs).groupBy(inputs.scratch).agg(*counters.values()).collect()

    sums = np.array([row[1:] for row in by_leaf], float).reshape(len(by_leaf), len(counters))
    counts = _input_counts(dict(zip(counters, sums.sum(axis=0))), inputs)
    if not counts.rows:
        raise SparkCartError("drift needs rows to compare with training's, but the table has none.")
    leaf_rows = np.bincount([row[0] for row in by_leaf], sums[:, 0], len(tree))
    return drift_table(tree, counts, leaf_rows)


class InputWatch:
    """Counts a table's missing values and unseen levels while `df` is written, at the cost of no other pass."""

    def __init__(self, df: DataFrame, tree: Tree) -> None:
        self._inputs = inputs = find_inputs(df, tree)
        self._observation = Observation()
        tests = _input_tests(inputs)
        figures = _counters(tests, None)
        for column, (_, is_unseen) in tests.items():
            if is_unseen is not None:
                figures[f"example{column}"] = F.min(F.when(is_unseen, F.expr(inputs.sql[column]).cast("string")))
        observed = inputs.selected_in(df).observe(
            self._observation, *(figure.alias(name) for name, figure in figures.items())
        )
        self.df = observed.drop(*inputs.columns)

    def table(self) -> pd.DataFrame:
        """A row for each input that the tree reads, and `attrs["rows"]`. It waits until `df` has been written."""
        figures = self._observation.get
        table = inputs_table(self._inputs.tree, _input_counts(figures, self._inputs))
        table["unseenExample"] = [figures.get(f"example{column}") for column in self._inputs.sql]
        table.attrs["rows"] = figures["rows"]
        return table


def _input_tests(inputs: ScoredInputs) -> dict[int, _InputTests]:
    features = inputs.tree.features
    conditions = SqlConditions(features, Spark(), inputs.sql)
    tests = {}
    for column, read in inputs.sql.items():
        is_missing, is_unseen = F.expr(conditions.is_in(column, ValueSet(0, True)).text), None
        if inputs.dtypes[column] in ("float", "double"):  # it may have been an integer in training, and had no NaN
            is_missing |= F.isnan(F.expr(read))
        if features[column].has_levels:
            every_level = (1 << len(features[column].levels)) - 1
            is_unseen = F.expr(conditions.is_in(column, ValueSet(~every_level, False)).text) & ~is_missing
        tests[column] = _InputTests(is_missing, is_unseen)
    return tests


def _counters(tests: dict[int, _InputTests], frequency: Column | None) -> dict[str, Column]:
    """Aggregates by name. The count of all rows comes first."""

    def count(condition: Column) -> Column:
        if frequency is None:
            return F.count(F.when(condition, 1))
        return F.sum(F.when(condition, frequency).otherwise(0))

    counters = {"rows": count(F.lit(True))}
    for column, (is_missing, is_unseen) in tests.items():
        counters[f"missing{column}"] = count(is_missing)
        if is_unseen is not None:
            counters[f"unseen{column}"] = count(is_unseen)
    return counters


def _input_counts(sums: dict[str, float], inputs: ScoredInputs) -> InputCounts:
    return InputCounts(
        rows=sums["rows"],
        unseen=[sums.get(f"unseen{column}", 0) for column in inputs.sql],
        missing=[sums[f"missing{column}"] for column in inputs.sql],
    )


def _frequency(df: DataFrame, name: str | None) -> Column | None:
    """New rows need not carry training's frequencies."""
    if not name or name not in column_names(df):
        return None
    frequency = F.col(quoted(resolve(df, name, "frequencyCol").name)).cast("double")
    complaint = f"SparkCartError: frequencyCol {name!r} must hold whole numbers of 0 or more, with no nulls.\n"
    return F.when((frequency >= 0) & (frequency % 1 == 0), frequency).otherwise(F.raise_error(complaint))

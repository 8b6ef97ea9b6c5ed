"""One Vector, Row or dict as a table that a tree scores."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.ml.linalg import Vector
from pyspark.sql import Row

from sparkcart.errors import SparkCartError
from sparkcart.names import Names
from sparkcart.tree.tree import Tree


def one_row_table(tree: Tree, value: Any) -> pa.Table:
    wanted = Names(name for feature in tree.features for name in (feature.name, feature.vector) if name)
    instants = Names(feature.name for feature in tree.features if feature.dtype == "timestamp")
    columns = {}
    for key, cell in _cells(tree, value).items():
        name = str(key)
        try:
            columns[name] = _column(cell, name in instants) if name in wanted else pa.nulls(1)
        except (pa.ArrowException, OverflowError) as error:
            raise SparkCartError(f"Column {name!r} holds {cell!r}, which a tree cannot read: {error}") from None
    return pa.table(columns or {"": pa.nulls(1)})


def _cells(tree: Tree, value: Any) -> Mapping[Any, Any]:
    if isinstance(value, Row) and hasattr(value, "__fields__"):
        return value.asDict()
    if isinstance(value, Mapping | pd.Series):
        return dict(value)
    if not isinstance(value, Vector | np.ndarray | list | tuple):
        raise SparkCartError(
            f"One Vector, Row or dict is needed, but a {type(value).__name__} was given. "
            "Score a Spark table with transform(df), and a pandas or Arrow one with tree.predict(table)."
        )
    values = value.toArray() if isinstance(value, Vector) else value
    if len(values) != len(tree.features):
        raise SparkCartError(
            f"{len(values)} values were given, but the model has {len(tree.features)} features. "
            "Give them in the order of featureNames, or as a dict."
        )
    if tree.features and all(feature.vector for feature in tree.features):
        return {tree.features[0].vector: values}  # slots' names need not be distinct
    return {feature.name: cell for feature, cell in zip(tree.features, values)}


def _column(cell: Any, is_instant: bool) -> pa.Array:
    if isinstance(cell, Vector):
        cell = cell.toArray()
    elif is_instant and isinstance(cell, datetime) and cell is not pd.NaT:
        cell = datetime.astimezone(cell, UTC)  # PySpark gives and takes naive timestamps in this machine's zone
    return pa.array([cell], from_pandas=True)

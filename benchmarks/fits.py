"""The two sides of each comparison, from Parquet to a fitted model."""

from collections.abc import Callable
from functools import cache
from typing import Any

from pyspark.ml import Pipeline
from pyspark.ml.classification import DecisionTreeClassifier
from pyspark.ml.feature import StringIndexer, VectorAssembler
from pyspark.ml.regression import DecisionTreeRegressor
from pyspark.sql import DataFrame

from benchmarks.tables import parquet
from benchmarks.timing import session
from sparkcart import CARTClassifier, CARTRegressor

PLAIN = {"maxDepth": 10, "minInstancesPerNode": 7, "pruning": "none"}


def read(path: str, regression: bool = False) -> DataFrame:
    table = session().read.parquet(path)
    return table.drop("label").withColumnRenamed("amount", "label") if regression else table.drop("amount")


def ours(path: str, regression: bool = False, layout: Callable = lambda df: df, **settings: Any) -> Any:
    return (CARTRegressor if regression else CARTClassifier)(**PLAIN | settings).fit(layout(read(path, regression)))


def mllib_pipeline(table: DataFrame, regression: bool = False, depth: int = 10, bins: int = 32) -> Pipeline:
    text = [name for name, kind in table.dtypes if kind == "string"]
    stages = [StringIndexer(inputCols=text, outputCols=[f"{name}_index" for name in text])] if text else []
    columns = [f"{name}_index" if name in text else name for name in table.columns]
    label = columns.pop(table.columns.index("label"))
    tree = DecisionTreeRegressor if regression else DecisionTreeClassifier
    stages.append(VectorAssembler(inputCols=columns, outputCol="features"))
    return Pipeline(stages=[*stages, tree(labelCol=label, maxDepth=depth, minInstancesPerNode=7, maxBins=bins)])


def mllib(path: str, regression: bool = False, **settings: int) -> Any:
    table = read(path, regression)
    return mllib_pipeline(table, regression, **settings).fit(table)


@cache
def warm_up() -> None:
    """Compiles both sides: the JVM's hot loops, and the kernels in every worker."""
    path = parquet("plain", 400_000)
    for regression in (False, True):
        mllib(path, regression)
        ours(path, regression, maxMemoryInMB=64, pruning="holdout", maxDepth=20)
        ours(parquet("plain", 5000), regression)

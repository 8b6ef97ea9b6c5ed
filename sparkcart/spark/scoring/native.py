"""Scoring inside the JVM: a small tree as the exported CASE, and a middling one by steps through tables."""

import json

import pyarrow as pa
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_type
from pyspark.sql.types import ArrayType

from sparkcart.export.sql import to_sql
from sparkcart.spark import cluster
from sparkcart.spark.scoring.inputs import Input
from sparkcart.spark.scoring.steps import own_method, plan_steps, with_stepped_leaf
from sparkcart.tree.schema import Feature, Kind
from sparkcart.tree.tree import Tree

_MAX_CASE_SPLITS = 64
_MAX_CASE_READS = 100  # of a column; each takes about 75 bytes of a method that must stay under 8,000
_MAX_CASE_CHARACTERS = 100_000
_MAX_NODE_VALUES = 200_000  # they are constants in the plan
_LEAST_STEPPED_BYTES = 128 << 20  # on a smaller table, Python is done before the JVM has compiled the steps
_WIDENINGS = (("tinyint", "smallint", "int", "bigint"), ("float", "double"))


def with_native_leaf(df: DataFrame, tree: Tree, found: dict[int, Input], leaf: str) -> DataFrame | None:
    """`df` with each row's leaf under the plain name `leaf`, or None if this tree is better left to Python."""
    if tree.value.size > _MAX_NODE_VALUES:
        return None
    if not all(_compares_as_trained(tree.features[position], one.dtype) for position, one in found.items()):
        return None
    names = {position: f"{leaf}_{position}" for position in found}
    reads_slots = any(one.is_slot for one in found.values())  # Spark would write those out inside the CASE's method
    case = None if reads_slots else _case(tree, names, leaf)
    steps = plan_steps(tree) if case is None and _repays_steps(df, tree) else None
    if case is None and steps is None:
        return None
    # Over rows that the driver holds, Spark would interpret each projection before it folds their constant tables,
    # and so parse those again for every row. It cannot look past a generator.
    df = df.selectExpr("*", f"explode_outer(array(0)) AS {leaf}").drop(leaf)
    df = df.select(
        "*", *(_typed(tree.features[position], one).alias(names[position]) for position, one in found.items())
    )
    if steps is not None:
        return with_stepped_leaf(df, tree, steps, names, leaf).drop(*names.values())
    return df.selectExpr("*", f"{case} AS {leaf}").drop(*names.values())


def at_leaf(by_node: pa.Array, leaf: str) -> Column:
    """Looks the leaf up in an array that Spark parses once, when it plans. Lists become MLlib vectors."""
    entries = by_node.to_pylist()
    if pa.types.is_list(by_node.type):
        kind = ArrayType(VectorUDT())
        entries = [{"type": 1, "values": entry} for entry in entries]
    else:
        kind = ArrayType(from_arrow_type(by_node.type))
    return F.from_json(F.lit(json.dumps(entries)), kind)[F.col(leaf)]


def _case(tree: Tree, names: dict[int, str], prefix: str) -> str | None:
    if len(tree) // 2 > _MAX_CASE_SPLITS or len(tree.levels) > _MAX_CASE_CHARACTERS:
        return None
    case = to_sql(tree, output="leaf", columns=names)
    return own_method(case) if case.count(prefix) <= _MAX_CASE_READS and len(case) <= _MAX_CASE_CHARACTERS else None


def _repays_steps(df: DataFrame, tree: Tree) -> bool:
    """On a cluster a table's size never decides, so that it cannot change what executors need installed."""
    if len(tree) // 2 <= _MAX_CASE_SPLITS or not cluster.is_local(df.sparkSession):
        return True
    return not 0 < cluster.estimated_bytes(df) < _LEAST_STEPPED_BYTES


def _compares_as_trained(feature: Feature, dtype: str) -> bool:
    """Under any other type, SQL's own coercions could round a value or a threshold."""
    wider = [order[order.index(feature.dtype) :] for order in _WIDENINGS if feature.dtype in order]
    if feature.kind is Kind.FLOAT:
        return not dtype.startswith("decimal")
    return dtype == feature.dtype or any(dtype in types for types in wider)


def _typed(feature: Feature, one: Input) -> Column:
    if one.is_slot:
        return F.greatest(one.column, one.column)  # as `own_method` does
    return one.column.cast("double") if feature.kind is Kind.FLOAT and one.dtype != "double" else one.column

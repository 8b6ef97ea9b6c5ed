"""Adding a tree's outputs to a DataFrame, lazily.

Spark finds the leaf by itself where that is quickest (`native.py`), and otherwise Python workers do
(`arrow.py`), which can score any tree.
"""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.ml.functions import array_to_vector
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcart.errors import SparkCartError
from sparkcart.names import Names
from sparkcart.settings import Settings
from sparkcart.spark.columns import letter_case
from sparkcart.spark.scoring.arrow import scored_struct
from sparkcart.spark.scoring.class_metadata import class_metadata
from sparkcart.spark.scoring.inputs import ScoredInputs, find_inputs, require_frame
from sparkcart.spark.scoring.native import at_leaf, with_native_leaf
from sparkcart.spark.scoring.rate_metadata import rate_metadata
from sparkcart.tree.tree import Tree


class Output(NamedTuple):
    name: str
    source: str  # which of `_node_values`
    metadata: dict[str, Any] | None = None


def with_leaf(df: DataFrame, tree: Tree, settings: Settings, name: str) -> DataFrame:
    """`df` with the id of each row's leaf in a new last column."""
    return _with_outputs(df, tree, settings, {"leafCol": Output(name, "leaf")})


def with_inputs_and_leaf(df: DataFrame, inputs: ScoredInputs) -> DataFrame:
    """`df` with `inputs.columns`, and each row's leaf as the column `inputs.scratch`. Unseen levels are routed."""
    scored = with_native_leaf(df, inputs)
    if scored is not None:
        return scored
    leaf = scored_struct(inputs, {"leaf": _node_values(inputs.tree, "leaf")}, refuse_unseen=False)["leaf"]
    return inputs.added_to(df, for_udf=True).select("*", leaf.alias(inputs.scratch))


def transform(df: DataFrame, tree: Tree, settings: Any) -> DataFrame:
    """`df` with each output column whose name is not empty."""
    if tree.target.is_regression:
        of_rates = rate_metadata(settings.exposure_col) if tree.is_poisson else None
        outputs = {
            "predictionCol": Output(settings.prediction_col, "prediction", of_rates),
            "varianceCol": Output(settings.variance_col, "variance"),
        }
    else:
        described = {"ml_attr": {"num_attrs": len(tree.target.classes)}, **class_metadata(tree, settings)}
        outputs = {
            "rawPredictionCol": Output(settings.raw_prediction_col, "probability", described),
            "probabilityCol": Output(settings.probability_col, "probability", described),
            "predictionCol": Output(settings.prediction_col, "prediction", _prediction_metadata(tree)),
        }
    outputs["leafCol"] = Output(settings.leaf_col, "leaf")
    return _with_outputs(df, tree, settings, {setting: output for setting, output in outputs.items() if output.name})


def _prediction_metadata(tree: Tree) -> dict[str, Any] | None:
    """What IndexToString reads. It applies only where a prediction is also its class's position."""
    target, positions = tree.target, range(len(tree.target.classes))
    if not target.is_numeric or set(target.classes) != set(positions):
        return None
    if not target.class_names:
        return {"ml_attr": {"type": "nominal", "num_vals": len(positions)}}
    names = dict(zip(target.classes, target.class_names))
    return {"ml_attr": {"type": "nominal", "vals": [names[position] for position in positions]}}


def check_names(df: DataFrame, outputs: dict[str, Output]) -> None:
    names = Names([*df.columns, *(output.name for output in outputs.values())], letter_case(df))
    owners = ["the table already has such a column"] * len(df.columns) + [f"so is {setting}" for setting in outputs]
    for position, (setting, output) in enumerate(outputs.items(), len(df.columns)):
        first = names.matches(output.name)[0]
        if first < position:
            raise SparkCartError(
                f"{setting} is {output.name!r}, but {owners[first]}. "
                f"Drop or rename that one, or set {setting} to another name, or to '' to leave it out."
            )


def _node_values(tree: Tree, source: str) -> pa.Array:
    if source == "probability":
        starts = np.arange(len(tree) + 1, dtype=np.int32) * tree.value.shape[1]
        return pa.ListArray.from_arrays(starts, tree.value.ravel())
    if source == "leaf":
        return pa.array(np.arange(len(tree), dtype=np.int32))
    return pa.array(tree.predictions if source == "prediction" else tree.variance)


def _with_outputs(df: DataFrame, tree: Tree, settings: Settings, outputs: dict[str, Output]) -> DataFrame:
    require_frame(df)
    check_names(df, outputs)
    inputs = find_inputs(df, tree)
    if not outputs:
        return df
    scratch = inputs.scratch
    values = {output.source: _node_values(tree, output.source) for output in outputs.values()}
    reads_levels = any(tree.features[position].has_levels for position in inputs.sql)
    refuse_unseen = settings.unseen_levels == "error" and reads_levels
    scored = None if refuse_unseen else with_native_leaf(df, inputs)
    if scored is not None:
        columns = {source: at_leaf(by_node, scratch) for source, by_node in values.items() if source != "leaf"}
        columns["leaf"] = F.col(scratch)
    else:
        scored = inputs.added_to(df, for_udf=True).select(
            "*", scored_struct(inputs, values, refuse_unseen).alias(scratch)
        )
        columns = {source: F.col(scratch)[source] for source in values}
        if "probability" in columns:
            columns["probability"] = array_to_vector(columns["probability"])
    added = [columns[output.source].alias(output.name, metadata=output.metadata or {}) for output in outputs.values()]
    return scored.select("*", *added).drop(scratch, *inputs.columns)

"""Adding each row's Shapley values and reasons to a DataFrame, lazily."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcart.report.reasons import outcome_words
from sparkcart.settings import Settings
from sparkcart.spark.scoring.arrow import Receiver
from sparkcart.spark.scoring.explaining_arrow import Explainer
from sparkcart.spark.scoring.inputs import find_inputs
from sparkcart.spark.scoring.transform import Output, check_names
from sparkcart.tree.tree import Tree


def explain(
    df: DataFrame,
    tree: Tree,
    settings: Settings,
    *,
    contributionsCol: str = "contributions",
    baselineCol: str = "baseline",
    reasonsCol: str = "reasons",
) -> DataFrame:
    """`df` with each of the three columns whose name is not empty."""
    inputs = find_inputs(df, tree)
    names = {"contributionsCol": contributionsCol, "baselineCol": baselineCol, "reasonsCol": reasonsCol}
    outputs = {setting: Output(name, setting) for setting, name in names.items() if name}
    check_names(df, outputs)

    explainer = Explainer(Receiver(inputs.tree, inputs.dtypes, settings.unseen_levels == "error"), bool(reasonsCol))
    scratch = inputs.scratch
    keys = F.array(*(F.lit(tree.features[column].name) for column in explainer.listed)).cast("array<string>")
    columns = {
        "contributionsCol": F.map_from_arrays(keys, F.col(scratch)["contributions"]),
        "baselineCol": F.lit(explainer.shapley.baseline),
        "reasonsCol": F.col(scratch)["reasons"],
    }
    metadata = {"comment": f"Explains {outcome_words(tree.target)}"}
    added = [columns[setting].alias(output.name, metadata=metadata) for setting, output in outputs.items()]
    explained = inputs.added_to(df, for_udf=True).select("*", explainer.struct(inputs).alias(scratch))
    return explained.select("*", *added).drop(scratch, *inputs.columns)

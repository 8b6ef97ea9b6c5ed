"""A model's fit figures, gains and report. Each reads the table once."""

import logging
import uuid
from dataclasses import replace

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcart.export.rules import Rules
from sparkcart.report.evaluation import Evaluation, evaluate_tree
from sparkcart.report.gains import gains_table
from sparkcart.report.page import report_html
from sparkcart.report.tally import Tally, training_tally
from sparkcart.settings import Settings
from sparkcart.spark.columns import column_names
from sparkcart.spark.evaluation.aggregation import Roles, tally_classes, tally_errors
from sparkcart.spark.scoring import transform as scoring
from sparkcart.spark.scoring.class_metadata import has_priors
from sparkcart.spark.scoring.inputs import require_frame
from sparkcart.tree.fitted import Fitted
from sparkcart.tree.tree import Tree

log = logging.getLogger("sparkcart")


def evaluate(df: DataFrame, tree: Tree, settings: Settings) -> Evaluation:
    return evaluate_tree(_by_leaf(df, tree, settings), tree, has_priors(settings))


def gains(df: DataFrame | None, tree: Tree, settings: Settings) -> pd.DataFrame:
    training = _training(tree, settings)
    return gains_table(training if df is None else _by_leaf(df, tree, settings), training, tree, Rules(tree))


def report(df: DataFrame | None, fitted: Fitted, tree: Tree, settings: Settings) -> str:
    new = None if df is None else _by_leaf(df, tree, settings)
    return report_html(fitted, tree, _training(tree, settings), new, has_priors(settings))


def _training(tree: Tree, settings: Settings) -> Tally:
    return training_tally(tree, settings.shrinkage != 0, settings.weight_col)


def _by_leaf(df: DataFrame, tree: Tree, settings: Settings) -> Tally:
    require_frame(df)
    roles = Roles(settings.label_col, _if_present(df, settings.weight_col), _if_present(df, settings.frequency_col))
    leaf, prediction = (f"cart_{uuid.uuid4().hex[:8]}" for _ in range(2))
    tally: Tally
    if tree.target.is_regression:
        outputs = settings.model_copy(update={"leaf_col": leaf, "prediction_col": prediction, "variance_col": ""})
        leaves, tally = tally_errors(scoring.transform(df, tree, outputs), F.col(leaf), F.col(prediction), roles)
    else:
        leaves, tally = tally_classes(scoring.with_leaf(df, tree, settings, leaf), [F.col(leaf)], roles, tree.target)
    return replace(tally, group=np.array(leaves)[tally.group, 0])


def _if_present(df: DataFrame, name: str | None) -> str | None:
    """As in MLlib, new rows need not carry training's weights."""
    if name and name not in column_names(df):
        log.warning("The table has no column %r, which training had, so it is taken to be 1 in every row.", name)
        return None
    return name or None

"""The train job: fits a tree on a table, and saves it with its metrics and report."""

import json
import math
from contextlib import ExitStack
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import BooleanType, IntegralType, NumericType, StringType

from sparkcart.cli.config import read_settings
from sparkcart.cli.destinations import check_apart_from_input, check_free
from sparkcart.cli.needs import CODES, ROLES, NeededColumns
from sparkcart.cli.options import TrainOptions
from sparkcart.cli.printing import gains_text, tree_text, validation_text
from sparkcart.cli.progress import announce
from sparkcart.cli.session import spark_session
from sparkcart.cli.sources import MARK, JobInput, marked
from sparkcart.errors import SparkCartError
from sparkcart.ml.estimators import CARTClassifier, CARTEstimator, CARTRegressor
from sparkcart.ml.models import CARTModel
from sparkcart.report.losses import pruning_loss
from sparkcart.settings import ClassifierSettings, RegressorSettings
from sparkcart.spark import storage
from sparkcart.spark.columns import quoted, resolve

METRICS, REPORT = "metrics.json", "report.html"


def train(options: TrainOptions) -> str:
    settings = _settings(options)
    folder = options.model.rstrip("/")
    with spark_session("sparkcart train", options.spark_log) as spark, ExitStack() as cleanup:
        source = JobInput(spark, options)
        _check_folder(spark, folder, source, options)
        announce(f"Reading {options.input}")
        df = source.read(_needed_columns(settings), options.test_filter)
        if options.test_filter is not None:
            df = marked(df, options.test_filter, "--test-filter")
        # Text is slow to parse, and is read more than once from here on. A host that refuses caching sets stagingDir.
        if source.format in ("csv", "json") and not settings.get("stagingDir"):
            cleanup.callback(df.persist().unpersist)
        df, test = _split(df, settings["labelCol"], options)
        settings = _with_codes_declared(df, settings)
        model = _estimator(df, settings, options.task).fit(df)

        announce("Evaluating")
        evaluation = None if test is None else model.evaluate(test)
        has_events = len(model.classes) == 2 or model.tree.is_poisson
        gains = gains_text(model.gains(test), test is not None) if has_events else None
        metrics = json.dumps(_metrics(model, options, settings, evaluation), indent=2, ensure_ascii=False, default=str)
        files = {METRICS: metrics + "\n", REPORT: model.report(test)}
        announce("Saving")
        writer = model.write()
        (writer.overwrite() if options.overwrite else writer).save(folder)
        for name, text in files.items():
            storage.write_text(spark, f"{folder}/{name}", text, overwrite=True)
    tested = evaluation and f"Rows that the fit did not see ({options.test_filter})\n{evaluation!r}"
    saved = f"Model:   {folder}\nMetrics: {folder}/{METRICS}\nReport:  {folder}/{REPORT}"
    return "\n\n".join(filter(None, [tree_text(model.tree), gains, validation_text(model.fitted), tested, saved]))


def _settings(options: TrainOptions) -> dict[str, Any]:
    settings = read_settings(options.settings)
    if options.label is not None:
        settings["labelCol"] = options.label
    if "labelCol" not in settings:
        raise SparkCartError("--label COLUMN is needed. The column to predict.")
    if options.exclude:
        settings["excludeCols"] = [*settings.get("excludeCols", []), *options.exclude]
    return settings


def _check_folder(spark: SparkSession, folder: str, source: JobInput, options: TrainOptions) -> None:
    check_apart_from_input(spark, folder, source)
    if check_free(spark, folder, options.overwrite):
        names = storage.entries(spark, folder)
        if names and "saves" not in names:
            raise SparkCartError(
                f"{folder} holds {names[0]!r} but no model, so it is not replaced. Choose another path."
            )


def _needed_columns(settings: dict[str, Any]) -> NeededColumns:
    """A column that plays no part is not typed, so nothing in it can stop the job."""
    roles = {settings[role].lower() for role in ROLES if settings.get(role)}
    chosen, excluded = ({name.lower() for name in settings.get(key) or ()} for key in ("featuresCols", "excludeCols"))

    def plays_a_part(name: str) -> bool:
        return name.lower() in roles | chosen or not (chosen or name.lower() in excluded)

    return NeededColumns(inferred=plays_a_part, label=settings["labelCol"])


def _with_codes_declared(df: DataFrame, settings: dict[str, Any]) -> dict[str, Any]:
    """The fit takes text that looks like numbers only if it is declared to be categories."""
    categorical = settings.get("categoricalCols", [])
    roles = [settings[role] for role in ROLES if settings.get(role)]
    declared = {name.lower() for name in [*categorical, *settings.get("ordinalCols", {}), *roles]}
    codes = [field.name for field in df.schema if CODES in field.metadata and field.name.lower() not in declared]
    return {**settings, "categoricalCols": [*categorical, *codes]} if codes else settings


def _split(df: DataFrame, label: str, options: TrainOptions) -> tuple[DataFrame, DataFrame | None]:
    labelled = F.col(quoted(resolve(df, label, "--label").name)).isNotNull()
    if df.where(labelled).isEmpty():
        meeting = f" that meets --filter {options.filter!r} and" if options.filter else " that"
        raise SparkCartError(f"{options.input} has no row{meeting} has a value for {label!r}.")
    if options.test_filter is None:
        return df, None
    training, test = df.where(~F.col(MARK)).drop(MARK), df.where(MARK).drop(MARK)
    for part, extent in ((test, "no"), (training, "every")):
        if part.where(labelled).isEmpty():
            raise SparkCartError(f"--test-filter {options.test_filter!r} is met by {extent} labelled row. Change it.")
    return training, test


def _estimator(df: DataFrame, settings: dict[str, Any], task: str | None) -> CARTEstimator:
    if task is None:
        is_rate = str(settings.get("impurity")).lower() == "poisson" or settings.get("exposureCol")
        task = "regression" if is_rate else _evident_task(df, settings["labelCol"])
    classifies = task == "classification"
    allowed = (ClassifierSettings if classifies else RegressorSettings).names()
    for name in settings:
        if name not in allowed:
            raise SparkCartError(f"{name} does not apply to {task}. Remove it, or pass another --task.")
    return (CARTClassifier if classifies else CARTRegressor)(**settings)


def _evident_task(df: DataFrame, label: str) -> str:
    field = resolve(df, label, "--label")
    if isinstance(field.dataType, StringType | BooleanType):
        return "classification"
    if not isinstance(field.dataType, NumericType):
        raise SparkCartError(
            f"The label {label!r} is a {field.dataType.simpleString()}, but must be text, a boolean or a number."
        )
    value = F.col("value")
    values = df.select(F.col(quoted(field.name)).alias("value")).dropna()
    if values.distinct().limit(3).count() == 2:
        return "classification"
    if not isinstance(field.dataType, IntegralType) and not values.where(value % 1 != 0).isEmpty():
        return "regression"
    raise SparkCartError(
        f"The label {label!r} holds whole numbers, which may be classes or amounts. "
        "Pass --task classification or --task regression."
    )


def _metrics(model: CARTModel, options: TrainOptions, settings: dict[str, Any], test: Any) -> dict[str, Any]:
    fitted, tree = model.fitted, model.tree
    summary, step, loss = fitted.summary, fitted.step, pruning_loss(fitted)
    target = tree.target
    return {
        "model": model.uid,
        "input": options.input,
        "filter": options.filter,
        "testFilter": options.test_filter,
        "task": "regression" if target.is_regression else "classification",
        "label": target.name,
        "classes": [target.class_name(position) for position in range(len(target.classes))],
        "settings": settings,
        "rows": summary.rows,
        "rowsWithoutLabel": summary.rows_without_label,
        "columns": {feature.name: feature.dtype for feature in tree.features},
        "excludedColumns": summary.excluded_columns,
        "nodes": len(tree),
        "leaves": int(tree.is_leaf.sum()),
        "depth": int(tree.depths[-1]),
        "importances": {feature.name: share for feature, share in zip(tree.features, tree.importances.tolist())},
        "pruning": summary.pruning,
        "pruningLoss": summary.pruning_loss,
        "alpha": _finite(fitted.alpha),
        "trainingRisk": _finite(fitted.subtrees.risk[step]),
        "validationRisk": _finite(fitted.subtrees.validation_risk[step]),
        "standardError": _finite(fitted.subtrees.standard_error[step]),
        "loss": {
            "name": loss.name,
            "training": _finite(loss.training[step]),
            "validation": _finite(loss.validation[step]),
            "standardError": _finite(loss.standard_error[step]),
        },
        "test": test,
        "seconds": {phase.name: round(phase.seconds, 3) for phase in summary.phases},
    }


def _finite(number: float | None) -> float | None:
    return float(number) if number is not None and math.isfinite(number) else None

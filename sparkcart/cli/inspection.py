"""The commands that show, evaluate and export a saved model."""

import json

import numpy as np
from pyspark.sql import SparkSession

from sparkcart.cli.destinations import check_apart_from_input, check_apart_from_model, check_free
from sparkcart.cli.needs import WEIGHT_ROLES, NeededColumns
from sparkcart.cli.options import EvaluateOptions, ExportOptions, ShowOptions
from sparkcart.cli.printing import gains_text, rules_text
from sparkcart.cli.progress import announce
from sparkcart.cli.session import session_if_needed, spark_session
from sparkcart.cli.sources import JobInput
from sparkcart.errors import SparkCartError
from sparkcart.ml import persistence
from sparkcart.ml.models import CARTModel
from sparkcart.report.text import summary
from sparkcart.spark import storage
from sparkcart.tree.levels import match_level
from sparkcart.tree.schema import Feature, Kind


def load_model(spark: SparkSession | None, path: str) -> CARTModel:
    model = persistence.load(spark, path)
    if not isinstance(model, CARTModel):
        raise SparkCartError(f"{path} holds an estimator that has not been fitted. Give a model's folder.")
    return model


def show(options: ShowOptions) -> str:
    with session_if_needed("sparkcart show", options.spark_log, options.model) as spark:
        model = load_model(spark, options.model)
    views = {
        "tree": lambda: model.toDebugString,
        "summary": lambda: summary(model.fitted),
        "rules": lambda: rules_text(model.tree),
        "gains": lambda: gains_text(model.gains(), new_rows=False, most=None),
        "pruning": lambda: model.pruningPath().to_string(index=False),
    }
    return views[options.view]()


def evaluate(options: EvaluateOptions) -> str:
    with spark_session("sparkcart evaluate", options.spark_log) as spark:
        source = JobInput(spark, options)
        if options.report is not None:
            check_apart_from_input(spark, options.report, source)
            check_apart_from_model(spark, options.report, options.model)
            check_free(spark, options.report, options.overwrite)
        model = load_model(spark, options.model)
        target, settings = model.tree.target, model.settings
        label = Feature(target.name, Kind.NOMINAL, target.dtype, target.classes)
        roles = settings.model_dump(by_alias=True)
        weights = {roles[role].lower() for role in WEIGHT_ROLES if roles.get(role)}
        announce(f"Reading {options.input}")
        df = source.read(NeededColumns([*model.tree.features, label], inferred=lambda name: name.lower() in weights))
        announce("Evaluating")
        evaluation, gains = model.evaluate(df), model.gains(df)
        if options.report is not None:
            storage.write_text(spark, options.report, model.report(df), options.overwrite)
    if options.as_json:
        return json.dumps({**evaluation, "gains": json.loads(gains.to_json(orient="records"))}, indent=2)
    saved = options.report and f"Report: {options.report}"
    return "\n\n".join(filter(None, [repr(evaluation), gains_text(gains, new_rows=True), saved]))


def export(options: ExportOptions) -> str:
    if options.of_class is not None and (options.to != "sql" or options.gives not in (None, "probability")):
        raise SparkCartError(
            "--class chooses the probability that SQL gives. Use it with --to sql --gives probability."
        )
    with session_if_needed("sparkcart export", options.spark_log, options.model, options.output) as spark:
        if options.output is not None:
            check_apart_from_model(spark, options.output, options.model)
            check_free(spark, options.output, options.overwrite)
        text = _exported(load_model(spark, options.model), options)
        if options.output is None:
            return text
        storage.write_text(spark, options.output, text, options.overwrite)
    return f"Wrote {options.output}."


def _exported(model: CARTModel, options: ExportOptions) -> str:
    if options.to == "dot":  # a drawing marks the nodes that split further
        return model.toDot(depth=options.depth)
    if options.depth is not None:
        model = model.collapse(np.flatnonzero(model.tree.depths == options.depth))
    if options.to != "sql":
        return {"pmml": model.toPMML, "json": model.toJSON, "html": model.report}[options.to]()
    if options.of_class is None:
        return model.toSQL(dialect=options.dialect, output=options.gives or "prediction")
    target = model.tree.target
    position = match_level(options.of_class, target.classes, target.dtype, target.class_names)
    of = options.of_class if position is None else target.classes[position]
    return model.toSQL(dialect=options.dialect, output="probability", of=of)

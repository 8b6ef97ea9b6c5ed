"""The commands that show, evaluate and export a saved model."""

import json

from pyspark.sql import SparkSession

from sparkcart.cli.destinations import check_apart_from_input, check_apart_from_model, check_free
from sparkcart.cli.needs import NeededColumns
from sparkcart.cli.options import EvaluateOptions, ExportOptions, ShowOptions
from sparkcart.cli.printing import gains_text, rules_text
from sparkcart.cli.progress import announce
from sparkcart.cli.session import spark_session
from sparkcart.cli.sources import JobInput
from sparkcart.errors import SparkCartError
from sparkcart.ml import persistence
from sparkcart.ml.models import CARTModel
from sparkcart.report.text import summary
from sparkcart.spark import storage
from sparkcart.tree.schema import Feature, Kind


def load_model(spark: SparkSession, path: str) -> CARTModel:
    model = persistence.load(spark, path)
    if not isinstance(model, CARTModel):
        raise SparkCartError(f"{path} holds an estimator that has not been fitted. Give a model's folder.")
    return model


def show(options: ShowOptions) -> str:
    with spark_session("sparkcart show", options.spark_log) as spark:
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
        weights = {name.lower() for name in (settings.weight_col, settings.frequency_col) if name}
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
    with spark_session("sparkcart export", options.spark_log) as spark:
        if options.output is not None:
            check_apart_from_model(spark, options.output, options.model)
            check_free(spark, options.output, options.overwrite)
        model = load_model(spark, options.model)
        writers = {
            "sql": lambda: model.toSQL(dialect=options.dialect, output=options.gives),
            "pmml": model.toPMML,
            "dot": model.toDot,
            "json": model.toJSON,
            "html": model.report,
        }
        text = writers[options.to]()
        if options.output is None:
            return text
        storage.write_text(spark, options.output, text, options.overwrite)
    return f"Wrote {options.output}."

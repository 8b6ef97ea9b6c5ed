"""`drift` beside `transform`, on the same table and tree. `transform` writes every column that the tree reads."""

from collections.abc import Iterator
from functools import partial

from pyspark.sql import DataFrame

from benchmarks.tables import forest_like, parquet
from benchmarks.timing import Result, ratio, rounds, session
from sparkcart import CARTClassifier
from sparkcart.ml.models import CARTModel

ROWS, TRAINING_ROWS = 5_000_000, 400_000


def run() -> list[Result]:
    return [
        *_compare("doubles", parquet("plain", TRAINING_ROWS), parquet("plain", ROWS)),
        *_compare(
            "integers and text",
            parquet("forest", TRAINING_ROWS, change=forest_like),
            parquet("forest", ROWS, change=forest_like),
        ),
    ]


def _compare(kind: str, training: str, scored: str) -> Iterator[Result]:
    read = session().read.parquet
    grown = CARTClassifier(pruning="none", maxDepth=12).fit(read(training).drop("amount"))
    for leaves in (12, 1_000):
        model = grown.prune(leaves=leaves)
        table = read(scored).select([model.featureNames[column] for column in model.tree.structure.columns()])
        works = {"drift": partial(model.drift, table), "transform": partial(_transform, model, table)}
        rounds(works, 1)
        what = f"drift's time over transform's, {ROWS:,} rows of {kind}, {leaves:,} leaves"
        yield what, ratio(rounds(works), "drift", "transform"), "1.5x or less"


def _transform(model: CARTModel, table: DataFrame) -> None:
    model.transform(table).write.format("noop").mode("append").save()

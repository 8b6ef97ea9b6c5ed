"""How many times faster than MLlib."""

import os
from collections.abc import Iterator

import pyarrow.parquet as pq
from pyspark.ml.classification import DecisionTreeClassifier
from pyspark.ml.evaluation import BinaryClassificationEvaluator
from pyspark.ml.feature import HashingTF, VectorAssembler
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder
from pyspark.sql import DataFrame
from pyspark.sql.functions import expr

from benchmarks.fits import PLAIN, mllib, mllib_pipeline, ours, read
from benchmarks.tables import FOLDER, forest_like, parquet
from benchmarks.timing import Result, is_on_cluster, pairs, ratio, rounds, seconds, session
from sparkcart import CARTClassifier


def _target(cluster: str, local: str) -> str:
    return cluster if is_on_cluster() else local


def _versus(what: str, target: str, path: str, regression: bool = False, count: int = 0, **mllibs: int) -> Result:
    depth = mllibs.get("depth", 10)
    works = {"mllib": lambda: mllib(path, regression, **mllibs), "ours": lambda: ours(path, regression, maxDepth=depth)}
    return what, ratio(rounds(works, count), "mllib", "ours"), target


def large() -> Iterator[Result]:
    yield _versus("20 M x 28, two classes, depth 10, exact", "4x", parquet("plain", 20_000_000))


def binary() -> Iterator[Result]:
    path = parquet("plain", 5_000_000)
    works = {
        "mllib": lambda: mllib(path),
        "exact": lambda: ours(path),
        "binned": lambda: ours(path, maxBins=255),
        "default": lambda: CARTClassifier().fit(read(path)),
    }
    times = rounds(works)
    yield "5 M x 28, two classes, depth 10, exact", ratio(times, "mllib", "exact"), _target("3x", "4x")
    yield "The same, maxBins=255", ratio(times, "mllib", "binned"), _target("4x", "5x")
    yield "All defaults, pruning included, against depth 10", ratio(times, "mllib", "default"), _target("2x", "2.5x")

    with CARTClassifier(**PLAIN).interactive(read(path)) as builder:
        times |= {"list": [], "split": []}
        for node in range(pairs()):
            times["list"].append(seconds(lambda node=node: builder.candidates(node)))
            times["split"].append(seconds(lambda node=node: builder.split(node, f"x{4 * node}", threshold=0)))
    yield "Builder: listing a node's candidates", ratio(times, "mllib", "list"), "10x"
    yield "Builder: splitting a node", ratio(times, "mllib", "split"), "10x"


def regression() -> Iterator[Result]:
    yield _versus("5 M x 28, regression, depth 10", _target("3x", "4x"), parquet("plain", 5_000_000), True)


def deep() -> Iterator[Result]:
    yield _versus("1 M x 28, depth 20", _target("6x", "8x"), parquet("plain", 1_000_000), depth=20)


def wide() -> Iterator[Result]:
    yield _versus("200,000 x 500, depth 10", _target("3x", "4x"), parquet("plain", 200_000, 500))


def covertype() -> Iterator[Result]:
    """COVERTYPE names the real table, with its dummies folded into two text columns. Otherwise its shape is made up."""
    if real := os.environ.get("COVERTYPE"):
        name, path = "Covertype", str(FOLDER.resolve() / "covertype.parquet")
        pq.write_table(pq.read_table(real).rename_columns({"Cover_Type": "label"}), path, row_group_size=100_000)
    else:
        name, path = "Covertype's shape", parquet("forest", 581_012, change=forest_like)
    ours(path)
    yield _versus(
        f"{name}: 7 classes, 40 levels, depth 20", _target("6x", "7x"), path, depth=20, bins=40
    )  # MLlib refuses 32


def sparse() -> Iterator[Result]:
    """Documents of 60 words whose frequencies follow Zipf's law. A few words bear on the label."""
    words = "transform(sequence(1, 60), i -> string(int(pow(20000, pmod(xxhash64(id, i), 100000) / 100000))))"
    label = "double(size(array_intersect(words, array('5', '17', '40', '90'))) + pmod(hash(id), 2) > 1)"
    documents = session().range(0, 20_000, 1, 2).selectExpr("id", f"{words} AS words").withColumn("label", expr(label))
    table = HashingTF(inputCol="words", outputCol="features", numFeatures=2**14).transform(documents)
    works = {
        "mllib": lambda: DecisionTreeClassifier(maxDepth=10, minInstancesPerNode=7).fit(table),
        "ours": lambda: CARTClassifier(**PLAIN).fit(table),
    }
    yield "HashingTF, 2^14 slots, 20,000 rows, depth 10", ratio(rounds(works), "mllib", "ours"), "1x"


def small() -> Iterator[Result]:
    yield _versus("5,000 x 28, depth 10", "3x", parquet("plain", 5000), count=5 * pairs())


def scoring() -> Iterator[Result]:
    training, table = parquet("plain", 400_000), read(parquet("plain", 5_000_000))
    for depth, target in ((5, "3x"), (10, "1.2x")):
        models = {"mllib": mllib(training, depth=depth), "ours": ours(training, maxDepth=depth)}
        for columns in (["prediction"], ["prediction", "probability"]):
            works = {
                name: lambda m=model, c=columns: m.transform(table).select(c).write.format("noop").mode("append").save()
                for name, model in models.items()
            }
            rounds(works, 1)
            yield (
                f"Scoring 5 M rows, depth {depth}: {' and '.join(columns)}",
                ratio(rounds(works), "mllib", "ours"),
                target,
            )


def vector_scoring() -> Iterator[Result]:
    def assembled(rows: int) -> DataFrame:
        table = read(parquet("plain", rows))
        assembler = VectorAssembler(inputCols=table.columns[:-1], outputCol="features")
        return assembler.transform(table).select("features", "label")

    training, table = assembled(400_000), assembled(5_000_000)
    estimators = {"mllib": DecisionTreeClassifier(maxDepth=10, minInstancesPerNode=7), "ours": CARTClassifier(**PLAIN)}
    models = {name: estimator.fit(training) for name, estimator in estimators.items()}
    works = {
        name: lambda m=model: m.transform(table).select("prediction").write.format("noop").mode("append").save()
        for name, model in models.items()
    }
    rounds(works, 1)
    yield "Scoring a vector column, 5 M rows, depth 10", ratio(rounds(works), "mllib", "ours"), "1x"


def grid() -> Iterator[Result]:
    table = read(parquet("plain", 1_000_000))

    def search(estimator: object, tree: object) -> object:
        depths = ParamGridBuilder().addGrid(tree.maxDepth, list(range(1, 13))).build()
        evaluator = BinaryClassificationEvaluator()
        return CrossValidator(estimator=estimator, estimatorParamMaps=depths, evaluator=evaluator, seed=1).fit(table)

    pipeline, cart = mllib_pipeline(table), CARTClassifier(**PLAIN)
    works = {"mllib": lambda: search(pipeline, pipeline.getStages()[-1]), "ours": lambda: search(cart, cart)}
    yield "CrossValidator over 12 depths, 1 M x 28 (one pair)", ratio(rounds(works, 1), "mllib", "ours"), "8x"

"""Guards what a job writes to. Paths are compared by where they lead, not by how they are spelt."""

import re
from collections.abc import Callable
from fnmatch import fnmatchcase

from pyspark.sql import SparkSession

from sparkcart.cli.input_changes import DRIFT_FILE
from sparkcart.cli.sources import JobInput
from sparkcart.errors import SparkCartError
from sparkcart.ml.persistence import OWN_FOLDERS
from sparkcart.spark import storage
from sparkcart.spark.cluster import is_connect
from sparkcart.spark.hadoop import HadoopFiles

_WRITTEN_BY_SPARK = re.compile(r"\.?(part-\d+-|_SUCCESS|_started_|_committed_)|_temporary$|\.DS_Store$")


def check_free(spark: SparkSession | None, path: str, overwrite: bool) -> bool:
    """Whether something is there to be replaced."""
    taken = storage.is_taken(spark, path)
    if taken and not overwrite:
        raise SparkCartError(f"{path} already exists. Choose another path, or pass --overwrite to replace it.")
    return taken


def check_apart_from_input(spark: SparkSession, path: str, source: JobInput) -> None:
    """Refuses a path that holds any of the input, or that a later reading of the input would take in."""
    output, files, root = _steps(spark, path), source.uris(), source.root()
    # Both a file and its folder count, since the file may be a link to somewhere else.
    places = {*files, *(file.rpartition("/")[0] for file in files)}
    holds_input = any(_steps(spark, place)[: len(output)] == output for place in places)
    pattern = _steps(spark, root) if root else []
    is_inside = 0 < len(pattern) <= len(output) and all(map(_matches, output, pattern))
    if holds_input or is_inside:
        raise SparkCartError(f"{path} overlaps the input, {source.name}. Write to a folder of its own.")


def check_apart_from_model(spark: SparkSession | None, path: str, model: str) -> None:
    """Other files may lie beside a model, but not in its own subfolders, and nothing may replace it."""
    output = _steps(spark, path)
    for name in OWN_FOLDERS:
        if all(ours == theirs for ours, theirs in zip(output, _steps(spark, f"{model}/{name}"))):
            raise SparkCartError(f"{path} overlaps the model, {model}. Write to a folder of its own.")


def _steps(spark: SparkSession | None, path: str) -> list[str]:
    """The host and the folders on the way to a path. The scheme and port are left out, as one place has several."""
    if not path.strip("/ "):
        raise SparkCartError(f"{path!r} is no place to write to. Give a path.")
    location = storage.real_location(spark, path)
    return re.sub(r"^\w+:(?://([^/]*?)(?::\d+)?(?=/|$))?", r"\1", location).split("/")


def _matches(name: str, glob: str) -> bool:
    return name == glob or fnmatchcase(name, glob)


def check_holds_scores(spark: SparkSession, path: str) -> None:
    """--overwrite deletes a whole folder, so a mistyped path must not take anything but Spark's part files."""
    if is_connect(spark):
        raise SparkCartError(
            f"{path} already exists, and Spark Connect cannot rename files, so a failure while replacing it would "
            "lose both the old scores and the new. Write to a new folder."
        )
    for name in HadoopFiles(spark).names(path):
        if name != DRIFT_FILE and not _WRITTEN_BY_SPARK.match(name):
            raise SparkCartError(
                f"{path} holds {name!r}, which the score job did not write, so it is not replaced. "
                "Choose a folder of its own for the scores."
            )


def write_scores(spark: SparkSession, path: str, write: Callable[[str], None], overwrite: bool) -> None:
    """Has `write` fill a folder, which replaces earlier scores only once it is whole."""
    if is_connect(spark):
        write(path)
        return
    with HadoopFiles(spark).replacing(path) as draft:
        write(draft)
        if check_free(spark, path, overwrite):  # something else may have got there meanwhile
            check_holds_scores(spark, path)

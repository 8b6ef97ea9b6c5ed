"""Guards what a job writes to, and replaces earlier scores only once the new ones are whole."""

import os
import re
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from py4j.protocol import Py4JError
from pyspark.sql import SparkSession

from sparkcart.cli.files import find_files
from sparkcart.errors import SparkCartError
from sparkcart.spark import storage
from sparkcart.spark.cluster import is_connect


def check_free(spark: SparkSession, path: str, overwrite: bool) -> bool:
    """Whether something is there to be replaced."""
    if not path.strip("/ "):
        raise SparkCartError(f"{path!r} is no place to write to. Give a path.")
    taken = storage.is_taken(spark, path)
    if taken and not overwrite:
        raise SparkCartError(f"{path} already exists. Choose another path, or pass --overwrite to replace it.")
    return taken


def check_apart(spark: SparkSession, path: str, inputs: Iterable[str], input_path: str) -> None:
    """Refuses a folder that holds the input, or that a later reading of the input would take in."""
    there = find_files(spark, path) if path and storage.is_taken(spark, path) else None
    holds_input = there is not None and not set(there.found).isdisjoint(inputs)
    if holds_input or _place(path).startswith(_place(input_path)):
        raise SparkCartError(f"{path} overlaps the input, {input_path}. Write to a folder of its own.")


def _place(path: str) -> str:
    local = re.sub("^file:/*", "/", path)
    return (path if "://" in local else os.path.realpath(local)).rstrip("/") + "/"


def check_holds_scores(spark: SparkSession, path: str) -> None:
    """--overwrite deletes a whole folder, so a mistyped path must not take anything but Spark's part files."""
    if is_connect(spark):
        raise SparkCartError(
            f"{path} already exists, and Spark Connect cannot rename files, so a failure while replacing it would "
            "lose both the old scores and the new. Write to a new folder."
        )
    system, place = _locate(spark, path)
    for status in system.listStatus(place):
        name = status.getPath().getName()
        if not re.match(r"\.?(part-\d|_SUCCESS|_started_|_committed_)|_temporary$|\.DS_Store$", name):
            raise SparkCartError(
                f"{path} holds {name!r}, which the score job did not write, so it is not replaced. "
                "Choose a folder of its own for the scores."
            )


def write_whole(spark: SparkSession, path: str, write: Callable[[str], None], overwrite: bool) -> None:
    """Has `write` fill a draft beside `path`, then renames it. Readers pass over names that start with `_`."""
    if is_connect(spark):
        write(path)
        return
    system, place = _locate(spark, path)
    stem = f"{place.getParent().toString()}/_{place.getName().replace('=', '-')}"
    mark = uuid.uuid4().hex[:8]
    draft, earlier = (_locate(spark, f"{stem}.{role}-{mark}")[1] for role in ("draft", "earlier"))
    try:
        write(draft.toString())
        check_free(spark, path, overwrite)  # another job may have got there meanwhile
        try:
            if (system.exists(place) and not system.rename(place, earlier)) or not system.rename(draft, place):
                raise SparkCartError(f"Could not write {path}: renaming was refused. Check its permissions.")
        except BaseException:
            if system.exists(earlier) and not system.exists(place):
                system.rename(earlier, place)
            raise
        system.delete(earlier, True)
    finally:
        with suppress(Py4JError):
            system.delete(draft, True)


def _locate(spark: Any, path: str) -> tuple[Any, Any]:
    place = spark._jvm.org.apache.hadoop.fs.Path(path)
    system = place.getFileSystem(spark._jsparkSession.sessionState().newHadoopConf())
    return system, system.makeQualified(place)

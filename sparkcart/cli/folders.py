"""Refuses files that Spark would read together with rows missing, rows that were deleted, or columns left empty."""

import re
from contextlib import suppress
from urllib.parse import unquote

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from sparkcart.cli.files import InputFiles, extension
from sparkcart.cli.input_changes import DRIFT_FILE
from sparkcart.cli.needs import NeededColumns
from sparkcart.errors import SparkCartError
from sparkcart.spark import storage
from sparkcart.spark.cluster import is_connect
from sparkcart.spark.columns import quoted
from sparkcart.spark.hadoop import HadoopFiles

_WRITERS_OWN = re.compile(r"_(temporary|spark_metadata|delta_log|.*\.(draft|earlier)-\w+)|.*=.*")


def check_none_passed_over(files: InputFiles) -> None:
    """Spark reads no file or folder whose name starts with `_`. Under Connect there is no way to see them."""
    if is_connect(files.spark):
        return
    hadoop = HadoopFiles(files.spark)
    patterns = [files.path.rstrip("/")]
    depth = max(file.count("/") for file in files.uris) - _as_listed(hadoop.qualified(patterns[0])).count("/")
    patterns += [f"{patterns[0]}{'/*' * level}/_*" for level in range(depth)]
    extensions = {extension(file) for file in files.uris} - {""}
    for path in (path for pattern in patterns for path in hadoop.glob(pattern)):
        name = path.rpartition("/")[2]
        if name.startswith("_") and name != DRIFT_FILE and not _WRITERS_OWN.fullmatch(name):
            for inner in hadoop.names(path):
                is_data = extension(inner) in extensions and not inner.startswith(".")
                if is_data and not any(file.startswith(f"{_as_listed(path)}/") for file in files.uris):
                    raise SparkCartError(
                        f"Spark would pass over {path}, because its name starts with '_'. "
                        "Rename it if it holds rows of the table, and otherwise move it away."
                    )


def _as_listed(uri: str) -> str:
    return re.sub("^file:/+", "file:///", uri)


def check_outside_tables(files: InputFiles) -> None:
    """A Delta, Hudi or Iceberg table keeps the files of deleted rows, and only its log tells which those are."""
    folders = set()
    for folder in {file.rpartition("/")[0] for file in files.uris}:
        parts = storage.real_location(files.spark, folder).split("/")
        top = 3 if "://" in folder and not folder.startswith("file:") else 2
        folders |= {"/".join(parts[:end]) for end in range(top, len(parts) + 1) if "=" not in parts[end - 1]}
    for folder in sorted(folders):
        if kind := table_format(files.spark, folder):
            raise SparkCartError(
                f"{files.path} has files of the {kind} table at {folder}. Read as plain files, they would give back "
                "rows that were deleted. Give the table itself as --input, and choose rows with --filter."
            )


def table_format(spark: SparkSession, folder: str) -> str | None:
    with suppress(SparkCartError):  # the folders above an input need not be readable
        if storage.is_taken(spark, f"{folder}/_delta_log"):
            return "Delta"
        if storage.is_taken(spark, f"{folder}/.hoodie"):
            return "Hudi"
        if any(name.endswith(".metadata.json") for name in storage.entries(spark, f"{folder}/metadata")):
            return "Iceberg"
    return None


def check_same_columns(df: DataFrame, files: InputFiles, needed: NeededColumns, file_format: str) -> None:
    """A column that one file lacks, as after a renaming, would be null in all of that file's rows."""
    names = [name for name in df.columns if name not in {field.name for field in files.partitions}]
    if file_format != "json":
        names = [name for name in names if name in needed]
    if len(files.uris) == 1 or not names:
        return
    counts = df.groupBy(F.input_file_name()).agg(*(F.count(F.col(quoted(name))) for name in names)).collect()
    filled = {unquote(row[0]): {name for name, count in zip(names, row[1:]) if count} for row in counts}
    for file in sorted(filled):
        empty = [name for name in names if name not in filled[file] and name in needed]
        if not empty:
            continue
        if file_format == "json":
            absent = [name for name in empty if _is_renamed(name, filled[file], list(filled.values()))]
        else:
            own = files.spark.read.format(file_format).load(storage.literal_path(file)).columns
            absent = [name for name in empty if name.lower() not in map(str.lower, own)]
        if absent:
            raise SparkCartError(
                f"{file} has no column {absent[0]!r}, which other files of the input have. Give the files the same "
                "columns, or read them apart."
            )


def _is_renamed(key: str, own_keys: set[str], keys_by_file: list[set[str]]) -> bool:
    """JSON may leave out a key whose value is null. It was renamed if another key stands wherever it does not."""
    lacks_key = [key not in keys for keys in keys_by_file]
    return not all(lacks_key) and any([other in keys for keys in keys_by_file] == lacks_key for other in own_keys)

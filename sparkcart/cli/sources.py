"""Reads a job's input: files of any format, or a catalog table."""

import re
from dataclasses import replace
from typing import get_args

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from sparkcart.cli.csv.columns import Wanted, typed_json
from sparkcart.cli.csv.reader import read_csv
from sparkcart.cli.failures import first_line
from sparkcart.cli.files import Files, find_files
from sparkcart.cli.options import Format, ReadOptions
from sparkcart.errors import SparkCartError
from sparkcart.spark import storage

_EXTENSIONS = {
    **dict.fromkeys(["csv", "tsv", "tab", "psv", "txt"], "csv"),
    **dict.fromkeys(["json", "jsonl", "ndjson"], "json"),
    **dict.fromkeys(["parquet", "pq"], "parquet"),
    "orc": "orc",
}
_COMPRESSIONS = r"\.(gz|bz2|deflate|lz4|snappy|zst)$"


class Source:
    """An input that has been found, but not yet read."""

    def __init__(self, spark: SparkSession, options: ReadOptions) -> None:
        self._spark, self._options = spark, options
        name = options.input
        if not name.strip():
            raise SparkCartError("--input is empty. Give a file, a folder or a table.")
        self._files = None if options.format == "table" else find_files(spark, name)
        if self._files is not None:
            if not self._files.found:
                raise SparkCartError(
                    f"{name} is empty, or holds only names that start with '_' or '.', which Spark passes over."
                )
            self.format = options.format or _format_of(self._files, name)
        elif options.format == "table" or (not options.format and _is_table(spark, name)):
            self.format = "table"
        else:
            raise SparkCartError(f"There is no file, folder or table at {name}. Check the path given as --input.")

    @property
    def files(self) -> list[str]:
        """Where the rows are kept."""
        return self._files.found if self._files else self._spark.table(self._options.input).inputFiles()

    def read(self, wanted: Wanted, *conditions: str | None) -> DataFrame:
        """The filtered rows. A column that the filter or one of `conditions` names is typed, to compare by value."""
        options, files = self._options, self._files
        sql = " ".join(filter(None, [options.filter, *conditions]))
        needed = replace(wanted, inferred=lambda name: wanted.inferred(name) or _mentions(sql, name))
        if files is None:
            df = self._spark.table(options.input)
        elif self.format == "csv":
            df = read_csv(files, needed, options)
        elif self.format == "json":
            lines = files.reader().json(files.path, mode="FAILFAST", encoding=options.encoding)
            df = typed_json(lines, needed, options)
        elif self.format == "delta":
            df = self._spark.read.format("delta").load(options.input)
        else:
            df = files.reader().format(self.format).load(files.path)
        if self.format not in ("csv", "json") and (options.types or options.na):
            raise SparkCartError(f"--type and --na apply to CSV and JSON, but {options.input} is {self.format}.")
        return df if options.filter is None else marked(df, options.filter, "--filter").where(MARK).drop(MARK)


MARK = "_sparkcart_meets_condition"


def marked(df: DataFrame, condition: str, flag: str) -> DataFrame:
    """Adds MARK, which is true where the condition is, and otherwise false."""
    try:
        dtype = df.select(F.expr(condition)).dtypes[0][1]
    except AnalysisException as error:
        raise SparkCartError(f"{flag} {condition!r} is not a Spark SQL condition here: {first_line(error)}") from None
    if dtype != "boolean":
        raise SparkCartError(f"{flag} {condition!r} gives a {dtype}, but must be true or false, as 'year >= 2020' is.")
    return df.withColumn(MARK, F.coalesce(F.expr(condition), F.lit(False)))


def _mentions(sql: str, name: str) -> bool:
    return bool(sql and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", sql, re.IGNORECASE))


def _is_table(spark: SparkSession, name: str) -> bool:
    is_name = re.fullmatch(r"(\w+|`[^`]+`)(\.(\w+|`[^`]+`)){0,2}", name) and not _format_named(name)
    return bool(is_name) and spark.catalog.tableExists(name)


def _format_named(file: str) -> str | None:
    _, dot, extension = re.sub(_COMPRESSIONS, "", file.lower().rstrip("/")).rpartition(".")
    return _EXTENSIONS.get(extension) if dot else None


def _format_of(files: Files, name: str) -> str:
    formats = {_format_named(file) or _format_named(name): file for file in files.found}
    if None in formats:
        raise SparkCartError(
            f"The name of {formats[None]} does not tell its format. Pass --format with one of "
            f"{', '.join(get_args(Format))}. Unpack a zip file, and save a workbook as CSV."
        )
    if len(formats) > 1:
        raise SparkCartError(
            f"{name} holds files of several formats, such as {' and '.join(formats.values())}. "
            "Choose among them with a glob, such as 'folder/*.csv'."
        )
    # Read as plain Parquet, a Delta table would give back every row that was ever deleted from it.
    if "parquet" in formats and files.path == name and storage.is_taken(files.spark, f"{name}/_delta_log"):
        return "delta"
    return str(next(iter(formats)))

"""Reads a job's input: files of any format, or a catalog table."""

import re
from dataclasses import replace
from typing import get_args
from urllib.parse import unquote

from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame, DataFrameReader, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StringType, StructType

from sparkcart.cli.csv.columns import ColumnTyper
from sparkcart.cli.csv.reader import read_csv
from sparkcart.cli.failures import first_line
from sparkcart.cli.files import InputFiles, extension, find_files
from sparkcart.cli.folders import check_none_passed_over, check_outside_tables, check_same_columns, table_format
from sparkcart.cli.needs import CODES, NeededColumns
from sparkcart.cli.options import Format, ReadOptions
from sparkcart.cli.partitions import with_partitions
from sparkcart.errors import SparkCartError

MARK = "_sparkcart_meets_condition"

_FORMATS = {
    **dict.fromkeys(["csv", "tsv", "tab", "psv", "txt"], "csv"),
    **dict.fromkeys(["json", "jsonl", "ndjson"], "json"),
    **dict.fromkeys(["parquet", "pq"], "parquet"),
    "orc": "orc",
}


class JobInput:
    """An input that has been located, but not yet read."""

    def __init__(self, spark: SparkSession, options: ReadOptions) -> None:
        self._spark, self._options = spark, options
        self.name = name = options.input
        if not name.strip():
            raise SparkCartError("--input is empty. Give a file, a folder or a table.")
        self._files = None if options.format == "table" else find_files(spark, name)
        if self._files is not None:
            if not self._files.uris:
                raise SparkCartError(
                    f"{name} is empty, or holds only names that start with '_' or '.', which Spark passes over."
                )
            self.format = options.format or _format_of(self._files, name)
        elif options.format == "table" or (not options.format and _is_table(spark, name)):
            self.format = "table"
        else:
            raise SparkCartError(f"There is no file, folder or table at {name}. Check the path given as --input.")

    def uris(self) -> list[str]:
        """The files that hold the rows."""
        return self._files.uris if self._files else list(map(unquote, self._spark.table(self.name).inputFiles()))

    def root(self) -> str | None:
        """The path or glob under which a new file would become part of the input. A view has none."""
        if self._files:
            return self.name
        rows = self._spark.sql("DESCRIBE TABLE EXTENDED IDENTIFIER(:name)", {"name": self.name}).collect()
        return next((row[1] for row in rows if row[0] == "Location" and "/" in row[1]), None)

    def read(self, needed: NeededColumns, *conditions: str | None) -> DataFrame:
        """The filtered rows. A column that the filter or one of `conditions` names is typed, to compare by value."""
        options = self._options
        if self.format not in ("csv", "json") and (options.types or options.na):
            raise SparkCartError(f"--type and --na apply to CSV and JSON, but {self.name} is {self.format}.")
        sql = " ".join(filter(None, [options.filter, *conditions]))
        with_conditions = replace(needed, inferred=lambda name: needed.inferred(name) or _mentions(sql, name))
        if self._files is None:
            df = self._spark.table(self.name)
        elif self.format == "delta":
            df = self._spark.read.format("delta").load(self.name)
        else:
            df = self._read_files(with_partitions(self._files, needed, options), with_conditions)
        return df if options.filter is None else marked(df, options.filter, "--filter").where(MARK).drop(MARK)

    def _read_files(self, files: InputFiles, needed: NeededColumns) -> DataFrame:
        options = self._options
        check_none_passed_over(files)
        if self.format == "csv":
            df = read_csv(files, needed, options)
        elif self.format == "json":
            files.read_head(files.uris[0], options.encoding or "utf-8")  # which refuses what is not text
            reader = files.reader().format("json").option("mode", "FAILFAST")
            df = _load(files, reader.option("encoding", options.encoding) if options.encoding else reader)
            check_same_columns(df, files, needed, "json")
            df = _typed_json(df, needed.never_inferring([field.name for field in files.partitions]), options)
        else:
            check_outside_tables(files)
            df = _load(files, files.reader().format(self.format).option("mergeSchema", True))
            check_same_columns(_unless_ruled_out(df, options.filter), files, needed, self.format)
        for field in files.partitions:
            if needed.label and isinstance(df.schema[field.name].dataType, StringType):
                df = df.withMetadata(field.name, {CODES: True})
        return df


def marked(df: DataFrame, condition: str, flag: str) -> DataFrame:
    """Adds MARK, which is true where the condition is, and otherwise false."""
    return df.withColumn(MARK, F.coalesce(_condition(df, condition, flag), F.lit(False)))


def _unless_ruled_out(df: DataFrame, condition: str | None) -> DataFrame:
    """Keeps the rows for which the condition is null too, as a column that their file lacks may make it."""
    return df if condition is None else df.where(F.coalesce(_condition(df, condition, "--filter"), F.lit(True)))


def _condition(df: DataFrame, condition: str, flag: str) -> Column:
    try:
        dtype = df.select(F.expr(condition)).dtypes[0][1]
    except AnalysisException as error:
        raise SparkCartError(f"{flag} {condition!r} is not a Spark SQL condition here: {first_line(error)}") from None
    if dtype != "boolean":
        raise SparkCartError(f"{flag} {condition!r} gives a {dtype}, but must be true or false, as 'year >= 2020' is.")
    return F.expr(condition)


def _load(files: InputFiles, reader: DataFrameReader) -> DataFrame:
    """With the files' own schema, but our types for the columns that folders give."""
    partitions = {field.name: field for field in files.partitions}
    fields = [partitions.get(field.name, field) for field in reader.load(files.path).schema]
    return reader.schema(StructType(fields)).load(files.path)


def _typed_json(df: DataFrame, needed: NeededColumns, options: ReadOptions) -> DataFrame:
    """JSON has no dates, and one "NA" makes Spark read a column of numbers as text, so text is typed as in CSV."""
    names = df.columns
    already_typed = [name for name, dtype in df.dtypes if dtype != "string"]
    typer = ColumnTyper(names, needed.never_inferring(already_typed), options)
    if not typer.typed:
        return df
    df = df.toDF(*(f"cell{position}" for position in range(len(names))))
    cells = {
        name: df[position].cast("string") if name in typer.typed else df[position]
        for position, name in enumerate(names)
    }
    typer.take_profile(df, F.lit("row"), [cells[name] for name in typer.typed])
    return typer.convert(df.select(*cells.values()), "point")


def _mentions(sql: str, name: str) -> bool:
    return bool(sql and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", sql, re.IGNORECASE))


def _is_table(spark: SparkSession, name: str) -> bool:
    is_name = re.fullmatch(r"(\w+|`[^`]+`)(\.(\w+|`[^`]+`)){0,2}", name) and extension(name) not in _FORMATS
    return bool(is_name) and spark.catalog.tableExists(name)


def _format_of(files: InputFiles, name: str) -> str:
    if table_format(files.spark, name) == "Delta":
        return "delta"
    formats = {_FORMATS.get(extension(file)) or _FORMATS.get(extension(name)): file for file in files.uris}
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
    return str(next(iter(formats)))

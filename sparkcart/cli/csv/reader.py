"""Reads CSV files through Spark, and accounts for every row.

After a look at the first file's head, one quick scan finds whether any cell spans lines, since only a file without
such cells can be split among tasks. A second pass takes the census of all rows. The table that comes back is lazy.
"""

import codecs
import logging
import re
from dataclasses import replace
from urllib.parse import unquote

from pyspark.sql import Column, DataFrame, DataFrameReader, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StringType, StructField, StructType

from sparkcart.cli.csv.census import Tally
from sparkcart.cli.csv.columns import Typing, Wanted
from sparkcart.cli.csv.conversion import trimmed
from sparkcart.cli.csv.layout import Layout, find_layout, unnamed
from sparkcart.cli.files import Files, literal
from sparkcart.cli.options import ReadOptions
from sparkcart.errors import SparkCartError
from sparkcart.limits import MAX_COLUMNS
from sparkcart.spark.columns import quoted

log = logging.getLogger("sparkcart")

_HEAD_LINES = 500
_HEAD_LINE_BYTES = 4 << 20
_RAGGED = "_ragged_row"
_ROW = "row in "


def read_csv(files: Files, wanted: Wanted, options: ReadOptions) -> DataFrame:
    encoding = options.encoding or "utf-8"
    heads = (_head(files.spark, file, encoding) for file in files.found)
    layout = find_layout(next(filter(str.strip, heads), ""), options)
    width = len(layout.header)
    schema = StructType([StructField(name, StringType()) for name in [*map(unnamed, range(width)), _RAGGED]])
    raw = _reader(files, layout, encoding).csv(files.path, schema)
    cells = [F.col(unnamed(position)) for position in range(width)]
    partitions = raw.columns[width + 1 :]

    filled = _filled(cells)
    is_header, is_title = _is_one_of([layout.header], cells, layout), _is_one_of(layout.titles, cells, layout)
    is_row = filled & ~is_header & ~is_title
    note = (
        F.when(~filled & ~F.coalesce(F.col(_RAGGED), F.lit("")).rlike(r"[\p{L}\d]"), "empty")
        .when(is_header, F.concat(F.lit("header in "), F.input_file_name()))
        .when(is_title, "title")
        .when(F.col(_RAGGED).isNotNull(), F.concat(F.lit("ragged\n"), F.substring(_RAGGED, 1, 200)))
        .when(trimmed(cells[0]).rlike("(?i)^(grand )?totals?:?$"), F.concat(F.lit("total\n"), cells[0]))
        .otherwise(F.concat(F.lit(_ROW), F.input_file_name()))
    )
    nameless = [name for name, given in zip(layout.names, layout.header) if not given]
    as_is = {*nameless, *partitions}
    wanted_here = replace(wanted, inferred=lambda name: name not in as_is and wanted.inferred(name))
    typing = Typing([*layout.names, *partitions], wanted_here, options)
    by_name = dict(zip(typing.names, [*cells, *(F.col(quoted(name)) for name in partitions)]))
    by_name.update({name: by_name[name].cast("string") for name in partitions if name in typing.typed})
    rows = raw.withColumn("_is_row", is_row)
    notes, tallies = typing.census(rows, note, [F.when(F.col("_is_row"), by_name[name]) for name in typing.typed])
    _account(notes, layout, options)
    usual_decimal = "point" if layout.delimiter == "," else None
    table = typing.apply(raw.where(is_row).select(*by_name.values()), tallies, usual_decimal)
    # A column with no name is usually a row number, which gives the label away in a sorted file.
    if wanted.label and (unused := [name for name in nameless if name not in typing.typed]):
        log.info(f"Left out the columns with no name: {', '.join(unused)}. To use one, give its --type.")
        return table.drop(*unused)
    return table


def _head(spark: SparkSession, file: str, encoding: str) -> str:
    lines = spark.read.text(literal(file), lineSep="\n").limit(_HEAD_LINES)
    found = lines.select(F.substring(F.col("value").cast("binary"), 1, _HEAD_LINE_BYTES)).collect()
    head = b"\n".join(row[0] for row in found)
    try:
        return codecs.getincrementaldecoder(encoding)().decode(head)
    except LookupError:
        raise SparkCartError(f"--encoding is {encoding!r}, but must be a name such as windows-1252.") from None
    except UnicodeError as error:
        raise SparkCartError(
            f"{file} is not {encoding} text ({error}). "
            "Save it as UTF-8, or give its --encoding, such as windows-1252, gbk or utf-16."
        ) from None


def _reader(files: Files, layout: Layout, encoding: str) -> DataFrameReader:
    if encoding != "utf-8":
        files.spark.conf.set("spark.sql.legacy.javaCharsets", "true")  # Spark 4 otherwise allows only seven
    multiline = "\n".encode(encoding) != b"\n" or _spans_lines(files, layout)  # UTF-16 cannot be cut at bytes
    return files.reader().options(
        sep=layout.delimiter,
        quote=layout.quote,
        escape=layout.escape,
        encoding=encoding,
        multiLine=multiline,
        # Two stray quotes would otherwise make one cell of all the rows between them.
        unescapedQuoteHandling="RAISE_ERROR" if multiline else "STOP_AT_DELIMITER",
        ignoreLeadingWhiteSpace=layout.padded,
        maxColumns=2 * MAX_COLUMNS,
        columnNameOfCorruptRecord=_RAGGED,
    )


def _spans_lines(files: Files, layout: Layout) -> bool:
    if not layout.quote:
        return False
    quote, delimiter = re.escape(layout.quote), re.escape(layout.delimiter)
    line = F.col("value")
    if layout.escape != layout.quote:
        line = F.regexp_replace(line, re.escape(layout.escape) + ".", "")
    odd = (F.octet_length(line) - F.octet_length(F.replace(line, F.lit(layout.quote)))) % 2 == 1
    opening = f"(?:^|(?<={delimiter})) *{quote}"
    opens = F.regexp_replace(line, f"{opening}(?:[^{quote}]++|{quote}{quote})*+{quote}", "x").rlike(opening)
    lines = files.reader().text(files.path).where(odd)
    ((count, example),) = lines.agg(F.count("*"), F.max(F.when(opens, F.substring("value", 1, 200)))).collect()
    if example is not None and count % 2:
        raise SparkCartError(
            f"{files.path} has a quote that is never closed, which would swallow the rows below it. See the line "
            f"{example!r}. Close the quote, or pass --quote none if quotes are ordinary characters in this file."
        )
    return example is not None


def _filled(cells: list[Column]) -> Column:
    first, joined = (F.coalesce(trimmed(text), F.lit("")) != "" for text in (cells[0], F.concat_ws("", *cells)))
    return first | joined


def _is_one_of(rows: list[list[str]], cells: list[Column], layout: Layout) -> Column:
    """Spark cannot skip a file's first lines, so they are known by their content."""
    if not rows:
        return F.lit(False)
    # Where cells span lines, Spark leaves a byte-order mark in the first one, and with it that cell's quotes.
    texts = [F.coalesce(F.btrim(trimmed(cell), F.lit(layout.quote)), F.lit("")) for cell in cells]
    padded = [[cell.strip(layout.quote) for cell in row + [""] * len(cells)][: len(cells)] for row in rows]
    starts_alike = texts[0].isin([row[0] for row in padded])
    return starts_alike & F.concat_ws("\t", *texts).isin(["\t".join(row) for row in padded])


def _account(notes: Tally, layout: Layout, options: ReadOptions) -> None:
    """Refuses rows and files that do not fit the header, and logs what is left out."""
    headed = {
        form.removeprefix("header in "): count for form, count in notes.cells.items() if form.startswith("header")
    }
    if ragged := notes.count(["ragged"]):
        raise SparkCartError(
            f"{options.input} has {ragged:,} {'row' if ragged == 1 else 'rows'} without the header's "
            f"{len(layout.header)} cells, such as {notes.examples['ragged'][0]!r}. The header was read as "
            f"{layout.names[:4]}, with {layout.delimiter!r} between cells. Quote any cell that holds that character, "
            "and delete notes below the table; or pass the right --delimiter, --escape or --header-row."
        )
    for form in notes.cells:
        if form.startswith(_ROW) and (file := form.removeprefix(_ROW)) not in headed:
            raise SparkCartError(
                f"{unquote(file)} lacks the header {layout.names}. "
                "Files that are read together need the same columns in the same order."
            )
    if notes.count(["title"]) != len(layout.titles) * sum(headed.values()):
        raise SparkCartError(
            f"The rows above the header, such as {layout.titles[0]}, are not the same in every file of "
            f"{options.input}, or recur below it. Delete them."
        )
    if layout.titles:
        log.warning(f"Skipped above the header: {'; '.join(repr(' '.join(row).strip()) for row in layout.titles)}.")
    if repeats := sum(headed.values()) - len(headed):
        log.warning(f"Skipped repeats of the header: {repeats:,}.")
    if empty := notes.count(["empty"]):
        log.info(f"Skipped rows of empty cells: {empty:,}.")
    if 0 < notes.count(["total"]) <= len(headed) and not options.filter:
        raise SparkCartError(
            f"{options.input} has a row that starts {notes.examples['total'][0]!r}, which looks like a sum of the "
            "others. Delete it, or choose the rows with --filter (--filter true keeps them all)."
        )
    rows = notes.count(form for form in notes.cells if form.startswith((_ROW, "total")))
    log.info(f"Read {rows:,} rows of {len(layout.header):,} columns from {options.input}.")

"""Tells rows of data from titles, headers, totals and faults, so that no line is lost or misread unseen."""

import logging
from urllib.parse import unquote

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from sparkcart.cli.csv.conversion import trimmed
from sparkcart.cli.csv.layout import CsvLayout
from sparkcart.cli.csv.profile import FEW, FormCounts
from sparkcart.cli.files import InputFiles
from sparkcart.cli.options import ReadOptions
from sparkcart.errors import SparkCartError

log = logging.getLogger("sparkcart")

RAGGED = "_ragged_row"  # the column in which Spark puts a row of the wrong width
TOTALS = ["total", "total with gaps"]
_TOTAL = r"(?iu)^(?:(?:.* |sub-?)?totals?(?: général| general| \(.*\))?|sum|summe|gesamt\w*|合计|总计) ?:?$"
_HEADER = "header in "


def classify_rows(cells: list[Column], layout: CsvLayout, checks_quotes: bool) -> tuple[Column, Column]:
    """Whether a row is data; and its kind, with an example on a second line."""
    first = trimmed(F.coalesce(*cells, F.lit("")))  # Spark reads an empty cell as null
    is_filled = (first != "") | (trimmed(F.concat_ws("", *cells)) != "")
    is_header, is_title = _is_one_of([layout.header], cells, layout), _is_one_of(layout.titles, cells, layout)
    has_gaps = F.array_size(F.array_compact(F.array(*cells))) < len(cells)
    kind = (
        F.when(~is_filled & ~F.coalesce(F.col(RAGGED), F.lit("")).rlike(r"[\p{L}\d]"), "empty")
        .when(is_header, F.concat(F.lit(_HEADER), F.input_file_name()))
        .when(is_title, "title")
        .when(F.col(RAGGED).isNotNull(), F.concat(F.lit("ragged\n"), F.substring(RAGGED, 1, 200)))
        .when(first.rlike(_TOTAL), F.concat(F.when(has_gaps, "total with gaps\n").otherwise("total\n"), first))
        .otherwise(_kind_by_line_breaks(cells, layout) if checks_quotes else "row")
    )
    return is_filled & ~is_header & ~is_title, kind


def _kind_by_line_breaks(cells: list[Column], layout: CsvLayout) -> Column:
    """Two stray quotes make one cell of the rows between them. It then has a row's delimiters for each line break."""
    text = F.array_join(F.filter(F.array(*cells), lambda cell: cell.rlike("[\r\n]")), "")
    in_rows = (F.size(F.split(text, "[\r\n]+")) - 1) * (len(cells) - 1)
    in_text = F.length(text) - F.length(F.replace(text, F.lit(layout.delimiter)))
    kind = F.when(in_rows >= FEW, "swallowing\n").otherwise("perhaps swallowing\n")  # few may match by chance
    fits = F.abs(in_text - in_rows) <= in_rows / 50  # some of the swallowed rows may be ragged
    return F.when(text == "", "row").when(fits, F.concat(kind, F.substring(text, 1, 80))).otherwise("row of lines")


def _is_one_of(rows: list[list[str]], cells: list[Column], layout: CsvLayout) -> Column:
    """Spark cannot skip a file's first lines, so they are known by their content."""
    if not rows:
        return F.lit(False)
    # Where cells span lines, Spark leaves a byte-order mark in the first one, and with it that cell's quotes.
    texts = [F.coalesce(F.btrim(trimmed(cell), F.lit(layout.quote)), F.lit("")) for cell in cells]
    padded = [[cell.strip(layout.quote) for cell in row + [""] * len(cells)][: len(cells)] for row in rows]
    starts_alike = texts[0].isin([row[0] for row in padded])
    return starts_alike & F.concat_ws("\t", *texts).isin(["\t".join(row) for row in padded])


def check_rows(kinds: FormCounts, layout: CsvLayout, files: InputFiles, options: ReadOptions) -> None:
    """Refuses rows and files that do not fit the header, and logs what is left out."""
    headers = {unquote(kind.removeprefix(_HEADER)): n for kind, n in kinds.cells.items() if kind.startswith(_HEADER)}
    for file in files.uris:
        if file not in headers and files.read_head(file, options.encoding or "utf-8").strip():
            raise SparkCartError(
                f"{file} lacks the header {layout.names}. "
                "Files that are read together need the same columns in the same order."
            )
    if ragged := kinds.count(["ragged"]):
        raise SparkCartError(
            f"{options.input} has {ragged:,} {'row' if ragged == 1 else 'rows'} without the header's "
            f"{len(layout.header)} cells, such as {kinds.examples['ragged'][0]!r}. The header was read as "
            f"{layout.names[:4]}, with {layout.delimiter!r} between cells. Quote any cell that holds that character, "
            "and delete notes below the table; or pass the right --delimiter, --quote, --escape or --header-row."
        )
    if kinds.count(["swallowing"]) or kinds.count(["perhaps swallowing"]) > kinds.count(["row of lines"]):
        raise SparkCartError(
            f"{options.input} has a quoted cell that seems to hold whole rows, as two stray quotes would make it: "
            f"{kinds.values(['swallowing', 'perhaps swallowing'])[0]!r}. Delete them, or pass --quote none. "
            """If it is one cell, pass --quote '"'."""
        )
    if kinds.count(["title"]) != len(layout.titles) * sum(headers.values()):
        raise SparkCartError(
            f"The rows above the header, such as {layout.titles[0]}, are not the same in every file of "
            f"{options.input}, or recur below it. Delete them."
        )
    if layout.titles:
        log.warning(f"Skipped above the header: {'; '.join(repr(' '.join(row).strip()) for row in layout.titles)}.")
    if repeats := sum(headers.values()) - len(headers):
        log.warning(f"Skipped repeats of the header: {repeats:,}.")
    if empty := kinds.count(["empty"]):
        log.info(f"Skipped rows of empty cells: {empty:,}.")
    rows = kinds.count(["row", "row of lines", "perhaps swallowing", *TOTALS])
    log.info(f"Read {rows:,} rows of {len(layout.header):,} columns from {options.input}.")


def check_totals(kinds: FormCounts, totals: DataFrame, options: ReadOptions) -> None:
    """Refuses rows that look like sums, unless they are one common category or --filter deals with them."""
    words = kinds.values(TOTALS)
    is_category = len(set(words)) == 1 and kinds.count(["total"]) > max(FEW, kinds.count(["total with gaps"]))
    is_data = is_category or options.filter == "true"
    if not is_data and not (options.filter and totals.where(options.filter).isEmpty()):
        raise SparkCartError(
            f"{options.input} has a row that starts {words[0]!r}, which looks like a sum of the others. "
            "Delete such rows, or leave them out with --filter. If they are data, pass --filter true."
        )

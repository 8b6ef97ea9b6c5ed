"""How a CSV file is laid out, judged by its first lines: the dialect, the header and what stands above it."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from sparkcart.cli.csv.forms import PADDING
from sparkcart.cli.options import ReadOptions
from sparkcart.errors import SparkCartError
from sparkcart.limits import MAX_COLUMNS

_SPELT = {"tab": "\t", "\\t": "\t", "none": ""}


@dataclass(frozen=True)
class Layout:
    delimiter: str
    quote: str  # empty when nothing is quoted
    escape: str
    padded: bool  # spaces stand between a delimiter and a quote
    titles: list[list[str]]  # the rows above the header
    header: list[str]  # empty where a column has no name

    @property
    def names(self) -> list[str]:
        return [name or unnamed(position) for position, name in enumerate(self.header)]


def unnamed(position: int) -> str:
    return f"_c{position}"


def find_layout(head: str, options: ReadOptions) -> Layout:
    lines = [line for line in re.split("\r\n|\r|\n", head.removeprefix("\ufeff")) if line.strip(PADDING)]
    if not lines:
        raise SparkCartError(f"{options.input} is empty. A CSV file needs a header and at least one row.")
    text = "\n".join(lines) + "\n"
    delimiter, quote, escape = _dialect(text, options)
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    reader = csv.reader(
        io.StringIO(text),
        delimiter=delimiter,
        quotechar=quote or None,
        quoting=csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE,
        escapechar=None if escape == quote else escape,
        skipinitialspace=True,
    )
    rows = [cells for row in reader if any(cells := [cell.strip(PADDING) for cell in row])]
    position = _header_position(rows) if options.header_row is None else options.header_row - 1
    if position >= len(rows):
        raise SparkCartError(f"{options.input} has no row {position + 1} to take the column names from.")
    header, below = rows[position], rows[position + 1 :]
    if below and all(row[len(header) :] == [""] for row in below[:-1] or below):
        header = [*header, ""]  # every row but the header ends in a delimiter
    _check_names(header, options.input)
    padded = bool(quote) and re.search(f"{re.escape(delimiter)} +{re.escape(quote)}(?!{re.escape(quote)})", text)
    return Layout(delimiter, quote, escape, bool(padded), rows[:position], header)


def _dialect(text: str, options: ReadOptions) -> tuple[str, str, str]:
    given = {"delim": options.delimiter, "quote": options.quote, "escape": options.escape}
    known = {name: _SPELT.get(value, value) for name, value in given.items() if value is not None}
    for name, value in known.items():
        if len(value) != 1 and (name, value) != ("quote", ""):
            raise SparkCartError(f"--delimiter, --quote and --escape each take one character, not {value!r}.")
    with TemporaryDirectory() as folder, duckdb.connect() as connection:
        sample = Path(folder, "head.csv")
        sample.write_text(text, encoding="utf-8", newline="")
        # Rows of another width are titles or faults. They are dealt with later, and must not sway the sniffer.
        query = "SELECT Delimiter, Quote, Escape FROM sniff_csv($path, all_varchar=true, ignore_errors=true, comment=''"
        query += "".join(f", {name}=${name}" for name in known) + ")"
        try:
            (found,) = connection.execute(query, {"path": str(sample), **known}).fetchall()
        except duckdb.Error:
            raise SparkCartError(
                f"{options.input} does not look like CSV: it starts with {text[:80]!r}. "
                "Give its --format, or its --delimiter and --quote."
            ) from None
    delimiter, quote, escape = (value.replace("(empty)", "") for value in found)
    # An apostrophe that opens two cells looks like quoting, and a quote may first appear below the head.
    wraps_cells = quote == "'" and re.search(
        f"(^|{re.escape(delimiter)})'[^'\n]*'({re.escape(delimiter)}|$)", text, re.M
    )
    quote = known.get("quote", "'" if wraps_cells else '"')
    return delimiter, quote, known.get("escape", "\\" if escape == "\\" and quote else quote)


def _header_position(rows: list[list[str]]) -> int:
    """The first row as wide as the table with most of its cells filled. Spreadsheets pad titles with empty cells."""
    widths = Counter(len(row) for row in rows)
    width = max(widths, key=lambda size: (widths[size] * min(size, 2), size))
    fullest = max((sum(map(bool, row)) for row in rows if len(row) == width), default=0)
    least = width - all(not row[-1] for row in rows if len(row) == width)  # only the header may lack a last delimiter
    for position, row in enumerate(rows):
        named = sum(map(bool, row)) + (not row[0])  # an index column has no name
        if len(row) >= least and 2 * named > fullest:
            return position
    return 0


def _check_names(header: list[str], path: str) -> None:
    if len(header) > MAX_COLUMNS:
        raise SparkCartError(f"{path} has {len(header):,} columns, but the limit is {MAX_COLUMNS:,}.")
    for name, count in Counter(name.lower() for name in header if name).items():
        if count > 1:
            raise SparkCartError(
                f"{path} has {count} columns named {name!r}, in the row that starts {header[:4]}. "
                "Rename them. If that row is not the header, give the right one with --header-row."
            )

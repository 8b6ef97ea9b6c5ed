"""How a CSV file is laid out, judged by its first lines: the dialect, the header and what stands above it."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass

from sparkcart.cli.csv.forms import MARKERS, NUMBERS, PADDING, anchored
from sparkcart.cli.options import ReadOptions
from sparkcart.errors import SparkCartError
from sparkcart.limits import MAX_COLUMNS

_NAMED_CHARACTERS = {"tab": "\t", "\\t": "\t", "none": ""}
_NUMBER = re.compile(anchored("|".join(NUMBERS.values())))


@dataclass(frozen=True)
class CsvLayout:
    delimiter: str
    quote: str  # empty when nothing is quoted
    escape: str
    padded: bool  # spaces stand between a delimiter and a quote
    titles: list[list[str]]  # the rows above the header
    header: list[str]  # empty where a column has no name

    @property
    def names(self) -> list[str]:
        return [name or f"_c{position}" for position, name in enumerate(self.header)]


def find_layout(head: str, options: ReadOptions) -> CsvLayout:
    lines = [line for line in re.split("\r\n|\r|\n", head.removeprefix("\ufeff")) if line.strip(PADDING)]
    if not lines:
        raise SparkCartError(f"{options.input} is empty. A CSV file needs a header and at least one row.")
    text = "\n".join(lines) + "\n"
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    quote = _character(options.quote, '"')
    # A backslash escapes a quote only where that quote cannot be the end of a cell.
    has_backslashes = quote == '"' and re.search(r'\\"[^",;|\t\n]|\\""[,;|\t\n]', text)
    escape = _character(options.escape, "\\" if has_backslashes else quote)
    tables = {each: _parse(text, each, quote, escape) for each in _character(options.delimiter, ",;\t|")}
    delimiter = max(tables, key=lambda each: _evenness(tables[each]))
    rows = tables[delimiter]
    position = _header_position(rows) if options.header_row is None else options.header_row - 1
    if position >= len(rows):
        raise SparkCartError(f"{options.input} has no row {position + 1} to take the column names from.")
    header, below = rows[position], rows[position + 1 :]
    if options.quote is None and re.fullmatch("'[^']*'(.'[^']*')*", delimiter.join(header)):
        return find_layout(head, options.model_copy(update={"quote": "'"}))
    if below and all(row[len(header) :] == [""] for row in below[:-1] or below):
        header = [*header, ""]  # every row but the header ends in a delimiter
    _check_names(header, options.input)
    _check_no_units_row(below, options)
    padded = bool(quote) and re.search(f"{re.escape(delimiter)} +{re.escape(quote)}(?!{re.escape(quote)})", text)
    return CsvLayout(delimiter, quote, escape, bool(padded), rows[:position], header)


def _character(given: str | None, default: str) -> str:
    if given is not None and len(given) != 1 and given not in _NAMED_CHARACTERS:
        raise SparkCartError(f"--delimiter, --quote and --escape each take one character, not {given!r}.")
    return default if given is None else _NAMED_CHARACTERS.get(given, given)


def _parse(text: str, delimiter: str, quote: str, escape: str) -> list[list[str]]:
    reader = csv.reader(
        io.StringIO(text),
        delimiter=delimiter,
        quotechar=quote or None,
        quoting=csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE,
        escapechar=None if escape in (quote, "") else escape,
        skipinitialspace=True,
    )
    return [cells for row in reader if any(cells := [cell.strip(PADDING) for cell in row])]


def _usual_width(rows: list[list[str]]) -> int:
    widths = Counter(len(row) for row in rows)
    return max(widths, key=lambda width: (widths[width] * min(width, 2), width), default=0)  # titles have one cell


def _evenness(rows: list[list[str]]) -> tuple[float, int, int]:
    """Highest for the right delimiter, which gives rows of one width from the header down."""
    width = _usual_width(rows)
    fits = [len(row) == width > 1 for row in rows]
    return (sum(fits) / (len(fits) - fits.index(True)) if any(fits) else 0), sum(fits), width


def _header_position(rows: list[list[str]]) -> int:
    """The first row as wide as the table with most of its cells filled. Spreadsheets pad titles with empty cells."""
    width = _usual_width(rows)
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


def _check_no_units_row(rows: list[list[str]], options: ReadOptions) -> None:
    """Refuses a first row that has words, and no number, above the columns of numbers; or that is only dashes."""
    missing = {"", *MARKERS, *map(str.lower, options.na)}
    columns = ([cell for cell in column if cell.lower() not in missing] for column in zip(*rows[1:]))
    first_cells = [top for top, rest in zip(rows[0] if rows else [], columns) if rest and all(map(_NUMBER.match, rest))]
    filled = [cell for cell in first_cells if cell.lower() not in missing]
    is_units = not any(map(_NUMBER.match, filled)) if filled else first_cells and set(rows[0]) <= {"", "-"}
    if is_units and options.header_row is None:
        raise SparkCartError(
            f"The row below the header of {options.input} has {first_cells[:4]} above numbers, so it looks like "
            "units or a second header. Delete it. If it is data, say which row is the header with --header-row."
        )

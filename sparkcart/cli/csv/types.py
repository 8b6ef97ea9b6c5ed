"""Decides how each column is read, from the census of its cells. What cannot be told is refused, never guessed."""

import logging
import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from sparkcart.cli.csv.census import FEW, GARBLED, RESPELT, TRAITS, Tally
from sparkcart.cli.csv.forms import AMOUNTS, DATE_ORDERS, DATES, NUMBERS
from sparkcart.cli.options import ReadOptions
from sparkcart.errors import SparkCartError

log = logging.getLogger("sparkcart")

_WHOLE_TYPES = ("tinyint", "smallint", "int", "bigint")
_TIMED = [f"{form} timed" for form in DATES]
_ZONED = [f"{form} zoned" for form in DATES]
_READS = {
    "number": [*NUMBERS],
    "boolean": ["boolean"],
    "date": [*DATES, *_TIMED, *_ZONED],
    "timestamp": [*DATES, *_TIMED, *_ZONED],
    "amount": [*NUMBERS, *AMOUNTS],
}


@dataclass(frozen=True)
class Reading:
    """How one column's text becomes values of a Spark type."""

    dtype: str
    decimal: str = "point"
    units: bool = False  # some values have a unit, a currency or an accountant's minus
    respelt: bool = False  # some values have marks that Spark's cast does not read
    trim: bool = False
    markers: tuple[str, ...] = ()  # the spellings of a missing value that the column has
    dates: tuple[tuple[str, str], ...] = ()  # each form of date in the column, with the order of its parts


def choose_readings(
    tallies: Mapping[str, Tally], trained: Mapping[str, str], options: ReadOptions, usual_decimal: str | None
) -> dict[str, Reading]:
    """`trained` gives the Spark types that a model saw. `usual_decimal` settles 1.234 where nothing else does."""
    kinds = {name: _kind(name, tally, trained.get(name), options) for name, tally in tallies.items()}
    numeric = [tallies[name] for name, kind in kinds.items() if kind in ("number", "amount")]
    dated = [tallies[name] for name, kind in kinds.items() if kind in ("date", "timestamp")]
    marks = {mark for tally in numeric for mark in _marks(tally)}
    orders = {order for tally in dated for order in _orders(tally)}
    readings = {}
    for name, kind in kinds.items():
        tally, dtype = tallies[name], trained.get(name)
        if kind in ("number", "amount"):
            decimal = _decimal(name, tally, options.decimal, marks, usual_decimal)
            readings[name] = _number_reading(tally, decimal, dtype)
        elif kind in ("date", "timestamp"):
            readings[name] = _date_reading(name, tally, kind, options.date_order, orders, dtype)
        else:
            readings[name] = Reading("boolean" if kind == "boolean" else "string")
    return readings


def check_classes(name: str, tally: Tally) -> None:
    """Rows with no label must not become a class of their own unnoticed."""
    for value in tally.values(["marker"]):
        if value.lower() not in ("none", "-"):
            raise SparkCartError(
                f"The label {name!r} holds {value!r}, which may be a class or a missing value. "
                f"Pass --na={shlex.quote(value)} if it is missing, or {_type_flag(name, 'text')} if it is a class."
            )


def _kind(name: str, tally: Tally, dtype: str | None, options: ReadOptions) -> str:
    if GARBLED in tally.cells and options.encoding is None:
        raise SparkCartError(
            f"Column {name!r} holds {tally.examples[GARBLED][0]!r}, which is not UTF-8 text. Give the file's "
            "--encoding, such as windows-1252, or --encoding utf-8 if it was already garbled when it was saved."
        )
    filled = [form for form in tally.cells if form not in ("marker", *TRAITS)]
    kind = options.types.get(name) or (dtype and _kind_of_type(dtype))
    if not kind:
        return _evident_kind(name, tally, filled)
    if kind != "text" and (odd := [form for form in filled if form not in _READS[kind]]):
        source = "--type gives" if name in options.types else "the model reads"
        raise SparkCartError(
            f"Column {name!r} {_holds(tally, odd)}, but {source} it as a {kind}. {_fix(name, tally, odd)}"
        )
    return kind


def _kind_of_type(dtype: str) -> str:
    if dtype in ("boolean", "date"):
        return dtype
    if dtype.startswith(("string", "char", "varchar")):
        return "text"
    return "timestamp" if dtype.startswith("timestamp") else "number"


def _evident_kind(name: str, tally: Tally, filled: list[str]) -> str:
    if not filled:
        return "text"
    if set(filled) <= {"whole", "code"} and "code" in filled:
        log.warning(
            f"Column {name!r} is read as text, because {tally.examples['code'][0]!r} looks like a code. "
            f"If it holds quantities, pass {_type_flag(name, 'number')}."
        )
        return "text"
    for kind in ("number", "boolean", "date"):
        if set(filled) <= set(_READS[kind]):
            return "timestamp" if kind == "date" and tally.count(_TIMED + _ZONED) else kind
    for kind, plural in (("number", "numbers"), ("date", "dates")):
        _check_text(name, tally, filled, kind, plural)
    return "text"


def _check_text(name: str, tally: Tally, filled: list[str], kind: str, plural: str) -> None:
    """Refuses a column that a few stray cells, or units, would turn into levels. Notes one that only might be."""
    alike = _READS["amount" if kind == "number" else kind]
    odd = [form for form in filled if form not in _READS[kind]]
    share = tally.count(alike) / tally.count(filled)
    many = len(tally.values(alike)) > FEW
    few_others = len(tally.values(form for form in filled if form not in alike)) <= FEW
    if (many and (few_others or share >= 0.9)) or tally.count(_READS[kind]) >= 0.95 * tally.count(filled):
        raise SparkCartError(
            f"Column {name!r} looks like {plural}, but {_holds(tally, odd)}. {_fix(name, tally, odd)} "
            f"To read the column as levels, pass {_type_flag(name, 'text')}."
        )
    if tally.count(_READS[kind]) >= tally.count(filled) / 2 or (
        kind == "number"
        and len(tally.values([*alike, "digits"])) > FEW
        and tally.count([*alike, "digits"]) > tally.count(["word"])
    ):
        log.warning(f"Column {name!r} is read as text, not as {plural}, because it {_holds(tally, odd)}.")


def _holds(tally: Tally, forms: list[str]) -> str:
    cells = tally.count(forms)
    return f"holds {', '.join(map(repr, tally.values(forms)[:3]))} ({cells:,} {'cell' if cells == 1 else 'cells'})"


def _fix(name: str, tally: Tally, odd: list[str]) -> str:
    if all(form in AMOUNTS for form in odd):
        return f"To drop units and currency signs, and read (5) and 5- as -5, pass {_type_flag(name, 'amount')}."
    word = tally.values(form for form in odd if form not in AMOUNTS)[0]
    return f"Correct the file, or pass --na={shlex.quote(word)} if that means a missing value."


def _type_flag(name: str, kind: str) -> str:
    return f"--type {shlex.quote(f'{name}={kind}')}"


def _spelt(tally: Tally, *stems: str) -> list[str]:
    """The column's values of these forms, whatever unit or time follows them."""
    return tally.values(stem + ending for stem in stems for ending in ("", " amount", " timed", " zoned"))


def _marks(tally: Tally) -> list[str]:
    return [mark for mark in ("point", "comma") if _spelt(tally, mark)]


def _orders(tally: Tally) -> list[str]:
    return [DATE_ORDERS[form] for form in ("day first", "month first") if _spelt(tally, form)]


def _only(choices: Iterable[str]) -> str | None:
    found = list(choices)
    return found[0] if len(found) == 1 else None


def _decimal(name: str, tally: Tally, given: str | None, in_file: set[str], usual: str | None) -> str:
    own = _marks(tally)
    if len(own) == 2:
        raise SparkCartError(
            f"Column {name!r} has both a decimal point, in {_spelt(tally, 'point')[0]!r}, and a decimal comma, in "
            f"{_spelt(tally, 'comma')[0]!r}. Correct the file, or pass {_type_flag(name, 'text')}."
        )
    unclear = _spelt(tally, "point?", "comma?")
    if not in_file and usual and not _spelt(tally, "comma?"):
        in_file = {usual}
    decimal = _only(own) or given or _only(in_file)
    if unclear and not decimal:
        raise SparkCartError(
            f"Column {name!r} holds {unclear[0]!r}, in which the mark may be a decimal one or may group thousands. "
            "Pass --decimal point or --decimal comma."
        )
    return decimal or "point"


def _number_reading(tally: Tally, decimal: str, trained: str | None) -> Reading:
    fractional = bool(_spelt(tally, "float", "point", "comma", f"{decimal}?"))
    too_long = len(_spelt(tally, "code")) > FEW or any(len(code) > 18 for code in _spelt(tally, "code"))
    dtype = "double" if fractional or too_long else "bigint"
    digits = re.fullmatch(r"decimal\((\d+),(\d+)\)", trained or "")
    if digits and int(digits[1]) > 15:  # a double would merge values that the model tells apart
        dtype = f"decimal(38,{digits[2]})"
    elif trained and trained not in _WHOLE_TYPES:
        dtype = "float" if trained == "float" else "double"
    units = any(form in AMOUNTS for form in tally.cells)
    return Reading(dtype, decimal, units, respelt=units or decimal == "comma" or RESPELT in tally.cells)


def _date_reading(
    name: str, tally: Tally, kind: str, given: str | None, in_file: set[str], trained: str | None
) -> Reading:
    own = _orders(tally)
    if len(own) == 2:
        raise SparkCartError(
            f"Column {name!r} has the day first in {_spelt(tally, 'day first')[0]!r} and the month first in "
            f"{_spelt(tally, 'month first')[0]!r}. Correct the file, or pass {_type_flag(name, 'text')}."
        )
    orders: dict[str, str | None] = {**DATE_ORDERS, "short year": given}
    orders["year last"] = _only(own) or (given if given != "ymd" else None) or _only(in_file)
    dates = []
    for form in DATES:
        if values := _spelt(tally, form):
            if (order := orders[form]) is None:
                raise SparkCartError(
                    f"Column {name!r} holds {values[0]!r}, which can be read as more than one date. Pass --date-order "
                    f"dmy{', mdy or ymd' if form == 'short year' else ' or mdy'}, or {_type_flag(name, 'text')}."
                )
            dates.append((form, order))
    if kind == "timestamp":
        # A time with no zone is kept as the clock showed it, so that the tree is the same in every time zone.
        zoned = trained == "timestamp" if trained else tally.count(_ZONED)
        kind = "timestamp" if zoned else "timestamp_ntz"
    return Reading(kind, dates=tuple(dates))

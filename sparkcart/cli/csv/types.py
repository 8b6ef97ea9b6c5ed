"""Decides how each column is read, from the profile of its cells. What cannot be told is refused, never guessed."""

import logging
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sparkcart.cli.csv.forms import AMOUNTS, DATE_ORDERS, DATES, MULTIPLIER, NUMBERS
from sparkcart.cli.csv.profile import FEW, GARBLED, RESPELT, TRAITS, UNITS, FormCounts
from sparkcart.cli.options import ReadOptions
from sparkcart.errors import SparkCartError

log = logging.getLogger("sparkcart")

_WHOLE_TYPES = ("tinyint", "smallint", "int", "bigint")
_TIMED = [f"{form} timed" for form in DATES]
_ZONED = [f"{form} zoned" for form in DATES]
_PLAIN_TYPES = {"text": "string", "boolean": "boolean"}
_MARKS = {"point": "a decimal point", "comma": "a decimal comma"}
_ORDERS = {"day first": "the day first", "month first": "the month first"}
DateOrders = tuple[tuple[str, str], ...]  # each form of date in a column, with the order of its parts
_READS = {
    "number": [*NUMBERS],
    "boolean": ["boolean"],
    "date": [*DATES, *_TIMED, *_ZONED],
    "timestamp": [*DATES, *_TIMED, *_ZONED],
    "amount": [*NUMBERS, *AMOUNTS],
}


@dataclass
class Conversion:
    """How one column's text becomes values of a Spark type."""

    dtype: str
    decimal: str = "point"
    units: bool = False  # some values have a unit, a currency or an accountant's minus
    respelt: bool = False  # some values have marks that Spark's cast does not read
    is_codes: bool = False  # text that holds numbers on purpose
    trim: bool = False
    markers: Sequence[str] = ()  # the spellings of a missing value that the column has
    dates: DateOrders = ()


def choose_conversions(
    profile: Mapping[str, FormCounts], trained: Mapping[str, str], options: ReadOptions, usual_decimal: str | None
) -> dict[str, Conversion]:
    """`trained` gives the Spark types that a model saw. `usual_decimal` settles 1.234 where nothing else does."""
    kinds = {name: _kind(name, counts, trained.get(name), options) for name, counts in profile.items()}
    marks = {name: _habit(name, profile[name], _MARKS) for name in kinds if kinds[name] in ("number", "amount")}
    orders = {name: _habit(name, profile[name], _ORDERS) for name in kinds if kinds[name] in ("date", "timestamp")}
    conversions = {}
    for name, kind in kinds.items():
        counts, dtype = profile[name], trained.get(name)
        if name in marks:  # the column itself decides, then the option, then the file's other columns
            in_file = set(marks.values()) - {None} or {None if _spelt(counts, "comma?") else usual_decimal}
            decimal = marks[name] or options.decimal or _only(in_file)
            conversions[name] = _number_conversion(name, counts, decimal, dtype)
        elif name in orders:
            given = {"dmy": "day first", "mdy": "month first"}.get(options.date_order or "")
            order = orders[name] or given or _only(set(orders.values()) - {None})
            dates = _date_orders(name, counts, DATE_ORDERS.get(order or ""), options.date_order)
            # A time with no zone is kept as the clock showed it, so that the tree is the same in every time zone.
            is_zoned = dtype == "timestamp" if dtype else counts.count(_ZONED)
            conversions[name] = Conversion(kind if kind == "date" or is_zoned else "timestamp_ntz", dates=dates)
        else:  # text of many values is not called codes, so that the fit can still leave out an identifier
            is_meant = name in options.types or (len(counts.values(counts.cells)) <= FEW and "code" not in counts.cells)
            conversions[name] = Conversion(_PLAIN_TYPES[kind], is_codes=is_meant and counts.count(NUMBERS) > 0)
    return conversions


def check_classes(name: str, counts: FormCounts) -> None:
    """Rows with no label must not become a class of their own unnoticed."""
    for value in counts.values(["marker"]):
        if value.lower() not in ("none", "-"):
            raise SparkCartError(
                f"The label {name!r} holds {value!r}, which may be a class or a missing value. "
                f"Pass --na={shlex.quote(value)} if it is missing, or {_type_flag(name, 'text')} if it is a class."
            )


def _kind(name: str, counts: FormCounts, dtype: str | None, options: ReadOptions) -> str:
    if GARBLED in counts.cells and options.encoding is None:
        raise SparkCartError(
            f"Column {name!r} holds {counts.examples[GARBLED][0]!r}, which is not UTF-8 text. Give the file's "
            "--encoding, such as windows-1252, or --encoding utf-8 if it was already garbled when it was saved."
        )
    filled = [form for form in counts.cells if form not in ("marker", *TRAITS)]
    if options.quote is None and counts.count(["in apostrophes"]) > max(counts.count(filled) / 2, 1):
        raise SparkCartError(
            f"Column {name!r} {_holds(counts, ['in apostrophes'])}, in which the apostrophes may be quotes. "
            """Pass --quote "'" if they are, and --quote '"' if they are part of the text."""
        )
    kind = options.types.get(name) or (dtype and _kind_of_type(dtype))
    if not kind:
        return _evident_kind(name, counts, filled)
    if kind != "text" and (odd := [form for form in filled if form not in _READS[kind]]):
        source = "--type gives" if name in options.types else "the model reads"
        raise SparkCartError(
            f"Column {name!r} {_holds(counts, odd)}, but {source} it as a {kind}. {_fix(name, counts, odd)}"
        )
    if kind == "amount" and (fault := _units_fault(counts)):
        raise SparkCartError(f"Column {name!r} {_holds(counts, [*AMOUNTS])}. {fault}")
    return kind


def _kind_of_type(dtype: str) -> str:
    if dtype in ("boolean", "date"):
        return dtype
    if dtype.startswith(("string", "char", "varchar")):
        return "text"
    return "timestamp" if dtype.startswith("timestamp") else "number"


def _evident_kind(name: str, counts: FormCounts, filled: list[str]) -> str:
    if not filled:
        return "text"
    if set(filled) <= {"whole", "code"} and "code" in filled:
        log.warning(
            f"Column {name!r} is read as text, because {counts.examples['code'][0]!r} looks like a code. "
            f"If it holds quantities, pass {_type_flag(name, 'number')}."
        )
        return "text"
    for kind in ("number", "boolean", "date"):
        if set(filled) <= set(_READS[kind]):
            return "timestamp" if kind == "date" and counts.count(_TIMED + _ZONED) else kind
    _check_text(name, counts, filled, "number")
    _check_text(name, counts, filled, "date")
    if counts.count([*_READS["number"], *_READS["date"], "digits"]) >= counts.count(filled) / 2:
        odd = [form for form in filled if form not in NUMBERS]
        log.warning(f"Column {name!r} is read as text, because it {_holds(counts, odd)}.")
    return "text"


def _check_text(name: str, counts: FormCounts, filled: list[str], kind: str) -> None:
    """Refuses a column that would lose its order to stray cells or to units."""
    alike = _READS["amount" if kind == "number" else kind]
    odd = [form for form in filled if form not in _READS[kind]]
    share, distinct = counts.count(alike) / counts.count(filled), len(counts.values(alike))
    few_others = len(counts.values(form for form in filled if form not in alike)) <= FEW
    # A handful of values, such as 0, 1, 2 and 3+, lose little as categories. One unit on them all shows a quantity.
    handful = 2 if len(counts.values([UNITS])) == 1 else 5
    is_ordered = distinct > (handful if share >= 0.5 else FEW) and (few_others or share >= 0.9)
    if is_ordered or counts.count(_READS[kind]) >= 0.95 * counts.count(filled):
        raise SparkCartError(
            f"Column {name!r} looks like {kind}s, but {_holds(counts, odd)}. {_fix(name, counts, odd)} "
            f"To read the column as categories, pass {_type_flag(name, 'text')}."
        )


def _units_fault(counts: FormCounts) -> str | None:
    """Why dropping the units would give wrong numbers, if it would."""
    units = counts.values([UNITS])
    if any(re.fullmatch(MULTIPLIER, unit) for unit in units):
        return "Such a letter may multiply the number, as in 1.2k. Write the numbers out in full, with no unit."
    distinct = {re.sub("(?<=...)s$", "", unit.lower()) for unit in units}  # "year" and "years" are one unit
    if len(distinct) > 1 or (distinct == {"%"} and set(counts.values(NUMBERS)) - {"0"}):
        return f"Only some of its numbers are in {units[0]!r}. Write them all in one unit."
    return None


def _holds(counts: FormCounts, forms: list[str]) -> str:
    cells = counts.count(forms)
    return f"holds {', '.join(map(repr, counts.values(forms)[:3]))} ({cells:,} {'cell' if cells == 1 else 'cells'})"


def _fix(name: str, counts: FormCounts, odd: list[str]) -> str:
    if words := counts.values(form for form in odd if form not in AMOUNTS):
        return f"Correct the file, or pass --na={shlex.quote(words[0])} if that means a missing value."
    return _units_fault(counts) or f"To drop the unit, and read (5) and 5- as -5, pass {_type_flag(name, 'amount')}."


def _type_flag(name: str, kind: str) -> str:
    return f"--type {shlex.quote(f'{name}={kind}')}"


def _spelt(counts: FormCounts, *stems: str) -> list[str]:
    """The column's values of these forms, whatever unit or time follows them."""
    return counts.values(stem + ending for stem in stems for ending in ("", " amount", " timed", " zoned"))


def _habit(name: str, counts: FormCounts, forms: dict[str, str]) -> str | None:
    """Which of two ways of writing, such as day first or month first, the column shows; None if it shows neither."""
    shown = {form: values[0] for form in forms if (values := _spelt(counts, form))}
    if len(shown) > 1:
        ways = " and ".join(f"{forms[form]} in {value!r}" for form, value in shown.items())
        raise SparkCartError(f"Column {name!r} has {ways}. Correct the file, or pass {_type_flag(name, 'text')}.")
    return next(iter(shown), None)


def _only(choices: set[str | None]) -> str | None:
    return next(iter(choices)) if len(choices) == 1 else None


def _number_conversion(name: str, counts: FormCounts, decimal: str | None, trained: str | None) -> Conversion:
    if not decimal and (unclear := _spelt(counts, "point?", "comma?")):
        raise SparkCartError(
            f"Column {name!r} holds {unclear[0]!r}, in which the mark may be a decimal one or may group thousands. "
            "Pass --decimal point or --decimal comma."
        )
    decimal = decimal or "point"
    fractional = bool(_spelt(counts, "float", "point", "comma", f"{decimal}?"))
    too_long = len(_spelt(counts, "code")) > FEW or any(len(code) > 18 for code in _spelt(counts, "code"))
    dtype = "double" if fractional or too_long else "bigint"
    digits = re.fullmatch(r"decimal\((\d+),(\d+)\)", trained or "")
    if digits and int(digits[1]) > 15:  # a double would merge values that the model tells apart
        dtype = f"decimal(38,{digits[2]})"
    elif trained and trained not in _WHOLE_TYPES:
        dtype = "float" if trained == "float" else "double"
    units = any(form in AMOUNTS for form in counts.cells)
    return Conversion(dtype, decimal, units, respelt=units or decimal == "comma" or RESPELT in counts.cells)


def _date_orders(name: str, counts: FormCounts, year_last: str | None, short_year: str | None) -> DateOrders:
    """The last two arguments give the order of 01/02/2024 and of 01/02/24, where it is known."""
    orders = {**DATE_ORDERS, "year last": year_last, "short year": short_year}
    dates = []
    for form in DATES:
        if values := _spelt(counts, form):
            if (order := orders[form]) is None:
                raise SparkCartError(
                    f"Column {name!r} holds {values[0]!r}, which can be read as more than one date. Pass --date-order "
                    f"dmy{', mdy or ymd' if form == 'short year' else ' or mdy'}, or {_type_flag(name, 'text')}."
                )
            dates.append((form, order))
    return tuple(dates)

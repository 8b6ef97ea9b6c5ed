"""Spark expressions that turn text into values. A cell that cannot be read stops the job; it never becomes null."""

from collections.abc import Mapping

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from sparkcart.cli.csv.forms import DATES, GROUPING, MARKERS, MONTHS, PADDING, TIME, anchored
from sparkcart.cli.csv.types import Reading


def trimmed(cell: Column) -> Column:
    return F.btrim(cell, F.lit(PADDING))


def converted(cells: DataFrame, names: list[str], readings: Mapping[str, Reading], missing: list[str]) -> DataFrame:
    """`cells` has a column for each of `names`, in order. Those with no reading pass through."""
    cells = cells.toDF(*(f"cell{position}" for position in range(len(names))))
    spellings, values = {}, []
    for position, name in enumerate(names):
        cell, reading = F.col(f"cell{position}"), readings.get(name)
        if reading is None:
            values.append(cell)
            continue
        text = trimmed(cell) if reading.trim else cell
        if reading.dtype == "string":
            values.append(F.when(~text.isin("", *missing), text))
            continue
        # PySpark 3.5 has try_cast only in SQL, which needs the spelling as a named column.
        spellings[f"spelt{position}"] = _spelling(text, reading)
        value = F.expr(f"try_cast(spelt{position} AS {reading.dtype})")
        complaint = F.concat(
            F.lit(f"SparkCartError: Column {name!r} holds '"),
            text,
            F.lit(f"', which is not a valid {reading.dtype.removesuffix('_ntz')}. Correct it, or give it to --na.\n"),
        )
        unread = F.when(~F.lower(text).isin(*MARKERS), F.raise_error(complaint))
        # A cast that fails costs an exception in the JVM, so the markers known to be there are kept from it.
        values.append(F.when(~text.isin("", *missing, *reading.markers), F.coalesce(value, unread)))
    return cells.withColumns(spellings).select(*(value.alias(name) for value, name in zip(values, names)))


def _spelling(text: Column, reading: Reading) -> Column:
    """The cell as Spark's cast reads it."""
    if reading.dtype == "boolean":
        return text
    if reading.dtype in ("date", "timestamp", "timestamp_ntz"):
        usual = F.when(text.rlike(r"^\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d:\d\d(?:\.\d+)?Z?)?$"), text)
        return F.coalesce(usual, *(_iso(text, form, order) for form, order in reading.dates))
    if reading.units:
        size = F.regexp_extract(text, rf"[.,]?\d[\d.,{GROUPING}]*(?:[eE][-+]?\d+)?", 0)
        signed = F.when(text.rlike(r"^\(|^\D*[-−]|\d-\D*$"), F.concat(F.lit("-"), size)).otherwise(size)
        text = F.when(text.rlike(r"\d"), signed).otherwise(text)
    mark, other = (".", ",") if reading.decimal == "point" else (",", ".")
    return F.translate(text, f"{mark}−{other}{GROUPING}", ".-") if reading.respelt else text


def _iso(text: Column, form: str, order: str) -> Column:
    pattern = anchored(DATES[form] + TIME)
    parts = [F.regexp_extract(text, pattern, group) for group in range(1, 8)]
    year, month, day = (parts[order.index(letter)] for letter in "ymd")
    hour, clock, half, zone = parts[3:]
    if "name" in form:
        month = F.array_position(F.array(*map(F.lit, MONTHS)), F.lower(F.substring(month, 1, 3))).cast("string")
    if form in ("short year", "day, month name"):  # as POSIX has it, 69 to 99 are of the last century
        century = F.when(F.length(year) == 4, "").when(year >= "69", "19").otherwise("20")
        year = F.concat(century, year)
    hours = hour.cast("int")
    hour = F.when(half == "", hours).otherwise(hours % 12 + F.when(F.lower(half) == "pm", 12).otherwise(0))
    seconds = F.when(F.length(clock) == 3, ":00").otherwise("")  # Spark reads a zone only after seconds
    time = F.when(clock == "", "").otherwise(F.concat(F.lit(" "), hour.cast("string"), clock, seconds, F.upper(zone)))
    return F.when(text.rlike(pattern), F.concat(F.concat_ws("-", year, month, day), time))

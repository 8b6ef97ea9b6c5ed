"""Spark expressions that turn text into values. A cell that cannot be read stops the job; it never becomes null."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from sparkcart.cli.csv.forms import DATES, GROUPING, MARKERS, MONTHS, PADDING, TIME, anchored
from sparkcart.cli.csv.types import Conversion
from sparkcart.cli.needs import CODES


def trimmed(cell: Column) -> Column:
    return F.btrim(cell, F.lit(PADDING))


def convert_columns(cells: DataFrame, names: list[str], conversions: dict[str, Conversion], na: list[str]) -> DataFrame:
    """`cells` has a column for each of `names`, in order. Those with no conversion pass through."""
    cells = cells.toDF(*(f"cell{position}" for position in range(len(names))))
    spellings, values = {}, []
    for position, name in enumerate(names):
        cell, conversion = F.col(f"cell{position}"), conversions.get(name)
        if conversion is None:
            values.append(cell.alias(name))
            continue
        text = trimmed(cell) if conversion.trim else cell
        if conversion.dtype == "string":
            metadata = {CODES: True} if conversion.is_codes else {}
            values.append(F.when(~text.isin("", *na), text).alias(name, metadata=metadata))
            continue
        # PySpark 3.5 has try_cast only in SQL, which needs the spelling as a named column.
        spellings[f"spelt{position}"] = _spelling(text, conversion)
        value = F.expr(f"try_cast(spelt{position} AS {conversion.dtype})")
        complaint = F.concat(
            F.lit(f"SparkCartError: Column {name!r} holds '"),
            text,
            F.lit(f"', which is not a valid {conversion.dtype.removesuffix('_ntz')}. Fix it, or pass it to --na.\n"),
        )
        unread = F.when(~F.lower(text).isin(*MARKERS), F.raise_error(complaint))
        # A cast that fails costs an exception in the JVM, so the markers known to be there are kept from it.
        values.append(F.when(~text.isin("", *na, *conversion.markers), F.coalesce(value, unread)).alias(name))
    return cells.withColumns(spellings).select(*values)


def _spelling(text: Column, conversion: Conversion) -> Column:
    """The cell as Spark's cast reads it."""
    if conversion.dtype == "boolean":
        return text
    if conversion.dtype in ("date", "timestamp", "timestamp_ntz"):
        usual = F.when(text.rlike(r"^\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d:\d\d(?:\.\d+)?Z?)?$"), text)
        return F.coalesce(usual, *(_iso(text, form, order) for form, order in conversion.dates))
    if conversion.units:
        size = F.regexp_extract(text, rf"[.,]?\d[\d.,{GROUPING}]*(?:[eE][-+]?\d+)?", 0)
        signed = F.when(text.rlike(r"^\(|^\D*[-−]|\d-\D*$"), F.concat(F.lit("-"), size)).otherwise(size)
        text = F.when(text.rlike(r"\d"), signed).otherwise(text)
    mark, other = (".", ",") if conversion.decimal == "point" else (",", ".")
    return F.translate(text, f"{mark}−{other}{GROUPING}", ".-") if conversion.respelt else text


def _iso(text: Column, form: str, order: str) -> Column:
    pattern = anchored(DATES[form] + TIME)
    parts = [F.regexp_extract(text, pattern, group) for group in range(1, 8)]
    year, month, day = (parts[order.index(letter)] for letter in "ymd")
    hour, clock, half, zone = parts[3:]
    if "name" in form:
        month = F.find_in_set(F.lower(F.substring(month, 1, 3)), F.lit(",".join(MONTHS))).cast("string")
    if form in ("short year", "day, month name"):  # as POSIX has it, 69 to 99 are of the last century
        century = F.when(F.length(year) == 4, "").when(year >= "69", "19").otherwise("20")
        year = F.concat(century, year)
    hours = hour.cast("int")
    hour = F.when(half == "", hours).otherwise(hours % 12 + F.when(F.lower(half) == "pm", 12).otherwise(0))
    seconds = F.when(F.length(clock) == 3, ":00").otherwise("")  # Spark reads a zone only after seconds
    time = F.when(clock == "", "").otherwise(F.concat(F.lit(" "), hour.cast("string"), clock, seconds, F.upper(zone)))
    return F.when(text.rlike(pattern), F.concat(F.concat_ws("-", year, month, day), time))

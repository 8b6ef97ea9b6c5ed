"""Types the text columns of a table: one pass for their census, then lazy conversion."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from sparkcart.cli.csv.census import PADDED, RESULT, Tally, count_forms
from sparkcart.cli.csv.conversion import converted
from sparkcart.cli.csv.forms import PADDING
from sparkcart.cli.csv.types import check_classes, choose_readings
from sparkcart.cli.options import ReadOptions
from sparkcart.errors import SparkCartError, suggestion
from sparkcart.tree.schema import Feature


@dataclass(frozen=True)
class Wanted:
    """Which columns a job needs typed. The others stay as they stand in the file."""

    trained: Sequence[Feature] = ()  # typed as a model saw them
    inferred: Callable[[str], bool] = lambda name: True  # typed by what they hold
    label: str | None = None  # in training


class Typing:
    """The columns of one table that are to be typed, by their names in the file."""

    def __init__(self, names: list[str], wanted: Wanted, options: ReadOptions) -> None:
        self.names = names
        spelt = {name.lower(): name for name in names}
        for name in options.types:
            if name.lower() not in spelt:
                raise SparkCartError(f"--type names {name!r}, but there is no such column.{suggestion(name, names)}")
        types = {spelt[name.lower()]: kind for name, kind in options.types.items()}
        self.options = options.model_copy(update={"types": types})
        self.trained = {spelt[key]: each for each in wanted.trained if (key := each.name.lower()) in spelt}
        self.typed = [name for name in names if name in self.trained or name in types or wanted.inferred(name)]
        self.label = spelt.get((wanted.label or "").lower())

    def census(self, df: DataFrame, note: Column, cells: Sequence[Column]) -> tuple[Tally, dict[str, Tally]]:
        """The tallies of `note`, and of `cells`, which are the text of the typed columns."""
        table = df.select(note.alias("note"), *(cell.alias(f"cell{position}") for position, cell in enumerate(cells)))
        tallies: dict[int, Tally] = defaultdict(Tally)
        for row in table.mapInArrow(partial(count_forms, missing=self.options.na), RESULT).collect():
            tallies[row.column].add(row.form, row.cells, row.examples)
        return tallies[-1], {name: tallies[position] for position, name in enumerate(self.typed)}

    def apply(self, cells: DataFrame, tallies: dict[str, Tally], usual_decimal: str | None) -> DataFrame:
        dtypes = {name: feature.dtype for name, feature in self.trained.items()}
        readings = choose_readings(tallies, dtypes, self.options, usual_decimal)
        if self.label in readings and readings[self.label].dtype == "string" and self.label not in self.options.types:
            check_classes(self.label, tallies[self.label])
        for name, tally in tallies.items():
            # A model fitted on padded levels, from Parquet say, knows them only with their padding.
            levels = self.trained[name].levels if name in self.trained else ()
            keeps_padding = any(isinstance(level, str) and level != level.strip(PADDING) for level in levels)
            trim = PADDED in tally.cells and not keeps_padding
            readings[name] = replace(readings[name], trim=trim, markers=tuple(tally.values(["marker"])))
        return converted(cells, self.names, readings, self.options.na)


def typed_json(df: DataFrame, wanted: Wanted, options: ReadOptions) -> DataFrame:
    """JSON has no dates, and one "NA" makes Spark read a column of numbers as text, so text is typed as in CSV."""
    names = df.columns
    texts = {name for name, dtype in df.dtypes if dtype == "string"}
    typing = Typing(names, replace(wanted, inferred=lambda name: name in texts and wanted.inferred(name)), options)
    if not typing.typed:
        return df
    df = df.toDF(*(f"cell{position}" for position in range(len(names))))
    cells = {
        name: df[position].cast("string") if name in typing.typed else df[position]
        for position, name in enumerate(names)
    }
    _, tallies = typing.census(df, F.lit("row"), [cells[name] for name in typing.typed])
    return typing.apply(df.select(*cells.values()), tallies, "point")

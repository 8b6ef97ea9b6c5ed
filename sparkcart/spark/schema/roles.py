"""Which of a table's columns are the label, the weights and the inputs. Only the schema is read."""

import re
from typing import NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkcart.errors import SparkCartError
from sparkcart.learn.table.plan import FOLD, FREQUENCY, GROUP, HELD, LABEL, WEIGHT
from sparkcart.limits import MAX_COLUMNS
from sparkcart.names import Names
from sparkcart.settings import ClassifierSettings, Settings
from sparkcart.spark.columns import column_names, letter_case, quoted
from sparkcart.spark.schema import features as f
from sparkcart.tree.schema import Feature, Kind, Target

_VALIDATORS_COLUMN = re.compile(r"\w+_[0-9a-f]{12}_rand")
_OUTPUTS = ("prediction_col", "probability_col", "raw_prediction_col", "leaf_col", "variance_col")


class Chosen(NamedTuple):
    feature: Feature
    position: int  # of its column, or of its vector
    by_default: bool  # no setting names it


class Roles(NamedTuple):
    target: Target
    positions: dict[str, int]  # LABEL and so on -> column
    inputs: list[Chosen]
    vector_sizes: dict[int, int]
    excluded: dict[str, str]


def assign_roles(df: DataFrame, settings: Settings) -> Roles:
    fields, names = df.schema.fields, column_names(df)
    positions, taken = _role_columns(fields, names, settings)
    label = fields[positions[LABEL]]
    target = Target(label.name, _dtype(label), class_names=tuple(label.metadata.get("ml_attr", {}).get("vals", ())))

    excluded: dict[str, str] = {}
    columns = _input_columns(fields, names, settings, taken, excluded)
    sizes = {position: _vector_size(df, fields[position]) for position in columns if f.is_vector(fields[position])}
    if (count := len(columns) - len(sizes) + sum(sizes.values())) > MAX_COLUMNS:
        raise SparkCartError(f"There are {count:,} input columns, past the limit of {MAX_COLUMNS:,}. Select fewer.")
    inputs: list[Chosen] = []
    for position in columns:
        field = fields[position]
        found = f.slot_features(field, sizes[position]) if position in sizes else [f.column_feature(field)]
        inputs += [Chosen(feature, position, settings.features_cols is None) for feature in found if feature]

    slots = Names((chosen.feature.name for chosen in inputs), letter_case(df))
    for name in settings.exclude_cols:
        if name not in slots:
            names.position(name, "excludeCols")
    dropped = Names(settings.exclude_cols, letter_case(df))
    inputs = [chosen for chosen in inputs if not (chosen.by_default and chosen.feature.name in dropped)]
    if not inputs:
        raise SparkCartError(f"The table has no input column. An input must be {f.SUPPORTED}, and have no other role.")
    input_names = Names((chosen.feature.name for chosen in inputs), letter_case(df))
    for name in (chosen.feature.name for chosen in inputs):
        if (times := len(input_names.matches(name))) > 1:
            raise SparkCartError(f"{times} inputs are called {name!r}. Rename or leave out all but one.")
    _declare_levels(inputs, input_names, names, settings)
    return Roles(target, positions, inputs, sizes, excluded)


def _dtype(field: T.StructField) -> str:
    feature = f.plain_feature(field)
    return feature.dtype if feature else field.dataType.simpleString()


def _role_columns(
    fields: list[T.StructField], names: Names, settings: Settings
) -> tuple[dict[str, int], dict[int, str]]:
    """The column of each role, and the setting that takes each column."""
    number = ((T.NumericType,), "numeric")
    label = ((T.NumericType, T.StringType, T.BooleanType), "a string, a boolean or a number")
    any_value = (
        (T.NumericType, T.StringType, T.BooleanType, T.DateType, T.TimestampType, T.TimestampNTZType),
        f.SUPPORTED,
    )
    regression = not isinstance(settings, ClassifierSettings)
    wanted = {
        LABEL: ("labelCol", settings.label_col, number if regression else label),
        WEIGHT: ("weightCol", settings.weight_col, number),
        FREQUENCY: ("frequencyCol", settings.frequency_col, number),
        FOLD: ("foldCol", settings.fold_col, any_value),
        GROUP: ("groupCol", settings.group_col, any_value),
        HELD: ("validationIndicatorCol", settings.validation_indicator_col, ((T.BooleanType,), "boolean")),
    }
    positions: dict[str, int] = {}
    taken: dict[int, str] = {}
    for role, (setting, name, (types, allowed)) in wanted.items():
        if not name and role != LABEL:
            continue
        position = positions[role] = names.position(name or "", setting)
        if not isinstance(fields[position].dataType, types):
            other = ", or use CARTClassifier for classes" if role == LABEL and regression else ""
            raise SparkCartError(
                f"{setting} {name!r} is {_dtype(fields[position])}, but must be {allowed}. Cast it{other}."
            )
        taken.setdefault(position, setting)
    return positions, taken


def _input_columns(
    fields: list[T.StructField], names: Names, settings: Settings, taken: dict[int, str], excluded: dict[str, str]
) -> list[int]:
    if settings.features_cols is not None:
        columns = list(dict.fromkeys(names.position(name, "featuresCols") for name in settings.features_cols))
        for field, setting in ((fields[position], taken.get(position)) for position in columns):
            if setting == "labelCol":
                raise SparkCartError(f"featuresCols names {field.name!r}, which is the label. Take it out.")
            if not f.is_vector(field) and not f.plain_feature(field):
                raise SparkCartError(
                    f"featuresCols names {field.name!r}, which is {_dtype(field)}. An input must be {f.SUPPORTED}, "
                    "or a vector: cast it, or select its parts as columns."
                )
        return columns

    dropped = {names.position(name, "excludeCols") for name in settings.exclude_cols if name in names}
    is_default = settings.features_col in ("", Settings.model_fields["features_col"].default)
    if settings.features_col in names or not is_default:
        position = names.position(settings.features_col, "featuresCol")
        if f.is_vector(fields[position]) and position not in dropped:
            return [position]
        if not is_default and position not in dropped:
            raise SparkCartError(
                f"featuresCol {settings.features_col!r} is {_dtype(fields[position])}, but must be an MLlib vector. "
                "Name plain columns in featuresCols."
            )
    outputs = {getattr(settings, name, "") for name in _OUTPUTS}
    columns = []
    for position, field in enumerate(fields):
        if position in taken:
            if taken[position] != "labelCol":
                excluded[field.name] = f"it is the {taken[position]}"
        elif position in dropped:
            excluded[field.name] = "excludeCols names it"
        elif field.name in outputs:
            excluded[field.name] = "it has the name of an output column"
        elif _VALIDATORS_COLUMN.fullmatch(field.name):
            excluded[field.name] = "a validator added it"
        elif not f.plain_feature(field):
            excluded[field.name] = f"its type is {_dtype(field)}"
        else:
            columns.append(position)
    return columns


def _vector_size(df: DataFrame, field: T.StructField) -> int:
    if size := f.vector_size(field):
        return size
    first = df.select(F.col(quoted(field.name))).where(F.col(quoted(field.name)).isNotNull()).first()
    if first is None:
        raise SparkCartError(f"The table has no rows with a vector in column {field.name!r}.")
    return len(first[0])


def _declare_levels(inputs: list[Chosen], input_names: Names, table_names: Names, settings: Settings) -> None:
    declared: list[tuple[str, str, list | None]] = [
        ("categoricalCols", name, None) for name in settings.categorical_cols
    ]
    declared += [("ordinalCols", name, order) for name, order in settings.ordinal_cols.items()]
    for setting, name, order in declared:
        if name not in input_names:
            table_names.position(name, setting)  # a column that is merely left out needs no levels
            continue
        place = input_names.position(name, setting)
        feature, position, _ = inputs[place]
        if order is not None and feature.kind is Kind.NOMINAL and name in settings.categorical_cols:
            raise SparkCartError(f"{name!r} is in both categoricalCols and ordinalCols. Keep it in one.")
        inputs[place] = Chosen(
            f.as_nominal(feature) if order is None else f.as_ordinal(feature, order), position, False
        )

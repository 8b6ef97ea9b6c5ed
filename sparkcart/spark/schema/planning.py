"""The columns that tasks are sent, and the plan by which they read them."""

from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkcart.errors import SparkCartError
from sparkcart.learn.table.plan import FOLD, GROUP, Input, Plan
from sparkcart.settings import ClassifierSettings, Settings
from sparkcart.spark.cluster import is_connect
from sparkcart.spark.schema.roles import assign_roles

_KEY_DIGITS = 18  # fit 64 bits, whatever they are


def planned(df: DataFrame, settings: Settings) -> Plan:
    """Each input's source is `c` and its column's position, or an array of such columns: see `selected`."""
    if df.isStreaming:
        raise SparkCartError("A tree cannot be fitted on a stream. Fit on a static one.")
    roles, fields = assign_roles(df, settings), df.schema.fields
    inputs, widths = [], {f"c{position}": size for position, size in roles.vector_sizes.items()}
    arrays: dict[str, list[str]] = {}
    # One array crosses faster than many columns under Connect, which measures each column after every row, and
    # where the table is too wide for Spark's generated code.
    bundled = is_connect(df.sparkSession) or len(roles.inputs) > 100
    for feature, position, by_default in roles.inputs:
        kind = fields[position].dataType
        optional = by_default and feature.dtype == "string"
        column = Input(feature, f"c{position}", feature.slot, getattr(kind, "scale", 0), is_default_text=optional)
        if bundled and not feature.has_levels and isinstance(kind, T.FloatType | T.DoubleType | T.IntegralType):
            name = "integers" if isinstance(kind, T.IntegralType) else "floats"
            members = arrays.setdefault(name, [])
            members.append(f"cast({column.source} as {'bigint' if name == 'integers' else 'double'})")
            column, widths[name] = replace(column, source=name, slot=len(members) - 1), len(members)
        inputs.append(column)

    expressions = {name: f"array({', '.join(members)})" for name, members in arrays.items()}
    for column in inputs:
        as_doubles = f"cast({column.source} as array<double>)"
        expressions.setdefault(column.source, as_doubles if column.feature.in_array else column.source)
    for role, position in roles.positions.items():
        as_text = role == GROUP or (role == FOLD and not isinstance(fields[position].dataType, T.NumericType))
        expressions[role] = f"cast(c{position} as string)" if as_text else f"c{position}"
    names = {role: fields[position].name for role, position in roles.positions.items()}
    regression = not isinstance(settings, ClassifierSettings)
    return Plan(tuple(inputs), roles.target, regression, names, widths, roles.excluded, expressions)


def selected(df: DataFrame, plan: Plan) -> tuple[DataFrame, Plan]:
    """The plan's sources. Decimals of over 18 digits cost a look at their values, and may change the plan."""
    numbered = df.toDF(*(f"c{position}" for position in range(len(df.columns))))  # no name of the user's enters SQL
    plan = _with_wide_decimals(numbered, plan)
    frame = numbered.selectExpr(*(f"{expression} as {source}" for source, expression in plan.expressions.items()))
    if vectors := {column.source for column in plan.inputs if column.feature.vector and not column.feature.in_array}:
        from pyspark.ml.functions import vector_to_array

        frame = frame.withColumns(
            {name: F.when(F.col(name).isNotNull(), vector_to_array(F.col(name))) for name in vectors}
        )
    return frame, plan


def _with_wide_decimals(numbered: DataFrame, plan: Plan) -> Plan:
    """Wide types mostly hold narrow values, whose digits can be keys. The others are ranked."""
    precisions = {field.name: getattr(field.dataType, "precision", 0) for field in numbered.schema.fields}
    wide = [c for c in plan.inputs if not c.feature.has_levels and precisions.get(c.source, 0) > _KEY_DIGITS]
    if not wide:
        return plan
    sizes = numbered.selectExpr(*(f"max(abs({column.source}))" for column in wide)).collect()[0]
    room = {c.source: _KEY_DIGITS - (size.adjusted() + 1 if size else 0) for c, size in zip(wide, sizes)}
    scales = {c.source: max(room[c.source], 0) for c in wide if room[c.source] < c.scale}
    ranked = {source for source in scales if room[source] < 0}
    if tried := [source for source in scales if source not in ranked]:
        losses = numbered.selectExpr(*(f"any({c} != round({c}, {scales[c]}))" for c in tried)).collect()[0]
        ranked |= {source for source, loses_digits in zip(tried, losses) if loses_digits}
    inputs = [replace(c, scale=scales.get(c.source, c.scale), ranked=c.source in ranked) for c in plan.inputs]
    casts = {c: f"cast({c} as decimal(38, {scale}))" for c, scale in scales.items() if c not in ranked}
    return replace(plan, inputs=tuple(inputs), expressions=plan.expressions | casts)

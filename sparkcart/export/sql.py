"""A tree as one SQL expression."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sparkcart.errors import SparkCartError, suggestion
from sparkcart.export.branches import Branching
from sparkcart.export.dialects import Dialect, Spark, dialect_named
from sparkcart.export.predicates import SqlConditions, constant
from sparkcart.export.values import ValueSet
from sparkcart.tree.schema import Level, Target
from sparkcart.tree.structure import depth_slices
from sparkcart.tree.tree import Tree

OUTPUTS = ("prediction", "probability", "leaf")

_MAX_NESTING = 24  # enough for any tree of under 2**25 leaves


def to_sql(
    tree: Tree,
    dialect: str = "spark",
    output: str = "prediction",
    of: Level | None = None,
    columns: Mapping[Any, str] | None = None,
) -> str:
    """One expression that gives each row's prediction, leaf id, or probability of `of` (the positive class).

    `columns` maps a feature's name or position to the SQL that reads it, in place of its quoted name. That SQL is
    written as given, so bracket one that holds an operator. Columns must have the kind of type they had in training.
    """
    engine = dialect_named(dialect)
    results = _results(tree, output, of)
    reads, vectors = column_reads(tree, engine, _by_position(tree, columns or {}))
    text = _case(tree, results, engine, SqlConditions(tree.features, engine, reads))
    if isinstance(engine, Spark):
        for vector, alias in vectors.items():
            text = engine.vector_parts(engine.identifier(vector), alias, text)
    if len(text) > engine.max_characters:
        raise SparkCartError(
            f"This tree's SQL has {len(text):,} characters, but a {engine.name} query may have "
            f"{engine.max_characters:,}. Export a smaller tree, from prune(alpha)."
        )
    return text


def column_reads(tree: Tree, engine: Dialect, given: Mapping[int, str]) -> tuple[dict[int, str], dict[str, str]]:
    """The SQL for each feature that the tree reads, and the aliases by which Spark's reads name their vectors."""
    reads = dict(given)
    vectors: dict[str, str] = {}
    seen: dict[str | bytes, str] = {}
    prefix = "v"  # an alias must not hide a column
    while any((feature.vector or feature.name).lower().startswith(prefix) for feature in tree.features):
        prefix += "_"
    for column in tree.structure.columns().tolist():
        if column in given:
            continue
        feature = tree.features[column]
        name = feature.name if feature.vector is None else feature.vector
        if (other := seen.setdefault(engine.identity(name), name)) != name:
            raise SparkCartError(
                f"{engine.name} cannot tell column {name!r} from {other!r}. Give one another name with `columns`."
            )
        reads[column] = engine.identifier(name)
        if feature.slot is not None:
            array = vectors.setdefault(name, f"{prefix}{len(vectors)}") if isinstance(engine, Spark) else reads[column]
            reads[column] = engine.slot(array, feature.slot)
    return reads, vectors


def _by_position(tree: Tree, columns: Mapping[Any, str]) -> dict[int, str]:
    names = {feature.name: column for column, feature in enumerate(tree.features)}
    for key in columns:
        if key not in names and key not in range(len(tree.features)):
            raise SparkCartError(f"`columns` names {key!r}, which is not a feature.{suggestion(str(key), names)}")
    return {names.get(key, key): sql for key, sql in columns.items()}


def _results(tree: Tree, output: str, of: Level | None) -> np.ndarray:
    if output not in OUTPUTS:
        raise SparkCartError(
            f"output is {output!r}, but must be one of {', '.join(OUTPUTS)}.{suggestion(str(output), OUTPUTS)}"
        )
    if output == "probability":
        return tree.value[:, _class_position(tree.target, of)]
    if of is not None:
        raise SparkCartError(f"Class {of!r} was given, but output is {output!r}. Use output='probability'.")
    return tree.predictions if output == "prediction" else np.arange(len(tree))


def _class_position(target: Target, wanted: Level | None) -> int:
    if target.is_regression:
        raise SparkCartError("A regression has no probabilities. Use output='prediction' or output='leaf'.")
    if wanted is None and target.positive is not None:
        return target.positive
    if wanted in target.classes:
        return target.classes.index(wanted)
    names = [target.class_name(position) for position in range(len(target.classes))]
    if wanted in names:
        return names.index(str(wanted))
    raise SparkCartError(
        f"The probability of {wanted!r} was asked for, but label {target.name!r} has the classes "
        f"{', '.join(names[:20])}{', ...' * (len(names) > 20)}.{suggestion(str(wanted), names)}"
    )


def _case(tree: Tree, results: np.ndarray, engine: Dialect, predicates: SqlConditions) -> str:
    # A subtree whose leaves all give one result is written as that result.
    is_end, results = tree.is_leaf.copy(), results.copy()
    for tier in reversed(depth_slices(tree.left)):
        inner = tier.start + np.flatnonzero(~tree.is_leaf[tier])
        left = tree.left[inner]
        is_end[inner] = is_end[left] & is_end[left + 1] & (results[left] == results[left + 1])
        results[inner] = results[left]
    branching, constants = Branching(tree, is_end), results.tolist()

    parts: list[str] = []
    pending: list[str | tuple[int, dict[int, ValueSet], int]] = [(0, {}, _MAX_NESTING)]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            parts.append(item)
        elif is_end[item[0]]:
            parts.append(constant(engine, constants[item[0]]))
        else:
            parts.append("CASE")
            pending.append("END")
            for node, route, before, after in reversed(list(branching.branches(*item))):
                pending.append((node, after, item[2] - 1))
                pending.append(f"WHEN {predicates.route(route, before).text} THEN" if route else "ELSE")
    return " ".join(parts)

"""Writes a tree as one SQL expression of nested CASEs, for `toSQL` and for scoring inside the JVM."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from sparkcart.errors import SparkCartError, suggestion
from sparkcart.export.branches import Branching
from sparkcart.export.dialects import Dialect, Spark, dialect_named
from sparkcart.export.sql_conditions import SqlConditions, constant
from sparkcart.export.value_sets import ValueSet
from sparkcart.tree.schema import Level, Target
from sparkcart.tree.structure import depth_slices
from sparkcart.tree.tree import Tree

_OUTPUTS = ("prediction", "probability", "leaf")
_MAX_NESTING = 24  # enough for any tree of under 2**25 leaves


class _Subtree(NamedTuple):
    """A subtree whose SQL is still to be written."""

    node: int
    known: dict[int, ValueSet]  # by column, what the rows that reach it can hold
    max_nesting: int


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
    results = _node_results(tree, output, of)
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
    names_in_use: dict[str | bytes, str] = {}
    prefix = "v"  # an alias must not hide a column
    while any((feature.vector or feature.name).lower().startswith(prefix) for feature in tree.features):
        prefix += "_"
    for column in tree.structure.columns().tolist():
        if column in given:
            continue
        feature = tree.features[column]
        name = feature.name if feature.vector is None else feature.vector
        if (other := names_in_use.setdefault(engine.comparable_name(name), name)) != name:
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


def _node_results(tree: Tree, output: str, of: Level | None) -> np.ndarray:
    if output not in _OUTPUTS:
        raise SparkCartError(
            f"output is {output!r}, but must be one of {', '.join(_OUTPUTS)}.{suggestion(str(output), _OUTPUTS)}"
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


def _merge_equal_leaves(tree: Tree, results: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which nodes have one result in all their leaves, and that result. All three arrays are (nodes,)."""
    is_constant, results = tree.is_leaf.copy(), results.copy()
    for at_depth in reversed(depth_slices(tree.left)):
        inner = at_depth.start + np.flatnonzero(~tree.is_leaf[at_depth])
        left, right = tree.left[inner], tree.left[inner] + 1
        is_constant[inner] = is_constant[left] & is_constant[right] & (results[left] == results[right])
        results[inner] = results[left]
    return is_constant, results


def _case(tree: Tree, results: np.ndarray, engine: Dialect, conditions: SqlConditions) -> str:
    is_constant, results = _merge_equal_leaves(tree, results)
    branching, constants = Branching(tree, is_constant), results.tolist()

    parts: list[str] = []
    pending: list[str | _Subtree] = [_Subtree(0, {}, _MAX_NESTING)]  # a stack, so the last is written first
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            parts.append(item)
        elif is_constant[item.node]:
            parts.append(constant(engine, constants[item.node]))
        else:
            parts.append("CASE")
            pending.append("END")
            for branch in reversed(list(branching.first_match_list(item.node, item.known, item.max_nesting))):
                pending.append(_Subtree(branch.node, branch.after, item.max_nesting - 1))
                if branch.route:
                    pending.append(f"WHEN {conditions.takes_route(branch.route, branch.before).text} THEN")
                else:
                    pending.append("ELSE")
    return " ".join(parts)

"""Writes a tree as one SQL expression of nested CASEs, for `toSQL` and for scoring inside the JVM."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from sparkcart.errors import SparkCartError, suggestion
from sparkcart.export.branches import Branching
from sparkcart.export.dialects import Dialect, Spark, dialect_named
from sparkcart.export.sql_conditions import SqlConditions, constant
from sparkcart.export.value_sets import ValueSet
from sparkcart.export.words import rate_words
from sparkcart.tree.schema import Level, Target
from sparkcart.tree.structure import depth_slices
from sparkcart.tree.tree import Tree

_OUTPUTS = ("prediction", "probability", "leaf")
_INDENT = "  "
# Other marks can end a comment, or mean something to a program that passes SQL on: ${x}, %s, :name, ?, ; and quotes.
_UNSAFE_IN_COMMENT = re.compile(r"[^\w .,=<>+/()-]|(?<=-)-")


class _Subtree(NamedTuple):
    """A subtree whose SQL is still to be written."""

    node: int
    known: dict[int, ValueSet]  # by column, what the rows that reach it can hold
    nesting: int  # how many CASEs it lies in


class _Clause(NamedTuple):
    """A piece of the expression."""

    text: str
    indents: int | None  # of the line that it starts; None if it carries on the line before


def to_sql(
    tree: Tree,
    dialect: str = "spark",
    output: str = "prediction",
    of: Level | None = None,
    columns: Mapping[Any, str] | None = None,
    compact: bool = False,
) -> str:
    """One expression that gives each row's prediction, leaf id, or probability of `of` (the positive class).

    `columns` maps a feature's name or position to the SQL that reads it, in place of its quoted name. That SQL is
    written as given, so bracket one that holds an operator. Columns must have the kind of type they had in training.
    `compact` leaves out the line breaks, and the comment that says what the expression gives.
    """
    engine = dialect_named(dialect)
    results = _node_results(tree, output, of)
    reads, vectors = column_reads(tree, engine, _by_position(tree, columns or {}))
    clauses = _case(tree, results, engine, SqlConditions(tree.features, engine, reads))
    text = "" if compact else _readable(clauses, _comment(tree, output, of))
    if compact or len(text) > engine.max_characters:
        text = " ".join(clause.text for clause in clauses)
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
        if feature.in_array and isinstance(engine, Spark):
            reads[column] = f"double(get({reads[column]}, {feature.slot}))"
        elif feature.slot is not None:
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


def _case(tree: Tree, results: np.ndarray, engine: Dialect, conditions: SqlConditions) -> list[_Clause]:
    is_constant, results = _merge_equal_leaves(tree, results)
    branching, constants = Branching(tree, is_constant), results.tolist()

    clauses: list[_Clause] = []
    pending: list[_Clause | _Subtree] = [_Subtree(0, {}, 0)]  # a stack, so the last is written first
    while pending:
        item = pending.pop()
        if isinstance(item, _Clause):
            clauses.append(item)
        elif is_constant[item.node]:
            clauses.append(_Clause(constant(engine, constants[item.node]), None))
        else:
            indents = 2 * item.nesting
            clauses.append(_Clause("CASE", indents))
            pending.append(_Clause("END", indents))
            branches = list(branching.first_match_list(item.node, item.known, engine.max_nesting - item.nesting))
            for branch in reversed(branches):
                pending.append(_Subtree(branch.node, branch.after, item.nesting + 1))
                if branch.route:
                    condition = conditions.takes_route(branch.route, branch.before).text
                    pending.append(_Clause(f"WHEN {condition} THEN", indents + 1))
                else:
                    pending.append(_Clause("ELSE", indents + 1))
    return clauses


def _readable(clauses: list[_Clause], comment: str) -> str:
    """The comment lies inside the expression, where it cannot run into the text on either side."""
    first, *rest = clauses
    if not rest:
        return f"({first.text} {comment})"
    pieces = [f" {text}" if indents is None else f"\n{_INDENT * indents}{text}" for text, indents in rest]
    return f"{first.text} {comment}{''.join(pieces)}"


def _comment(tree: Tree, output: str, of: Level | None) -> str:
    """What the expression gives."""
    target = tree.target
    if output == "probability":
        meaning = f"The probability that {target.name} = {target.class_name(_class_position(target, of))}"
    elif output == "leaf":
        meaning = f"The id of the leaf in the tree for {target.name}"
    elif tree.is_poisson:
        meaning = f"The predicted {rate_words(tree)}"
    else:
        meaning = f"The predicted {'value' if target.is_regression else 'class'} of {target.name}"
    safe = _UNSAFE_IN_COMMENT.sub(lambda mark: f"<U+{ord(mark[0]):04X}>", meaning)
    return f"/* {safe} */"

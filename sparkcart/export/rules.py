"""Writes each node's path from the root as a rule with one term for each column, in Spark SQL and in words."""

from dataclasses import dataclass
from functools import cached_property

from sparkcart.export.dialects import Spark
from sparkcart.export.sql import column_reads
from sparkcart.export.sql_conditions import Sql, SqlConditions, all_of, any_of
from sparkcart.export.value_sets import NOTHING, Route, ValueSet, everything, routes
from sparkcart.export.words import values_text
from sparkcart.tree.routing import SURROGATE, UNDECIDED
from sparkcart.tree.tree import Tree

_MAX_CACHED_BYTES = 1 << 27  # roughly; past it, paths are forgotten and worked out again


@dataclass(eq=False, slots=True)
class _SurrogateRoute:
    """The surrogates' way to one side of a split."""

    route: Route
    sql: Sql | None = None


@dataclass(eq=False, slots=True)
class _Term:
    """All that a path asks of one column. Nodes share it until a split asks more, so it is written once."""

    column: int
    possible: ValueSet
    cases: list[tuple[ValueSet, tuple[_SurrogateRoute, ...]]]  # disjoint values, and the routes that they need
    step: Route = ()  # the last split's own part
    sql: Sql | None = None
    words: str | None = None


class NodeRules:
    """Rules are worked out when asked for, so a few nodes of a huge tree cost little."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._parent: list[int] = tree.parent.tolist()
        self._paths: dict[int, tuple[tuple[_Term, ...], _Term]] = {}  # a node's terms, and the one that is new
        self._cached_bytes, self._allowed_bytes = 0, _MAX_CACHED_BYTES

    def sql(self, node: int) -> str:
        """The Spark SQL condition that the node's rows meet, and no others."""
        return all_of([term.sql or self._term_sql(term) for term in self._terms(node)]).text

    def words(self, node: int) -> str:
        """The whole rule, such as `(age <= 30 or missing) and sex is female`."""
        parts = [term.words or self._term_words(term) for term in self._terms(node)]
        if len(parts) < 2:
            return parts[0] if parts else "all rows"
        return " and ".join([f"({part})" if " or " in part else part for part in parts])

    def branch(self, node: int) -> str:
        """In words, only the step from the node's parent."""
        if not self._terms(node):
            return "all rows"
        term = self._paths[node][1]
        column, taken, passed = term.step[0]
        if self._tree.features[column].has_levels:
            taken &= term.possible
        return self._words(column, taken, passed)

    def _terms(self, node: int) -> tuple[_Term, ...]:
        """The node's terms, worked out from the nearest ancestor whose terms are cached."""
        if self._cached_bytes > self._allowed_bytes:
            self._paths, self._cached_bytes = {}, 0
        bytes_before = self._cached_bytes
        ancestors, above = [], node
        while above and above not in self._paths:
            above = self._parent[above]
            ancestors.append(above)
        for above in reversed(ancestors):
            self._cache_children(above)
        # One very deep path must fit, or each of its nodes would start again from the root.
        self._allowed_bytes = max(self._allowed_bytes, 2 * (self._cached_bytes - bytes_before))
        return self._paths[node][0] if node else ()

    def _cache_children(self, node: int) -> None:
        """Caches the terms of the node's two children."""
        terms = {term.column: term for term in self._paths[node][0]} if node else {}

        def possible(column: int) -> ValueSet:
            return terms[column].possible if column in terms else everything(self._tree.features[column])

        for child, route in enumerate(routes(self._tree.split(node), possible), int(self._tree.left[node])):
            column, taken, passed = route[0]
            before = terms[column].cases if column in terms else [(possible(column), ())]
            cases = [(values & taken, surrogates) for values, surrogates in before]
            if len(route) > 1:
                surrogate = _SurrogateRoute(route[1:])
                cases += [(values & passed, (*surrogates, surrogate)) for values, surrogates in before]
            cases = [case for case in cases if not case[0].is_empty]
            term = _Term(column, possible(column) & taken.plus(passed), cases, route)
            self._paths[child] = tuple({**terms, column: term}.values()), term
            # Roughly: the term's objects, the tuple of terms, and a few sets with a bit for each level.
            self._cached_bytes += 300 + 8 * len(terms) + len(self._tree.features[column].levels) // 2

    @cached_property
    def _columns_with_missing(self) -> set[int]:
        """Words mention missing values only where the tree has learnt what to do with them, or has codes."""
        conditions = self._tree.conditions
        learnt = (conditions["missing_side"] != UNDECIDED) | (conditions["role"] == SURROGATE).any()
        coded = {column for column, feature in enumerate(self._tree.features) if feature.missing_values}
        return coded.union(conditions["column"][learnt].tolist())

    @cached_property
    def _sql_conditions(self) -> SqlConditions:
        spark, features = Spark(), self._tree.features
        reads, aliases = column_reads(self._tree, spark, {})
        for column, read in reads.items():
            if (vector := features[column].vector) is not None and vector in aliases:
                reads[column] = spark.vector_parts(spark.identifier(vector), aliases[vector], read)
        return SqlConditions(features, spark, reads)

    def _term_sql(self, term: _Term) -> Sql:
        term.sql = any_of(
            all_of([self._sql_conditions.is_in(term.column, values), *map(self._surrogate_sql, surrogates)])
            for values, surrogates in term.cases
        )
        self._cached_bytes += len(term.sql.text)
        return term.sql

    def _surrogate_sql(self, surrogate: _SurrogateRoute) -> Sql:
        surrogate.sql = surrogate.sql or self._sql_conditions.takes_route(surrogate.route, {})
        return surrogate.sql

    def _term_words(self, term: _Term) -> str:
        direct = next((values for values, surrogates in term.cases if not surrogates), NOTHING)
        by_surrogate = NOTHING
        for values, surrogates in term.cases:
            by_surrogate = by_surrogate.plus(values) if surrogates else by_surrogate
        term.words = self._words(term.column, direct, by_surrogate)
        return term.words

    def _words(self, column: int, direct: ValueSet, by_surrogate: ValueSet) -> str:
        if direct.members and column not in self._columns_with_missing:
            direct = direct._replace(missing=False)
        text = values_text(self._tree.features[column], direct)
        if by_surrogate.is_empty:
            return text
        if direct.is_empty:
            return f"{values_text(self._tree.features[column], by_surrogate)}, by surrogate"
        return f"{text} or by surrogate"

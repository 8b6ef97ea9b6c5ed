"""The time that each export of a 10,000-leaf tree takes. The trees are real fits on a table with gaps and text."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa

from benchmarks.tables import generate
from sparkcart.export.dot import to_dot
from sparkcart.export.pmml import to_pmml
from sparkcart.export.sql import to_sql
from sparkcart.report.nodes import nodes_table
from sparkcart.report.text import debug_string, summary
from sparkcart.tree.fitted import Fitted
from tests.fits import fit_table

LEAVES = 10_000
ROWS = 120_000


def fitted_tree(missing: str) -> Fitted:
    """The smallest subtree on the pruning path that has LEAVES leaves."""
    random, table = np.random.default_rng(1), generate(ROWS, 16)
    columns = {name: pa.array(table[name], mask=random.random(ROWS) < 0.05) for name in table if name.startswith("x")}
    columns["region"] = pa.array([f"region {i}" for i in random.integers(20, size=ROWS)])
    rows = pa.table(columns | {"label": table["label"]})
    fitted = fit_table(rows, pruning="none", minInstancesPerNode=2, missing=missing)
    return fitted.at(fitted.path.alpha[fitted.path.leaves >= LEAVES][-1])


def run() -> list[tuple[str, str, str]]:
    rows = []
    for missing in ("learn", "surrogate"):
        fitted = fitted_tree(missing)
        tree = fitted.tree
        exports: dict[str, Callable[[], object]] = {
            "toSQL": partial(to_sql, tree, output="leaf"),
            "toPMML": partial(to_pmml, tree),
            "toDot": partial(to_dot, tree),
            "toJSON": tree.toJSON,
            "toDebugString": partial(debug_string, tree),
            "summary": partial(summary, fitted),
            "nodes() and every rule": lambda tree=tree: list(nodes_table(tree).rule),
        }
        for name, export in exports.items():
            start = time.perf_counter()
            export()
            seconds = time.perf_counter() - start
            rows.append((f"{name}, {tree.is_leaf.sum():,} leaves, missing={missing}", f"{seconds:.2f} s", "under 5 s"))
    return rows

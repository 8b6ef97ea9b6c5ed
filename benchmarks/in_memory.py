"""The engine and the scorer without Spark, against scikit-learn; and what compiling costs."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from benchmarks.tables import generate
from benchmarks.timing import Result, ratio, rounds
from sparkcart.learn.assembly import tallied
from sparkcart.learn.growth.levels import NO_FOLD, grow
from sparkcart.learn.growth.memory import MemoryTable
from sparkcart.learn.growth.records import Records
from sparkcart.learn.ledger import Ledger
from sparkcart.learn.table.packed import pack_table
from sparkcart.tree.keys import float_keys
from tests.fits import prepared

_FIRST_FIT = """
from benchmarks.fits import ours
from benchmarks.tables import parquet
from benchmarks.timing import seconds, session
path = parquet("plain", 5000)
session().read.parquet(path).mapInArrow(lambda batches: batches, session().read.parquet(path).schema).collect()
print(seconds(lambda: ours(path)) - seconds(lambda: ours(path)))
"""


def engine() -> Iterator[Result]:
    # scikit-learn narrows to float32, so both sides get values that survive it.
    table = pd.DataFrame(generate(1_000_000)).drop(columns="amount").astype("float32").astype(float)
    x, models = table.drop(columns="label"), {}
    peer = DecisionTreeClassifier(max_depth=10, min_samples_leaf=7)
    raw, plan, settings = prepared(table[:5000], maxDepth=10, minInstancesPerNode=7, pruning="none")
    small = pack_table(raw, plan, settings, [], Ledger())  # for its schema and rules
    packed = replace(small, census=replace(small.census, stored=len(x), rows=len(x)))

    def engine_fit() -> None:
        """From the pandas table: keys, bins, growth, leaf values and the pruning path."""
        rules, draft, keys = packed.rules(settings), packed.root(0), np.empty(x.shape[::-1], np.int64)
        for name, out in zip(x, keys):
            float_keys(x[name].to_numpy(), out)
        rows = MemoryTable(Records(keys, table.label.to_numpy(copy=True)), rules.levels, rules.is_float)
        grow(rows, rules, draft, draft.leaves(), 10)
        models["tree"] = tallied(replace(packed, table=rows), rules, draft, NO_FOLD, "brier").tree("gini", 0)

    engine_fit()
    works = {"peer": lambda: peer.fit(x, table.label), "ours": engine_fit}
    yield "In memory against scikit-learn, 1 M x 28, depth 10", ratio(rounds(works), "peer", "ours"), "40x"

    tree = models["tree"]
    together = pd.crosstab(tree.leaves(x), peer.apply(x)).max(axis=1).sum() / len(x)
    same = f"{len(tree)} / {peer.tree_.node_count} nodes, {together:.4%} of rows in matching leaves"
    yield "Its tree beside scikit-learn's", same, "the same, but for ties"
    times = rounds({"peer": lambda: peer.predict(x), "ours": lambda: tree.predict(x)}, 9)
    yield "Local predict over scikit-learn's, 1 M rows", ratio(times, "ours", "peer"), "at most 1.5x"


def cold_start() -> Iterator[Result]:
    """What a new application's first fit takes beyond its second, once Spark itself is warm."""
    with tempfile.TemporaryDirectory() as cache:
        for what, target in (("with nothing compiled", "at most 15 s"), ("afterwards", "under 2 s")):
            command, environment = [sys.executable, "-c", _FIRST_FIT], os.environ | {"NUMBA_CACHE_DIR": cache}
            done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True, timeout=600)
            yield f"Cold start {what}", f"{float(done.stdout):.1f} s", target

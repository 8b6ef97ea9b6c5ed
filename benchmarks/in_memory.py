"""The engine and the scorer without Spark, against scikit-learn; and what compiling costs."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator

import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from benchmarks.tables import generate
from benchmarks.timing import Result, ratio, rounds
from tests.fits import fit_table

_FIRST_FIT = """
import time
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
    settings = {"maxDepth": 10, "minInstancesPerNode": 7, "pruning": "none", "maxMemoryInMB": 1024}
    peer = DecisionTreeClassifier(max_depth=10, min_samples_leaf=7)
    fit_table(table[:5000], **settings)
    works = {
        "peer": lambda: peer.fit(x, table.label),
        "ours": lambda: models.update(tree=fit_table(table, partitions=1, **settings).tree),
    }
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

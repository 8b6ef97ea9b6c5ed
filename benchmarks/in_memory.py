"""The engine and the scorer without Spark, against scikit-learn; and what compiling costs."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from unittest import mock

import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from benchmarks.tables import generate
from benchmarks.timing import Result, ratio, rounds
from sparkcart.data.encoding import Encoder
from sparkcart.data.plan import ReadPlan
from sparkcart.data.profile import Profile
from sparkcart.data.reading import BlockReader
from sparkcart.fit.cart import fit_grid
from sparkcart.fit.metrics import FitMetrics
from sparkcart.passes.memory import reduce_parts
from sparkcart.passes.request import Request
from sparkcart.passes.task_block import TaskBlock
from tests.fits import ListSource, prepared

_FIRST_FIT = """
from benchmarks.fits import ours
from benchmarks.tables import parquet
from benchmarks.timing import seconds, session
path = parquet("plain", 5000)
session().read.parquet(path).mapInArrow(lambda batches: batches, session().read.parquet(path).schema).collect()
print(seconds(lambda: ours(path)) - seconds(lambda: ours(path)))
"""


class _InProcess:
    """A source whose one partition is read and encoded in this process, with no bytes in between."""

    def __init__(self, source: ListSource) -> None:
        self._batches, self.resources, self.largest_partition = source.partitions[0], source.resources, 0

    def read(self, plan: ReadPlan) -> tuple["_InProcess", Profile]:
        reader = BlockReader(plan, 64 << 20)
        self._blocks = [block for block, _ in reader.blocks(self._batches)]
        return self, reader.profile

    def encoded(self, encoder: Encoder) -> "_InProcess":
        self._encoder = encoder
        return self

    def run(self, requests: list[Request]) -> list[list]:
        blocks = [TaskBlock(block, self._encoder, {}) for block in self._blocks]
        return [reduce_parts(request, request.map(blocks)) for request in requests]


def engine() -> Iterator[Result]:
    # scikit-learn narrows to float32, so both sides get values that survive it.
    table = pd.DataFrame(generate(1_000_000)).drop(columns="amount").astype("float32").astype(float)
    x, models = table.drop(columns="label"), {}
    peer = DecisionTreeClassifier(max_depth=10, min_samples_leaf=7)

    def engine_fit() -> None:
        """From the pandas table: reading, the profile, bins, growth, leaf values and the pruning path."""
        source, plan, settings = prepared(table, partitions=1, maxDepth=10, minInstancesPerNode=7, pruning="none")
        with mock.patch("sparkcart.fit.training_table.DRIVER_THREADS", 1):
            models["tree"] = fit_grid(_InProcess(source), plan, [settings], FitMetrics())[0].tree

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

"""Lost blocks, retried tasks, changing inputs and interruptions. A killed executor is in tests/environments."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from pyspark import SparkFiles
from pyspark.sql import functions as F

from sparkcart import CARTRegressor, SparkCartError
from sparkcart.spark.store import FrameStore
from tests.learn.oracle import assert_same_tree

ESTIMATOR = CARTRegressor(maxDepth=3, pruning="none", maxMemoryInMB=0.1)


@pytest.fixture(scope="module")
def frame(spark):
    return spark.range(0, 4000, 1, 2).selectExpr(
        "sin(id) as x", "id % 9 as k", "sin(id) + id % 3 + cos(id * id) as label"
    )


@pytest.fixture(scope="module")
def expected(frame):
    return ESTIMATOR.copy({ESTIMATOR.maxMemoryInMB: 64}).fit(frame).tree


def before_first_pass(monkeypatch, action):
    reduce, pending = FrameStore.reduce, [action]

    def interfering(store, *arguments):
        while pending:
            pending.pop()()
        return reduce(store, *arguments)

    monkeypatch.setattr(FrameStore, "reduce", interfering)


def cached(spark):
    return spark.sparkContext._jsc.getPersistentRDDs()


def evict(spark):
    for rdd in cached(spark).values():
        rdd.unpersist(True)


def test_evicted_blocks_give_the_same_tree(spark, frame, monkeypatch):
    estimator = CARTRegressor(maxDepth=2, pruning="holdout", maxMemoryInMB=0.4)
    expected = estimator.fit(frame, {estimator.maxMemoryInMB: 64}).tree
    before_first_pass(monkeypatch, lambda: evict(spark))
    assert_same_tree(estimator.fit(frame).tree, expected)


def test_an_input_that_changes_is_read_once_or_refused(spark, frame, monkeypatch):
    changing = frame.withColumn("x", F.expr("reflect('java.lang.Math', 'random')").cast("double"))
    tree = ESTIMATOR.fit(changing).tree
    assert tree.count[tree.is_leaf].sum() == 4000
    before_first_pass(monkeypatch, lambda: evict(spark))
    with pytest.raises(SparkCartError, match="different rows"):
        ESTIMATOR.fit(changing)


def test_a_retried_task_gives_the_same_tree(frame, expected, monkeypatch, tmp_path):
    reduce = FrameStore.reduce

    def failing_once(store, label, reads, task, merge):
        def attempt(blocks, emit):
            note, mark = task(blocks, emit), tmp_path / label
            if not mark.exists():
                mark.touch()
                raise OSError("a passing fault")
            return note

        return reduce(store, label, reads, attempt, merge)

    monkeypatch.setattr(FrameStore, "reduce", failing_once)
    assert_same_tree(ESTIMATOR.fit(frame).tree, expected)
    assert len(os.listdir(tmp_path)) > 3


@pytest.mark.parametrize("failure", [None, KeyboardInterrupt])
def test_nothing_is_left_behind(spark, frame, monkeypatch, failure):
    def state():
        files = sorted(Path(SparkFiles.getRootDirectory()).rglob("*"))
        description = spark.sparkContext.getLocalProperty("spark.job.description")
        return set(cached(spark)), files, spark.sql("set").collect(), description, mine.storageLevel

    def interrupt():
        assert set(cached(spark)) > before[0]
        raise failure

    mine = frame.select("*").cache()
    mine.count()
    before = state()
    if failure:
        before_first_pass(monkeypatch, interrupt)
        with pytest.raises(failure):
            ESTIMATOR.fit(mine)
    else:
        ESTIMATOR.fit(mine)
    assert state() == before
    mine.unpersist()


def test_fits_in_threads_do_not_disturb_each_other(frame, expected):
    with ThreadPoolExecutor(2) as threads:
        for model in threads.map(ESTIMATOR.fit, [frame] * 2):
            assert_same_tree(model.tree, expected)

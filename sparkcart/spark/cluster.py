"""What fitting and scoring need to know of the Spark application that they run in."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from pyspark.sql import DataFrame, SparkSession

# Set to "false", it makes local mode move blocks through the JVM as a cluster does.
LOCAL_FILES = "spark.sparkcart.localFiles"

_BATCH_ROWS = "spark.sql.execution.arrow.maxRecordsPerBatch"
_BATCH_BYTES = "spark.sql.execution.arrow.maxBytesPerBatch"


def is_connect(spark: SparkSession) -> bool:
    return type(spark).__module__.startswith("pyspark.sql.connect")


def cores(spark: SparkSession) -> int:
    if not is_connect(spark):
        return spark.sparkContext.defaultParallelism
    local = re.fullmatch(r"local\[(\d+)(,\d+)?\]", spark.conf.get("spark.master", None) or "")
    return int(local[1]) if local else shuffle_partitions(spark)


def shuffle_partitions(spark: SparkSession) -> int:
    given = str(spark.conf.get("spark.sql.shuffle.partitions"))
    return int(given) if given.isdigit() else 200  # some hosts say "auto"


def is_local(spark: SparkSession) -> bool:
    return not is_connect(spark) and bool(re.fullmatch(r"local(\[.*\])?", str(spark.sparkContext.master)))


def shared_scratch(spark: SparkSession) -> str | None:
    """A folder that the driver and all tasks see, if there is one. Spark deletes it when it stops."""
    if not is_local(spark) or spark.conf.get(LOCAL_FILES, "true") == "false":
        return None
    from pyspark import SparkFiles

    return SparkFiles.getRootDirectory()


def estimated_bytes(df: DataFrame) -> int:
    """The size of the files that the table is read from; 0 where that cannot be seen."""
    if is_connect(df.sparkSession) or df.isStreaming:
        return 0
    frame: Any = df.select("*")  # planning the caller's own would hide a later cache() from it
    leaves = frame._jdf.queryExecution().optimizedPlan().collectLeaves()
    sizes = (int(str(leaves.apply(i).stats().sizeInBytes())) for i in range(min(leaves.size(), 100)))
    return sum(size for size in sizes if size < 1 << 60)


@contextmanager
def labelled(spark: SparkSession, label: str, batch_rows: int | None = None) -> Iterator[None]:
    """Names this thread's jobs in the Spark UI, and sizes their Arrow batches. Connect has no way to do either.

    These are properties of the thread, so the session's settings stay as they are, and win if the user set them.
    """
    if is_connect(spark):
        yield
        return
    context: Any = spark.sparkContext
    wanted = {"spark.job.description": f"sparkcart: {label}", _BATCH_BYTES: str(1 << 20)}  # the JVM can reuse buffers
    if batch_rows:
        # At this byte limit Spark stops measuring a batch after every row, which halves the time of a read.
        wanted |= {_BATCH_ROWS: str(batch_rows), _BATCH_BYTES: str(2**31 - 1)}
    before = {name: context.getLocalProperty(name) for name in wanted}
    try:
        for name, value in wanted.items():
            context.setLocalProperty(name, value)
        yield
    finally:
        for name, value in before.items():
            context.setLocalProperty(name, value)


def partition_keys(count: int) -> list[int]:
    """For each of `count` partitions, a bigint that `repartition` sends there. Spark hashes with Murmur3, seed 42."""

    def rotated(bits: np.ndarray, by: int) -> np.ndarray:
        return (bits << np.uint32(by)) | (bits >> np.uint32(32 - by))

    tried = np.arange(40 * count, dtype=np.uint32)
    state = np.full(len(tried), 42, np.uint32)
    for word in (tried, tried * np.uint32(0)):
        word = rotated(word * np.uint32(0xCC9E2D51), 15) * np.uint32(0x1B873593)
        state = rotated(state ^ word, 13) * np.uint32(5) + np.uint32(0xE6546B64)
    state ^= np.uint32(8)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        state = (state ^ (state >> np.uint32(shift))) * np.uint32(factor)
    keys = np.zeros(count, np.int64)
    keys[state.view(np.int32)[::-1] % count] = tried[::-1]
    return keys.tolist()

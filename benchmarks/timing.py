"""Paired runs, and the Spark application that they share."""

import atexit
import os
import statistics
import sys
import time
from collections.abc import Callable
from functools import cache

import pyspark
from pyspark.sql import SparkSession

Result = tuple[str, str, str]  # what, measured, target
Work = Callable[[], object]


def pairs() -> int:
    return int(os.environ.get("PAIRS", "3"))


def is_on_cluster() -> bool:
    return os.environ.get("DEPLOYMENT", "cluster") == "cluster"


@cache
def session() -> SparkSession:
    """Default settings, but for the heaps and the console's noise. The cluster has two executors of one core each."""
    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_HOME=pyspark.__path__[0], SPARK_SCALA_VERSION="2.13")
    heap = os.environ.get("HEAP_GB", "5" if is_on_cluster() else "8")
    builder = SparkSession.builder.config("spark.ui.showConsoleProgress", "false")
    if is_on_cluster():
        builder = builder.master(f"local-cluster[2,1,{int(heap) * 1024}]").config("spark.executor.memory", f"{heap}g")
        builder = builder.config("spark.driver.memory", os.environ.get("DRIVER_HEAP_GB", "4") + "g")
    else:
        builder = builder.master("local[2]").config("spark.driver.memory", f"{heap}g")
    spark = builder.getOrCreate()
    spark.sparkContext.setLogLevel("ERROR")
    atexit.register(spark.stop)
    return spark


def seconds(work: Work) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def rounds(works: dict[str, Work], count: int = 0) -> dict[str, list[float]]:
    """Each round runs every work once, so that a slow minute on the machine falls on both sides of a ratio."""
    times: dict[str, list[float]] = {name: [] for name in works}
    for _ in range(count or pairs()):
        for name, work in works.items():
            times[name].append(seconds(work))
    return times


def ratio(times: dict[str, list[float]], over: str, under: str) -> str:
    """The median of the rounds' ratios, and the median times."""
    median = statistics.median(a / b for a, b in zip(times[over], times[under]))
    return f"{median:.2f}x ({statistics.median(times[over]):.3g} s / {statistics.median(times[under]):.3g} s)"

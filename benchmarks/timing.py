"""Paired runs, and the Spark application that they share."""

import os
import statistics
import sys
import time
from collections.abc import Callable
from functools import cache

from pyspark.sql import SparkSession

Result = tuple[str, str, str]  # what, measured, target
Work = Callable[[], object]


def pairs() -> int:
    return int(os.environ.get("PAIRS", "3"))


@cache
def session() -> SparkSession:
    """Default settings, but for the driver's memory and the console's noise."""
    os.environ["PYSPARK_PYTHON"] = sys.executable
    builder = SparkSession.builder.master("local[*]").config("spark.driver.memory", os.environ.get("HEAP", "6g"))
    spark = builder.config("spark.ui.showConsoleProgress", "false").getOrCreate()
    spark.sparkContext.setLogLevel("ERROR")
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

"""Running a task over a DataFrame, and bringing its output to the driver."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_schema

from sparkcart.errors import SparkCartError
from sparkcart.spark.passes.worker import WorkerTask, rows_of

_FULL_DISK = ("No space left on device", "Disk quota exceeded")


def run_task(frame: DataFrame, task: Callable[[Any], Iterator[pa.RecordBatch]], schema: pa.Schema) -> DataFrame:
    return frame.mapInArrow(WorkerTask(task), from_arrow_schema(schema))


def collect_rows(frame: DataFrame) -> list[dict[str, Any]]:
    if hasattr(type(frame), "toArrow"):  # from Spark 4.0, and several times faster for large cells
        return list(rows_of(frame.toArrow().to_batches()))
    return [row.asDict() for row in frame.collect()]


@contextmanager
def explaining_a_full_disk() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if any(text in str(error) for text in _FULL_DISK):
            raise SparkCartError(
                "An executor's disk filled up. A fit keeps about 10 bytes for each of the table's values in Spark's "
                "scratch folders. Free some space, add executors, or point spark.local.dir at a larger disk."
            ) from error
        raise

"""The files that a path or a glob stands for, on any Spark file system."""

import re
from dataclasses import dataclass
from urllib.parse import unquote

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrameReader, SparkSession


@dataclass(frozen=True)
class Files:
    spark: SparkSession
    path: str  # as Spark's readers take it
    found: list[str]  # sorted URIs, unescaped

    def reader(self) -> DataFrameReader:
        """Spark passes over subfolders unless asked, and once asked, reads no `year=2024` as a column."""
        partitioned = all("=" in file.split("/")[-2] for file in self.found)
        return self.spark.read.option("recursiveFileLookup", not partitioned)


def literal(path: str) -> str:
    """Spark's readers take every path as a glob."""
    return re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", path)


def find_files(spark: SparkSession, path: str) -> Files | None:
    """None if nothing is there. A name such as `sales [copy].csv` is tried as it stands, and then as a glob."""
    for pattern in dict.fromkeys([literal(path), path]):
        try:
            listing = spark.read.option("recursiveFileLookup", True).text(pattern)
            return Files(spark, pattern, sorted(map(unquote, listing.inputFiles())))
        except AnalysisException as error:
            if "PATH_NOT_FOUND" not in str(error):
                raise
    return None

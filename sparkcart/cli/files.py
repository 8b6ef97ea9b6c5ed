"""The files that a path or a glob stands for, on any Spark file system."""

import codecs
import re
from dataclasses import dataclass
from urllib.parse import unquote

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrameReader, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructField

from sparkcart.errors import SparkCartError
from sparkcart.spark.storage import literal_path

_HEAD_LINES = 500
_HEAD_LINE_BYTES = 4 << 20
# How a file that is not text starts, whatever its name says.
_SIGNATURES = {
    b"\x1f\x8b": "is compressed with gzip. Add .gz to its name",
    b"BZh91AY": "is compressed with bzip2. Add .bz2 to its name",
    b"\x28\xb5\x2f\xfd": "is compressed with zstd. Unpack it",
    b"\xfd7zXZ": "is compressed with xz. Unpack it",
    b"PK\x03\x04": "is a zip file or a workbook. Unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "is a workbook. Save it as CSV",
    b"PAR1\x15": "is a Parquet file. Pass --format parquet",
}


@dataclass(frozen=True)
class InputFiles:
    spark: SparkSession
    path: str  # as Spark's readers take it
    uris: list[str]  # sorted, and unescaped
    partitions: tuple[StructField, ...] = ()  # the columns that folders such as year=2024 give

    def reader(self) -> DataFrameReader:
        """Spark passes over subfolders unless asked, and once asked, reads no `year=2024` as a column."""
        partitioned = all("=" in file.split("/")[-2] for file in self.uris)
        return self.spark.read.option("recursiveFileLookup", not partitioned)

    def read_head(self, file: str, encoding: str) -> str:
        """The first lines of a text file."""
        lines = self.spark.read.text(literal_path(file), lineSep="\n").limit(_HEAD_LINES)
        rows = lines.select(F.substring(F.col("value").cast("binary"), 1, _HEAD_LINE_BYTES)).collect()
        head = b"\n".join(row[0] for row in rows)
        for signature, cause in _SIGNATURES.items():
            if head.startswith(signature):
                raise SparkCartError(f"{file} {cause}.")
        try:
            return codecs.getincrementaldecoder(encoding)().decode(head)
        except LookupError:
            raise SparkCartError(f"--encoding is {encoding!r}, but must be a name such as windows-1252.") from None
        except UnicodeError as error:
            raise SparkCartError(
                f"{file} is not {encoding} text ({error}). "
                "Save it as UTF-8, or give its --encoding, such as windows-1252, gbk or utf-16."
            ) from None


def extension(path: str) -> str:
    """In lower case, and that of the content if the file is compressed. Empty if there is none."""
    match = re.search(r"\.(\w+)(\.(gz|bz2|deflate|lz4|snappy|zst))?/*$", path.lower())
    return match[1] if match else ""


def find_files(spark: SparkSession, path: str) -> InputFiles | None:
    """None if nothing is there. A name such as `sales [copy].csv` is tried as it stands, and then as a glob."""
    for pattern in dict.fromkeys([literal_path(path), path]):
        try:
            listing = spark.read.option("recursiveFileLookup", True).text(pattern)
            return InputFiles(spark, pattern, sorted(map(unquote, listing.inputFiles())))
        except AnalysisException as error:
            if "PATH_NOT_FOUND" not in str(error):
                raise
    return None

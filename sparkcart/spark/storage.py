"""Text files on any file system that Spark reaches.

Classic Spark has Hadoop's FileSystem. Spark Connect has only DataFrame reads and writes, which can neither name,
rename nor delete a file: there a "file" is a folder with one part in it, and removing it leaves it empty.
"""

import re
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from py4j.protocol import Py4JJavaError
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from sparkcart.errors import SparkCartError
from sparkcart.spark.cluster import is_connect

_PIECE = 1 << 20  # Connect limits the size of a message, and so of a row


def write_text(spark: SparkSession, path: str, text: str, overwrite: bool = False) -> None:
    """No reader sees half the text. Under Connect, `path` becomes a folder and the text ends in a line break."""
    with _reporting("write", path):
        files = _files(spark)
        if not overwrite and files.is_taken(path):
            raise SparkCartError(f"{path} already exists. Choose another path, or ask to overwrite it.")
        files.write(path, text)


def write_folder(spark: SparkSession, path: str, text: str) -> None:
    """Replaces `path` by a folder with one part, as Spark's own writers leave."""
    with _reporting("write", path):
        _files(spark).write_folder(path, text)


def read_text(spark: SparkSession, path: str) -> str:
    """Of a file, or of a folder with one part."""
    with _reporting("read", path):
        return _files(spark).read(path).decode()


def is_taken(spark: SparkSession, path: str) -> bool:
    """Whether `path` is a file, or a folder with anything in it."""
    with _reporting("read", path):
        return _files(spark).is_taken(path)


def entries(spark: SparkSession, folder: str) -> list[str]:
    """The sorted names in a folder under which something has been written in full; none if it does not exist."""
    with _reporting("read", folder):
        return sorted(_files(spark).entries(folder))


def remove(spark: SparkSession, path: str) -> None:
    with _reporting("remove", path):
        _files(spark).remove(path)


@contextmanager
def _reporting(verb: str, path: str) -> Iterator[None]:
    try:
        yield
    except (Py4JJavaError, PySparkException, UnicodeError) as error:
        cause = error.java_exception.toString() if isinstance(error, Py4JJavaError) else str(error)
        cause = cause.strip().partition("\n")[0]
        if isinstance(error, UnicodeDecodeError) or re.search("Checksum|EOFException", cause):
            raise SparkCartError(f"{path} is damaged or was edited ({cause}). Restore it from a copy.") from error
        raise SparkCartError(f"Could not {verb} {path}: {cause}. Check the path and its permissions.") from error


def _one_part(path: str, parts: list[Any]) -> Any:
    if len(parts) != 1:
        raise SparkCartError(f"{path} should hold one file, but holds {len(parts)}. Check the path.")
    return parts[0]


class _HadoopFiles:
    def __init__(self, spark: Any) -> None:
        self._hadoop = spark._jvm.org.apache.hadoop.fs
        self._configuration = spark._jsparkSession.sessionState().newHadoopConf()

    def _locate(self, path: str) -> tuple[Any, Any]:
        place = self._hadoop.Path(path)
        return place.getFileSystem(self._configuration), place

    def _visible(self, system: Any, place: Any) -> list[Any]:
        """A file lists itself."""
        found = system.listStatus(place) if system.exists(place) else []
        return [status for status in found if not status.getPath().getName().startswith(("_", "."))]

    def is_taken(self, path: str) -> bool:
        system, place = self._locate(path)
        return system.exists(place) and len(system.listStatus(place)) > 0

    def entries(self, folder: str) -> list[str]:
        system, place = self._locate(folder)
        return [
            status.getPath().getName()
            for status in self._visible(system, place)
            if status.isFile() or any(part.getLen() for part in self._visible(system, status.getPath()))
        ]

    def read(self, path: str) -> bytes:
        system, place = self._locate(path)
        if system.getFileStatus(place).isDirectory():
            place = _one_part(path, self._visible(system, place)).getPath()
        with tempfile.TemporaryDirectory() as scratch:  # far quicker than passing bytes through py4j
            copy = Path(scratch, "text")
            system.copyToLocalFile(False, place, self._hadoop.Path(f"file:{copy.as_posix()}"), True)
            return copy.read_bytes()

    def write(self, path: str, text: str) -> None:
        system, place = self._locate(path)
        if system.isDirectory(place):
            raise SparkCartError(f"{path} is a folder, so it cannot be written as a file. Choose another path.")
        draft = self._hadoop.Path(place.getParent(), f"_draft-{uuid.uuid4().hex}")
        try:
            with tempfile.TemporaryDirectory() as scratch:
                copy = Path(scratch, "text")
                copy.write_bytes(text.encode())
                system.copyFromLocalFile(self._hadoop.Path(f"file:{copy.as_posix()}"), draft)
            # Some file systems replace a file in one step, and the others refuse to.
            if not (system.rename(draft, place) or (system.delete(place, False) and system.rename(draft, place))):
                raise SparkCartError(f"Could not write {path}: renaming was refused. Check its permissions.")
        finally:
            with suppress(Py4JJavaError):
                system.delete(draft, False)

    def write_folder(self, path: str, text: str) -> None:
        self.remove(path)
        self.write(f"{path}/part-00000", text)

    def remove(self, path: str) -> None:
        system, place = self._locate(path)
        system.delete(place, True)


class _FrameFiles:
    def __init__(self, spark: SparkSession) -> None:
        self._spark = spark

    def _scan(self, path: str) -> DataFrame:
        literal = re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", path)  # readers take a path as a pattern, and writers do not
        return self._spark.read.format("binaryFile").option("recursiveFileLookup", True).load(literal)

    def _filled_files(self, path: str) -> list[str]:
        try:
            return [row.path for row in self._scan(path).where("length > 0").select("path").collect()]
        except AnalysisException as error:
            if "PATH_NOT_FOUND" in str(error):
                return []
            raise

    def is_taken(self, path: str) -> bool:
        return bool(self._filled_files(path))

    def entries(self, folder: str) -> list[str]:
        inside = re.compile(f".*/{re.escape(folder.rstrip('/').rpartition('/')[2])}/([^/]+)")
        return list({match[1] for file in self._filled_files(folder) if (match := inside.match(unquote(file)))})

    def read(self, path: str) -> bytes:
        starts = F.explode(F.sequence(F.lit(1), F.length("content"), F.lit(_PIECE))).alias("start")
        pieces = self._scan(path).where("length > 0").select("path", "content", starts)
        rows = pieces.select("path", "start", F.expr(f"substring(content, start, {_PIECE})").alias("piece")).collect()
        _one_part(path, list({row.path for row in rows}))
        return b"".join(row.piece for row in sorted(rows, key=lambda row: row.start))

    def write(self, path: str, text: str) -> None:
        text = text.removesuffix("\n")
        pieces = [(start, text[start : start + _PIECE]) for start in range(0, len(text), _PIECE)]
        whole = F.expr("array_join(array_sort(collect_list(struct(start, piece))).piece, '')")
        self._replace(path, self._spark.createDataFrame(pieces, "start long, piece string").agg(whole))

    write_folder = write

    def remove(self, path: str) -> None:
        self._replace(path, self._spark.range(0).select(F.lit("")))

    def _replace(self, path: str, lines: DataFrame) -> None:
        lines.write.mode("overwrite").option("compression", "none").text(path)


def _files(spark: SparkSession) -> _HadoopFiles | _FrameFiles:
    return _FrameFiles(spark) if is_connect(spark) else _HadoopFiles(spark)

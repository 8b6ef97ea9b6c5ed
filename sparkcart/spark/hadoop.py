"""Files through Hadoop's FileSystem, which only classic Spark can reach. `replacing` is how everything is written."""

import operator
import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import reduce
from pathlib import Path
from typing import Any

from py4j.protocol import Py4JError, Py4JJavaError

from sparkcart.errors import SparkCartError

_OWNER_BITS, _GROUP_BITS = 0o700, 0o070


class HadoopFiles:
    """In this class a `path` is text, a `place` is Hadoop's Path, and a `system` is its FileSystem."""

    def __init__(self, spark: Any) -> None:
        self._hadoop = spark._jvm.org.apache.hadoop.fs
        self._configuration = spark._jsparkSession.sessionState().newHadoopConf()

    def qualified(self, path: str) -> str:
        return self._locate(path)[1].toString()

    def names(self, folder: str) -> list[str]:
        """Hidden ones too. A file lists itself."""
        return [status.getPath().getName() for status in _listing(*self._locate(folder))]

    def glob(self, pattern: str) -> list[str]:
        """Hidden files too, which Spark's readers pass over."""
        system, place = self._locate(pattern)
        return [status.getPath().toString() for status in system.globStatus(place) or []]

    def is_taken(self, path: str) -> bool:
        return len(_listing(*self._locate(path))) > 0

    def entries(self, folder: str) -> list[str]:
        system, place = self._locate(folder)
        return [
            status.getPath().getName()
            for status in _visible(system, place)
            if status.isFile() or any(part.getLen() for part in _visible(system, status.getPath()))
        ]

    def read_parts(self, path: str) -> list[bytes]:
        """The content of a file, or of each file in a folder."""
        system, place = self._locate(path)
        is_folder = system.getFileStatus(place).isDirectory()
        parts = [status.getPath() for status in _visible(system, place)] if is_folder else [place]
        contents = []
        for part in parts:
            with self._local_copy() as (copy, copy_place):
                system.copyToLocalFile(False, part, copy_place, True)
                contents.append(copy.read_bytes())
        return contents

    def write(self, path: str, text: str, successor_of: str | None = None) -> None:
        system, place = self._locate(path)
        if system.isDirectory(place):
            raise SparkCartError(f"{path} is a folder, so it cannot be written as a file. Choose another path.")
        with self.replacing(path, successor_of) as draft:
            self._put(draft, text)

    def write_folder(self, path: str, text: str) -> None:
        with self.replacing(path) as draft:
            self._put(f"{draft}/part-00000", text)

    def remove(self, path: str) -> None:
        system, place = self._locate(path)
        system.delete(place, True)
        self._remove_checksum_file(system, place)

    def make_private_folder(self, path: str) -> None:
        system, place = self._locate(path)
        system.mkdirs(place.getParent())  # apart, so that the folders above get the usual permissions
        if not system.mkdirs(place, self._permission(_OWNER_BITS)):
            raise SparkCartError(f"Could not create {path}. Check the path and its permissions.")

    @contextmanager
    def replacing(self, path: str, successor_of: str | None = None) -> Iterator[str]:
        """Yields where to write a draft, which then takes the place of `path`. A failure leaves `path` as it was.

        The draft is private until it is whole. It then gets the permissions of `successor_of`, by default of `path`.
        """
        system, place = self._locate(path)
        if place.toUri().getScheme() == "file":  # a symbolic link stays, and what it leads to is replaced
            place = self._hadoop.Path("file:" + os.path.realpath(place.toUri().getPath()))
        # Spark's readers pass over a name that starts with "_", unless it holds "=".
        stem = f"_{place.getName()[:50].replace('=', '-')}"
        mark = uuid.uuid4().hex[:8]
        private_folder = self._hadoop.Path(place.getParent(), f"{stem}.draft-{mark}")
        aside = self._hadoop.Path(place.getParent(), f"{stem}.earlier-{mark}")
        draft = self._hadoop.Path(private_folder, "draft")
        try:
            self.make_private_folder(private_folder.toString())
            yield draft.toString()
            self._copy_permissions(system, self._locate(successor_of)[1] if successor_of else place, draft)
            _swap_in(system, draft, place, aside)
            self._remove_checksum_file(system, place)
        finally:
            with suppress(Py4JError):
                system.delete(private_folder, True)

    def _locate(self, path: str) -> tuple[Any, Any]:
        place = self._hadoop.Path(path)
        system = place.getFileSystem(self._configuration)
        if self._hadoop.ChecksumFileSystem._java_lang_class.isInstance(system):
            system = system.getRawFileSystem()  # which neither writes nor checks hidden .crc files
        return system, system.makeQualified(place)

    def _remove_checksum_file(self, system: Any, place: Any) -> None:
        """One that another writer left would make Spark refuse the next file of this name."""
        if place.toUri().getScheme() == "file":
            Path(place.getParent().toUri().getPath(), f".{place.getName()}.crc").unlink(missing_ok=True)

    @contextmanager
    def _local_copy(self) -> Iterator[tuple[Path, Any]]:
        """A file on the driver's disk, which is far quicker than passing bytes through py4j."""
        with tempfile.TemporaryDirectory() as scratch:
            copy = Path(scratch, "text")
            yield copy, self._hadoop.Path(f"file:{copy.as_posix()}")

    def _put(self, path: str, text: str) -> None:
        system, place = self._locate(path)
        with self._local_copy() as (copy, copy_place):
            copy.write_bytes(text.encode())
            system.copyFromLocalFile(copy_place, place)

    def _permission(self, mode: int) -> Any:
        return self._hadoop.permission.FsPermission(f"{mode:03o}")

    def _copy_permissions(self, system: Any, earlier: Any, draft: Any) -> None:
        """A folder gets the earlier folder's, and each file gets those that all the earlier files had."""
        if not system.exists(earlier):
            return
        earlier_status, draft_status = system.getFileStatus(earlier), system.getFileStatus(draft)
        earlier_files = _visible(system, earlier) if earlier_status.isDirectory() else [earlier_status]
        if earlier_files:
            shared_mode = reduce(operator.and_, map(_mode, earlier_files))
            for status in system.listStatus(draft):
                self._set_access(system, status, earlier_files[0], shared_mode)
        if earlier_status.isDirectory() and draft_status.isDirectory():
            self._set_access(system, draft_status, earlier_status, _mode(earlier_status))

    def _set_access(self, system: Any, status: Any, earlier_status: Any, mode: int) -> None:
        place = status.getPath()
        if status.getGroup() != earlier_status.getGroup():
            try:
                system.setOwner(place, None, earlier_status.getGroup())
            except Py4JJavaError:  # the writer is not in that group, whose rights must not go to another
                mode &= ~_GROUP_BITS
        if _mode(status) != mode:
            system.setPermission(place, self._permission(mode))
        if status.getOwner() != earlier_status.getOwner():
            with suppress(Py4JJavaError):  # only a superuser may give a file away
                system.setOwner(place, earlier_status.getOwner(), None)


def _swap_in(system: Any, draft: Any, place: Any, aside: Any) -> None:
    """Renames `draft` to `place`. What was there is kept, at `aside` if need be, until that has succeeded."""
    # Some file systems replace a file in one step. The others refuse to, and all would move a draft into a folder.
    if not system.isDirectory(place) and system.rename(draft, place):
        return
    try:
        is_swapped = system.exists(place) and system.rename(place, aside) and system.rename(draft, place)
    except Py4JJavaError:
        is_swapped = False
    finally:
        with suppress(Py4JError):
            if system.exists(aside) and not system.exists(place):
                system.rename(aside, place)
    if not is_swapped:
        kept = f" The earlier one is now at {aside.toString()}." if system.exists(aside) else ""
        raise SparkCartError(f"Could not write {place.toString()}: renaming was refused. Check its permissions.{kept}")
    system.delete(aside, True)


def _listing(system: Any, place: Any) -> Any:
    return system.listStatus(place) if system.exists(place) else []


def _visible(system: Any, place: Any) -> list[Any]:
    return [status for status in _listing(system, place) if not status.getPath().getName().startswith(("_", "."))]


def _mode(status: Any) -> int:
    return status.getPermission().toShort() & 0o777

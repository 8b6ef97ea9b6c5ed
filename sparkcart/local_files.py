"""Files on this machine's own disk, with no JVM. The methods are those of `spark.hadoop.HadoopFiles`."""

import os
import re
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

from sparkcart.errors import SparkCartError


def local_path(path: str) -> Path | None:
    """None if the path names another file system."""
    return None if re.match(r"(?!file:)[A-Za-z][\w+.-]+:/", path) else Path(re.sub("^file:/+", "/", path))


class LocalFiles:
    def is_taken(self, path: str) -> bool:
        place = _place(path)
        return any(place.iterdir()) if place.is_dir() else place.exists()

    def entries(self, folder: str) -> list[str]:
        return [
            entry.name
            for entry in _visible(_place(folder))
            if entry.is_file() or any(part.stat().st_size for part in _visible(entry))
        ]

    def read_parts(self, path: str) -> list[bytes]:
        """The content of a file, or of each file in a folder."""
        place = _place(path)
        return [part.read_bytes() for part in (_visible(place) if place.is_dir() else [place])]

    def write(self, path: str, text: str, successor_of: str | None = None) -> None:
        """By way of a private draft. A symbolic link stays, and what it leads to is replaced."""
        place = _place(path).resolve()
        if place.is_dir():
            raise SparkCartError(f"{path} is a folder, so it cannot be written as a file. Choose another path.")
        earlier = _place(successor_of) if successor_of else place
        place.parent.mkdir(parents=True, exist_ok=True)
        stem = place.name[:50].replace("=", "-")
        with tempfile.TemporaryDirectory(prefix=f"_{stem}.draft-", dir=place.parent) as private_folder:
            draft = Path(private_folder, "draft")
            draft.write_bytes(text.encode())
            if earlier.exists():
                _copy_permissions(earlier.stat(), draft)
            draft.replace(place)
        place.with_name(f".{place.name}.crc").unlink(missing_ok=True)  # Spark would check the new text against it


def _place(path: str) -> Path:
    place = local_path(path)
    if place is None:
        raise SparkCartError(f"{path} is not on a local disk. Copy it to one, or open it through Spark.")
    return place


def _visible(folder: Path) -> list[Path]:
    return [entry for entry in folder.iterdir() if not entry.name.startswith(("_", "."))] if folder.is_dir() else []


def _copy_permissions(earlier: os.stat_result, draft: Path) -> None:
    mode = earlier.st_mode & 0o777
    if draft.stat().st_gid != earlier.st_gid:
        try:
            os.chown(draft, -1, earlier.st_gid)
        except PermissionError:  # the writer is not in that group, whose rights must not go to another
            mode &= ~stat.S_IRWXG
    draft.chmod(mode)
    if draft.stat().st_uid != earlier.st_uid:
        with suppress(PermissionError):  # only a superuser may give a file away
            os.chown(draft, earlier.st_uid, -1)

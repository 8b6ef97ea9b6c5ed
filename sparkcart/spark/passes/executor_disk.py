"""A fit's files on an executor's own disk. This runs in Python workers.

They lie in Spark's scratch folder, which Spark removes when the executor stops: one folder for the fit, that only its
owner can read, and in it one for each task that wrote blocks.
"""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from sparkcart.data import ipc

_ABANDONED = "abandoned-"


def fit_folders(fit_name: str) -> list[Path]:
    """One for each of this executor's disks. There are none on a host that gives workers no scratch folder."""
    return [Path(scratch, fit_name) for scratch in os.environ.get("SPARK_LOCAL_DIRS", "").split(",") if scratch]


def make_task_folder(fit_name: str, partition: int) -> Path | None:
    """None if this host has no disk for workers."""
    folders = [folder for folder in fit_folders(fit_name) if os.access(folder.parent, os.W_OK)]
    if not folders:
        return None
    folder = folders[partition % len(folders)]
    folder.mkdir(mode=0o700, exist_ok=True)
    return Path(tempfile.mkdtemp(dir=folder))


def fit_folder_of(block_path: str) -> str:
    return str(Path(block_path).parents[1])


def write_private(value: Any, path: Path) -> None:
    path.touch(mode=0o600)
    ipc.write_file(value, str(path))


def remove_fit(fit_name: str, known_folders: Iterable[str]) -> list[str]:
    """Removes this executor's folders, and any that a dead one left on this host. Returns those that were here."""
    removed = []
    for folder in {*fit_folders(fit_name), *map(Path, known_folders)}:
        if folder.parent.is_dir():
            shutil.rmtree(folder, ignore_errors=True)
            removed.append(str(folder))
    return removed


def abandon_fit(fit_name: str) -> None:
    """Leaves an empty folder as a sign for cancelled tasks, which can run on after their fit's files are removed."""
    for sign in fit_folders(_ABANDONED + fit_name):
        with suppress(OSError):  # no task can write to this disk either
            sign.mkdir(exist_ok=True)


def stop_if_abandoned(fit_name: str) -> None:
    if any(sign.exists() for sign in fit_folders(_ABANDONED + fit_name)):
        remove_fit(fit_name, [])
        raise InterruptedError("The fit has ended.")


class DiskCache:
    """What has been derived from one block, in files beside it. Two attempts at a task may use it at once."""

    def __init__(self, block_path: str) -> None:
        self._block_path = block_path

    def path(self, name: str) -> Path:
        return Path(f"{self._block_path}.{name}")

    def get(self, name: str) -> Any:
        try:
            return ipc.map_file(str(self.path(name)))
        except FileNotFoundError:
            return None

    def __setitem__(self, name: str, value: Any) -> None:
        draft = self.path(uuid.uuid4().hex)
        write_private(value, draft)
        with suppress(FileNotFoundError):
            self.path(name).unlink()  # ext4 would flush the draft to disk if it were renamed over a file
        draft.rename(self.path(name))

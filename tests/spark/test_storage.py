"""Text is written whole, and replacing it neither loses it nor shows it to more people."""

import os
from pathlib import Path

import pytest

from sparkcart import SparkCartError
from sparkcart.spark import storage
from sparkcart.spark.hadoop import HadoopFiles


def mode(path):
    return path.stat().st_mode & 0o777


@pytest.mark.parametrize("access", [HadoopFiles, storage._FrameFiles])
def test_text_comes_back_and_is_replaced_only_when_asked(spark, access, tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "_files", access)
    monkeypatch.setattr(storage, "_PIECE", 4)
    path, text = str(tmp_path / "a b[1]%20é" / "page.html"), "中文 text\r\n\nin many pieces\n"
    storage.write_text(spark, path, text, False)
    with pytest.raises(SparkCartError, match="already exists"):
        storage.write_text(spark, path, "other\n", False)
    assert storage.read_text(spark, path) == text
    storage.write_text(spark, path, "other\n", True)
    assert storage.read_text(spark, path) == "other\n"
    with pytest.raises(SparkCartError, match="absent"):
        storage.read_text(spark, str(tmp_path / "absent"))
    assert list(tmp_path.rglob("*.crc")) == []


@pytest.mark.parametrize("access", [HadoopFiles, storage._FrameFiles])
def test_a_folder_of_other_files_is_not_replaced_by_text(spark, access, tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "_files", access)
    (tmp_path / "rows.csv").write_text("mine")
    with pytest.raises(SparkCartError, match="is a folder"):
        storage.write_text(spark, str(tmp_path), "text", overwrite=True)
    assert (tmp_path / "rows.csv").read_text() == "mine"


def test_a_private_folder_with_a_name_like_a_glob(spark, tmp_path):
    folder = tmp_path / "staging [1]" / "{a,b}*?"
    storage.make_private_folder(spark, str(folder))
    (tmp_path / "usual").mkdir()
    assert (mode(folder), mode(folder.parent)) == (0o700, mode(tmp_path / "usual"))
    spark.range(3).write.parquet(f"{folder}/rows")
    assert spark.read.parquet(storage.literal_path(f"{folder}/rows")).count() == 3


@pytest.mark.parametrize("earlier_mode", [0o600, 0o640, 0o664, 0o444])
def test_a_replaced_file_keeps_its_permissions_and_its_link(spark, tmp_path, earlier_mode):
    file, link = tmp_path / "tree.sql", tmp_path / "latest.sql"
    file.write_text("earlier")
    file.chmod(earlier_mode)
    link.symlink_to(file)
    storage.write_text(spark, str(link), "later", overwrite=True)
    assert (file.read_text(), mode(file), link.is_symlink()) == ("later", earlier_mode, True)
    assert sorted(tmp_path.iterdir()) == [link, file]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root may give a file to another owner and group")
def test_a_replaced_file_keeps_its_owner_and_group(spark, tmp_path):
    file = tmp_path / "tree.sql"
    file.write_text("earlier")
    os.chown(file, 1, 2)
    storage.write_text(spark, str(file), "later", overwrite=True)
    assert (file.stat().st_uid, file.stat().st_gid) == (1, 2)


def test_a_draft_is_private_and_a_failure_removes_it(spark, tmp_path):
    with pytest.raises(KeyboardInterrupt), HadoopFiles(spark).replacing(str(tmp_path / "scores")) as draft:
        assert mode(Path(draft.removeprefix("file:")).parent) == 0o700
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == []


class RefusingRenames:
    """A file system that, like HDFS, renames onto nothing that exists, and that refuses to rename some names."""

    def __init__(self, system, refused):
        self._system, self._refused = system, refused

    def __getattr__(self, name):
        return getattr(self._system, name)

    def rename(self, source, target):
        if self._system.exists(target) or any(word in source.getName() for word in self._refused):
            return False
        return self._system.rename(source, target)


@pytest.mark.parametrize("write", [lambda *given: storage.write_text(*given, overwrite=True), storage.write_folder])
@pytest.mark.parametrize(
    ("refused", "left", "says"),
    [([], "later", None), (["draft"], "earlier", "refused"), (["draft", "earlier"], "earlier", "is now at .*earlier-")],
)
def test_a_refused_rename_loses_nothing(spark, tmp_path, monkeypatch, write, refused, left, says):
    def locate_refusing(files, path):
        system, place = locate(files, path)
        return RefusingRenames(system, refused), place

    path, locate = str(tmp_path / "text"), HadoopFiles._locate
    write(spark, path, "earlier")
    monkeypatch.setattr(HadoopFiles, "_locate", locate_refusing)
    if says:
        with pytest.raises(SparkCartError, match=says):
            write(spark, path, "later")
    else:
        write(spark, path, "later")
    assert [file.read_text() for file in tmp_path.rglob("*") if file.is_file()] == [left]
    assert os.path.exists(path) == ("earlier" not in refused)

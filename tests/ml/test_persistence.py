import json
import shutil
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest

from sparkcart import CARTClassificationModel, CARTClassifier, CARTRegressionModel, SparkCartError
from sparkcart.ml import persistence
from sparkcart.spark import storage
from tests.ml.made_models import bushy_tree, made_model
from tests.random_trees import random_tree

FORMAT_1 = Path(__file__).parent / "format1"


@pytest.fixture(params=["classic", "as under Connect"])
def files(request, spark, monkeypatch):
    """Connect's way of reaching files uses only DataFrames, so it also runs on a classic session."""
    if request.param != "classic":
        monkeypatch.setattr(storage, "_files", storage._FrameFiles)


def test_a_model_is_replaced_only_when_asked_and_the_earlier_one_goes(spark, files, tmp_path):
    made_model(random_tree(0, classes=())).save(tmp_path)
    model = made_model(random_tree(1), thresholds=[0.2, 0.8], leafCol="leaf").prune(0.1)
    with pytest.raises(SparkCartError, match="overwrite"):
        model.save(tmp_path)
    model.write().overwrite().save(tmp_path)
    loaded = CARTClassificationModel.load(tmp_path)
    assert (loaded.uid, loaded.extractParamMap(), loaded.toJSON()) == (
        model.uid,
        model.extractParamMap(),
        model.toJSON(),
    )
    assert loaded.prune(0).numNodes == 25
    assert not any(b"CARTRegressionModel" in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    (metadata,) = (tmp_path / "metadata").glob("part-*")
    assert json.loads(metadata.read_text())["class"] == "sparkcart.CARTClassificationModel"


@pytest.mark.parametrize(("step", "nodes"), [("write_text", 3), ("write_folder", 7), ("remove", 7)])
def test_a_save_cut_short_at_any_step_leaves_a_whole_model(spark, tmp_path, monkeypatch, step, nodes):
    def killed(*_, **__):
        (tmp_path / "saves" / "_draft-0").write_text('{"format":')
        (tmp_path / "saves" / "00000009-0000abcd.json" / "_temporary").mkdir(parents=True)  # as Connect would leave
        raise KeyboardInterrupt

    made_model(bushy_tree(2)).save(tmp_path)
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(storage, step, killed)
        made_model(bushy_tree(4)).write().overwrite().save(tmp_path)
    assert CARTClassificationModel.load(tmp_path).numNodes == nodes
    made_model(bushy_tree(8)).write().overwrite().save(tmp_path)
    assert CARTClassificationModel.load(tmp_path).numNodes == 15


def test_settings_keep_keys_that_are_not_text(spark, tmp_path):
    settings = {"priors": {0: 0.3, 1: 0.7}, "costs": {True: {False: 5.0}}, "ordinalCols": {"p": [Decimal("1.50"), 2]}}
    estimator = CARTClassifier(**settings)
    estimator.save(tmp_path)
    assert repr(CARTClassifier.load(tmp_path).settings) == repr(estimator.settings)


@pytest.mark.parametrize("change", [lambda text: text[:500], lambda text: "", lambda text: text.replace("x1", "x2")])
def test_a_damaged_file_is_named(spark, tmp_path, change):
    made_model(bushy_tree(4)).save(tmp_path)
    (file,) = (tmp_path / "saves").glob("0*")
    file.write_text(change(file.read_text()))
    with pytest.raises(SparkCartError, match=f"{file.name}.* damaged"):
        CARTClassificationModel.load(tmp_path)


def test_a_save_has_no_checksum_files_and_may_be_indented(spark, files, tmp_path):
    made_model(bushy_tree(4)).save(tmp_path)
    assert list(tmp_path.rglob("*.crc")) == []
    (file,) = (file for file in (tmp_path / "saves").rglob("[0p]*") if file.is_file())
    file.write_text(json.dumps(json.loads(file.read_text()), indent=2), encoding="utf-8-sig", newline="\r\n")
    assert CARTClassificationModel.load(tmp_path).numNodes == 7


def test_an_earlier_versions_checksum_file_is_ignored_and_goes_with_its_save(spark, files, tmp_path):
    made_model(bushy_tree(4)).save(tmp_path / "model")
    (file,) = (file for file in (tmp_path / "model/saves").rglob("[0p]*") if file.is_file())
    spark.range(9).coalesce(1).write.json(str(tmp_path / "other"))
    shutil.copy(next((tmp_path / "other").glob(".part*.crc")), file.with_name(f".{file.name}.crc"))
    assert CARTClassificationModel.load(tmp_path / "model").numNodes == 7
    made_model(bushy_tree(2)).write().overwrite().save(tmp_path / "model")
    assert list((tmp_path / "model").rglob("*.crc")) == []


def test_a_private_model_stays_private_when_it_is_replaced(spark, tmp_path):
    def modes():
        return sorted((each.is_dir(), each.stat().st_mode & 0o777) for each in tmp_path.rglob("*"))

    made_model(bushy_tree(2)).save(tmp_path)
    for each in tmp_path.rglob("*"):
        each.chmod(0o700 if each.is_dir() else 0o600)
    before = modes()
    made_model(bushy_tree(4)).write().overwrite().save(tmp_path)
    assert modes() == before


def test_wrong_paths_and_classes_are_named(spark, tmp_path):
    with pytest.raises(SparkCartError, match="no saved sparkcart model"):
        CARTRegressionModel.load(tmp_path / "absent")
    made_model(bushy_tree(2)).save(tmp_path / "model")
    with pytest.raises(SparkCartError, match=r"Use CARTClassificationModel\.load"):
        CARTRegressionModel.load(tmp_path / "model")
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(SparkCartError, match="notes"):
        made_model(bushy_tree(2)).write().overwrite().save(tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "mine"


def test_models_saved_in_format_1_still_open(spark, tmp_path):
    """These files are never written again: a new format gets a folder of its own beside them."""
    folder = shutil.copytree(FORMAT_1, tmp_path / "saved")
    rows = pa.table(
        {"age": [20, 60, 60, None], "plan": ["basic", "basic", "pro", "pro"], "spend": [1.0, 9.0, 9.0, 1.0]}
    )
    for surrogate in ("joined", "price", "seen"):
        rows = rows.append_column(surrogate, pa.nulls(4))
    classifier = persistence.load(spark, folder / "classifier")
    assert classifier.tree.predict(rows).tolist() == ["leave", "leave", "stay", "stay"]
    assert classifier.getCosts() == {"leave": {"stay": 2.0}} and classifier.summary.rows == 240
    regressor = persistence.load(spark, folder / "regressor")
    assert regressor.tree.predict(rows).tolist() == pytest.approx([10, 30, 35, 15])
    assert regressor.prune(1e9).numNodes == 1

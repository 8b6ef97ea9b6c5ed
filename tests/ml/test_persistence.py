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


def test_text_comes_back_and_is_replaced_only_when_asked(spark, files, tmp_path, monkeypatch):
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


@pytest.mark.parametrize("has_checksum_file", [True, False])
@pytest.mark.parametrize("change", [lambda text: text[:500], lambda text: "", lambda text: text.replace("x1", "x2")])
def test_a_damaged_file_is_named(spark, tmp_path, change, has_checksum_file):
    made_model(bushy_tree(4)).save(tmp_path)
    (file,) = (tmp_path / "saves").glob("0*")
    file.write_text(change(file.read_text()))
    if not has_checksum_file:
        file.with_name(f".{file.name}.crc").unlink()
    with pytest.raises(SparkCartError, match=f"{file.name}.* damaged"):
        CARTClassificationModel.load(tmp_path)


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

"""A model on a local disk, opened, shown and exported with no JVM."""

import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

from sparkcart import CARTClassificationModel, CARTClassifier, SparkCartError, Tree
from sparkcart.cli import session
from sparkcart.cli.app import main
from sparkcart.ml.persistence import stage_from_json, stage_to_json
from tests.ml.made_models import bushy_tree, made_model
from tests.ml.test_models import off_the_path
from tests.random_trees import random_rows, random_tree
from tests.tree.test_subtrees import fit_of

TESTS = Path(__file__).parents[1]
WHOLE = CARTClassificationModel(fit_of(random_tree(4, 20, classes=(0, 1, 2))))


def saved(folder, stage):
    (folder / "saves").mkdir(parents=True)
    (folder / "saves/00000002-0123abcd.json").write_text(stage_to_json(stage))
    return folder


@pytest.fixture
def run(monkeypatch, capsys):
    monkeypatch.setattr(session.SparkSession, "getActiveSession", lambda: None)
    monkeypatch.setattr(session, "require_java", lambda: pytest.fail("Spark was started"))
    for name in session._CLUSTER_VARIABLES:
        monkeypatch.delenv(name, raising=False)

    def run(*arguments):
        with pytest.raises(SystemExit):
            main(list(map(str, arguments)))
        return "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize(
    "model", [WHOLE, WHOLE.prune(0.002), off_the_path(WHOLE), WHOLE.copy().setThresholds([0.9, 0.1, 0.5])]
)
def test_a_loaded_tree_is_the_one_that_the_model_predicts_with(tmp_path, model):
    assert Tree.load(saved(tmp_path, model)).toJSON() == Tree.load(f"file://{tmp_path}/").toJSON() == model.toJSON()


@pytest.mark.parametrize("kind", ["classifier", "regressor"])
def test_format_1_loads(kind):
    folder = TESTS / "ml/format1" / kind
    assert Tree.load(folder).toJSON() == stage_from_json(next(folder.glob("saves/*.json")).read_text()).toJSON()


def test_the_newest_whole_save_counts_as_spark_connect_leaves_them(tmp_path):
    texts = {2: stage_to_json(WHOLE.prune(leaves=2)), 3: "\ufeff" + stage_to_json(WHOLE), 4: ""}
    for number, text in texts.items():
        folder = tmp_path / f"saves/{number:08}-0123abcd.json"
        (folder / "_temporary").mkdir(parents=True)
        (folder / "part-00000.txt").write_text(text, encoding="utf-8")
    assert Tree.load(tmp_path).toJSON() == WHOLE.toJSON()


def test_what_is_no_local_model_is_refused(tmp_path):
    with pytest.raises(SparkCartError, match="no saved sparkcart model"):
        Tree.load(tmp_path)
    with pytest.raises(SparkCartError, match="not been fitted"):
        Tree.load(saved(tmp_path, CARTClassifier()))
    with pytest.raises(SparkCartError, match="not on a local disk"):
        Tree.load("other:/model")


def test_neither_java_nor_pyspark_is_needed(tmp_path):
    model = made_model(bushy_tree(4, 1))
    scoring = (
        "import sys, pandas; sys.modules['pyspark'] = None; from sparkcart import Tree;"
        "print(*Tree.load(sys.argv[1]).predictLeaf(pandas.DataFrame({'x0': [0.0, 1.0]})))"
    )
    showing = "import sys; from sparkcart.cli.app import main; main(['show', '--model', sys.argv[1]])"
    options = {"env": {"PATH": "", "PYTHONPATH": str(TESTS.parent)}, "capture_output": True, "text": True}
    saved(tmp_path, model)
    printed = [subprocess.run([sys.executable, "-c", code, tmp_path], **options).stdout for code in (scoring, showing)]
    assert printed == ["3 6\n", model.toDebugString]


def test_every_view_and_format(run, tmp_path):
    model = "--model", saved(tmp_path, made_model(bushy_tree(4)))
    for view, sign in {"summary": "Importance", "rules": "3) ", "gains": "lift", "pruning": "chosen"}.items():
        assert sign in run("show", *model, "--view", view)
    for to, sign in {"sql": "CASE", "pmml": "<PMML", "dot": "digraph", "json": "sha256", "html": "<html"}.items():
        assert sign in run("export", *model, "--to", to)


def test_export_takes_a_class_and_a_depth(run, tmp_path):
    job, tree, rows = ("export", "--model", saved(tmp_path, WHOLE)), WHOLE.tree, random_rows(0)
    nodes = tree.leaves(rows)
    while (is_deep := tree.depths[nodes] > 2).any():
        nodes[is_deep] = tree.parent[nodes[is_deep]]
    sql = run(*job, "--to", "sql", "--dialect", "duckdb", "--class", "1", "--depth", "2")
    assert [row[0] for row in duckdb.from_arrow(rows).query("t", f"SELECT {sql} FROM t").fetchall()] == tree.value[
        nodes, 1
    ].tolist()
    assert run(*job, "--to", "dot", "--depth", "1").strip() == WHOLE.toDot(depth=1).strip()
    assert run(*job, "--to", "json", "--depth", "99").strip() == WHOLE.toJSON()
    (tmp_path / "job.toml").write_text('to = "sql"\ndialect = "duckdb"\nclass = 1\ndepth = 2')
    assert run(*job, "--config", tmp_path / "job.toml") == sql
    assert "has the classes 0, 1, 2" in run(*job, "--to", "sql", "--class", "7")
    assert "--to sql" in run(*job, "--to", "pmml", "--class", "1")


def test_an_exported_file_is_guarded_and_keeps_its_permissions(run, tmp_path):
    job = "export", "--model", saved(tmp_path / "model", WHOLE), "--to", "json", "--output"
    file, link = tmp_path / "new/tree.json", tmp_path / "link.json"
    assert "Wrote" in run(*job, file, "--depth", "0")
    file.chmod(0o640)
    link.symlink_to(file)
    assert "--overwrite" in run(*job, link)
    assert "overlaps the model" in run(*job, tmp_path / "model/saves/x", "--overwrite")
    assert "is a folder" in run(*job, file.parent, "--overwrite")
    run(*job, link, "--overwrite")
    assert (file.read_text(), file.stat().st_mode & 0o777, link.is_symlink()) == (WHOLE.toJSON(), 0o640, True)
    assert list(file.parent.iterdir()) == [file]

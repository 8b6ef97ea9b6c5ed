"""An output that leads to the input or to the model is refused, however either is spelt."""

import pytest

from sparkcart import SparkCartError
from sparkcart.cli.destinations import check_apart_from_input, check_apart_from_model, check_holds_scores
from sparkcart.cli.options import ReadOptions
from sparkcart.cli.sources import JobInput


@pytest.fixture(scope="module")
def home(spark, tmp_path_factory):
    """The rows are in "my rows", which is also a catalog table, and which the other names link to."""
    home = tmp_path_factory.mktemp("destinations")
    spark.range(3).coalesce(1).write.saveAsTable("guarded_rows", path=str(home / "my rows"))
    spark.table("guarded_rows").createOrReplaceTempView("guarded_view")
    (home / "link").symlink_to(home / "my rows")
    (home / "picked").mkdir()
    (home / "picked/part-0-a.parquet").symlink_to(next((home / "my rows").glob("part-*")))
    yield home
    spark.sql("DROP TABLE guarded_rows")


def check(spark, home, given, output):
    options = ReadOptions.model_validate({"model": "m", "input": given.replace("HOME", str(home))})
    check_apart_from_input(spark, output.replace("HOME", str(home)), JobInput(spark, options))


@pytest.mark.parametrize(
    ("given", "output"),
    [
        ("HOME/link/*.parquet", "HOME/my rows"),
        ("HOME/my rows/part-*", "HOME/link/"),
        ("HOME/li*/part-*", "file://HOME/picked/../my rows"),
        ("HOME/picked", "HOME/my rows"),
        ("HOME/picked/*.parquet", "HOME/picked"),
        ("HOME/link", "HOME"),
        ("HOME/link", "HOME/my rows/scores"),
        ("HOME/link/*", "HOME/my rows/scores"),
        ("guarded_rows", "HOME/my rows"),
        ("guarded_rows", "HOME/link/scores"),
        ("guarded_view", "HOME/link"),
    ],
)
def test_an_output_that_overlaps_the_input(spark, home, given, output):
    with pytest.raises(SparkCartError, match="overlaps the input"):
        check(spark, home, given, output)


@pytest.mark.parametrize(
    ("given", "output"),
    [("HOME/link", "HOME/my rows 2"), ("HOME/link/*.parquet", "HOME/link/scores"), ("guarded_view", "HOME/scores")],
)
def test_an_output_beside_the_input_is_allowed(spark, home, given, output):
    assert check(spark, home, given, output) is None


def test_only_a_models_own_folders_are_guarded(spark, tmp_path):
    (tmp_path / "latest").symlink_to(tmp_path / "model")
    for output in ("", "latest", "latest/metadata", "model/saves/new"):
        with pytest.raises(SparkCartError, match="overlaps the model"):
            check_apart_from_model(spark, str(tmp_path / output), str(tmp_path / "model"))
    check_apart_from_model(spark, str(tmp_path / "latest/tree.sql"), str(tmp_path / "model"))


@pytest.mark.parametrize("name", ["notes.txt", "part-00000"])
def test_only_scores_are_replaced(spark, tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(SparkCartError, match=f"{name}.*did not write"):
        check_holds_scores(spark, str(tmp_path))

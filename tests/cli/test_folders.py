"""Files that are read together give all their rows and values, or a message that names the odd file."""

import json

import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest

from sparkcart import SparkCartError
from sparkcart.cli.needs import CODES, NeededColumns
from sparkcart.cli.options import ReadOptions
from sparkcart.cli.sources import JobInput
from sparkcart.tree.schema import Feature, Kind


def write(file, **columns):
    file.parent.mkdir(parents=True, exist_ok=True)
    table = pa.table(columns)
    if file.suffix == ".parquet":
        pq.write_table(table, file)
    elif file.suffix == ".orc":
        pyarrow.orc.write_table(table, file)
    elif file.suffix == ".json":
        file.write_text("\n".join(map(json.dumps, table.to_pylist())))
    else:
        table.to_pandas().to_csv(file, index=False)


def trained(**dtypes):
    features = [Feature(name, Kind.NOMINAL, dtype) for name, dtype in dtypes.items()]
    return NeededColumns(features, inferred=lambda name: False)


@pytest.fixture
def read(spark):
    def read(path, needed=None, **flags):
        options = ReadOptions.model_validate({"model": "m", "input": str(path), **flags})
        return JobInput(spark, options).read(needed or NeededColumns(label="y"))

    return read


def rows(df):
    return sorted(map(tuple, df.collect()))


@pytest.mark.parametrize("kind", ["parquet", "orc", "json"])
def test_a_renamed_column_is_refused(read, tmp_path, kind):
    write(tmp_path / f"a 1.{kind}", id=[1], income=[5])
    write(tmp_path / f"b 1.{kind}", id=[2], salary=[6])
    with pytest.raises(SparkCartError, match=f"b 1.{kind} has no column 'income'"):
        read(tmp_path, trained(income="bigint"))
    with pytest.raises(SparkCartError, match="has no column 'salary'"):
        read(tmp_path)
    with pytest.raises(SparkCartError, match="has no column 'income'"):
        read(tmp_path, trained(id="bigint"), filter="income > 0")
    assert rows(read(tmp_path, trained(id="bigint")).select("id", "income", "salary")) == [(1, 5, None), (2, None, 6)]


@pytest.mark.parametrize("kind", ["parquet", "json"])
def test_a_column_may_be_null_in_a_whole_file(read, tmp_path, kind):
    write(tmp_path / f"a.{kind}", id=[1], x=[5])
    write(tmp_path / f"b.{kind}", id=[2], x=pa.nulls(1, pa.int64()))
    assert rows(read(tmp_path)) == [(1, 5), (2, None)]


def test_files_that_the_filter_rules_out_may_lack_a_column(read, tmp_path):
    write(tmp_path / "year=2023/a.parquet", id=[1])
    write(tmp_path / "year=2024/a.parquet", id=[2], x=[5])
    assert rows(read(tmp_path, filter="year > 2023")) == [(2, 5, 2024)]


@pytest.mark.parametrize("kind", ["parquet", "csv", "json"])
def test_folder_values_keep_their_spelling(read, tmp_path, kind):
    write(tmp_path / f"region=01/shelf=1D/year=2023/a.{kind}", x=[1])
    write(tmp_path / f"region=12/shelf=2F/year=2024/a.{kind}", x=[2])
    df = read(tmp_path)
    assert rows(df) == [(1, "01", "1D", 2023), (2, "12", "2F", 2024)]
    assert [field.name for field in df.schema if CODES in field.metadata] == ["region", "shelf"]
    as_trained = read(tmp_path, trained(x="bigint", region="int", year="string"))
    assert rows(as_trained) == [(1, 1, "1D", "2023"), (2, 12, "2F", "2024")]


@pytest.mark.parametrize("given", ["table/day=1", "table/day=1/a.parquet", "table/*", "link", "."])
def test_files_of_a_delta_table_are_not_read_as_plain_parquet(read, tmp_path, given):
    write(tmp_path / "table/day=1/a.parquet", x=[1])
    write(tmp_path / "table/_delta_log/0.json", add=["a.parquet"])
    if given == "link":
        (tmp_path / "link").symlink_to(tmp_path / "table/day=1")
    with pytest.raises(SparkCartError, match=f"Delta table at file:{tmp_path}/table"):
        read(tmp_path / given, format="parquet")


@pytest.mark.parametrize(("log", "kind"), [(".hoodie/a.json", "Hudi"), ("metadata/v1.metadata.json", "Iceberg")])
def test_nor_are_those_of_other_tables_with_a_log(read, tmp_path, log, kind):
    write(tmp_path / "data/a.parquet", x=[1])
    write(tmp_path / log, add=["a.parquet"])
    with pytest.raises(SparkCartError, match=f"{kind} table"):
        read(tmp_path / "data")


@pytest.mark.parametrize(
    ("shown", "hidden", "given"),
    [
        ("1.csv", "_2.csv", ""),
        ("1.csv", "_2.CSV", "*"),
        ("1.csv", "_2.csv", "*.csv"),
        ("1.csv", "_2023/1.csv", ""),
        ("day=1/1.parquet", "day=2/_2.parquet", ""),
    ],
)
def test_a_file_that_spark_passes_over_is_named(read, tmp_path, shown, hidden, given):
    write(tmp_path / "in [1]" / shown, x=[1])
    write(tmp_path / "in [1]" / hidden, x=[2])
    with pytest.raises(SparkCartError, match=r"pass over .*/_2"):
        read(f"{tmp_path}/in*/{given}" if given else tmp_path / "in [1]")


def test_writers_own_files_are_passed_over(read, tmp_path):
    folder = tmp_path / "_exports"
    for name in ("1.csv", "_SUCCESS", "_README.txt", "_temporary/1.csv", "._1.csv"):
        write(folder / name, x=[1])
    assert rows(read(folder)) == [(1,)]

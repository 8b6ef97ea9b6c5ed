"""Files read through Spark give the values that were written in them."""

import gzip
from datetime import date, datetime

import pytest

from sparkcart import SparkCartError
from sparkcart.cli.failures import message_for
from sparkcart.cli.needs import NeededColumns
from sparkcart.cli.options import ReadOptions
from sparkcart.cli.sources import JobInput
from sparkcart.tree.schema import Feature, Kind


@pytest.fixture
def read(spark, tmp_path):
    def read(files, needed=None, **flags):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        path = tmp_path / next(iter(files)) if len(files) == 1 else tmp_path
        options = ReadOptions.model_validate({"model": "m", "input": str(path), **flags})
        return [row.asDict() for row in JobInput(spark, options).read(needed or NeededColumns(label="y")).collect()]

    return read


def test_a_european_spreadsheet(read, caplog):
    text = (
        '\ufeff"Umsätze";;;;\r\n;;;;\r\n'
        ";Größe.kg ;城市;Tag;Preis\r\n"
        '0; 1.234,5 ;"北京; ""alt""\nneu";31.01.2024;(1.200 €)\r\n'
        "  \r\n"
        "1;?;NA;01.02.2024;3 €\r\n"
        "2;−2,5;\u00a0Köln ;;NA\r\n"
    )
    assert read({"sales [copy].CSV": text}, types={"preis": "amount"}) == [
        {"Größe.kg": 1234.5, "城市": '北京; "alt"\nneu', "Tag": date(2024, 1, 31), "Preis": -1200},
        {"Größe.kg": None, "城市": "NA", "Tag": date(2024, 2, 1), "Preis": 3},
        {"Größe.kg": -2.5, "城市": "Köln", "Tag": None, "Preis": None},
    ]
    assert "Umsätze" in caplog.text


def test_spellings_of_times(read):
    spelt = {
        "2024-03-10T02:30:00.25": datetime(2024, 3, 10, 2, 30, 0, 250_000),
        "2024/3/1 9:05": datetime(2024, 3, 1, 9, 5),
        "2024年3月2日": datetime(2024, 3, 2),
        "1/31/2024 12:10 AM": datetime(2024, 1, 31, 0, 10),
        "2/3/99 1:10:05 pm": datetime(1999, 2, 3, 13, 10, 5),
        "5-Sep-24": datetime(2024, 9, 5),
        "October 7, 2023": datetime(2023, 10, 7),
    }
    text = "when\tzoned\n" + "".join(f"{each}\t2024-01-01 10:00+02:00\n" for each in spelt)
    rows = read({"t.tsv": text}, **{"date-order": "mdy"})
    assert [row["when"] for row in rows] == list(spelt.values())
    assert rows[0]["zoned"].timestamp() == 1704096000


def test_all_rows_decide_and_late_line_breaks_are_kept(read):
    text = "x,code,note\n" + "1,10,a\n" * 2000 + '2.5,007,"b,\nc"\n'
    rows = read({"t.csv": text})
    assert (len(rows), rows[0]["code"], rows[-1]) == (2001, "10", {"x": 2.5, "code": "007", "note": "b,\nc"})


def test_quoted_lines_that_may_be_rows_are_one_cell_once_the_quote_is_given(read):
    assert read({"t.csv": 'x,y\n1,"a\n2,b"\n'}, quote='"') == [{"x": 1, "y": "a\n2,b"}]


def test_prose_of_several_lines_is_not_taken_for_rows(read):
    notes = ["Dear Ann,\nhello", "one\ntwo", "a, b, c\nd"]
    text = "x,y\n" + "".join(f'1,"{note}"\n' for note in notes)
    assert [row["y"] for row in read({"t.csv": text})] == notes


def test_a_cell_in_apostrophes_is_text(read):
    rows = read({"t.csv": "x,y\n'a',1\n\"b, c\",2\n't is,3\n"})
    assert [row["x"] for row in rows] == ["'a'", "b, c", "'t is"]


def test_semicolons_below_comments(read):
    assert read({"t.csv": "# Exported Jan 4, 2027\n# by Ann\nx;y\n1,5;a\n"}) == [{"x": 1.5, "y": "a"}]


def test_a_filter_must_deal_with_the_totals(read):
    files = {"t.csv": "name,y\na,1\nb,2\nTotal,3\n"}
    with pytest.raises(SparkCartError, match="sum of the others"):
        read(files, filter="y > 1")
    assert [len(read(files, filter=each)) for each in ("name != 'Total'", "true")] == [2, 3]


def test_total_may_be_a_common_category(read):
    assert len(read({"t.csv": "loss,y\n" + "Total,1\nPartial,2\n" * 30})) == 60


def test_a_partitioned_folder_with_gzip(read):
    files = {"year=1/a.csv": 'x, y\n1, "p, q"\n', "year=2/b.csv.gz": gzip.compress(b"x,y\r\n2,r\r\nx,y\r\n3,s")}
    rows = sorted(tuple(row.values()) for row in read(files, filter="x < 3"))
    assert rows == [(1, "p, q", 1), (2, "r", 2)]


@pytest.mark.parametrize("encoding", ["windows-1252", "utf-16"])
def test_a_named_encoding(read, encoding):
    files = {"t.csv": "größe,y\r\n1,é\r\n".encode(encoding)}
    with pytest.raises(SparkCartError, match="--encoding"):
        read(files)
    assert read(files, encoding=encoding) == [{"größe": 1, "y": "é"}]


def test_scoring_types_only_the_models_columns(read):
    trained = [Feature("CODE", Kind.NOMINAL, "string"), Feature("x", Kind.FLOAT, "double")]
    rows = read({"t.csv": "id,code,x,other\n0012,12,3, 1.50 \n"}, NeededColumns(trained, lambda name: False))
    assert rows == [{"id": "0012", "code": "12", "x": 3.0, "other": " 1.50 "}]


def test_json_text_is_typed_too(read):
    text = '{"x": 1.5, "day": "2024-01-31", "n": 1}\n{"x": "NA", "day": null, "n": 2}\n'
    assert read({"t.jsonl": text}) == [{"day": date(2024, 1, 31), "n": 1, "x": 1.5}, {"day": None, "n": 2, "x": None}]


@pytest.mark.parametrize(
    ("files", "says"),
    [
        ({"t.csv": "x,y\n1,a\n2,b,c\n3,d\n4\n5,e\n"}, "2 rows without the header's 2 cells"),
        ({"t.csv": 'x,y\n1,a\n2,"b\n3,d\n'}, "never closed"),
        ({"t.csv": 'x,y\n1,a\n2,"b\n3,d\n4,"e\n5,f\n'}, "never closed"),
        ({"t.csv": "name,y\na,1\nb,2\nTotal,3\n"}, "sum of the others"),
        ({"t.csv": "name,y\na,1\nb,2\nTotal,3\nGrand Total,3\n"}, "sum of the others"),
        ({"t.csv": "name,y\na,1\nSubtotal,1\nb,2\nSubtotal,2\n"}, "sum of the others"),
        ({"t.csv": "id,name,y\nk,a,1\nl,b,2\n,East Total,3\n"}, "sum of the others"),
        ({"t.csv": "id,name,y\n" + "k,a,1\nTotal,,1\n" * 30}, "sum of the others"),
        ({"t.csv": 'x,y\n1,"a\n2,b"\n3,c\n'}, "two stray quotes"),
        ({"t.csv": 'x,y,z\n1,"a\nb",c\n2,"a\nb",c\n3,"a,c\n' + "4,a,c\n\n" * 900 + '5,a",c\n'}, "two stray quotes"),
        ({"t.csv": gzip.compress(b"x,y\n1,2\n")}, "gzip. Add .gz"),
        ({"a.csv": "x,y\n1,2\n", "b.csv": gzip.compress(b"x,y\n1,2\n")}, "b.csv is compressed with gzip"),
        ({"t.json": gzip.compress(b'{"x": 1}')}, "gzip. Add .gz"),
        ({"t.csv": b"PK\x03\x04\x14"}, "zip file or a workbook"),
        ({"a.csv": "x,y\n1,2\n", "b.csv": "y,x\n1,2\n"}, "b.csv lacks the header"),
        ({"t.csv": "x,y\n2024-02-30,a\n"}, "'x' holds '2024-02-30', which is not a valid date"),
        ({"t.json": '{"x": 1}\n{"x": \n'}, "one whole object on each line"),
        ({"t.xlsx": "PK"}, "save a workbook as CSV"),
        ({"a.csv": "x\n1\n", "b.json": "{}"}, "several formats"),
    ],
)
def test_what_cannot_be_read_whole_gets_one_line(read, files, says):
    with pytest.raises(Exception) as raised:
        read(files)
    message = message_for(raised.value)
    assert says in message
    assert "\n" not in message

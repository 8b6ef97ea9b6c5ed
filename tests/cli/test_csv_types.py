"""What a column is taken for, from its cells alone."""

import pyarrow as pa
import pytest

from sparkcart import SparkCartError
from sparkcart.cli.csv.profile import FormCounts, count_forms
from sparkcart.cli.csv.types import check_classes, choose_conversions
from sparkcart.cli.options import ReadOptions

MANY = [f"{n}.5" for n in range(50)]
AMOUNT = {"types": {"x": "amount"}}


def counts_of(cells, missing=()):
    counts = FormCounts()
    counts.add_cells(pa.array(cells, pa.string()), list(missing))
    return counts


def reading(cells, beside=(), trained=None, usual=None, **flags):
    options = ReadOptions.model_validate({"model": "m", "input": "f", **flags})
    profile = {"x": counts_of(cells, options.na), "other": counts_of(beside)}
    return choose_conversions(profile, {"x": trained} if trained else {}, options, usual)["x"]


@pytest.mark.parametrize(
    ("cells", "dtype"),
    [
        (["1", " 2 ", "", None, "NA", "?", "#DIV/0!", "-3"], "bigint"),
        (["9223372036854775"], "bigint"),
        (["1", "2.5", "1e3", "-inf", "NaN"], "double"),
        (["007.5", "010.25"], "double"),
        (["1,234,567", "12"], "double"),
        (["007", "120"], "string"),
        (["1" * 25], "string"),
        (["Yes", "No"], "string"),
        (["TRUE", "false", "NA"], "boolean"),
        (["NA", "FR", "DE"], "string"),
        (["0", "1", "2", "3+"], "string"),
        (["1st", "2nd", "3rd"], "string"),
        (["36 months", "60 months"], "string"),
        ([*MANY, *(f"PC {n}" for n in range(30))], "string"),
        (["", None], "string"),
        (["2024-01-31", "31 Jan 2024", "2024/2/1"], "date"),
        (["2024-01-31", "2024-01-31 10:00"], "timestamp_ntz"),
        (["2024-01-31T10:00:00Z"], "timestamp"),
    ],
)
def test_type_of_a_column(cells, dtype):
    assert reading(cells).dtype == dtype


@pytest.mark.parametrize(
    ("cells", "says", "settled_by", "dtype"),
    [
        ([*MANY, "unknown"], "'unknown'.*--na=unknown", {"na": ["unknown"]}, "double"),
        ([*MANY, *["unknown"] * 500], "'unknown'.*--type x=text", {"types": {"x": "text"}}, "string"),
        (["1", "2"] * 50 + ["about 2"], "'about 2'", {"na": ["about 2"]}, "bigint"),
        ([f"${n}" for n in MANY], r"\$0.5.*--type x=amount", AMOUNT, "double"),
        ([*MANY, "(3.5)"], "--type x=amount", AMOUNT, "double"),
        ([f"{n}%" for n in range(15)], "'0%'.*--type x=amount", AMOUNT, "bigint"),
        (["1 year", "2 years", "3 years"] * 2 + [f"{n} years" for n in (4, 5, 6)], "=amount", AMOUNT, "bigint"),
        (["$5", "$10", "$20", "0"], "--type x=amount", AMOUNT, "bigint"),
        ([*"1234567", "unknown"], "'unknown'.*--na=unknown", {"na": ["unknown"]}, "bigint"),
        (["'a b'", "'c'", "d"], "apostrophes may be quotes", {"quote": '"'}, "string"),
        (["1.234", "12"], "'1.234'.*--decimal", {"decimal": "comma"}, "bigint"),
        (["1,234"], "'1,234'.*--decimal", {"decimal": "comma"}, "double"),
        (["1.5", "2,5"], "'1.5'.*'2,5'", {"types": {"x": "text"}}, "string"),
        (["01/02/2024"], "'01/02/2024'.*--date-order", {"date-order": "dmy"}, "date"),
        (["31/01/24"], "'31/01/24'.*--date-order", {"date-order": "dmy"}, "date"),
        (["31/01/2024", "01/31/2024"], "day first.*month first", {"types": {"x": "text"}}, "string"),
        (["2024-01-01"] * 30 + ["0000-00-00"], "dates.*0000-00-00", {"na": ["0000-00-00"]}, "date"),
        (["Z\ufffdrich"], "--encoding", {"encoding": "utf-8"}, "string"),
    ],
)
def test_doubt_is_refused_with_the_option_that_settles_it(cells, says, settled_by, dtype):
    with pytest.raises(SparkCartError, match=f"'x'.*{says}"):
        reading(cells)
    assert reading(cells, **settled_by).dtype == dtype


@pytest.mark.parametrize(
    ("cells", "says"),
    [
        (["1.2k", "900", "3k"], "may multiply"),
        (["$1.2M", "$3M", "$4M"], "may multiply"),
        (["1.2K", "3K", "4K"], "may multiply"),
        (["2 million", "3 million", "4 million"], "may multiply"),
        ([f"{n} {unit}" for n in range(4) for unit in ("kg", "g")], "one unit"),
        ([f"{sign}{n}" for n in range(4) for sign in "$€"], "one unit"),
        (["5%", "0.06", "7%"], "one unit"),
    ],
)
@pytest.mark.parametrize("flags", [{}, AMOUNT])
def test_units_that_cannot_be_dropped_are_refused_and_dropping_is_not_advised(cells, says, flags):
    with pytest.raises(SparkCartError, match=f"'x'.*{says}") as raised:
        reading(cells, **flags)
    assert "=amount" not in str(raised.value)


def test_text_that_holds_numbers_on_purpose_is_called_codes():
    assert reading(MANY, types={"x": "text"}).is_codes
    assert reading(["0", "1", "2", "3+"]).is_codes
    assert not reading([f"{n:04}" for n in range(50)]).is_codes
    assert not reading(["a", "b"], types={"x": "text"}).is_codes


def test_other_columns_show_the_files_habits():
    assert reading(["1.234"], beside=["2,5"], usual="point").decimal == "comma"
    assert reading(["1,234"], beside=["2.5"]).decimal == "point"
    assert reading(["1.234"], usual="point").dtype == "double"
    assert reading(["01/02/2024"], beside=["31/01/2024"]).dates == (("year last", "dmy"),)


@pytest.mark.parametrize("cells", [["0930", "1200"], ["0", "1", "2", "3+"], [f"{n}:15" for n in range(24)]])
def test_digits_read_as_levels_are_reported(cells, caplog):
    assert reading(cells).dtype == "string"
    assert "'x' is read as text" in caplog.text


@pytest.mark.parametrize(
    ("trained", "cells", "dtype"),
    [
        ("string", ["12", "13"], "string"),
        ("int", ["007"], "bigint"),
        ("int", ["1.5"], "double"),
        ("double", ["", "NA"], "double"),
        ("float", ["0.1"], "float"),
        ("decimal(20,2)", ["1.25"], "decimal(38,2)"),
        ("timestamp", ["2024-01-01"], "timestamp"),
    ],
)
def test_scoring_follows_the_model(trained, cells, dtype):
    assert reading(cells, trained=trained).dtype == dtype


def test_scoring_refuses_text_where_the_model_had_numbers():
    with pytest.raises(SparkCartError, match=r"'x' holds 'tall'.*the model reads it as a number"):
        reading(["1", "tall"], trained="double")


def test_na_does_not_become_a_class_unasked():
    check_classes("y", counts_of(["None", "Mild"]))
    with pytest.raises(SparkCartError, match=r"--na=NA.*--type y=text"):
        check_classes("y", counts_of(["Yes", "No", "NA"]))


def test_the_profile_adds_up_over_batches():
    batch = pa.record_batch({"note": ["row", "ragged\n1,2"], "cell": ["1", "a"]})
    (result,) = count_forms([batch, batch], [])
    assert {(row["column"], row["form"]): (row["cells"], row["examples"]) for row in result.to_pylist()} == {
        (-1, "row"): (2, [""]),
        (-1, "ragged"): (2, ["1,2"]),
        (0, "whole"): (2, ["1"]),
        (0, "word"): (2, ["a"]),
    }

import pytest

from sparkcart import SparkCartError
from sparkcart.cli.csv.layout import find_layout
from sparkcart.cli.options import ReadOptions

ROWS = "a,b,c\n1,x,2\n3,y,4\n5,z,6\n"


def layout(text, **flags):
    return find_layout(text, ReadOptions.model_validate({"model": "m", "input": "f.csv", **flags}))


@pytest.mark.parametrize(
    ("text", "delimiter", "titles"),
    [
        (ROWS, ",", 0),
        ("\ufeff" + ROWS.replace("\n", "\r\n"), ",", 0),
        (ROWS.replace(",", "\t"), "\t", 0),
        (ROWS.replace(",", " , "), ",", 0),
        ("a;b;c\n1,5;x;2,5\n3,5;y;4,5\n", ";", 0),
        ("sep=;\n" + ROWS.replace(",", ";"), ";", 1),
        ("Sales report\n\n  \n" + ROWS, ",", 1),
        ("Sales report,,\n,,\nMarch,,\n" + ROWS, ",", 2),
        ("Exported,2024-01-01\n" + ROWS, ",", 1),
        ("a,b,c\n1,'s x,2\n3,'t y,4\n", ",", 0),
        ("a,b,c\n1,'x',2\n3,y,4\n", ",", 0),
        ("a,b,c\n1,x;y;z;w,2\n3,y;x;z;w,4\n", ",", 0),
        ("# Exported today\n# by Ann\n" + ROWS.replace(",", ";"), ";", 2),
        ("Exported Jan 4, 2027\nAnn, Sales\na;b;c\n1,5;x;2\n3,5;y;4\n", ";", 2),
        ("Sales | March\n" + ROWS.replace(",", "\t"), "\t", 1),
        ("a,b,c\n#1,x,2\n3,y,4\n", ",", 0),
    ],
)
def test_the_header_is_found(text, delimiter, titles):
    result = layout(text)
    assert (result.header, len(result.titles)) == (["a", "b", "c"], titles)
    assert (result.delimiter, result.quote) == (delimiter, '"')


def test_columns_without_names():
    assert layout(",a\n0,x\n1,y\n").names == ["_c0", "a"]
    assert layout("a,b\n0,x,\n1,y,\n").names == ["a", "b", "_c2"]
    assert layout("a\n1\n2\n").names == ["a"]


def test_apostrophes_are_the_quote_only_if_they_wrap_the_whole_header():
    result = layout("'a','b, c'\n1,'x, y'\n")
    assert (result.header, result.quote) == (["a", "b, c"], "'")
    assert layout("'a',b\n1,'x'\n").quote == '"'


@pytest.mark.parametrize("units", ["kg,,cm", "(years),text,%", "-,,-", "int,string,-"])
def test_a_row_of_units_is_refused_unless_it_is_said_to_be_data(units):
    text = ROWS.replace("\n", f"\n{units}\n", 1)
    with pytest.raises(SparkCartError, match="looks like units"):
        layout(text)
    assert layout(text, **{"header-row": 1}).header == ["a", "b", "c"]


@pytest.mark.parametrize("first", ["NA,x,?", "3+,x,2", "unknown,x,"])
def test_a_first_row_with_gaps_is_data(first):
    assert layout(ROWS.replace("\n", f"\n{first}\n", 1), na=["unknown"]).header == ["a", "b", "c"]


def test_escapes():
    assert layout('a,b\n1,"x \\" y"\n2,"z"\n').escape == "\\"
    assert layout('a,b\n1,"x "" y"\n2,"C:\\z"\n').escape == '"'
    assert layout('a,b\n"C:\\",1\n"D:\\",2\n').escape == '"'


def test_options_overrule_what_the_file_suggests():
    result = layout("k\tl\n" + ROWS.replace(",", "\t"), delimiter="tab", quote="none", **{"header-row": 2})
    assert (result.header, result.delimiter, result.quote) == (["a", "b", "c"], "\t", "")


@pytest.mark.parametrize(
    ("text", "flags", "says"),
    [
        (" \n", {}, "is empty"),
        ("a,A,b\n1,2,3\n", {}, "2 columns named 'a'"),
        (ROWS, {"header-row": 9}, "no row 9"),
        (ROWS, {"delimiter": "semicolon"}, "one character"),
    ],
)
def test_refusals(text, flags, says):
    with pytest.raises(SparkCartError, match=says):
        layout(text, **flags)

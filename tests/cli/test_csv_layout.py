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
        ("a,b,c\n#1,x,2\n3,y,4\n", ",", 0),
    ],
)
def test_the_header_is_found(text, delimiter, titles):
    found = layout(text)
    assert (found.header, found.delimiter, found.quote, len(found.titles)) == (["a", "b", "c"], delimiter, '"', titles)


def test_columns_without_names():
    assert layout(",a\n0,x\n1,y\n").names == ["_c0", "a"]
    assert layout("a,b\n0,x,\n1,y,\n").names == ["a", "b", "_c2"]
    assert layout("a\n1\n2\n").names == ["a"]


def test_escapes():
    assert layout('a,b\n1,"x \\" y"\n2,"z"\n').escape == "\\"
    assert layout('a,b\n1,"x "" y"\n2,"C:\\z"\n').escape == '"'


def test_options_overrule_the_sniffer():
    found = layout("k\tl\n" + ROWS.replace(",", "\t"), delimiter="tab", quote="none", **{"header-row": 2})
    assert (found.header, found.delimiter, found.quote) == (["a", "b", "c"], "\t", "")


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

"""Each page's Python examples run, top to bottom, and print what the page shows.

An example's output is the `text` block that directly follows it. A line of `...` there stands for any number of lines.
"""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.MULTILINE | re.DOTALL)


def read(page):
    return page.read_text(encoding="utf-8")


def is_shown(printed, shown):
    printed = "".join(line.rstrip() + "\n" for line in printed.rstrip().splitlines())
    pattern = "".join(r"(?:.*\n)*" if line == "..." else re.escape(line + "\n") for line in shown.splitlines())
    return re.fullmatch(pattern, printed) is not None


@pytest.mark.parametrize("page", [page for page in PAGES if EXAMPLE.search(read(page))], ids=lambda page: page.name)
def test_examples_print_what_the_page_shows(spark, page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = {"spark": spark}
    for code, shown in EXAMPLE.findall(read(page)):
        # The JVM keeps the folder that it started in, so relative model paths are made absolute.
        code = re.sub(r'"([\w-]+-model)"', lambda match: repr(str(tmp_path / match[1])), code)
        exec(compile(code, page.name, "exec"), names)
        printed = capsys.readouterr().out
        assert is_shown(printed, shown), f"This example:\n{code}\nprints:\n{printed}\nbut the page shows:\n{shown}"


@pytest.mark.parametrize(
    ("shown", "matches"),
    [
        ("a\nb\nc\n", True),
        ("a\n...\n", True),
        ("a\nb\n", False),
        ("...\nb\n", False),
        ("a.\n...\n", False),
        ("", False),
    ],
)
def test_output_that_differs_is_caught(shown, matches):
    assert is_shown("a \nb\nc\n\n", shown) == matches


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", read(page))
    assert [target for target in targets if not (page.parent / target).exists()] == []

"""Each page's Python examples run, top to bottom."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda p: p.name)
def test_examples_run(spark, page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"spark": spark}
    for example in EXAMPLE.findall(page.read_text()):
        # The JVM keeps the folder that it started in, so relative model paths are made absolute.
        example = re.sub(r'"([\w-]+-model)"', lambda found: repr(str(tmp_path / found[1])), example)
        exec(compile(example, page.name, "exec"), names)
    assert len(names) > 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []

import shutil
from dataclasses import replace

import lxml.html
import numpy as np
import pytest

from sparkcart.export.rules import NodeRules
from sparkcart.report.charts import pruning_chart
from sparkcart.report.page import compact_html, report_html
from sparkcart.settings import ClassifierSettings, RegressorSettings
from sparkcart.tree.fitted import PruningPath
from tests.ml.made_models import bushy_tree, made_fit
from tests.random_trees import random_tree
from tests.report.row_statistics import row_statistics, sample
from tests.report.trees import chain

MARKUP = "</script></title><!--<script>window.ran=1</script><img src=x onerror='window.ran=1'>\"{{7*7}}"


def page_of(tree, with_rows=False, names=("Evaluated",), **settings):
    tables = {name: row_statistics(tree, *sample(tree, seed=seed)[:2]) for seed, name in enumerate(names) if with_rows}
    kind = RegressorSettings if tree.target.is_regression else ClassifierSettings
    return report_html(made_fit(tree), tree, kind.parse(settings), tables)


def marked_up():
    tree = random_tree(1, 8, (f"a{MARKUP}", f"b{MARKUP}"))
    features = tuple(replace(feature, name=f"{i}{MARKUP}") for i, feature in enumerate(tree.features))
    return replace(tree, features=features, target=replace(tree.target, name=MARKUP))


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH, to run the report's script")
    api = pytest.importorskip("playwright.sync_api", reason="needs playwright, to drive the browser")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page from a file, and afterwards checks that it raised nothing and asked for nothing else."""
    page, faults, file = browser.new_page(offline=True), [], tmp_path / "report.html"
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: request.url == file.as_uri() or faults.append(request.url))

    def open_page(html):
        file.write_text(html, "utf-8")
        page.goto(file.as_uri())
        return page

    yield open_page
    page.close()
    assert faults == []


def drawn(page):
    return sorted(page.evaluate("[...document.querySelectorAll('.node')].map(node => +node.id.slice(5))"))


def test_the_tree_folds_and_unfolds(show):
    tree = bushy_tree(4)
    page = show(page_of(tree))
    assert drawn(page) == list(range(7))
    page.click("#node-1 .toggle")
    assert drawn(page) == [0, 1, 2, 5, 6]
    page.click("#fold")
    assert drawn(page) == [0, 1, 2]
    page.click("#unfold")
    assert drawn(page) == list(range(7))
    page.click("#node-4 .card")
    assert page.inner_text("#detail").endswith(NodeRules(tree).branch(4))
    bar, part = (page.locator(f"#node-4 .bar{inner}").bounding_box()["width"] for inner in ("", " i:last-child"))
    assert part / bar == pytest.approx(tree.value[4, 1] / tree.value[:, 1].max(), abs=0.01)


def test_with_two_classes_every_box_has_its_id_and_the_events_rate(show):
    tree = random_tree(1, 31)
    tree = replace(tree, value=tree.value[:, ::-1])  # as priors might leave them; the rate is still training's
    page = show(page_of(tree))
    boxes = dict(zip(*(page.locator(f".node .{part}").all_inner_texts() for part in ("id", "figure"))))
    assert boxes == {f"#{node}": f"{tree.totals[node, 1] / tree.weight[node]:.1%}" for node in range(63)}


FAULTS_OF_LAYOUT = """() => {
  const width = document.documentElement.clientWidth, faults = [];
  const boxes = [...document.querySelectorAll(".card")].map((card) => card.getBoundingClientRect());
  for (const each of document.querySelectorAll(".card, .card .branch, #window, .scrolls, table")) {
    const { left, right } = each.getBoundingClientRect();
    const overflows = each.scrollWidth > each.clientWidth + 1 || each.scrollHeight > each.clientHeight + 1;
    if (left < 0 || right > width + 1 || overflows) faults.push(`clipped: ${each.id || each.className}`);
  }
  const overlap = (a, b) =>
    a.left < b.right - 1 && b.left < a.right - 1 && a.top < b.bottom - 1 && b.top < a.bottom - 1;
  if (boxes.some((a, i) => boxes.slice(i + 1).some((b) => overlap(a, b)))) faults.push("boxes overlap");
  return faults;
}"""


def with_long_names(tree):
    features = tuple(replace(feature, name=f"{feature.name} {'of the applicant ' * 5}.") for feature in tree.features)
    return replace(tree, features=features)


@pytest.mark.parametrize(
    ("tree", "on_paper"),
    [
        (with_long_names(random_tree(1, 3)), "diagram"),
        (bushy_tree(12), "diagram"),
        (bushy_tree(32), "outline"),
        (random_tree(1, 3, tuple(f"category {letter}" for letter in "abcde")), "diagram"),
        (with_long_names(chain(31, 3)), "outline"),
    ],
    ids=["long rules", "small", "bushy", "five classes", "deep"],
)
def test_a_tree_of_up_to_32_leaves_is_whole_on_screen_and_on_paper(show, tree, on_paper):
    page = show(page_of(tree, with_rows=True, names=["test", "2023", "2024", "2025"]))
    assert drawn(page) == list(range(len(tree)))
    assert page.evaluate(FAULTS_OF_LAYOUT) == []

    page.set_viewport_size({"width": 703, "height": 1030})  # A4 within its margins
    page.emulate_media(media="print")
    page.wait_for_selector(f"#canvas.{on_paper}")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert drawn(page) == list(range(len(tree)))
    assert page.evaluate(FAULTS_OF_LAYOUT) == []
    assert page.locator("#rules tbody tr:visible").count() == tree.is_leaf.sum()


def test_the_outline_folds_as_the_diagram_does(show):
    page = show(page_of(bushy_tree(4)))
    page.click("#layout")
    page.click(".outline #node-1 .toggle")
    assert drawn(page) == [0, 1, 2, 5, 6]


def test_a_large_tree_draws_little_and_any_leaf_can_be_found(show):
    tree = bushy_tree(10_000)
    page = show(page_of(tree))
    assert len(drawn(page)) < 30
    assert page.inner_text("#listed") == "Showing 32 of 10,000."
    page.fill("#search", NodeRules(tree).words(19_998))
    page.click("#rules tr:not([hidden]) a")
    assert page.inner_text("#detail").startswith("Node 19998 ")
    assert 19_998 in drawn(page)


def test_rules_can_be_listed_by_size(show):
    tree = random_tree(1, 60)
    page = show(page_of(tree))
    page.select_option("#order", "rows")
    listed = [int(leaf) for leaf in page.locator("#rules tr:not([hidden]) a").all_inner_texts()]
    assert tree.count[listed].tolist() == sorted(tree.count[tree.is_leaf], reverse=True)[:32]


def test_markup_in_names_stays_text(show):
    page = show(page_of(marked_up(), with_rows=True, names=[MARKUP], monotone={MARKUP: 1}))
    page.click("#node-1 .card")
    assert page.title() == f"Decision tree for {MARKUP}"
    for part in ("#detail", "#importances", "#confusion", "#rules tbody", "#canvas", "#fit", "#samples", "#provenance"):
        assert MARKUP in page.text_content(part)
    assert page.evaluate("[window.ran ?? 0, document.images.length, document.scripts.length]") == [0, 0, 2]


def test_the_compact_form_folds_without_a_script(show):
    page = show(compact_html(marked_up()))
    assert page.evaluate("[window.ran ?? 0, document.images.length, document.scripts.length]") == [0, 0, 0]
    assert page.get_by_text("#2", exact=True).is_visible()
    page.click("summary")
    assert not page.get_by_text("#2", exact=True).is_visible()


@pytest.mark.parametrize("with_rows", [False, True])
@pytest.mark.parametrize("splits", [0, 9])
@pytest.mark.parametrize("classes", [(), ("only",), (False, True), tuple(range(70))], ids=len)
def test_every_kind_of_tree_gets_all_its_rules_and_both_charts(classes, splits, with_rows):
    tree = random_tree(5, splits, classes, surrogates=True)
    page = lxml.html.fromstring(page_of(tree, with_rows))
    rules = {int(row[0].text_content()): row[1].text_content() for row in page.xpath("//*[@id='rules']//tbody/tr")}
    assert rules == {leaf: NodeRules(tree).words(leaf) for leaf in np.flatnonzero(tree.is_leaf).tolist()}
    for points in page.xpath("//polyline/@points"):
        assert all(0 <= float(number) <= 530 for number in points.replace(",", " ").split())
    assert len(page.xpath("//svg")) == 2


def test_a_long_path_is_thinned_but_keeps_the_chosen_point():
    leaves = np.arange(50_000, 0, -1)
    path = PruningPath(np.arange(50_000.0), leaves, 1 / leaves, 1 / leaves + leaves * 1e-5, np.full(50_000, 0.01))
    *_, validation, chosen = pruning_chart(replace(made_fit(random_tree(0), 777.5), path=path)).series
    assert (chosen.x, chosen.y) == (leaves[777], path.validation_risk[777] / 2)
    assert len(validation.x) < 700
    assert {1, leaves[777], 50_000} <= set(validation.x)


def test_the_compact_form_names_every_node_and_is_bounded():
    def ids(tree):
        return sorted(
            int(text[1:]) for text in lxml.html.fromstring(compact_html(tree)).xpath("//span/text()") if text[0] == "#"
        )

    assert ids(random_tree(0, 40)) == list(range(81))
    assert ids(chain(3000, 2)) == list(range(201))

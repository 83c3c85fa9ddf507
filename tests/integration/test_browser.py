"""Both pages in a real browser, at a desktop's width and a phone's."""

import shutil

import pytest
from playwright.sync_api import sync_playwright
from report import awkward
from shop import stores

import fivefold as ff

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="there is no chromium on PATH")

# The texts in figures that are cut off at an edge, or are too small to read.
ILLEGIBLE = """() => [...document.querySelectorAll("svg text")].filter(text => {
    const own = text.getBoundingClientRect(), frame = text.ownerSVGElement.getBoundingClientRect();
    const size = parseFloat(getComputedStyle(text).fontSize) * text.ownerSVGElement.getCTM().a;
    return own.left < frame.left - 2 || own.right > frame.right + 2 || size < 7;
}).map(text => text.textContent)"""


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic"]
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=flags)
        yield browser
        browser.close()


@pytest.mark.parametrize("kind", awkward.KINDS)
@pytest.mark.parametrize("about", ["model", "table"])
def test_a_page_is_quiet_fits_the_screen_and_shows_names_as_typed(browser, about, kind, tmp_path):
    path = tmp_path / "page.html"
    if about == "model":
        path.write_text(awkward.page(kind), "utf-8")
    else:
        ff.explore(awkward.table(kind), target="y").report(path)
    assert path.stat().st_size < 2_000_000

    page, events, requests = browser.new_page(), [], []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda happened: events.append(happened))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    figures = page.locator("details figure")
    if about == "model":  # folded on a screen, and all there on paper
        assert figures.count() and not figures.last.is_visible()
        page.emulate_media(media="print")
        assert all(figure.is_visible() for figure in figures.all())
        page.emulate_media(media="screen")
    page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate(ILLEGIBLE) == []
    shown = page.inner_text("body")
    assert awkward.SCRIPT in shown and awkward.MATHS in shown
    assert kind == "text" or awkward.JAPANESE in shown
    assert page.locator("figure").count() == page.locator("figure > figcaption").count() > 0
    assert (events, requests) == ([], [path.as_uri()])
    page.close()


def test_a_forecast_s_page_shows_the_series_that_is_chosen(browser, tmp_path):
    (forecaster, _, later), path = stores(totals=True), tmp_path / "page.html"
    forecaster.report(path, later)
    page, events = browser.new_page(viewport={"width": 360, "height": 800}), []
    for event in ("console", "pageerror"):
        page.on(event, lambda happened: events.append(happened))
    page.goto(path.as_uri())
    page.get_by_text("step by step").click()
    answer = forecaster.predict(later)
    for label, rows in {"Total of all": answer[-3:], "<b>A, item 1": answer[3:6]}.items():
        page.get_by_label("Show").select_option(label=label)
        shown = [line.split("\t") for line in page.inner_text("#steps").splitlines()]
        assert [row[0] for row in shown] == rows["when"].cast(str).to_list()
        assert [float(row[1]) for row in shown] == pytest.approx(rows["prediction"], rel=0.005)
    (least_sure := page.locator("[data-series]").first).click()
    assert page.get_attribute("#chart", "aria-label") == least_sure.inner_text()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert (events, page.evaluate(ILLEGIBLE)) == ([], [])
    page.close()

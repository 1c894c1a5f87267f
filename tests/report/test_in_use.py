"""A report as people use it: on a phone, with long names, searched, zoomed and printed."""

import re

import browser
import layout
import pytest
from long_names import TAGS, batch, batches, name
from playwright.sync_api import expect

from phasewatch import InputError
from phasewatch.report import monitoring, write_report

RANGES = """[...document.querySelectorAll("#batch-1 figure:not(.pair > :last-child) .js-plotly-plot")]
    .map(({ layout }) => layout.xaxis.range)"""

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def tab():
    with browser.opened("about:blank") as visit:
        yield visit.page
    assert visit.errors == []


@pytest.fixture(scope="module")
def report(long_named_model, tmp_path_factory):
    """Three alarmed batches, of which only the first is open, and two good ones."""
    results = long_named_model.monitor(
        batches([batch(at, fault) for at, fault in enumerate([9, 0, 2, 0, 1])])
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(monitoring, "MOST_OPEN", 1)
        write_report(results, path := tmp_path_factory.mktemp("report") / "report.html")
    return path.as_uri()


def opened(tab, address, charts):
    tab.goto(address)
    expect(tab.locator(".js-plotly-plot")).to_have_count(charts)
    return tab


def test_reports_fit_every_width_with_long_names(tab, report, long_named_model, tmp_path):
    assert layout.faults_at_every_width(opened(tab, report, 6)) == []
    labels = tab.locator("#batch-1 .chart").nth(1).locator(".ytick").all_text_contents()
    assert len(set(labels)) == len(TAGS)
    write_report(long_named_model, tmp_path / "fit.html")
    assert layout.faults_at_every_width(opened(tab, (tmp_path / "fit.html").as_uri(), 4)) == []


def test_the_layout_check_finds_overflow_and_overlap(tab):
    tab.goto("about:blank")
    tab.set_content(
        "<p style='overflow:auto'><b style='margin-left:999px'>far</b></p><p>a<i style='margin:-8px'>b</i>"
    )
    assert layout.faults_at_every_width(tab, [800]) == [
        'at 800 px, "far" is cut off at the side',
        'at 800 px, "a" overlaps "b"',
    ]


def test_any_tag_is_charted_and_all_charts_zoom_together(tab, report):
    page = opened(tab, report, 6)
    plot = page.locator("#batch-1 .nsewdrag").first
    plot.drag_to(
        plot, source_position={"x": 200, "y": 60}, target_position={"x": 400, "y": 60}, force=True, steps=3
    )
    page.locator("#batch-1 .show-all").first.wait_for()
    page.select_option("#batch-1 select", TAGS[5])
    expect(page.locator("#batch-1 figure", has_text="Remove").locator(".annotation").first).to_have_text(
        TAGS[5]
    )
    first, *others = page.evaluate(RANGES)
    assert 0 < first[0] < first[1] < 9
    assert others == [first] * 4
    page.locator("#batch-1 .show-all").first.click()
    expect(page.locator(".zoomed")).to_have_count(0)
    assert page.evaluate(RANGES) == [[0, pytest.approx(59 / 6)]] * 5


def test_a_batch_is_found_by_name_and_the_printout_says_what_it_lacks(tab, report):
    page = opened(tab, report, 6)
    page.fill(".finder input", "lot_000003")
    expect(page.locator("tbody th:visible")).to_have_text([name(3)])
    expect(page.locator("details:visible")).to_have_count(1)
    # The summary, the open batch whole under its name, and the findings of the other alarmed ones.
    assert len(re.findall(rb"/Type /Page\b", page.pdf(format="Letter"))) == 3
    page.emulate_media(media="print")
    expect(page.get_by_text("has the charts of 1 of the 3 alarmed batches")).to_be_visible()
    expect(page.locator("summary:visible")).to_have_count(3)
    page.emulate_media(media="screen")
    for tag in TAGS[:4]:
        page.select_option("#batch-1 select", tag)
    expect(page.locator(".js-plotly-plot")).to_have_count(10)
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    expect(page.locator(".continued")).to_have_text([f"{name(0)}, continued"])


def test_a_name_that_promises_another_format_is_refused(long_named_model, tmp_path):
    with pytest.raises(InputError, match=r"name it .*x\.html\. For a PDF"):
        write_report(long_named_model, tmp_path / "x.pdf")
    assert list(tmp_path.iterdir()) == []

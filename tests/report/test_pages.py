import re
from dataclasses import replace

import browser
import layout
import long_names
import numpy as np
import pytest

import phasewatch
from phasewatch.data.batches import Batch, Batches
from phasewatch.data.labels import Label
from phasewatch.report import figures, notebook_html, pages, write_report

# Markup, a plotly field, TeX and a template expression. Ticks and legends have room for the short ones.
TAG, UNIT, FAULT = "<b>a</b>&amp;%{y}$x$", "<i>{{7*7}}</i>", "<a href='x'>f</a>"
BATCH = "</script><img src=x onerror=alert(1)>"
UNDRAWN = """[...document.querySelectorAll('.chart')]
    .filter((chart) => !chart.closest('details:not([open])'))
    .filter((chart) => !chart.querySelector('.point, .js-line, image')).length"""


def plant(names, samples=60, seed=0):
    """Batches with timestamps and awkward names. Those that begin with BATCH go wrong halfway."""
    random, items = np.random.default_rng(seed), []
    for index, name in enumerate(names):
        share = np.linspace(0, 1, samples)
        values = np.c_[10 + 5 * share, np.cos(3 * share)] + 0.05 * random.standard_normal((samples, 2))
        values[samples // 2 :, 0] += 2 * name.startswith(BATCH)
        items.append(Batch(name, 1.7e9 + 86400 * index + 35400 * share, values))
    return Batches((TAG, "2024"), tuple(items), {TAG: UNIT}, "s", timestamps=True, time_zone="Europe/Berlin")


@pytest.fixture(scope="module")
def subjects():
    labels = {f"{BATCH}{n}": Label(FAULT) for n in range(3)}
    history = plant([*(f"g{n}" for n in range(20)), *labels])
    model = phasewatch.fit(history, labels, false_alarms=0.01)
    new = plant(["good", "empty", BATCH, "gaps", "one"], seed=1)
    new["empty"].values[:] = new["gaps"].values[::2] = new["gaps"].values[:, 1] = np.nan
    one = replace(new["one"], time=new["one"].time[:1], values=new["one"].values[:1])
    return {
        "monitor": model.monitor(replace(new, items=(*new.items[:-1], one))),
        "fit": model,
        "evaluate": phasewatch.evaluate(history, labels, detectors="trajectory,mpca", folds=2),
        "sensors": phasewatch.evaluate(history.select(history.ids[:10]), folds=2),
    }


def written(subject, folder):
    write_report(subject, folder / "report.html")
    return folder / "report.html"


@pytest.mark.parametrize(
    ("kind", "least_charts", "in_charts"),
    [
        ("monitor", 14, [TAG, f"{TAG} ({UNIT})", FAULT]),
        ("fit", 4, [f"{TAG} ({UNIT})", FAULT]),
        ("evaluate", 3, [FAULT]),
    ],
)
def test_reports_draw_offline_and_names_stay_text(subjects, tmp_path, kind, least_charts, in_charts):
    with browser.opened(written(subjects[kind], tmp_path).as_uri(), width=820, height=6000) as visit:
        page = visit.page
        page.wait_for_function(f"{UNDRAWN} == 0")
        assert page.locator(".chart .plot-container").count() >= least_charts
        assert set(in_charts) <= set(page.locator(".chart text").all_text_contents())
        assert page.locator("main img, .chart svg a").count() == 0
        assert layout.faults(page) == []
        if kind == "fit":
            assert "3 of 3faulty batches are caught" in page.locator(".tiles").text_content()
        if kind == "monitor":
            assert (
                page.locator(".findings li")
                .first.inner_text()
                .startswith(f"{BATCH} alarmed at 5 h (2023-11-17")
            )
            page.locator("details .chart").nth(1).locator(".nsewdrag").hover(
                force=True, position={"x": 300, "y": 8}
            )
            assert page.locator(".hovertext").text_content().startswith(f"{TAG}: ")
    assert (visit.errors, visit.outside) == ([], [])


def test_open_batches_are_drawn_for_print_and_others_when_opened(subjects, tmp_path):
    results = subjects["fit"].monitor(plant([BATCH, *map(str, range(25))], seed=2))
    with browser.opened("about:blank", height=400) as visit:
        page = visit.page
        page.add_init_script("window.requestIdleCallback = () => {}")  # a browser with no time to spare
        page.goto(written(results, tmp_path).as_uri())
        assert page.evaluate(UNDRAWN) >= 4
        page.evaluate(f"addEventListener('beforeprint', () => (window.blank = {UNDRAWN}))")
        page.pdf()
        assert page.evaluate("window.blank") == 0
        page.locator("table a").last.click()
        page.wait_for_selector("#batch-26 .js-line", state="attached")
    assert visit.errors == []


def test_the_worst_batches_get_the_room_and_all_are_listed(subjects, tmp_path, monkeypatch):
    results = subjects["fit"].monitor(plant([*map(str, range(60)), BATCH], seed=3))
    monkeypatch.setattr(pages, "MOST_BYTES", written(results, tmp_path).stat().st_size - 100_000)
    report = written(results, tmp_path)
    html = report.read_text("utf-8")
    charted = re.findall(r'<details id="batch-(\d+)"', html)
    assert report.stat().st_size <= pages.MOST_BYTES
    assert 0 < len(charted) < 61
    assert charted == [str(number + 1) for number in range(len(charted))]
    assert html.count('<td class="result">') == 61
    assert f"The worst {len(charted)} have charts" in html


def test_all_tags_never_take_the_room_of_an_alarmed_batch(long_named_model, tmp_path, monkeypatch):
    results = long_named_model.monitor(
        long_names.batches([long_names.batch(number, 2.0) for number in range(4)]), frozen=True
    )
    write_report(results, path := tmp_path / "report.html")
    monkeypatch.setattr(pages, "MOST_BYTES", path.stat().st_size - 4000)
    write_report(results, path)
    page = path.read_text("utf-8")
    choosers, notes = page.count('<div class="chooser">'), page.count("no room for the other tags")
    assert (page.count("<details id="), choosers + notes, 0 < notes < 4) == (4, 4, True)


def test_batches_whose_samples_were_not_kept_are_listed_without_charts(subjects, tmp_path):
    results = subjects["monitor"]
    html = written(replace(results, batches=results.batches.select(["good"])), tmp_path).read_text("utf-8")
    assert (html.count('<td class="result">'), html.count("<details id=")) == (5, 1)


def test_an_alarm_that_cleared_does_not_lend_its_time_and_tag_to_a_later_diagnosis(subjects):
    batches = plant([BATCH], seed=5)
    batches[BATCH].values[2, 1] += 1
    results = subjects["fit"].monitor(batches)
    (row,), times = results.summary.to_dicts(), results.verdicts["time"]
    assert (row["alarms"], row["first_alarm"], row["tag"]) == (2, times[2], "2024")
    assert (row["last_alarm"], row["last_tag"], row["fault"]) == (times[30], TAG, FAULT)
    assert f"{times[2]:%Y-%m-%d %H:%M %Z}<br>{times[30]:%Y-%m-%d %H:%M %Z}" in notebook_html(results)


def test_a_long_batch_is_thinned_but_keeps_its_spike(subjects):
    batches = plant(["long"], samples=20_000, seed=4)
    batches["long"].values[12_345, 0] = 99
    results = subjects["fit"].monitor(batches)
    charts = figures(results)
    score = next(line for line in charts["score"].data if line.name == "score")
    assert len(score.y) < 600
    assert max(score.y) == pytest.approx(results.summary["peak_score"][0], abs=1e-3)
    assert any(99 in line.y for line in charts["tags"].data)


def test_every_chart_is_a_valid_plotly_figure(subjects):
    assert list(figures(subjects["monitor"])) == [
        "score",
        "contributions",
        "tags",
        "diagnosis",
        "plane",
        "drift",
    ]
    assert list(figures(subjects["monitor"], "empty")) == ["score", "contributions", "tags"]
    assert list(figures(subjects["fit"])) == ["phases", "peaks", "plane", "confusion"]
    assert list(figures(subjects["evaluate"]))[:3] == [
        "methods",
        "delays",
        "confusion: trajectory + signature",
    ]
    assert list(figures(subjects["sensors"])) == ["methods"]


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("monitor", "Not scored"),
        ("fit", "good batches and 1 fault"),
        ("evaluate", "Faults caught"),
        ("sensors", "Smallest sensor faults caught"),
    ],
)
def test_notebooks_get_a_small_escaped_summary(subjects, kind, words):
    html = subjects[kind]._repr_html_()
    assert html == notebook_html(subjects[kind])
    assert words in html
    assert len(html) < 20_000
    assert not any(name in html for name in ("<script", TAG, UNIT, FAULT, BATCH))

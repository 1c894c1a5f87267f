"""Every sentence of a report, against the raw readings."""

import html
import re
from dataclasses import replace

import long_names
import numpy as np
import pytest
from long_names import TAGS, batch, batches, name
from sentences import CLAIMS, NUMBER, Proofreader, number

import phasewatch
from phasewatch.report import figures, write_report
from phasewatch.report.monitoring import replay
from phasewatch.report.plant_wording import plant_findings

ROWS = np.arange(60)
UPSETS = {  # each changes a good batch's readings, whose scatter is 0.1
    "step": lambda values: values + np.outer(ROWS >= 30, [0, -3, 0, 0, 0, 0]),
    "dip, then high": lambda values: (
        values + np.outer(np.select([ROWS > 6, ROWS > 3], [1, -12]), [0, 0, 1, 0, 0, 0])
    ),
    "slight": lambda values: values + np.outer(ROWS >= 10, [0, 0, 0, 0.17, 0, 0]),
    "stuck": lambda values: np.where(np.outer(ROWS >= 20, [0, 0, 0, 0, 1, 0]), values[20], values),
    "then far worse": lambda values: values + np.c_[ROWS >= 10, np.zeros((60, 4)), -9.0 * (ROWS >= 35)],
    "twice": lambda values: values + np.outer((ROWS == 5) | (ROWS >= 50), [0, 4, 0, 0, 0, 0]),
    "holes": lambda values: np.where(
        ROWS[:, None] % 3, values + np.outer(ROWS > 30, [2, 0, 0, 0, 0, 0]), np.nan
    ),
    "growing": lambda values: values + np.outer(np.maximum(ROWS - 10, 0), [0, 0.3, 0, 0, 0, 0]),
    "good": lambda values: values,
}


def upset(number, change):
    return replace(batch(number), values=change(batch(number).values))


def written_sentences(results, folder):
    """By batch, all that the page says of it but its notes."""
    write_report(results, folder / "report.html")
    page = (folder / "report.html").read_text("utf-8")
    found = re.findall(
        r'data-name="([^"]*)"[^>]*>\n<summary>(.*)</summary>\n<p>(.*?)(?: <b>Notes|</p>)', page
    )
    return {batch: html.unescape(re.sub("</?b>", "", " ".join(words))) for batch, *words in found}


def proofread(results, folder):
    said, forms = written_sentences(results, folder), set()
    assert len(said) == len(results.summary)
    for each, text in said.items():
        (reader := Proofreader(results, each, replay(results, each)[1])).check(text)
        forms |= reader.forms
    return said, forms


def test_each_kind_of_upset_is_told_truly(long_named_model, tmp_path):
    items = [upset(number, change) for number, change in enumerate(UPSETS.values())]
    results = long_named_model.monitor(batches(items), frozen=True)
    said, forms = proofread(results, tmp_path)
    told = dict(zip(UPSETS, (said[each.id] for each in items), strict=True))
    assert re.search(
        rf"{TAGS[2]} is briefly 2\d% below normal, then mostly about [\d.]+% above", told["dip, then high"]
    )
    assert ["then mostly" in told[kind] for kind in ("growing", "step")] == [True, False]
    assert f"{TAGS[3]} stays about" in told["slight"]
    assert f"largest lasting deviation is in {TAGS[5]}" in told["then far worse"]
    titles = [each.text for each in figures(results, items[4].id)["tags"].layout.annotations]
    assert titles[:2] == [TAGS[0], TAGS[5]]
    assert not any("largest" in told[kind] for kind in ("step", "twice", "holes"))
    assert len(forms) > 0.6 * len(CLAIMS)


def test_the_fermenters_faults_are_told_truly(penicillin_model, new_batches, tmp_path):
    proofread(penicillin_model.monitor(new_batches.batches), tmp_path)


@pytest.mark.parametrize(
    ("true", "false"), [("below normal", "above normal"), (" read ", " read 1"), ("at 5 h", "at 6 h")]
)
def test_the_check_finds_a_false_word(long_named_model, tmp_path, true, false):
    results = long_named_model.monitor(batches([upset(0, UPSETS["step"])]))
    text = written_sentences(results, tmp_path)[name(0)]
    with pytest.raises((AssertionError, IndexError)):
        Proofreader(results, name(0), replay(results, name(0))[1]).check(text.replace(true, false))


def test_drift_and_a_sudden_change_have_the_size_that_the_readings_show(long_named_model):
    shifts = [*np.linspace(0, 0.7, 70), *[0.7] * 10]
    drifting = [
        upset(200 + at, lambda values, by=by: values + np.r_[by, 0, 0, 0, 0, 0])
        for at, by in enumerate(shifts)
    ]
    changed = [upset(300 + at, lambda values: values + np.r_[0.7, 0, 0, 0, -3, 0]) for at in range(4)]
    change, drift = plant_findings(long_named_model.monitor(batches([*drifting, *changed])))
    usual = np.mean([each.values for each in long_names.history()[0].items[:20]], axis=0)
    assert f"4 batches in a row, {name(300)} to {name(303)}," in change
    (size,) = re.findall(rf"{TAGS[4]} is typically ({NUMBER}) lower", change)
    assert number(size) == pytest.approx(np.median(usual - changed[-1].values, axis=0)[4], rel=0.1)
    (size,) = re.findall(rf"{TAGS[0]} about ({NUMBER}) higher", drift)
    assert number(size) == pytest.approx(np.mean(drifting[-1].values - usual, axis=0)[0], rel=0.25)


def test_the_reason_for_leaving_a_batch_out_gives_its_readings():
    odd = upset(50, lambda values: values - np.outer((ROWS >= 12) & (ROWS < 36), [0, 9, 0, 0, 0, 0]))
    reason = phasewatch.fit(batches([*map(batch, range(20)), odd])).provenance.left_out[odd.id]
    words = (
        f"gross outlier: {TAGS[1]} is far below the other batches from 20% to 59% of its time, at 24 readings"
    )
    read, usual = map(number, re.fullmatch(rf"{words}, such as (\S+) for (\S+)", reason).groups())
    row = np.abs(odd.values[:, 1] - read).argmin()
    assert (odd.values[row, 1], batch(1).values[row, 1]) == (
        pytest.approx(read, abs=0.01),
        pytest.approx(usual, abs=0.4),
    )


def test_a_chart_holds_the_readings_themselves_and_leaves_a_gap_open(long_named_model):
    whole = upset(0, lambda values: values + np.outer(ROWS > 10, [-1000, 0, 0, 0, 0, 0]))
    kept = (ROWS < 20) | (ROWS >= 35)
    charts = figures(
        long_named_model.monitor(batches([replace(whole, time=whole.time[kept], values=whole.values[kept])]))
    )
    drawn = next(line for line in charts["tags"].data if line.name == TAGS[0])
    score = next(line for line in charts["score"].data if line.name == "score")
    assert drawn.y[20] is score.y[20] is None
    assert [value for value in drawn.y if value is not None] == pytest.approx(whole.values[kept, 0], rel=1e-4)
    for chart in (charts[key] for key in ("score", "contributions", "tags")):
        assert any(
            shape.layer == "above" and 19 / 6 < shape.x0 < shape.x1 < 35 / 6 for shape in chart.layout.shapes
        )

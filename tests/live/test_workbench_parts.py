"""The workbench's pieces that need no service."""

from dataclasses import fields, replace

import numpy as np
import pytest
from live import bench
from plants import gather, make_batches

import phasewatch
from phasewatch.cli.reading import _OPTIONS
from phasewatch.data.labels import NORMAL, Label
from phasewatch.errors import InputError, Option
from phasewatch.evaluation.contest import Standing, contest
from phasewatch.live.app.workbench.questions import FIELDS, question
from phasewatch.live.app.workbench.work.packing import pack, unpack
from phasewatch.model.tables import Tables
from phasewatch.report.overlay import overlay

HISTORY = bench.history()
LABELS = {batch: Label("leak", 30.0) if batch in bench.LEAKS else Label(NORMAL) for batch in HISTORY.ids}


def fitted(batches):
    return phasewatch.fit(batches, {batch: LABELS[batch] for batch in batches.ids})


def tried(current, batches=HISTORY, learns=False):
    """The contest, and the batches that its challenger was given."""
    given = []

    def make(some):
        given.extend(some.ids)
        return fitted(some) if not learns else current

    found = contest(batches, LABELS, Tables.read(None, None, batches.ids), make, current, learns)
    return found, given


@pytest.mark.parametrize("renamed", [False, True])
def test_neither_side_is_tested_on_a_batch_that_it_was_fitted_on_under_any_name(renamed):
    known = [batch for batch in HISTORY.items[:16] if batch.id not in bench.LEAKS]
    current = phasewatch.fit(
        gather(replace(each, id=f"old {each.id}") if renamed else each for each in known)
    )
    found, given = tried(current)
    assert (found.standing, given) == (Standing.ITSELF, HISTORY.ids[:16])
    for outcomes in (found.challenger, found.incumbent):
        assert [each.batch for each in outcomes] == HISTORY.ids[16:]
    replayed = current.monitor(HISTORY.select(HISTORY.ids[16:]), LABELS).summary
    assert [each.peak_score for each in found.incumbent] == replayed["peak_score"].to_list()

    found, given = tried(current, learns=True)
    assert (given, [each.batch for each in found.incumbent]) == (HISTORY.ids[:20], HISTORY.ids[20:])


def test_a_model_that_knows_every_batch_is_stood_in_for_by_its_settings():
    current = fitted(HISTORY)
    found, _ = tried(current)
    assert found.standing == Standing.REFITTED
    assert found.incumbent == found.challenger  # they have the same settings
    assert "too few batches ran after" in tried(current, learns=True)[0].obstacle


def test_a_model_of_other_tags_or_a_short_history_is_an_obstacle_and_no_error():
    other = phasewatch.fit(replace(make_batches(6), tags=tuple("abcde")))
    found, _ = tried(other)
    assert (len(found.challenger), found.incumbent) == (12, None)
    assert "needs tags that are absent" in found.obstacle
    assert tried(None, HISTORY.select(HISTORY.ids[:6]))[0].obstacle.startswith("too few batches")


def test_the_form_has_each_option_that_the_commands_have_for_files():
    elsewhere = {"batch_times", "query", "unit"}  # a file, and what only plant.toml may say
    assert {each.name for each in FIELDS} == _OPTIONS.keys() - elsewhere


@pytest.mark.parametrize(
    ("option", "words", "is_offered"),
    [
        (Option("day_first", False), "“Month first: 01/02 is 2 January”", True),
        (Option("decimal", "comma"), "“Decimal mark: comma, as in 1.234,5”", True),
        (Option("time", "Op's time"), "“Time column: Op's time”", True),
        (Option("header_row"), "“Header row”", False),
        (Option("ignore", "pH"), "“Leave out: pH”", False),
        (Option("start", "90d", example=True), "“From: 90d”", False),
    ],
)
def test_a_doubt_of_the_reader_is_put_in_the_words_of_the_form(option, words, is_offered):
    asked = question(InputError(t"a --keep.csv: say {option}"))
    assert (asked["message"], asked["fields"]) == (f"a --keep.csv: say {words}", [option.name])
    assert [(each["name"], each["value"]) for each in asked["offers"]] == [option[:2]] * is_offered


def test_batches_are_kept_exactly_as_they_were_read(tmp_path):
    first, second, third = make_batches(3)
    steps = ("fill",) * 30 + (None,) + ("heat",) * 49
    items = [replace(first, steps=steps, campaign="R1"), second, replace(third, steps=steps[::-1])]
    read = gather(items, units={"feed": "kg/h"}, set_aside=("a row",), form={"roles": {"step": "Op"}})
    pack(read, tmp_path / "batches")
    back = unpack(tmp_path / "batches")
    for name in {each.name for each in fields(read)} - {"items"}:
        assert getattr(back, name) == getattr(read, name)
    for ours, theirs in zip(back, read, strict=True):
        np.testing.assert_equal(vars(ours), vars(theirs))


def test_the_overlay_has_the_raw_readings_their_gaps_and_the_range_of_the_others():
    holed = replace(HISTORY["G1"], values=HISTORY["G1"].values.copy())
    holed.values[20:40] = np.nan
    batches = gather(holed if each.id == "G1" else each for each in HISTORY)
    low, high, _, line = overlay(batches, "pressure", ["G1"], LABELS)["data"]
    others = [each.values[-1, 3] for each in HISTORY if each.id not in ("G1", *bench.LEAKS)]
    assert [low["y"][-1], high["y"][-1]] == pytest.approx(np.quantile(others, [0.05, 0.95]))
    assert line["y"] == pytest.approx([*holed.values[:20, 3], None, *holed.values[40:, 3]], abs=1e-4)
    assert "12 others" in overlay(batches, "pressure", ["G1"], LABELS, near=True)["data"][1]["name"]

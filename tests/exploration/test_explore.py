"""What is found without labels, in tidy histories and in messy ones."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from plants import changed, faulty, gather, make_batch, make_batches
from polars.testing import assert_frame_equal

import phasewatch
from phasewatch.data.labelling import assign_labels
from phasewatch.data.labels import Label
from phasewatch.data.writing import tidy, write_table
from phasewatch.simulate.spoiling import each_batch, read_seldom, rows_of, with_wild_cells

LEAKS = tuple(f"leak{number}" for number in range(3))


def odd(found):
    return found.batches.filter("odd")["batch"].to_list()


@pytest.fixture(scope="module")
def leaky():
    return gather(make_batches(24), faulty("leak", 3, 1)[0])


def test_each_fault_is_one_problem_whenever_it_began(mixed, explored):
    found = {each.name: {mixed.labels[batch].name for batch in each.members} for each in explored.problems}
    assert found == {
        "aeration step down": {"aeration_step"},
        "aeration ramp down": {"aeration_ramp"},
        "feed_rate step down": {"feed_step"},
        "temperature high": {"temperature_control"},
    }
    assert [len(each.members) for each in explored.problems] == [4] * 4
    assert len(odd(explored)) == 16


def test_maintenance_starts_a_campaign_and_odd_batches_lie_outside_the_ring(explored):
    table = explored.batches
    assert table["campaign"].to_list() == ["1"] * 45 + ["2"] * 31
    assert (np.hypot(table["x"], table["y"]) > 1).to_list() == table["odd"].to_list()


@pytest.mark.parametrize("onset", [0, 30])
def test_a_fault_in_a_third_of_the_batches_is_no_campaign(onset):
    batches = [
        changed(batch, "pressure", lambda values: values - 1, onset) if place % 3 == 0 else batch
        for place, batch in enumerate(make_batches(45))
    ]
    found = phasewatch.explore(gather(batches))
    assert len(found.campaigns) == 1
    assert [each.members for each in found.problems] == [tuple(batch.id for batch in batches[::3])]


def test_drift_is_not_odd_and_does_not_hide_a_fault_smaller_than_itself():
    batches = [
        changed(
            batch, "pressure", lambda values, place=place: values + 0.004 * place - 0.22 * (place == 50), 0
        )
        for place, batch in enumerate(make_batches(60))
    ]
    found = phasewatch.explore(gather(batches))
    assert (odd(found), [each.tag for each in found.drifts]) == (["G50"], ["pressure"])


def test_batches_that_run_at_their_own_pace_are_aligned():
    random = np.random.default_rng(5)
    batches = [make_batch(f"B{place}", random, pace=random.uniform(0.8, 1.2)) for place in range(30)]
    batches[7] = changed(batches[7], "jacket", lambda values: values + 12)
    found = phasewatch.explore(gather(batches))
    assert (found.aligned.tracking, odd(found), found.symptoms["B7"].tag) == ("warping", ["B7"], "jacket")


def with_gap(batch):
    first = 5 + 7 * int(batch.id[-1])
    return rows_of(batch, np.r_[:first, first + 8 : len(batch)])


MESSES = {
    "wild cells": lambda batches: with_wild_cells(batches, -9999, 20),
    "constant tag": lambda batches: each_batch(batches, lambda batch: changed(batch, "feed", lambda _: 5, 0)),
    "empty tag": lambda batches: each_batch(
        batches, lambda batch: changed(batch, "feed", lambda _: np.nan, 0)
    ),
    "unequal": lambda batches: each_batch(
        batches, lambda batch: rows_of(batch, slice(70 + int(batch.id[-1])))
    ),
    "gaps": lambda batches: each_batch(batches, with_gap),
    "lab value": lambda batches: each_batch(
        batches, lambda batch: read_seldom(batch, 2, 20, int(batch.id[-1]))
    ),
    "one tag": lambda batches: replace(
        each_batch(batches, lambda batch: replace(batch, values=batch.values[:, [3]])), tags=("pressure",)
    ),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("mess", MESSES)
def test_a_mess_changes_no_finding(leaky, mess):
    found = phasewatch.explore(MESSES[mess](leaky))
    assert (odd(found), [each.name for each in found.problems]) == (list(LEAKS), ["pressure step down"])
    assert json.loads(json.dumps(found.summary(), allow_nan=False))["problems"][0]["members"] == list(LEAKS)


def test_neither_units_nor_the_order_of_tags_and_batches_matter(leaky):
    turned = [replace(batch, values=1000 * batch.values[:, ::-1]) for batch in leaky.items[::-1]]
    tables = (
        phasewatch.explore(each).batches for each in (leaky, replace(gather(turned), tags=leaky.tags[::-1]))
    )
    assert_frame_equal(*(each.select("batch", "oddness", "group", "tag") for each in tables), rel_tol=1e-3)


@pytest.mark.filterwarnings("error")
def test_five_batches_are_enough_and_four_are_not(tmp_path):
    found = phasewatch.explore(make_batches(5))
    phasewatch.report.write_report(found, tmp_path / "report.html")
    assert (odd(found), found.notes[0][:20]) == ([], "Among only 5 batches")
    assert odd(phasewatch.explore(np.ones((5, 2, 1)))) == []
    with pytest.raises(phasewatch.InputError, match="4 usable ones, but exploring needs at least 5"):
        phasewatch.explore(make_batches(4))


def test_what_could_not_be_judged_never_passes_for_normal():
    batches = list(make_batches(20))
    batches[1] = rows_of(batches[1], slice(3))
    batches[2] = replace(batches[2], values=batches[2].values * [1, np.nan, np.nan, np.nan, np.nan])
    batches[3] = changed(batches[3], "level", lambda _: np.nan, 0)
    batches[4] = rows_of(batches[4], np.r_[:20, 50:80])
    found = phasewatch.explore(gather(batches))
    assert found.batches.filter("odd").select("batch", "oddness", "label", "finding").rows() == [
        ("G1", None, "unknown", "too short: 3 samples with readings, where 80 is usual"),
        ("G2", None, "unknown", "4 of the 5 usual tags have no reading"),
    ]
    assert "Judged on only part of their record: G3 (no level), G4 (39% of its time in gaps)." in found.notes


def test_the_draft_keeps_what_was_given_and_doubts_what_broke_a_spec(leaky):
    labels = {"leak0": "normal", "G0": "Pressure step down", "G1": "unknown"}
    found = phasewatch.explore(leaky, labels, {"titre": {"G2": 0.9, "G3": 1.0}}, specs={"titre": (1, None)})
    draft = dict(found.labels.rows())
    assert {batch: draft[batch] for batch in labels} == labels
    assert [draft[batch] for batch in ("G2", "G3", "leak1")] == ["unknown", "normal", "pressure step down 2"]
    assert "Odd, but labelled normal, which the draft keeps: leak0." in found.notes
    with pytest.raises(phasewatch.InputError, match="'titer' is neither a tag nor a quality attribute"):
        phasewatch.explore(leaky, specs={"titer": (1, None)})


def test_fit_takes_the_draft_that_the_command_writes(leaky, output_of, tmp_path):
    write_table(tidy(replace(leaky, tags=(*leaky.tags[:3], "=pressure", leaky.tags[4]))), "history.csv")
    assert output_of("explore history.csv --out draft.csv").startswith(
        "3 of 27 batches are odd, with 1 recurring"
    )
    assert pl.read_csv("draft.csv").row(-1) == ("leak2", "'=pressure step down")
    assert "=pressure step down (3)" in output_of("fit history.csv --labels draft.csv --out model.pwm")
    assert json.loads(output_of("explore history.csv --json"))["problems"][0]["members"] == list(LEAKS)


@pytest.mark.parametrize("timestamps", [False, True])
def test_the_draft_keeps_the_onsets_that_were_given(leaky, tmp_path, timestamps):
    moved = tuple(replace(batch, time=batch.time + 1.7e9 * timestamps) for batch in leaky)
    batches = replace(leaky, items=moved, timestamps=True, time_unit="s") if timestamps else leaky
    first, second = (batches[name].time for name in LEAKS[:2])
    given = {LEAKS[0]: Label("leak", first[30]), LEAKS[1]: Label("leak", second[-1] + 5)}
    write_table(phasewatch.explore(batches, given).labels, tmp_path / "draft.csv")
    drafted = assign_labels(batches, tmp_path / "draft.csv")
    assert drafted.labels[LEAKS[0]] == given[LEAKS[0]]
    assert list(drafted.left_out) == [LEAKS[1]]


def test_one_wild_reading_breaks_a_spec_as_it_does_when_monitored(leaky):
    spiked = replace(leaky.items[4], values=leaky.items[4].values.copy())
    spiked.values[40, 0] = 1e6
    batches = replace(leaky, items=(*leaky.items[:4], spiked, *leaky.items[5:]))
    found = phasewatch.explore(batches, specs={leaky.tags[0]: (None, 1e5)}).batches
    assert found.filter(pl.col("out_of_spec").list.len() > 0)["batch", "label"].rows() == [
        (spiked.id, "unknown")
    ]

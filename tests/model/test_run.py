import pickle
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import pytest
from plants import TAGS, faulty, gather, make_batches, rows_of

import phasewatch
from phasewatch import InputError
from phasewatch.model import replay

(BATCH,) = make_batches(1, seed=1)
ROWS = rows_of(BATCH)


@pytest.fixture(scope="module")
def model():
    return phasewatch.fit(make_batches(20))


def scores(model, times):
    run = model.start()
    return [run.update(row, time).score for row, time in zip(ROWS, times, strict=True)]


@pytest.mark.parametrize(
    "time_of",
    [
        lambda index: None,
        lambda index: 1000 + index,
        lambda index: datetime(2024, 5, 1) + timedelta(minutes=index),
        lambda index: f"{datetime(2024, 5, 1) + timedelta(hours=index):%Y-%m-%dT%H:%M}Z",
    ],
    ids=["none", "offset", "minutes", "iso hours"],
)
def test_time_counts_from_the_first_sample_however_it_is_given(model, time_of):
    assert scores(model, map(time_of, range(80))) == pytest.approx(scores(model, range(80)))


def test_a_known_time_unit_is_converted():
    model = phasewatch.fit(replace(make_batches(20), time_unit="h"))
    minutes = gather([replace(BATCH, time=BATCH.time * 60)], time_unit="min")
    assert model.monitor(minutes, frozen=True).verdicts["score"].to_list() == pytest.approx(
        scores(model, range(80))
    )


@pytest.mark.parametrize("cell", [None, "Bad", np.inf, 1e30, np.nan, [1]])
def test_what_is_not_a_reading_is_missing(model, cell):
    verdict = model.start().update(ROWS[0] | {"level": cell})
    assert (verdict.status, verdict.contributions["level"]) == ("missing: level", 0)


@pytest.mark.parametrize("time", [0.5, np.nan, "soon", "2024-05-01T00:00"])
def test_a_refused_sample_leaves_the_run_as_it_was(model, time):
    run = model.start("B7")
    run.extend(ROWS[:2], [0, 1])
    with pytest.raises(InputError, match="time"):
        run.extend(ROWS[2:4], [2, time])
    assert run.update(ROWS[2], 2).score == scores(model, range(80))[2]


def test_a_run_does_not_grow(model):
    run = model.start()
    run.extend(ROWS, list(range(80)))
    size = len(pickle.dumps(run))
    run.extend(ROWS * 20, list(range(80, 1680)))
    assert len(pickle.dumps(run)) < size + 10


def test_absent_tags_are_named_with_the_likely_match(model):
    with pytest.raises(InputError, match=r"absent: 'feed' \(the data has 'Feed'\)"):
        model.monitor(replace(gather([BATCH]), tags=("Feed", *TAGS[1:])))


def test_a_tag_in_another_unit_is_refused():
    model = phasewatch.fit(replace(make_batches(6), units={"pressure": "bar"}))
    with pytest.raises(InputError, match="'pressure' is in kPa, but the model learned it in bar"):
        model.monitor(gather([BATCH], units={"pressure": "kPa"}))


def test_parts_give_the_same_tables_as_the_whole(model):
    batches, written = make_batches(6, seed=2), []
    whole = model.monitor(batches)
    parts = model.monitor_parts(
        [batches.select(batches.ids[:4]), batches.select(batches.ids[4:])], written.append
    )
    assert parts.summary.equals(whole.summary)
    assert written[0].vstack(written[1]).equals(whole.verdicts)


@pytest.mark.parametrize("readings", [400, 1500])
def test_dividing_a_replay_into_tasks_changes_nothing(monkeypatch, readings):
    model = phasewatch.fit(make_batches(20), detector="mpca")
    new = gather(make_batches(6, 2, "N"), faulty("leak", 2, 3)[0])
    whole = model.monitor(new)
    for name, value in {"FEWEST_PER_TASK": 1, "MOST_PER_TASK": readings, "SHORT_BATCH": 0}.items():
        monkeypatch.setattr(replay, name, value)
    divided = model.monitor(new)
    assert divided.verdicts.equals(whole.verdicts)
    assert divided.summary.equals(whole.summary)


@pytest.mark.parametrize("seconds", [1, 20])
def test_one_odd_first_interval_does_not_decide_the_unit_of_time(model, seconds):
    times = [datetime(2024, 5, 1) + timedelta(minutes=index) for index in range(80)]
    verdicts = model.start().extend(
        [ROWS[0], *ROWS], [times[0], times[0] + timedelta(seconds=seconds), *times[1:]]
    )
    assert not any(verdict.alarm for verdict in verdicts)


def test_timestamps_that_suit_no_unit_are_refused():
    model = phasewatch.fit(make_batches(8))
    times = [datetime(2024, 5, 1) + timedelta(minutes=8 * index) for index in range(80)]
    with pytest.raises(InputError, match=r"no unit of time makes their intervals alike.*--time-unit"):
        model.start().extend(ROWS, times)

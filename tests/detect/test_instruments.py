"""Real instruments and real records neither make the default detector cry wolf nor hold it in alarm."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from plants import alarms

import phasewatch
from phasewatch.simulate import FAULTS, draw_faults, penicillin, spoiling
from phasewatch.simulate.fermentation import SENSORS, TAGS

HISTORY, GOOD = penicillin(40, seed=30).batches, penicillin(30, seed=31).batches
FAULTY = penicillin(0, draw_faults(FAULTS, 1, 32, onset=(230, 260)), seed=32).batches
FIXED, SHARE = np.array([noise for _, *noise in SENSORS.values()]).T
NOISE = FIXED + SHARE * np.median(GOOD.items[0].values, axis=0)


def with_set_point(batches, value=298.15):
    def widened(batch):
        return replace(batch, values=np.column_stack([batch.values, np.full(len(batch), value)]))

    return replace(spoiling.each_batch(batches, widened), tags=(*batches.tags, "set point"))


def seldom(batch):
    return spoiling.read_seldom(batch, TAGS.index("penicillin"), 24, sum(batch.id.encode()) % 24)


@pytest.fixture(scope="module")
def model():
    return phasewatch.fit(HISTORY)


@pytest.fixture(scope="module")
def constant_model():
    return phasewatch.fit(with_set_point(HISTORY))


@pytest.mark.parametrize("tag", ["pH", "substrate", "volume", "set point"])
@pytest.mark.parametrize(("length", "change"), [(3, lambda values: values * 1.3), (1, lambda _: -9999)])
def test_a_blip_or_a_wild_reading_clears_and_is_put_down_to_its_own_tag(constant_model, tag, length, change):
    good = with_set_point(GOOD)
    quiet = good.select(np.array(good.ids)[~alarms(constant_model, good, frozen=True)][:8].tolist())

    def blipped(batch):
        values, cells = batch.values.copy(), np.s_[100 : 100 + length, good.tags.index(tag)]
        values[cells] = change(values[cells])
        return replace(batch, values=values)

    results = constant_model.monitor(spoiling.each_batch(quiet, blipped), frozen=True)
    assert results.summary["tag"].to_list() == [tag] * 8
    assert results.summary["alarmed_samples"].max() <= 30
    assert "set point" not in results.verdicts.filter(pl.col("time") > 140)["tag"]


def test_a_constant_may_arrive_in_single_precision(constant_model):
    assert alarms(constant_model, with_set_point(GOOD, float(np.float32(298.15)))).mean() <= 0.1
    assert alarms(constant_model, with_set_point(GOOD, 298.2)).all()


LIVE = {
    "twice as fast": lambda batch: spoiling.resampled(batch, 2, NOISE / 2),
    "ten times as fast": lambda batch: spoiling.resampled(batch, 10, NOISE / 2),
    "a third as fast": lambda batch: spoiling.rows_of(batch, slice(None, None, 3)),
    "a narrow deadband": lambda batch: spoiling.with_deadband(batch, NOISE),
    "a wide deadband": lambda batch: spoiling.with_deadband(batch, 3 * NOISE),
    "compressed to its noise": lambda batch: spoiling.compressed(batch, NOISE),
    "compressed to three times that": lambda batch: spoiling.compressed(batch, 3 * NOISE),
    "from its 150th hour, with no clock to say so": lambda batch: replace(
        spoiling.rows_of(batch, slice(149, None)), time=batch.time[:-149]
    ),
    "from its 5th hour": lambda batch: spoiling.rows_of(batch, slice(4, None)),
    "from its 150th hour": lambda batch: spoiling.rows_of(batch, slice(149, None)),
    "a long gap": lambda batch: spoiling.rows_of(batch, np.r_[:100, 220:400]),
}


@pytest.mark.parametrize("case", LIVE)
def test_live_batches_may_be_recorded_otherwise_than_the_history(model, case):
    results = model.monitor(spoiling.each_batch(GOOD, LIVE[case]))
    assert results.summary["alarm"].mean() <= 0.1
    assert results.verdicts["score"].null_count() == 0
    assert alarms(model, spoiling.each_batch(FAULTY, LIVE[case])).all()


@pytest.mark.parametrize("spoil", [spoiling.compressed, spoiling.with_deadband])
def test_the_history_may_have_been_compressed(spoil):
    model = phasewatch.fit(spoiling.each_batch(HISTORY, lambda batch: spoil(batch, 2.5 * NOISE)))
    assert alarms(model, GOOD).mean() <= 0.1
    assert alarms(model, FAULTY).all()


@pytest.mark.parametrize("hour", [5, 150])
def test_a_batch_followed_late_is_placed_where_it_is_and_says_so(model, hour):
    whole = GOOD.select(GOOD.ids[:1])
    late = model.monitor(spoiling.each_batch(whole, lambda batch: spoiling.rows_of(batch, slice(hour, None))))
    assert late.verdicts["phase"].equals(model.monitor(whole).verdicts["phase"][hour:])
    assert set(late.verdicts["status"]) == {"start not seen"}
    assert late.summary["unseen"][0] == pytest.approx(hour / 400, abs=0.005)


@pytest.mark.parametrize("elapsed", [150, timedelta(hours=150)])
def test_the_elapsed_time_can_be_stated(elapsed):
    model, batch = phasewatch.fit(replace(HISTORY, time_unit="h")), GOOD.items[1]
    run = model.start(elapsed=elapsed)
    verdicts = [run.update(dict(zip(TAGS, values, strict=True))) for values in batch.values[150:]]
    timed = model.monitor(replace(GOOD, items=(spoiling.rows_of(batch, slice(150, None)),)), frozen=True)
    assert [verdict.score for verdict in verdicts] == pytest.approx(timed.verdicts["score"].to_list())
    assert verdicts[0].status.start_not_seen


@pytest.mark.parametrize(("tag", "factor"), [("volume", 1.15), ("substrate", 0.1), ("biomass", 20)])
def test_a_batch_that_starts_wrong_is_not_taken_for_a_late_one(model, tag, factor):
    def wrong(batch):
        return replace(batch, values=batch.values * np.where(np.array(TAGS) == tag, factor, 1))

    summary = model.monitor(spoiling.each_batch(GOOD.select(GOOD.ids[:8]), wrong)).summary
    assert summary["alarm"].all()
    assert summary["first_alarm"].max() <= 20


def test_each_tag_is_expected_at_its_own_rate():
    model = phasewatch.fit(spoiling.each_batch(HISTORY, seldom))
    results = model.monitor(spoiling.each_batch(GOOD, seldom))
    assert set(results.verdicts["status"]) == {"ok"}
    assert results.summary["alarm"].mean() <= 0.1
    batch = seldom(GOOD.items[0])
    batch.values[100:, TAGS.index("penicillin")] = np.nan
    assert model.monitor(replace(GOOD, items=(batch,))).summary["status"][0] == "lost: penicillin"


def test_the_summary_says_how_much_went_unseen(model):
    results = model.monitor(spoiling.each_batch(GOOD.select(GOOD.ids[:1]), LIVE["a long gap"]))
    assert results.summary.select("status", "unseen").row(0) == ("30% of its time not seen", 0.3)
    assert results.verdicts["status"][100] == "after a gap"

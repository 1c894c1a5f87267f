"""Each unit's baseline follows it, and no fault becomes normal by lasting."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from plants import alarms, changed, gather, make_batch, make_batches, rows_of
from polars.testing import assert_frame_equal

import phasewatch
from phasewatch import InputError
from phasewatch.model.outcome import Outcome
from phasewatch.model.verdicts import COLUMNS
from phasewatch.report.plant_wording import plant_findings
from phasewatch.simulate import FAULTS, draw_faults, penicillin, plants

SERVICED = np.array([0.5, 0, 0, 0.3, 0])


@pytest.fixture(scope="module")
def model():
    return phasewatch.fit(make_batches(40))


def numbered(*groups, **fields):
    batches = (batch for group in groups for batch in group)
    return gather((replace(batch, id=f"N{number}") for number, batch in enumerate(batches)), **fields)


def drifting(count, step, seed=1, first=0):
    rng = np.random.default_rng(seed)
    return numbered(make_batch("", rng, offset=np.array(step) * (first + at)) for at in range(count))


def fermenters(plant, seed=40):
    """A model of 50 batches, and the next 100, of which every fifth has a small fault."""
    faults = draw_faults(FAULTS, 3, seed, small=True)
    later = [faults[at // 5] if at % 5 == 4 else None for at in range(100)]
    model = phasewatch.fit(penicillin(50, seed=seed, plant=plant).batches)
    return model, penicillin(0, later, seed + 1, plant, 50).batches, np.arange(100) % 5 == 4


@pytest.mark.parametrize("plant", plants.PLANTS)
def test_a_plant_that_moves_keeps_the_promise_and_its_small_faults_are_caught(plant):
    model, later, faulty = fermenters(plants.PLANTS[plant])
    reviewed = dict.fromkeys(later.ids[20:23], "normal") if plant == "maintenance" else None
    results = model.monitor(later, reviewed)
    alarmed, drift = (
        results.summary["alarm"].to_numpy(),
        results.baseline.drift if plant != "sister-units" else None,
    )
    assert alarmed[~faulty].mean() <= 0.08
    assert alarmed[faulty].mean() >= 0.95
    if plant == "steady":
        assert results.summary["drift"].max() < 1
    if plant == "fouling":
        assert (drift.tag, drift.score > 1, drift.moves[0].shift > 0) == ("cooling_water", True, True)


def test_drift_is_named_with_its_direction_and_size_and_frozen_still_reports_it(model):
    later = drifting(60, [0, 0, 0, -0.002, 0])
    following, frozen = model.monitor(later), model.monitor(later, frozen=True)
    assert following.summary["alarm"].mean() <= 0.1 < 0.7 < frozen.summary["alarm"].mean()
    assert frozen.summary["drift"].equals(following.summary["drift"])
    assert following.summary["drift"][0] < 1 < following.summary["drift"][-1]
    move = following.baseline.drift.moves[0]
    assert (move.tag, move.shift) == ("pressure", pytest.approx(-0.12, abs=0.02))
    assert frozen.baseline.alarm_share == 1


def test_drift_names_the_campaign_that_has_moved(model):
    grades = phasewatch.fit(numbered(make_batches(20), make_batches(20, 1, offset=4 * SERVICED)))
    rng, step = np.random.default_rng(2), np.array([0, 0, 0, -0.003, 0])
    later = numbered(make_batch("", rng, offset=4 * SERVICED + at * step) for at in range(40))
    (finding,) = plant_findings(results := grades.monitor(later))
    assert (results.baseline.drift.campaign, model.baseline.drift.campaign) == (2, None)
    assert "has drifted from campaign 2 of the fitted model" in finding


def test_timing_is_followed_too():
    def slowing(count, first):
        rng = np.random.default_rng(first)
        return numbered(
            make_batch("", rng, rng.normal(1, 0.03) - 0.003 * (first + at)) for at in range(count)
        )

    model, later = phasewatch.fit(slowing(30, 0)), slowing(80, 30)
    results = model.monitor(later)
    assert results.summary["alarm"].mean() <= 0.12 < 0.4 < alarms(model, later, frozen=True).mean()
    assert any(move.tag == "duration" and move.shift > 20 for move in results.baseline.drift.moves)


@pytest.mark.parametrize("labelled", [False, True])
@pytest.mark.parametrize(
    ("tag", "size", "onset"), [("pressure", 0.1, 30), ("feed", 0.2, 0), ("jacket", 1, 0)]
)
def test_the_same_fault_in_forty_batches_alarms_in_all(model, tag, size, onset, labelled):
    faulty = [changed(batch, tag, lambda values: values + size, onset) for batch in make_batches(40, 2)]
    later = numbered(make_batches(5, 3), faulty)
    results = model.monitor(later, dict.fromkeys(later.ids[5:], "leak") if labelled else None)
    assert results.summary["alarm"][5:].all()
    assert results.summary["drift"].max() < 1


def test_a_quiet_batch_that_is_labelled_faulty_does_not_move_it(model):
    later = make_batches(3, 4)
    assert model.monitor(later, dict.fromkeys(later.ids, "off spec")).baseline.state.plant.batches == 0
    assert model.monitor(later).baseline.state.plant.batches == 3


def test_a_label_counts_only_once_its_batch_has_ended(model):
    later = numbered(make_batches(6, 5, offset=SERVICED))
    plain, told = (model.monitor(later, labels).verdicts for labels in (None, {"N2": "normal"}))
    assert told[:240].equals(plain[:240])
    assert not told[240:].equals(plain[240:])


def test_a_sudden_change_is_told_and_a_few_reviews_settle_it(model):
    later = numbered(make_batches(5, 6), make_batches(25, 7, offset=SERVICED), make_batches(10, 8))
    unreviewed = model.monitor(later)
    assert unreviewed.summary["sudden_change"].to_list() == [False] * 7 + [True] * 23 + [False] * 10
    (change,) = unreviewed.changes
    assert list(change.batches) == later.ids[5:30]
    assert change.shifts == pytest.approx({"feed": 0.5, "pressure": 0.3}, abs=0.02)
    assert alarms(model, later, labels=dict.fromkeys(later.ids[5:8], "normal"))[8:].mean() <= 0.1


def test_a_campaign_seen_before_is_recognised_at_once(model):
    serviced, usual = make_batches(30, 9, offset=SERVICED).items, make_batches(20, 10)
    later = numbered(serviced[:10], usual, serviced[10:])
    assert alarms(model, later, labels=dict.fromkeys(later.ids[:3], "normal"))[3:].sum() <= 3


def test_each_unit_has_its_own_and_units_may_come_in_any_order(model):
    first, second = drifting(40, [0, 0, 0, 0.002, 0]), drifting(40, [0, 0, 0, -0.002, 0], 2)
    units = {"R1": first, "R2": second}
    both = [replace(batch, id=f"{batch.id}{unit}", campaign=unit) for unit in units for batch in units[unit]]
    results = model.monitor(gather(both[::-1], campaign_column="unit"))
    for unit, own in units.items():
        assert results.baselines[unit].to_bytes() == model.monitor(own).baseline.to_bytes()


@pytest.mark.parametrize("origin", [0, 1.9e9], ids=["timestamps", "counts since 1970"])
def test_timestamps_give_the_order_and_an_overlapping_batch_knows_nothing_of_the_other(origin):
    def stamped(batches, starts):
        moved = (
            replace(each, time=origin + 60 * (each.time + at))
            for each, at in zip(batches, starts, strict=True)
        )
        return gather(moved, timestamps=not origin, time_unit="s")

    model = phasewatch.fit(stamped(make_batches(20), range(0, 2000, 100)))
    later = numbered(make_batches(3, 11, offset=SERVICED))
    results = model.monitor(stamped(later, [3200, 3040, 3000]), {"N2": "normal", "N1": "normal"})
    assert results.order == {None: ["N2", "N1", "N0"]}
    assert [results.began[batch].batches for batch in results.order[None]] == [0, 0, 2]
    assert results.summary["alarm"].to_list() == [False, True, True]


def test_replay_equals_live_runs_whose_baseline_is_stored_between_batches(model):
    later = numbered(
        drifting(12, [0, 0, 0, 0.004, 0]), make_batches(5, 12, offset=SERVICED), make_batches(3, 13)
    )
    labels, stored, live = {"N12": "normal", "N13": "normal", "N3": "off spec"}, model.baseline.to_bytes(), []
    for batch in later:
        baseline = model.baseline_from(stored)
        run = model.start(batch.id, baseline=baseline)
        live += [run.update(row).to_dict() for row in rows_of(batch)]
        stored = baseline.after(run, labels.get(batch.id)).to_bytes()
    replayed = model.monitor(later, labels).verdicts.select(COLUMNS)
    assert_frame_equal(pl.DataFrame(live, schema=replayed.schema), replayed, rel_tol=1e-9)


def test_an_archive_goes_on_from_part_to_part(model):
    later = drifting(30, [0, 0, 0, 0.003, 0])
    first, second = later.select(later.ids[:11]), later.select(later.ids[11:])
    whole = model.monitor(later).summary
    assert model.monitor_parts([first, second], None).summary.equals(whole)
    assert model.monitor(second, baseline=model.monitor(first).baselines).summary.equals(whole[11:])


def test_it_stays_small_however_many_campaigns_come(model):
    later = numbered(*(make_batches(4, seed, offset=seed * SERVICED) for seed in range(1, 21)))
    sizes = [
        len(model.monitor(own, dict.fromkeys(own.ids, "normal")).baseline.to_bytes())
        for own in (later.select(later.ids[:40]), later)
    ]
    assert sizes[1] < 1.1 * sizes[0]


def test_a_baseline_serves_only_its_own_model_and_runs(model):
    other = phasewatch.fit(make_batches(10, 1))
    with pytest.raises(InputError, match="belongs to another model"):
        other.baseline_from(model.baseline.to_bytes())
    with pytest.raises(InputError, match="belongs to another model"):
        other.start(baseline=model.baseline)
    with pytest.raises(InputError, match="started without a baseline"):
        model.baseline.after(model.start())


def test_learning_from_a_few_batches_is_no_worse_than_fitting_on_them_alone(model):
    shares = []
    for seed in range(4):
        few, later = make_batches(5, seed, "S", offset=SERVICED), make_batches(40, 20 + seed, offset=SERVICED)
        shares.append(
            [alarms(each, later).mean() for each in (phasewatch.learn(model, few), phasewatch.fit(few))]
        )
    learned, fresh = np.mean(shares, axis=0)
    assert learned <= max(fresh, 0.05)


@pytest.mark.parametrize("label", [None, "normal"])
def test_a_stored_outcome_moves_it_as_its_run_does(model, label):
    (samples,) = model.schema.samples(make_batches(1, 5, offset=SERVICED)).values()
    (run := model.start(baseline=model.baseline)).step(samples)
    stored = Outcome.from_bytes(Outcome.of(run).to_bytes())
    assert model.baseline.after(stored, label).to_bytes() == model.baseline.after(run, label).to_bytes()


@pytest.mark.parametrize("onset", [0, 55])
def test_one_wild_batch_that_was_called_good_excuses_no_later_fault(model, onset):
    good = make_batches(17, 7).items
    wild = changed(good[0], "pressure", lambda values: values + 5, onset)
    faults = [changed(batch, "pressure", lambda values: values + 1.5, onset) for batch in good[9:]]
    assert alarms(model, numbered([wild], good[1:9], faults), labels={"N0": "normal"})[9:].all()

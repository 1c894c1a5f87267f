"""What every detector and diagnoser must honour."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from plants import TAGS, faulty, gather, make_batches, rows_of
from polars.testing import assert_frame_equal

import phasewatch
from phasewatch.detect.methods import DETECTORS
from phasewatch.diagnose.methods import DIAGNOSERS
from phasewatch.model.verdicts import COLUMNS

METHODS = [
    *({"detector": detector} for detector in DETECTORS),
    *({"diagnoser": diagnoser} for diagnoser in DIAGNOSERS if diagnoser != "signature"),
    {"tracking": "warping"},
]
LEAKS, SURGES = faulty("leak", 3, 1), faulty("surge", 3, 2)
HISTORY, LABELS = gather(make_batches(20), LEAKS[0], SURGES[0]), LEAKS[1] | SURGES[1]


def with_holes(batch):
    values = np.where(np.random.default_rng(0).random(batch.values.shape) < 0.05, np.nan, batch.values)
    values[[0, 50]] = np.nan
    kept = np.r_[0:20, 23 : len(batch)]
    return replace(batch, id=f"holed {batch.id}", time=batch.time[kept], values=values[kept])


NEW = gather(
    make_batches(2, 3, "N"),
    leak := faulty("leak", 1, 4)[0],
    map(with_holes, leak),
    make_batches(1, 5, "L", pace=0.7),
)


@pytest.fixture(scope="module", params=METHODS, ids=lambda method: "-".join(method.values()))
def method(request):
    return request.param


@pytest.fixture(scope="module")
def model(method):
    return phasewatch.fit(HISTORY, LABELS, **method)


@pytest.fixture(scope="module")
def verdicts(model):
    return model.monitor(NEW, frozen=True).verdicts


def test_a_plain_fault_is_caught_and_named(verdicts):
    after = verdicts.filter(batch="leak0").tail(40)
    assert after["alarm"].all()
    assert after["tag"].mode().to_list() == ["pressure"]
    assert after["fault"].mode().to_list() == ["leak"]


def test_the_same_seed_gives_the_same_result(method, verdicts):
    assert_frame_equal(
        phasewatch.fit(HISTORY, LABELS, **method).monitor(NEW, frozen=True).verdicts,
        verdicts,
        check_exact=True,
    )


def test_save_and_load_change_nothing(model, verdicts, tmp_path):
    model.save(tmp_path / "model.pwm")
    loaded = phasewatch.load(tmp_path / "model.pwm")
    assert_frame_equal(loaded.monitor(NEW, frozen=True).verdicts, verdicts, check_exact=True)
    assert_frame_equal(loaded.monitor(NEW).summary, model.monitor(NEW).summary, check_exact=True)
    assert loaded.summary() == model.summary()


def test_replay_equals_sample_by_sample(model, verdicts):
    for batch in NEW:
        run = model.start(batch.id)
        live = [
            run.update(row, time).to_dict()
            for row, time in zip(rows_of(batch), batch.time.tolist(), strict=True)
        ]
        replayed = verdicts.filter(batch=batch.id).select(COLUMNS)
        assert_frame_equal(pl.DataFrame(live, schema=replayed.schema), replayed, rel_tol=1e-9)


@pytest.mark.parametrize("rows", [1, 2, 35])
def test_no_verdict_depends_on_a_later_sample(model, verdicts, rows):
    begun = gather(replace(batch, time=batch.time[:rows], values=batch.values[:rows]) for batch in NEW)
    expected = verdicts.group_by("batch", maintain_order=True).head(rows)
    assert_frame_equal(model.monitor(begun, frozen=True).verdicts, expected, rel_tol=1e-9)


def test_order_and_units_change_nothing(method, verdicts):
    def recast(batches):
        scale, shift = np.array([1e5, 1.8, 1e-3, 7, 1]), np.array([0, 32, 0, 0, 273.15])
        items = [replace(batch, values=(batch.values * scale + shift)[:, ::-1].copy()) for batch in batches]
        return replace(batches, tags=TAGS[::-1], items=tuple(items[::-1]))

    other = phasewatch.fit(recast(HISTORY), LABELS, **method).monitor(recast(NEW), frozen=True).verdicts
    assert_frame_equal(other, verdicts, rel_tol=1e-3, abs_tol=1e-4)


def test_an_empty_sample_is_never_healthy(verdicts):
    empty = verdicts.filter(pl.col("time").is_in([0.0, 50.0]), batch="holed leak0")
    assert empty["score"].to_list() == [None, None]
    assert empty["status"].to_list() == ["not scored: no readings"] * 2
    assert empty["alarm"].to_list() == [False, True]


def test_the_input_is_left_untouched(model):
    before = [batch.values.copy() for batch in NEW]
    model.monitor(NEW)
    assert all(
        np.array_equal(old, batch.values, equal_nan=True) for old, batch in zip(before, NEW, strict=True)
    )


@pytest.mark.parametrize("shape", [(5, 3, 1), (6, 15, 2), (8, 2, 3)])
def test_the_smallest_histories_work(method, shape):
    rng = np.random.default_rng(0)
    model = phasewatch.fit(rng.normal(size=shape), **method)
    assert model.monitor(rng.normal(size=(1, *shape[1:])) + 1e4).summary["alarm"].all()

"""Spoilings mixed at random, on processes drawn at random: neither blindness nor a stuck alarm."""

from dataclasses import replace

import numpy as np
import pytest

import phasewatch
from phasewatch import Batch, Batches
from phasewatch.simulate import spoiling


class Process:
    """Smooth courses with a level for each batch, and noise. The last tags are a set point and a constant."""

    def __init__(self, rng):
        self.rng, self.length, count = rng, rng.integers(120, 300), rng.integers(3, 9)
        share = np.linspace(0, 1, self.length)[:, None]
        self.scale = 10.0 ** rng.uniform(-2, 3, count)
        self.course = np.sin(share * rng.uniform(2, 9, count) + rng.uniform(0, 6, count)) + rng.uniform(
            3, 9, count
        )
        self.noise, self.level = rng.uniform(0.01, 0.03, (2, count))
        self.recipe = np.column_stack(
            [np.where(share < rng.uniform(0.2, 0.5), 30.0, 37.0), 0 * share + 298.15]
        )
        self.tags = tuple(f"t{tag}" for tag in range(count + 2))

    def batches(self, count):
        def values():
            noise = self.noise * self.rng.normal(size=self.course.shape)
            level = self.level * self.rng.normal(size=len(self.level))
            return np.hstack([(self.course + level + noise) * self.scale, self.recipe])

        time = np.arange(float(self.length))
        return Batches(self.tags, tuple(Batch(f"B{number}", time, values()) for number in range(count)))

    @property
    def widths(self):
        return np.r_[self.noise * self.scale, 0, 0]

    def shifted(self, batch, tag, spreads, rows):
        values = batch.values.copy()
        values[rows, tag] += spreads * np.hypot(self.noise, self.level)[tag] * self.scale[tag]
        return replace(batch, values=values)


def spoiled_history(process, rng):
    history = process.batches(count := rng.integers(15, 50))
    tag, rows = rng.integers(len(process.scale)), slice(process.length // 3, None)
    faulty = rng.choice(count, rng.integers(count // 8 + 1), replace=False)
    items = [
        process.shifted(each, tag, 25, rows) if at in faulty else each for at, each in enumerate(history)
    ]
    history = replace(history, items=tuple(items))
    if rng.random() < 0.3:
        spoil, widths = (
            rng.choice([spoiling.compressed, spoiling.with_deadband]),
            process.widths * rng.uniform(1, 3),
        )
        history = spoiling.each_batch(history, lambda batch: spoil(batch, widths))
    for value in rng.choice([-9999, 0, 32767, 1e12], rng.integers(3), replace=False):
        history = spoiling.with_wild_cells(
            history, value, rng.integers(1, 12), rng.integers(99), rng.integers(1, 4)
        )
    return history


def live_recording(process, rng):
    times, widths, first = (
        rng.integers(2, 6),
        process.widths * rng.uniform(1, 3),
        rng.integers(3, process.length // 4),
    )
    spoilings = [
        lambda batch: spoiling.rows_of(batch, slice(first, None)),
        lambda batch: spoiling.resampled(batch, times, process.widths),
        lambda batch: spoiling.with_deadband(batch, widths),
        lambda batch: replace(batch, values=batch.values.astype("f4").astype(float)),
    ]
    chosen = [spoil for spoil in spoilings if rng.random() < 0.35]

    def record(batch):
        for spoil in chosen:
            batch = spoil(batch)
        return batch

    return record


@pytest.mark.parametrize("seed", range(24))
def test_neither_blind_nor_stuck(seed):
    rng = np.random.default_rng(seed)
    process = Process(rng)
    model, record = phasewatch.fit(spoiled_history(process, rng)), live_recording(process, rng)
    new, onset, count = process.batches(12), int(0.6 * process.length), len(process.scale)

    def judged(spreads, rows):
        items = [record(process.shifted(each, at % count, spreads, rows)) for at, each in enumerate(new)]
        return model.monitor(replace(new, items=tuple(items)), frozen=True)

    quiet = ~judged(0, slice(0)).summary["alarm"].to_numpy()
    assert quiet.sum() >= 8
    assert judged(rng.choice([-12, 12]), slice(onset, None)).summary["alarm"].all()
    blipped = judged(10 ** rng.uniform(1, 5), slice(onset, onset + rng.integers(1, 4))).verdicts
    later = blipped.filter(blipped["time"] > onset + 35).group_by("batch", maintain_order=True).first()
    assert not later["alarm"].to_numpy()[quiet].any()

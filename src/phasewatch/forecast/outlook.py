"""The forecasts of one running batch."""

import math
from typing import NamedTuple

import numpy as np

from phasewatch.arrays import Flags, Floats, Ints
from phasewatch.compiled import kernel
from phasewatch.data.samples import Samples
from phasewatch.detect.protocol import Detection
from phasewatch.forecast.answers import Forecast
from phasewatch.forecast.forecaster import Forecaster
from phasewatch.forecast.ledger import Entry, Ledger
from phasewatch.forecast.posterior import Question, forecast
from phasewatch.forecast.process import CENTRE, HIGH, LEVELS, LOW, MEDIAN, interpolated, widened
from phasewatch.forecast.skill import chance_within
from phasewatch.forecast.windows import COUNT

FORECAST, IN_SPEC = 0, 3  # columns of a table, with low and high between them
_LATE = 1.25  # times the median, past which a batch is overrunning however wide its interval was


class Outlook:
    """A step only adds to the windows. Each stage's forecasts are worked out once someone asks for them."""

    def __init__(self, forecaster: Forecaster, ledger: Ledger) -> None:
        self.forecaster, self.ledger = forecaster, ledger
        self.conditions = np.empty(0)
        self.strange = False  # it is known to lie outside all experience
        self.stage = -1
        self.own = self.elapsed = 0.0  # at its latest sample, without its holds and with them
        stages, targets = len(forecaster.grid.edges), len(forecaster.usual)
        self.phases = np.zeros(stages, np.int64)  # in which each window closed
        self._sums = forecaster.grid.empty()
        self._ready = 0  # stages
        self._joined = False  # it was placed by its readings
        self._durations = np.empty((stages, CENTRE + 1))
        self._table = np.empty((stages, targets, 4))
        self._off_spec = np.zeros((stages, targets), np.bool_)
        self._latest: tuple[int, Floats, list[Forecast]] = (-1, self._durations[0], [])

    def step(self, samples: Samples, elapsed: Floats, found: Detection) -> Forecasts:
        """`samples` are in the batch's own time, and `elapsed` counts its holds too."""
        if self._joined or np.count_nonzero(found.joined):
            missed = self._time_missed(samples.elapsed, found)
            samples, elapsed = samples._replace(elapsed=samples.elapsed + missed), elapsed + missed
        stages = self.forecaster.grid.add(self._sums, self.stage, samples)
        if (stage := stages.item(-1)) > self.stage:
            closed = np.arange(self.stage + 1, stage + 1)
            self.phases[closed], self.stage = found.phase[stages.searchsorted(closed)], stage
            self.conditions = samples.conditions
        self.own, self.elapsed = samples.elapsed.item(-1), elapsed.item(-1)
        return Forecasts(self, stages, samples.elapsed, elapsed)

    def _time_missed(self, own: Floats, found: Detection) -> Floats:
        """Before the first sample of a batch that has no clock, as far as its progress tells."""
        joined = np.logical_or.accumulate(found.joined) | self._joined
        self._joined = self.strange = True
        return joined * np.maximum(found.progress * self.forecaster.usual[0] - own, 0)

    @property
    def question(self) -> Question:
        return Question(self.forecaster.grid.windows(self._sums), self.conditions, self.strange)

    @property
    def counts(self) -> Floats:
        """(stages, tags) The readings in each window."""
        return self._sums[:, COUNT]

    def latest(self) -> Forecasts:
        return Forecasts(self, np.array([self.stage]), np.array([self.own]), np.array([self.elapsed]))

    def ended(self, batch: str) -> Entry:
        results = (self.own, *[math.nan] * (len(self.forecaster.usual) - 1))
        return Entry(batch, self.question.windows, tuple(self.conditions.tolist()), results)

    def table(self, stages: Ints, own: Floats, elapsed: Floats) -> Floats:
        self.catch_up()
        table = self._table[stages]
        _by_sample(self._durations, stages, own, elapsed, table)
        return table

    def at(self, stage: int, own: float, elapsed: float) -> list[Forecast]:
        """One sample's row of the table. Only the duration's changes within a stage."""
        if self._latest[0] != stage:
            self.catch_up()
            rows = self._table[stage, 1:].tolist()
            quality = [
                Forecast(mean, low, high, None if math.isnan(chance) else chance)
                for mean, low, high, chance in rows
            ]
            self._latest = (stage, self._durations[stage], quality)
        _, durations, quality = self._latest
        return [Forecast(*_duration(durations, own, elapsed), None), *quality]

    def off_spec(self, stages: Ints | int) -> Flags:
        if self.forecaster.off_spec:
            self.catch_up()
        return self._off_spec[stages]

    def catch_up(self) -> None:
        if self._ready > self.stage:
            return
        model, stages = self.forecaster, range(self._ready, self.stage + 1)
        for stage, found in zip(stages, forecast(model, self.ledger, self.question, stages), strict=True):
            if self._joined:
                found[0] = widened(found[0], model.parameters.join_doubt * model.usual[0])
            table, centre = self._table[stage], found[:, CENTRE]
            self._durations[stage], table[:, FORECAST], table[:, IN_SPEC] = found[0], centre, np.nan
            table[:, 1], table[:, 2] = np.minimum(found[:, LOW], centre), np.maximum(found[:, HIGH], centre)
            if model.off_spec:
                table[model.bounded, IN_SPEC] = chance_within(
                    found[model.bounded], *model.specs[:, model.bounded]
                )
                # Once it is likely to miss, it stays so for as long as that is the likelier end.
                held = self._off_spec[stage - 1] & (table[:, IN_SPEC] < 0.5) if stage else False
                self._off_spec[stage] = (table[:, IN_SPEC] < model.off_spec.threshold) | held
        self._ready = stages.stop


class Forecasts(NamedTuple):
    """Of consecutive samples."""

    outlook: Outlook
    stages: Ints
    own: Floats  # each sample's time, without holds
    elapsed: Floats

    def rows(self, chosen: slice) -> Forecasts:
        return Forecasts(self.outlook, self.stages[chosen], self.own[chosen], self.elapsed[chosen])

    def table(self) -> Floats:
        """(samples, targets, 4) The forecast, low, high and in_spec, which is NaN with no spec."""
        return self.outlook.table(self.stages, self.own, self.elapsed)

    def at(self, row: int) -> list[Forecast]:
        return self.outlook.at(self.stages.item(row), self.own.item(row), self.elapsed.item(row))

    def off_spec(self) -> Flags:
        """(samples, targets)"""
        return self.outlook.off_spec(self.stages)


@kernel
def _by_sample(durations: Floats, stages: Ints, own: Floats, elapsed: Floats, table: Floats) -> None:
    for row in range(len(stages)):
        table[row, 0, 0], table[row, 0, 1], table[row, 0, 2] = _duration(
            durations[stages[row]], own[row], elapsed[row]
        )


@kernel
def _duration(found: Floats, own: float, elapsed: float) -> tuple[float, float, float]:
    """The median, low and high of the durations still possible. Past nearly all, the overrun counts."""
    quantiles = found[:CENTRE]
    passed = 0.0 if own <= quantiles[0] else interpolated(own, quantiles, LEVELS)
    overrun = max(own - min(quantiles[HIGH], _LATE * quantiles[MEDIAN]), 0.0)
    return (
        elapsed + max(interpolated(0.5 + 0.5 * passed, LEVELS, quantiles) - own, overrun),
        elapsed + max(interpolated(0.05 + 0.95 * passed, LEVELS, quantiles) - own, 0.0),
        elapsed + max(interpolated(0.95 + 0.05 * passed, LEVELS, quantiles) - own, 5 * overrun),
    )

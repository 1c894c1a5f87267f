"""The forecasts of one running batch."""

import math
from typing import NamedTuple

import numpy as np

from phasewatch.arrays import Flags, Floats, Ints
from phasewatch.data.samples import Samples
from phasewatch.forecast.forecaster import Forecaster
from phasewatch.forecast.ledger import Entry, Ledger

Z = 1.645


class Outlook:
    """Forecasts are renewed at each stage, and worked out only when someone asks for them."""

    def __init__(self, forecaster: Forecaster, ledger: Ledger) -> None:
        self.forecaster, self._ledger = forecaster, ledger
        self.windows = forecaster.grid.empty()
        self.conditions = np.empty(0)
        self.stage, self.phase, self.elapsed = -1, 0, 0.0
        self._stages: dict[int, tuple[Floats, Floats]] = {}

    def step(self, samples: Samples, elapsed: Floats, phase: Ints) -> "Forecasts":
        """`samples` are in the batch's own time, and `elapsed` counts its holds too."""
        stages = self.forecaster.grid.add(self.windows, self.stage, samples)
        self.stage, self.elapsed, self.conditions = (
            stages.item(-1),
            samples.elapsed.item(-1),
            samples.conditions,
        )
        self.phase = phase.item(-1)
        return Forecasts(self, stages, samples.elapsed, elapsed)

    def at(self, stage: int) -> tuple[Floats, Floats]:
        """Each target's forecast by the fitted model alone; and its forecast, low, high and in_spec."""
        if stage not in self._stages:
            model = self.forecaster
            inputs = model.inputs(self.windows, self.conditions, stage)
            fitted = model.usual[stage] + model.effects(inputs, stage).sum(axis=0)
            errors = self._ledger.errors(stage).reshape(-1, len(fitted))[-10:]
            mean = fitted + np.nansum(errors, axis=0) / (np.isfinite(errors).sum(axis=0) + 3)
            spread = np.maximum(model.spread[stage], 1e-12)
            low, high = np.vectorize(math.erf)((model.specs - mean) / spread / math.sqrt(2)) / 2
            in_spec = np.where(np.isfinite(model.specs).any(axis=0), high - low, np.nan)
            self._stages[stage] = fitted, np.c_[mean, mean - Z * spread, mean + Z * spread, in_spec]
        return self._stages[stage]

    def ended(self, batch: str) -> Entry:
        forecasts = np.full((len(self.windows), self.forecaster.specs.shape[1]), np.nan)
        for stage in range(self.stage + 1):
            forecasts[stage] = self.at(stage)[0]
        return Entry(batch, forecasts, np.full(forecasts.shape[1], np.nan))


class Forecasts(NamedTuple):
    """Of consecutive samples."""

    outlook: Outlook
    stages: Ints
    own: Floats  # each sample's time, without holds
    elapsed: Floats

    def rows(self, chosen: slice) -> "Forecasts":
        return Forecasts(self.outlook, self.stages[chosen], self.own[chosen], self.elapsed[chosen])

    def table(self) -> Floats:
        """(samples, targets, 4) The forecast, low, high and in_spec, which is NaN with no spec."""
        stages, at = np.unique(self.stages, return_inverse=True)
        table = np.array([self.outlook.at(stage)[1] for stage in stages.tolist()])[at]
        table[:, 0, :3] = np.maximum(table[:, 0, :3] - self.own[:, None], 0) + self.elapsed[:, None]
        return table

    def off_spec(self) -> Flags:
        """(samples, targets)"""
        if not np.isfinite(self.outlook.forecaster.specs).any():
            return np.zeros((len(self.stages), self.outlook.forecaster.specs.shape[1]), np.bool_)
        return self.table()[:, :, 3] < self.outlook.forecaster.threshold

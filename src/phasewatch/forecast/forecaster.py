"""Ridge regression of each target on the batch so far, at each stage."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Self

import numpy as np

from phasewatch.arrays import Floats
from phasewatch.data.samples import Samples
from phasewatch.forecast.ledger import Ledger
from phasewatch.forecast.windows import COUNT, SUM, Grid

STAGES = 20


@dataclass(frozen=True, eq=False)
class Forecaster:
    """Its targets are the duration, and then each quality attribute."""

    grid: Grid
    specs: Annotated[Floats, "2 targets"]  # infinite where there is no bound
    centre: Annotated[Floats, "stages inputs"]
    scale: Annotated[Floats, "stages inputs"]
    usual: Annotated[Floats, "stages targets"]
    weights: Annotated[Floats, "stages inputs targets"]
    spread: Annotated[Floats, "stages targets"]
    paths: Annotated[Floats, "3 stages tags"]
    threshold: float  # the probability of being in spec below which a target is likely off spec

    @classmethod
    def fit(
        cls, batches: dict[str, Samples], quality: Floats, specs: Floats, period: float, false_alarms: float
    ) -> Self:
        past = list(batches.values())
        grid = Grid.of(past, period, STAGES)
        windows = np.array([grid.empty() for _ in past])
        for own, each in zip(windows, past, strict=True):
            grid.add(own, -1, each)
        results = np.c_[[each.elapsed[-1] for each in past], quality]
        conditions = np.array([each.conditions for each in past])
        fitted = [
            _ridge(np.c_[_means(windows[:, : stage + 1].sum(axis=1)), conditions], results)
            for stage in range(len(grid.edges))
        ]
        means = np.ma.masked_invalid(_means(windows)) + grid.centre
        middle, band = means.mean(axis=0).filled(np.nan), 1.645 * means.std(axis=0).filled(np.nan)
        paths = np.array([middle, middle - band, middle + band])
        centre, scale, usual, weights, spread = map(np.array, zip(*fitted, strict=True))
        return cls(grid, specs, centre, scale, usual, weights, spread, paths, min(0.5, 2 * false_alarms))

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.weights.tobytes() + self.usual.tobytes()).hexdigest()

    @cached_property
    def ledger(self) -> Ledger:
        """At the end of the history."""
        return Ledger(self.fingerprint)

    def inputs(self, windows: Floats, conditions: Floats, stage: int) -> Floats:
        return np.r_[_means(windows[: stage + 1].sum(axis=0)), conditions]

    def effects(self, inputs: Floats, stage: int) -> Floats:
        """(inputs, targets)"""
        scaled = np.nan_to_num((inputs - self.centre[stage]) / self.scale[stage]).clip(-6, 6)
        return scaled[:, None] * self.weights[stage]


def _means(windows: Floats) -> Floats:
    count = windows[..., COUNT, :]
    return windows[..., SUM, :] / np.where(count > 0, count, np.nan)


def _ridge(inputs: Floats, results: Floats) -> tuple[Floats, ...]:
    known = np.ma.masked_invalid(inputs)
    centre, scale = known.mean(axis=0).filled(0), known.std(axis=0).filled(0)
    scale = np.where(scale > 0, scale, np.inf)
    scaled = np.nan_to_num((inputs - centre) / scale).clip(-6, 6)
    usual = np.nanmean(results, axis=0)
    centred = np.nan_to_num(results - usual)
    left, sizes, right = np.linalg.svd(scaled, full_matrices=False)
    shrunk = sizes / (sizes**2 + inputs.shape[1])
    weights = right.T @ (shrunk[:, None] * (left.T @ centred))
    leverage = left**2 @ (sizes * shrunk) + 1 / len(inputs)
    errors = (results - usual - scaled @ weights) / (1 - leverage)[:, None]
    return centre, scale, usual, weights, np.sqrt(np.nanmean(errors**2, axis=0))

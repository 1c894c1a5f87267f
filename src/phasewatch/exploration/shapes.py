"""Whether a departure is a step, a ramp or a spell, and when it began."""

from functools import cache
from typing import NamedTuple

import numpy as np
lazy from scipy.linalg import solve_triangular

from phasewatch.arrays import Flags, Floats
from phasewatch.exploration.findings import Shape

SHOWS = 2.5  # spreads from normal, for a zone to be off
ABRUPT = 0.8  # share of its level that a step covers at once
NOISE = 2.0  # mean square of z-scores that is not held against a pattern
FITS = 0.95  # share of a departure that a step or a ramp must explain to be called one
SIMPLER = 1.5  # times the misfit of a spell that a step or a ramp may have
SHORTEST = 3  # zones of a step or a ramp
AT_ONCE = 0.03  # share of the course before which a step is an offset
ONSETS = 4  # tried in each zone

NUGGET = 0.02  # added to the correlations' diagonal
INEXACT = 0.05  # of a departure's size: how far any real one strays from its pattern


class Fit(NamedTuple):
    shape: Shape
    start: float  # in zones
    end: int
    steplike: float  # the best ramp's misfit over the best step's


def zone_correlation(z: Floats) -> Floats:
    """(zones, zones) From ordinary batches' z-scores, (batches, zones), by how far apart two zones are."""
    zones = z.shape[1]
    products = np.nan_to_num(z).T @ np.nan_to_num(z)
    by_lag = np.array([np.trace(products, lag) for lag in range(zones)]) / (np.trace(products) + 1e-9)
    lags = np.abs(np.arange(zones) - np.arange(zones)[:, None])
    return np.where(lags, by_lag[lags], 1 + NUGGET)


def fit_shape(departure: Floats, spread: Floats, correlation: Floats) -> Fit:
    """`departure` is upwards, and NaN in some zones but not all.

    Steps and ramps are fitted by generalised least squares, or a batch that merely runs a little low would
    seem to ramp from its start. Whether either deserves the name is then judged on the plain departure.
    """
    zones, known = len(departure), ~np.isnan(departure)
    departure, spread = departure[known], spread[known]
    steps, ramps, spells, bounds = _patterns(zones)
    steps, ramps, spells = steps[:, known], ramps[:, known], spells[:, known]
    covariance = correlation[np.ix_(known, known)] * np.outer(spread, spread)
    root = np.linalg.cholesky(covariance + np.diag(np.square(INEXACT * departure)))
    whitened = solve_triangular(root, np.vstack([departure, steps, ramps]).T, lower=True).T
    (step, step_misfit), (ramp, ramp_misfit) = (
        _best(each, whitened[0]) for each in np.split(whitened[1:], 2)
    )
    steplike = (ramp_misfit + 1) / (step_misfit + 1)
    start, pattern = (step / ONSETS, steps[step]) if steplike >= 1 else (ramp / ONSETS, ramps[ramp])

    z, after = departure / spread, np.flatnonzero(known) >= start
    misfit, (spell, spell_misfit) = _best(pattern[None] / spread, z)[1], _best(spells / spread, z)
    poor = misfit - NOISE * len(z) > (1 - FITS) * (z @ z) or misfit > SIMPLER * spell_misfit + len(z)
    if poor or after.sum() < min(SHORTEST, zones) or (steplike >= 1 and _gradual(departure, spread, after)):
        first, end = bounds[spell]
        ordinary = np.flatnonzero(known)[z < SHOWS]
        first, end = (
            int(ordinary[ordinary < first].max(initial=-1)) + 1,
            int(ordinary[ordinary >= end].min(initial=zones)),
        )
        return Fit("offset" if end - first == zones else "spell", int(first), int(end), 1.0)
    if steplike >= 1 and start <= AT_ONCE * zones:
        return Fit("offset", 0, zones, steplike)
    return Fit("step" if steplike >= 1 else "ramp", start, zones, steplike)


def _gradual(departure: Floats, spread: Floats, after: Flags) -> bool:
    """It was well on its way two zones before the onset, or is still well short of its level just after."""
    first, level = int(after.argmax()), departure[after].mean()
    early = first > 2 and departure[first - 3] - SHOWS * spread[first - 3] > (1 - ABRUPT) * level
    return bool(early or departure[first] + SHOWS * spread[first] < ABRUPT * level)


def _best(patterns: Floats, target: Floats) -> tuple[int, float]:
    """The row of which a positive multiple is nearest to the target, and the sum of squares that is left."""
    gains = np.maximum(patterns @ target, 0) ** 2 / (np.square(patterns).sum(axis=1) + 1e-300)
    return int(gains.argmax()), max(float(target @ target - gains.max()), 0)


@cache
def _patterns(zones: int) -> tuple[Floats, Floats, Floats, list[tuple[int, int]]]:
    """Steps and ramps from every onset, and every spell with its first zone and end."""
    zone, onset = np.arange(zones), np.arange(ONSETS * zones)[:, None] / ONSETS
    first, last = np.triu_indices(zones)
    spells = ((zone >= first[:, None]) & (zone <= last[:, None])).astype(float)
    bounds = list(zip(first.tolist(), (last + 1).tolist(), strict=True))
    return np.clip(zone + 1 - onset, 0, 1), np.maximum(zone + 0.5 - onset, 0), spells, bounds

"""On-line multiway PCA (Nomikos and MacGregor, 1995), with its T² and SPE charts.

Each good batch is unfolded into one row of scaled deviations. A running batch's scores are estimated from
the readings so far, the paper's projection method, one reading at a time so that the cost never grows.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar, NamedTuple, Self

import numpy as np
lazy from scipy.special import chdtri, fdtri

from phasewatch.arrays import Flags, Floats, Ints
from phasewatch.compiled import kernel, subroutine
from phasewatch.data.samples import History, Samples
from phasewatch.detect.envelope import HALF, Envelope
from phasewatch.detect.protocol import Allowance, Detection, Learner
from phasewatch.errors import InputError
from phasewatch.phases.division import bridge_gaps
from phasewatch.settings import LONGEST_RUN, Settings

MOST_COMPONENTS = 10  # when chosen from the data
BATCHES_PER_COMPONENT = 4
FOLDS = 5
USUAL_RUN = 3  # samples in a row, the run rule of common practice
WINDOW = 2  # positions on either side that share in a limit
LEAST_VARIANCE = 1e-3  # left unexplained; also the lowest limit


class Estimate(NamedTuple):
    """What is known so far of a batch's scores, which have variance 1 among good batches."""

    scores: Floats
    covariance: Floats


class Fit(NamedTuple):
    statistics: Floats  # (samples, 2) T² and SPE; NaN without a reading
    explained: Floats  # (samples, tags) the deviations that the scores account for
    scores: Floats  # (samples, components)


@dataclass(frozen=True, eq=False)
class Components:
    loadings: Annotated[Floats, "positions tags components"]  # scaled by each score's standard deviation
    noise: float  # variance that they leave unexplained
    precision: Annotated[Floats, "positions components components"]  # of good batches' running scores

    @classmethod
    def fit(cls, deviations: Floats, count: int | None) -> Self:
        """From (batches, positions, tags). Without a `count`, as many as the broken-stick rule keeps."""
        batches, positions, tags = deviations.shape
        by_position = deviations.transpose(1, 0, 2).reshape(positions, -1).copy()
        rows = (
            bridge_gaps(by_position).reshape(positions, batches, tags).transpose(1, 0, 2).reshape(batches, -1)
        )
        variances, vectors = np.linalg.eigh(rows @ rows.T / (batches - 1))
        variances, vectors = variances[::-1], vectors[:, ::-1]
        count = count or _broken_stick(variances[: min(batches - 1, positions * tags)], batches)
        loadings = np.zeros((positions * tags, count))  # a small fold may have fewer batches than that
        loadings[:, :batches] = rows.T @ vectors[:, :count] / math.sqrt(batches - 1)
        noise = max(float(variances[count:].sum()) / (positions * tags), LEAST_VARIANCE)

        unscaled = cls(loadings.reshape(positions, tags, count), noise, np.zeros((positions, count, count)))
        scores = np.array([unscaled.replay(batch).scores for batch in deviations]).transpose(1, 0, 2)
        covariance = scores.transpose(0, 2, 1) @ scores / (batches - 1)
        return cls(unscaled.loadings, noise, np.linalg.inv(covariance + 1e-6 * np.eye(count)))

    @property
    def count(self) -> int:
        return int(self.loadings.shape[2])

    def start(self) -> Estimate:
        return Estimate(np.zeros(self.count), np.eye(self.count))

    def follow(self, estimate: Estimate, deviations: Floats, positions: Ints, telling: Flags) -> Fit:
        rows = len(deviations)
        fit = Fit(np.empty((rows, 2)), np.empty(deviations.shape), np.empty((rows, self.count)))
        known, seen = (self.loadings, self.noise, self.precision), (deviations, positions, telling)
        _follow(*known, *estimate, *seen, *fit, np.empty(self.count))
        return fit

    def replay(self, deviations: Floats) -> Fit:
        """Follow a batch that has one row for each position."""
        return self.follow(
            self.start(), deviations, np.arange(len(deviations)), np.ones(len(deviations), bool)
        )


class State(NamedTuple):
    estimate: Estimate
    latest: Floats  # (run length, 2) the latest T² and SPE


@dataclass(frozen=True, eq=False)
class Mpca:
    statistics: ClassVar[tuple[str, ...]] = ("T2", "SPE")

    envelope: Envelope
    starts: Annotated[Floats, "phases"]  # only reported: the model spans the whole batch
    components: Components
    sample_limits: Annotated[Floats, "positions 2"]
    run_length: int  # samples in a row that must pass a limit
    campaigns: tuple[tuple[str, ...], ...]
    limits: Annotated[Floats, "2"]

    def __post_init__(self) -> None:
        if not len(self.envelope) == len(self.components.loadings) == len(self.sample_limits):
            raise ValueError("its arrays disagree on the number of positions")
        if not 1 <= self.run_length <= LONGEST_RUN:
            raise ValueError(f"it asks for a run of {self.run_length} samples")

    @property
    def budget(self) -> list[Allowance]:
        return [Allowance([0, 1], 1.0)]

    def limited(self, limits: Floats) -> Self:
        return replace(self, limits=limits)

    @property
    def phase_starts(self) -> Floats:
        return self.starts

    def describe(self) -> dict[str, str]:
        explained = np.square(self.components.loadings).sum(axis=2).mean()
        share = explained / (explained + self.components.noise)
        return {
            "tracking": "clock",
            "components": f"{self.components.count}, explaining {share:.0%} of the variation between batches",
            "run rule": f"{self.run_length} in a row",
        }

    def detectable(self) -> Floats:
        """The error that alone takes SPE to its limit."""
        errors = np.sqrt(self.sample_limits[:, 1:] * self.limits[1]) * self.envelope.spread
        return np.where(self.envelope.reach > 0, np.median(errors, axis=0), np.nan)

    def start(self) -> State:
        return State(self.components.start(), np.zeros((self.run_length, 2)))

    def step(self, state: State, samples: Samples) -> Detection:
        envelope, elapsed = self.envelope, samples.elapsed
        positions = envelope.positions(elapsed)
        deviations = envelope.deviations(samples.values, positions)
        # Past the last position the scores stand still; that one position would otherwise swamp the rest.
        telling = elapsed / envelope.interval + HALF < len(envelope)
        fit = self.components.follow(state.estimate, deviations, positions, telling)
        statistics = fit.statistics / (self.sample_limits.take(positions, axis=0) * self.limits)
        score, contributions = np.empty(len(elapsed)), np.empty(deviations.shape)
        _explain(deviations, fit.explained, state.latest, statistics, score, contributions)
        return envelope.detection(
            elapsed, envelope.phases(self.starts, elapsed), score, contributions, statistics
        )


@dataclass(frozen=True, eq=False)
class MpcaLearner(Learner):
    history: History
    settings: Settings
    envelope: Envelope
    starts: Floats
    count: int  # of components

    @classmethod
    def of(cls, history: History, settings: Settings) -> Self:
        envelope, aligned = Envelope.line_up(history)
        if settings.components is not None and settings.components > len(aligned) - 2:
            raise InputError(
                f"components is {settings.components}, "
                f"but {len(aligned)} good batches support at most {len(aligned) - 2}"
            )
        count = settings.components or Components.fit(envelope.deviations(aligned), None).count
        return cls(history, settings, envelope, envelope.find_phases(history, settings), count)

    def deviations(self, zones: int) -> list[Floats]:
        return [self.envelope.zone_deviations(self.history, zones)]

    def fit(self, ids: Sequence[str]) -> Mpca:
        settings, (envelope, aligned) = self.settings, Envelope.line_up(self.history.select(ids))
        deviations = envelope.deviations(aligned)
        components = Components.fit(deviations, self.count)
        if settings.limit == "paper" or len(aligned) < 3:
            limits = _box_limits(
                np.array([components.replay(each).statistics for each in deviations]), settings
            )
            limits[:, 0] = _hotelling_limit(components.count, len(aligned), settings)
        else:
            limits = _box_limits(_held_out(envelope, aligned, components.count), settings)
        usual_run = min(USUAL_RUN, max(1, len(envelope) // USUAL_RUN)) if settings.limit == "batch" else 1
        run_length = settings.run_length or usual_run
        return Mpca(envelope, self.starts, components, limits, run_length, (tuple(ids),), np.ones(2))


def _broken_stick(variances: Floats, batches: int) -> int:
    """How many components each explain more than the like piece of a stick broken at random."""
    pieces = np.cumsum(1 / np.arange(len(variances), 0, -1))[::-1] / len(variances)
    kept = np.logical_and.accumulate(variances > pieces * variances.sum()).sum()
    return int(max(1, min(kept, MOST_COMPONENTS, batches // BATCHES_PER_COMPONENT)))


def _held_out(envelope: Envelope, aligned: Floats, count: int) -> Floats:
    """Each batch's T² and SPE at each position, under a model and a scaling fitted without it."""
    statistics = []
    folds = np.arange(len(aligned)) % FOLDS
    for fold in np.unique(folds):
        deviations = envelope.around(aligned[folds != fold]).deviations(aligned)
        components = Components.fit(deviations[folds != fold], count)
        statistics += [components.replay(batch).statistics for batch in deviations[folds == fold]]
    return np.array(statistics)


def _box_limits(statistics: Floats, settings: Settings) -> Floats:
    """At each position, the quantile of a scaled chi-squared with the mean and variance seen near it."""

    def near(values: Floats) -> Floats:
        padded = np.pad(np.nansum(values, axis=0), [(WINDOW, WINDOW), (0, 0)])
        return np.lib.stride_tricks.sliding_window_view(padded, 2 * WINDOW + 1, axis=0).sum(axis=2)

    with np.errstate(invalid="ignore", divide="ignore"):
        counts = near(np.isfinite(statistics).astype(np.float64))
        mean = near(statistics) / counts
        freedom = 2 * mean**2 / np.abs(near(statistics**2) / counts - mean**2)
    # With much less than one degree of freedom, the quantile would collapse towards 0.
    freedom = np.clip(np.nan_to_num(freedom), 0.5, 1e6)
    return np.maximum(bridge_gaps(mean / freedom * chdtri(freedom, settings.alpha)), LEAST_VARIANCE)


def _hotelling_limit(count: int, batches: int, settings: Settings) -> float:
    spare = max(batches - count, 1)
    return float(count * (batches**2 - 1) / (batches * spare) * fdtri(count, spare, 1 - settings.alpha))


@kernel
def _follow(
    loadings: Floats,
    noise: float,
    precision: Floats,
    scores: Floats,
    covariance: Floats,
    deviations: Floats,
    positions: Ints,
    telling: Flags,
    statistics: Floats,
    explained: Floats,
    history: Floats,
    gain: Floats,
) -> None:
    """Recursive least squares. Its prior steadies the first samples, where plain projection is singular."""
    _, tags, count = loadings.shape
    for row in range(len(positions)):
        at = positions[row]
        for tag in range(tags):
            if np.isnan(deviations[row, tag]) or not telling[row]:
                continue
            innovation, variance = deviations[row, tag], noise
            for i in range(count):
                total = 0.0
                for j in range(count):
                    total += covariance[i, j] * loadings[at, tag, j]
                gain[i] = total
                variance += loadings[at, tag, i] * total
                innovation -= loadings[at, tag, i] * scores[i]
            for i in range(count):
                weight = gain[i] / variance
                scores[i] += weight * innovation
                for j in range(count):
                    covariance[i, j] -= weight * gain[j]

        t2, spe, readings = 0.0, 0.0, 0
        for i in range(count):
            history[row, i] = scores[i]
            for j in range(count):
                t2 += scores[i] * precision[at, i, j] * scores[j]
        for tag in range(tags):
            total = 0.0
            for i in range(count):
                total += loadings[at, tag, i] * scores[i]
            explained[row, tag] = total
            if not np.isnan(deviations[row, tag]):
                spe += (deviations[row, tag] - total) ** 2
                readings += 1
        statistics[row, 0] = t2 if readings else np.nan
        statistics[row, 1] = spe * _high_sum(tags) / _high_sum(readings) if readings else np.nan


@subroutine
def _high_sum(count: int) -> float:
    """Near the 99% point of a sum of `count` squares. It scales up the SPE of a partial sample."""
    return count + 3.3 * math.sqrt(count) + 2.5


@kernel
def _explain(
    deviations: Floats,
    explained: Floats,
    latest: Floats,
    statistics: Floats,
    score: Floats,
    contributions: Floats,
) -> None:
    """Lower each statistic to the least of its run, and share the larger among the tags.

    SPE is shared by their residuals, and T² by what the scores explain.
    """
    for row in range(len(score)):
        for chart in range(0 if np.isnan(statistics[row, 0]) else 2):
            newest = statistics[row, chart]
            for back in range(len(latest) - 1, 0, -1):
                latest[back, chart] = latest[back - 1, chart]
                statistics[row, chart] = min(statistics[row, chart], latest[back, chart])
            latest[0, chart] = newest
        by_t2 = statistics[row, 0] > statistics[row, 1]
        score[row] = statistics[row, 0 if by_t2 else 1]
        total = 0.0
        for tag in range(deviations.shape[1]):
            seen, fitted = deviations[row, tag], explained[row, tag]
            part = abs(fitted) * seen if by_t2 else abs(seen - fitted) * (seen - fitted)
            contributions[row, tag] = 0.0 if np.isnan(part) else part
            total += abs(contributions[row, tag])
        if total > 0:
            for tag in range(deviations.shape[1]):
                contributions[row, tag] *= score[row] / total

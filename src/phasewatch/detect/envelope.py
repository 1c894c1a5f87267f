"""Good batches lined up by the clock: their mean and spread at each position."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from phasewatch.arrays import Floats, Ints
from phasewatch.data.samples import History, Samples
from phasewatch.detect.protocol import Detection, Timing
from phasewatch.errors import InputError
from phasewatch.phases.division import ROUNDING, bridge_gaps, divide
from phasewatch.phases.profile import zone_means
from phasewatch.settings import Settings

MOST_POSITIONS = 2000
MOST_READINGS = 20_000_000  # lined up at once; a larger history is thinned, but not below ENOUGH_BATCHES
ENOUGH_BATCHES = 40
FEWEST_RUNNING = 5  # batches, for a position to have statistics of its own
LEAST_SPREAD = 0.1  # of a tag's usual spread
FARTHEST = 1e12  # spreads; a wilder reading counts as this far
HALF = 0.5 + 1e-6  # rounding errors must not decide a time that is midway between two positions


@dataclass(frozen=True, eq=False)
class Envelope:
    interval: float  # elapsed time between positions
    usual: float  # duration of a batch
    longest: float
    mean: Annotated[Floats, "positions tags"]
    spread: Annotated[Floats, "positions tags"]  # standard deviation between batches; above 0
    scale: Annotated[Floats, "tags"]  # standard deviation over all samples; above 0
    reach: Annotated[Floats, "tags"]  # the most standard deviations that a reading counts for

    @classmethod
    def fit(cls, history: History) -> Envelope:
        return cls.line_up(history)[0]

    @classmethod
    def line_up(cls, history: History) -> tuple[Envelope, Floats]:
        """The envelope, and the batches as (batches, positions, tags), NaN where they have no reading."""
        batches = list(history.batches.values())
        longest = max(samples.elapsed[-1] for samples in batches)
        each = min(longest / history.period + 1, MOST_POSITIONS) * batches[0].values.shape[1]
        kept = min(len(batches), max(ENOUGH_BATCHES, int(MOST_READINGS / each)))
        batches = [batches[place * len(batches) // kept] for place in range(kept)]
        durations = np.sort([samples.elapsed[-1] for samples in batches])
        covered = durations[-min(FEWEST_RUNNING, (kept + 1) // 2)]
        interval = float(max(history.period, covered / (MOST_POSITIONS - 1)))
        aligned = np.array(
            [_resample(each, interval, int(covered / interval + HALF) + 1) for each in batches]
        )
        mean, spread, scale, reach = _moments(aligned)
        reach[list(history.muted)] = 0
        return cls(interval, float(np.median(durations)), float(longest), mean, spread, scale, reach), aligned

    def around(self, aligned: Floats) -> Envelope:
        """The envelope of some of the batches that were lined up."""
        mean, spread, scale, reach = _moments(aligned)
        return replace(self, mean=mean, spread=spread, scale=scale, reach=reach * (self.reach > 0))

    def __len__(self) -> int:
        return len(self.mean)

    def positions(self, elapsed: Floats) -> Ints:
        """The nearest position to each time; the last one for any time beyond."""
        return np.minimum(elapsed / self.interval + HALF, len(self.mean) - 1).astype(np.int64)

    def phases(self, starts: Floats, elapsed: Floats) -> Ints:
        return starts[1:].searchsorted(elapsed + HALF * self.interval)

    def deviations(self, values: Floats, positions: Ints | slice = slice(None)) -> Floats:
        """How many spreads each reading is from the mean; NaN where missing."""
        return self.within_reach((values - self.mean[positions]) / self.spread[positions])

    def zone_deviations(self, history: History, zones: int) -> Floats:
        """(batches, zones, tags) Each batch's mean deviations in equal parts of the usual duration."""
        usual = self.usual or self.interval
        return np.array(
            [
                zone_means(
                    self.deviations(each.values, self.positions(each.elapsed)), each.elapsed / usual, zones
                )
                for each in history.batches.values()
            ]
        )

    def within_reach(self, standardised: Floats) -> Floats:
        return np.maximum(np.minimum(standardised, self.reach), -self.reach)

    def completed(self, samples: Samples) -> Floats:
        """A past batch's values, with each gap bridged at the deviation seen on either side of it."""
        gaps = np.isnan(samples.values)
        if not gaps.any():
            return samples.values
        mean = self.mean[self.positions(samples.elapsed)]
        return np.where(gaps, mean + bridge_gaps(samples.values - mean), samples.values)

    def find_phases(self, history: History, settings: Settings) -> Floats:
        """The elapsed time at which each phase begins, from the mean batch or from the one named."""
        if (batch := settings.phase_batch) is None:
            trajectory = self.mean[: self.positions(np.array([self.usual]))[0] + 1]
        elif batch in history.batches:
            samples = history.batches[batch]
            trajectory = _resample(samples, self.interval, self.positions(samples.elapsed)[-1] + 1)
        else:
            raise InputError(f"phase_batch is {batch!r}, which is not among the good batches")
        return divide(trajectory, settings, self.scale).astype(np.float64) * self.interval

    def detection(
        self, elapsed: Floats, phase: Ints, score: Floats, contributions: Floats, statistics: Floats
    ) -> Detection:
        """A detector's scores, with all that the clock has to say."""
        positions = self.positions(elapsed)
        progress = np.minimum(elapsed / (self.usual or self.interval), 1.0)
        timing = (elapsed > self.longest + HALF * self.interval) * np.int64(Timing.PAST_HISTORY)
        expected, spread = self.mean.take(positions, axis=0), self.spread.take(positions, axis=0)
        nothing = np.zeros(expected.shape, np.bool_), np.zeros(len(score), np.bool_)
        return Detection(
            score, phase, progress, timing, contributions, expected, spread, statistics, *nothing
        )


def _resample(samples: Samples, interval: float, count: int) -> Floats:
    """The nearest sample to each position. Interpolating would smooth the noise and narrow the spread."""
    times, grid = samples.elapsed / interval, np.arange(count)
    nearest = np.searchsorted((times[:-1] + times[1:]) / 2, grid - 1e-6)
    resampled = samples.values[nearest]
    # Across a long gap, or after its end, the batch was doing something else.
    resampled[(np.abs(times[nearest] - grid) > 2 * HALF) | (grid > times[-1] + HALF)] = np.nan
    return resampled


def _moments(aligned: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    known = ~np.isnan(aligned)
    counts = known.sum(axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = bridge_gaps(np.where(known, aligned, 0).sum(axis=0) / counts)
        squares = np.square(np.where(known, aligned - mean, 0)).sum(axis=0)
        spread = np.sqrt(bridge_gaps(np.where(counts > 1, squares / (counts - 1), np.nan)))
    overall = np.sqrt(np.square(spread).mean(axis=0))
    scale = np.hypot(overall, mean.std(axis=0))
    level = np.abs(mean).max(axis=0)
    rounding = ROUNDING * level

    # Where batches agree exactly, as at a closed valve, the tag's spread elsewhere stands in.
    stand_in = np.where(overall > rounding, overall, LEAST_SPREAD * scale)
    spread = np.where(spread > rounding, spread, stand_in)
    spread = np.maximum(spread, LEAST_SPREAD * np.median(spread, axis=0))

    # A constant tag has nothing to measure a change by, so any change counts the same, whatever its unit:
    # as enough to stand out from the noise of all the other tags. A tag never read counts for nothing.
    constant = scale <= rounding
    scale = np.where(constant, np.where(level > 0, 1e-7 * level, 1e-12), scale)
    reach = np.where(constant, max(20, 3 * np.sqrt(len(scale))), FARTHEST) * counts.any(axis=0)
    return mean, np.where(constant, scale, spread), scale, reach

"""Fitting the trajectory detector. The course is learned once, and the rest for any part of the history."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from phasewatch.arrays import Flags, Floats, Ints
from phasewatch.compiled import packed, plain
from phasewatch.data.samples import History, Samples
from phasewatch.detect.protocol import Detection, Learner
from phasewatch.detect.trajectory import parameters
from phasewatch.detect.trajectory.conditioning import Adjustment, Conditioning
from phasewatch.detect.trajectory.detector import Trajectory
from phasewatch.detect.trajectory.evidence import Charts, EvidenceState, weigh
from phasewatch.detect.trajectory.instruments import Instruments, Recording, bridged
from phasewatch.detect.trajectory.parameters import GROSS, Parameters
from phasewatch.detect.trajectory.regression import Regressions
from phasewatch.detect.trajectory.residuals import Residuals, ResidualState, residuals, what_is_known
from phasewatch.detect.trajectory.schedule import Schedule
from phasewatch.detect.trajectory.thresholds import ZONES, fit_scales, fit_thresholds
from phasewatch.phases.course import learn_course
from phasewatch.phases.division import divide
from phasewatch.phases.profile import Placed, Profile, zone_means
from phasewatch.phases.tracking import Tracker
from phasewatch.settings import Settings

SELDOM = 2.0  # periods between the readings of a tag that is read seldom, such as a lab value
SCALE_READINGS = 1_000_000  # that the regressions' residuals are scaled on; they are held in memory
SCALE_BATCHES = 20  # however many readings
KEPT_READINGS = 4_000_000  # beyond which those batches are thinned, and their residuals worked out twice
THRESHOLD_SERIES = 20_000  # batches x tags that set the regressions and the thresholds
THRESHOLD_BATCHES = 200  # however many tags


@dataclass(frozen=True, eq=False)
class TrajectoryLearner(Learner):
    history: History
    parameters: Parameters
    tracker: Tracker
    rigid: Tracker
    placed: dict[str, Placed]  # the readings, without those of muted tags
    complete: dict[str, Placed]  # with them, and with the gaps of seldom read tags bridged
    muted: Flags
    floor: Floats
    instruments: Instruments
    charts: Charts
    first_cells: Ints
    conditioning: Conditioning | None = None
    offsets: dict[str, Floats] = field(default_factory=dict)

    @classmethod
    def of(cls, history: History, settings: Settings) -> Self:
        p, recording = Parameters(), Recording.of(history)
        muted = np.isin(np.arange(len(recording.floor)), history.muted)
        seldom = np.flatnonzero(recording.interval > SELDOM * history.period).tolist()
        complete = {batch: bridged(samples, seldom) for batch, samples in history.batches.items()}

        def watched(samples: Samples, filler: float) -> Floats:
            return np.where(muted, filler, samples.values) if history.muted else samples.values

        guiding = {batch: samples._replace(values=watched(samples, 0)) for batch, samples in complete.items()}
        tracker, places, rigid = learn_course(
            replace(history, batches=guiding), settings.tracking, recording.floor
        )
        placed = {
            batch: places[batch]._replace(values=watched(each, np.nan))
            for batch, each in history.batches.items()
        }
        steps_are_phases = len(tracker.steps) and settings.phases is None
        samples = float(np.median([each.elapsed[-1] for each in placed.values()])) / history.period + 1
        learner = cls(
            history,
            p,
            tracker,
            rigid,
            placed,
            {batch: places[batch]._replace(values=each.values) for batch, each in complete.items()},
            muted,
            recording.floor,
            Instruments.fit(history, recording, list(placed.values()), tracker.profile),
            Charts.of(parameters.CHARTS, samples, recording.interval / history.period, p),
            tracker.bounds[:, 0].copy()
            if steps_are_phases
            else divide(tracker.profile.mean.mean(axis=0), settings),
        )
        return learner._conditioned()

    def _conditioned(self) -> Self:
        conditions = np.array([each.conditions for each in self.history.batches.values()])
        found = conditions.size and Conditioning.fit(
            self.placed, conditions, self.tracker.profile, ~self.muted
        )
        if not found:
            return self
        learner = replace(self, conditioning=found)
        complete = {
            batch: _less(own, learner._adjustment(batch).offset) for batch, own in self.complete.items()
        }
        return replace(learner, complete=complete)

    def deviations(self, zones: int) -> list[Floats]:
        def table(deviations: Iterable[tuple[Floats, Floats]]) -> Floats:
            return np.array([zone_means(*each, zones) for each in deviations])[..., ~self.muted]

        own = (
            (self.expected(self.tracker.profile, batch).deviations(each), each.position / self.tracker.cells)
            for batch, each in self.placed.items()
        )
        tables = [table(own)]
        if self.rigid is not self.tracker and not self.conditioning:  # whose effects are by the warped cells
            rigid = map(self.rigid.follow, self.history.batches.values())
            tables.append(
                table(
                    (self.rigid.profile.deviations(each), each.position / self.rigid.cells) for each in rigid
                )
            )
        return tables

    def shifted(self, offsets: dict[str, Floats]) -> Self:
        """With each of these batches expected to lie so far, by cell and tag, from the mean."""
        complete = {batch: _less(self.complete[batch], offset) for batch, offset in offsets.items()}
        return replace(self, complete=complete, offsets=offsets)

    def judged(self, detector: Trajectory, batch: str) -> Detection:
        if self.offsets or self.conditioning:
            detector = detector.adjusted(self._adjustment(batch))
        return detector.step(detector.start(), self.history.batches[batch])

    def expected(self, profile: Profile, batch: str) -> Profile:
        """Of one batch of the history, given its conditions and the batches before it."""
        if not (self.offsets or self.conditioning):
            return profile
        return profile._replace(mean=profile.mean + self._adjustment(batch).offset)

    def _adjustment(self, batch: str) -> Adjustment:
        if not self.conditioning:
            return Adjustment(self.offsets[batch], np.zeros(1), np.zeros(1, bool))
        found = self.conditioning.held_out[batch].of(self.history.batches[batch].conditions)
        return found._replace(offset=found.offset + self.offsets.get(batch, 0))

    def fit(self, ids: Sequence[str]) -> Trajectory:
        p, campaigns, cells = self.parameters, len(self.tracker.named), self.tracker.cells
        profile = Profile.fit([self.complete[batch] for batch in ids], campaigns, cells, self.floor)
        tracker, tags = replace(self.tracker, profile=profile), len(self.floor)
        chosen = _spaced(ids, max(THRESHOLD_BATCHES, THRESHOLD_SERIES // tags))
        usable = ~self.muted & (self.instruments.interval <= SELDOM * self.history.period)
        deviations = (
            placed._replace(values=self.expected(profile, batch).deviations(placed))
            for batch in chosen
            for placed in [self.placed[batch]]
        )
        regressions = Regressions.fit(deviations, cells, usable, p.recent_weight)

        known = what_is_known(p, self.instruments, regressions)

        def residuals_of(batch: str) -> Residuals:
            placed = self.placed[batch]
            return residuals(
                known, ResidualState.new(tags), placed, *self.expected(profile, batch).compare(placed)
            )

        readings = sum(self.placed[batch].values.size for batch in chosen)
        scaling = _spaced(chosen, max(SCALE_BATCHES, SCALE_READINGS * len(chosen) // readings))
        stride = 1 + sum(self.placed[batch].values.size for batch in scaling) // KEPT_READINGS
        kept, regressed = dict[str, Residuals](), []
        for batch in scaling:
            each, found = self.placed[batch], residuals_of(batch)
            views = found.regressed.reshape(len(each.elapsed), -1)
            regressed.append(Placed(each.elapsed, views, each.position, 0 * each.campaign).thinned(stride))
            if stride == 1:
                kept[batch] = found
        scales = fit_scales(regressed, self.floor / profile.spread.min(axis=0), p.rarest_repeat)

        charts, zones = len(self.charts.view), min(ZONES, cells)
        ones, limits, nothing = np.ones((campaigns, charts, tags)), np.ones(charts + 1), np.empty((0, 0))
        flat, lanes = ones.reshape(campaigns, -1), tuple(self.charts.lanes(p, None))
        unscaled = (packed(p), *self.charts[:2], lanes, self.instruments.interval, scales, flat[:1], flat)
        peaks = np.empty((len(chosen), zones, charts, tags), np.float32)
        for index, batch in enumerate(chosen):
            state, found = EvidenceState.new(charts, tags, zones), kept.get(batch) or residuals_of(batch)
            weigh(*unscaled, *plain(state, self.placed[batch], found), nothing, nothing)
            peaks[index] = state.peaks.reshape(zones, charts, tags)
        thresholds = fit_thresholds(peaks, p.least_threshold)
        thresholds[:, self.charts.view == GROSS] = p.least_threshold
        usual_peaks = np.sqrt(
            np.square((peaks / thresholds.astype(np.float32)).max(axis=1)).mean(axis=0, dtype=float)
        )

        members = tuple(
            tuple(batch for batch in ids if self.placed[batch].campaign[-1] == campaign)
            for campaign in range(campaigns)
        )
        # The thresholds are those of the larger campaigns, whose means are better known.
        doubt = 1 + p.newcomer / np.maximum([len(each) for each in members], 1)
        margins = ones * (doubt / doubt.min())[:, None, None]
        parts = (self.instruments, regressions, scales, self.charts, thresholds, usual_peaks, margins)
        return Trajectory(
            p,
            tracker,
            self.first_cells,
            members,
            self.muted,
            *parts,
            Schedule.fit([self.placed[batch] for batch in ids], tracker),
            limits,
            self.conditioning.effects if self.conditioning else None,
        )


def _less(placed: Placed, offset: Floats) -> Placed:
    """Without an offset by cell and tag, which may be given for each campaign."""
    own = offset[None] if offset.ndim == 2 else offset[placed.campaign[-1:]]
    moved, _ = Profile(own, own).compare(placed._replace(campaign=0 * placed.campaign))
    return placed._replace(values=placed.values - moved)


def _spaced(items: Sequence, most: int) -> Sequence:
    return items[:: 1 + (len(items) - 1) // most]

"""The trajectory detector: place each sample, compare it, gather evidence, and score the worst channel."""

from dataclasses import dataclass
from typing import Annotated, ClassVar, NamedTuple, Self

import numpy as np

from phasewatch.arrays import Floats, Ints, Singles
from phasewatch.compiled import kernel
from phasewatch.data.samples import History, Samples
from phasewatch.detect.protocol import Detection
from phasewatch.detect.trajectory import evidence
from phasewatch.detect.trajectory.residuals import LEVEL, Predictor, Residuals
from phasewatch.detect.trajectory.schedule import Schedule
from phasewatch.detect.trajectory.thresholds import note_peaks, thresholds_from
from phasewatch.phases.course import learn_course, retrace, settled
from phasewatch.phases.division import divide
from phasewatch.phases.profile import Placed, least_spread
from phasewatch.phases.tracking import Tracker, TrackState
from phasewatch.settings import Settings

ZONES = 50
STRETCHES = 6
INNER_FOLDS = 4


class State(NamedTuple):
    tracking: TrackState
    predicting: Floats
    gathering: Floats
    last_time: Floats


@dataclass(frozen=True, eq=False)
class Trajectory:
    statistics: ClassVar[tuple[str, ...]] = ()

    period: float
    tracker: Tracker
    schedule: Schedule
    predictor: Predictor
    starts: Annotated[Floats, "phases"]
    phase: Annotated[Ints, "cells"]
    zone: Annotated[Ints, "cells"]
    weights: Annotated[Floats, "4"]
    thresholds: Annotated[Floats, "zones channels tags"]

    @classmethod
    def fit(cls, history: History, settings: Settings) -> Self:
        tracker = learn_course(history, settings.tracking)
        firsts = divide(tracker.template.mean.mean(axis=0), settings)
        return cls._fit(history, tracker, np.searchsorted(firsts, np.arange(tracker.cells), "right") - 1)

    def refit(self, history: History, settings: Settings) -> Self:
        return self._fit(history, self.tracker, self.phase)

    @classmethod
    def _fit(cls, history: History, tracker: Tracker, phase: Ints) -> Self:
        batches = list(history.batches.values())
        floor = least_spread([each.values for each in batches])
        tracker = retrace(tracker, batches, floor)
        placed = [tracker.follow(each) for each in batches]
        paces = [np.diff(each.elapsed, prepend=0) / history.period for each in batches]
        cells, campaigns = tracker.cells, len(tracker.named)
        zone = np.arange(cells) * min(ZONES, cells) // cells
        stretch = np.arange(cells) * min(STRETCHES, cells) // cells
        weights = evidence.weights_for(float(np.median([len(pace) for pace in paces])))

        def predictor_of(members: list[int]) -> Predictor:
            chosen = [settled(placed[index]) for index in members]
            return Predictor.fit(chosen, [paces[index] for index in members], campaigns, stretch, floor)

        everyone = list(range(len(batches)))
        peaks = np.zeros((len(batches), zone[-1] + 1, evidence.CHANNELS, len(floor)), np.float32)
        for fold in range(INNER_FOLDS):
            predictor = predictor_of([index for index in everyone if index % INNER_FOLDS != fold])
            for index in everyone[fold::INNER_FOLDS]:
                residuals = predictor.step(predictor.start(), placed[index], paces[index])
                found = _gather(weights, evidence.new_state(len(floor)), placed[index], residuals)
                note_peaks(found, zone[(placed[index].position + 0.5).astype(np.int64)], peaks[index])
        schedule = Schedule.fit(batches, placed, (campaigns, cells), history.period)
        starts = np.searchsorted(phase, np.arange(phase[-1] + 1)) * tracker.cell_time
        predictor = predictor_of(everyone)
        return cls(
            history.period, tracker, schedule, predictor, starts, phase, zone, weights, thresholds_from(peaks)
        )

    @property
    def phase_starts(self) -> Floats:
        return self.starts

    def describe(self) -> dict[str, str]:
        return {"tracking": self.tracker.mode, "campaigns": str(len(self.tracker.named))}

    def start(self) -> State:
        tags = self.thresholds.shape[2]
        return State(self.tracker.start(), self.predictor.start(), evidence.new_state(tags), np.zeros(1))

    def step(self, state: State, samples: Samples) -> Detection:
        placed = self.tracker.step(state.tracking, samples)
        pace = np.diff(samples.elapsed, prepend=state.last_time) / self.period
        state.last_time[0] = samples.elapsed[-1]
        residuals = self.predictor.step(state.predicting, placed, pace)
        found = _gather(self.weights, state.gathering, placed, residuals)
        rows = len(pace)
        score, phase, contributions = np.empty(rows), np.empty(rows, np.int64), np.empty(samples.values.shape)
        _score(
            self.thresholds,
            self.zone,
            self.phase,
            placed.position,
            residuals.views,
            found,
            score,
            phase,
            contributions,
        )
        progress, timing = self.schedule.judge(samples, placed, score)
        return Detection(score, phase, progress, timing, contributions, *residuals[:2], np.empty((rows, 0)))


def _gather(weights: Floats, state: Floats, placed: Placed, residuals: Residuals) -> Singles:
    rows, tags = placed.values.shape
    found = np.empty((rows, evidence.CHANNELS, tags), np.float32)
    evidence.gather(weights, state, placed.values, residuals.views, found)
    return found


@kernel
def _score(
    thresholds: Floats,
    zone: Ints,
    phases: Ints,
    position: Floats,
    views: Floats,
    found: Singles,
    score: Floats,
    phase: Ints,
    contributions: Floats,
) -> None:
    rows, channels, tags = found.shape
    for row in range(rows):
        cell = int(position[row] + 0.5)
        phase[row], score[row] = phases[cell], np.nan
        for tag in range(tags):
            worst = 0.0
            for channel in range(channels):
                ratio = abs(found[row, channel, tag]) / thresholds[zone[cell], channel, tag]
                if ratio > worst:
                    worst = ratio
            level = views[row, LEVEL, tag]
            contributions[row, tag] = -worst if level < 0 else worst
            if not np.isnan(level) and not score[row] >= worst:
                score[row] = worst

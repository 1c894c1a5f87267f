"""The trajectory detector: place each sample, compare it, gather evidence, and score the strongest."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, ClassVar, NamedTuple, Self

import numpy as np

from phasewatch.arrays import Floats, Ints, Singles
from phasewatch.data.samples import History, Samples
from phasewatch.detect.protocol import Detection
from phasewatch.detect.trajectory import evidence
from phasewatch.detect.trajectory.residuals import Predictor
from phasewatch.detect.trajectory.schedule import Schedule
from phasewatch.detect.trajectory.thresholds import ZONES, fit_thresholds
from phasewatch.phases.course import learn_course, retrace
from phasewatch.phases.division import divide
from phasewatch.phases.profile import Placed, least_spread
from phasewatch.phases.tracking import Tracker, TrackState
from phasewatch.settings import Settings

INNER_FOLDS = 4
THRESHOLD_SERIES = 20_000  # batches x tags that set the thresholds; their peaks are held in memory
THRESHOLD_BATCHES = 200  # however many tags


class State(NamedTuple):
    tracking: TrackState
    predicting: Floats
    gathering: Floats
    anchor: Floats


@dataclass(frozen=True, eq=False)
class Trajectory:
    statistics: ClassVar[tuple[str, ...]] = ()

    tracker: Tracker
    schedule: Schedule
    predictor: Predictor
    first_cells: Annotated[Ints, "phases"]
    weights: Annotated[Floats, "4"]
    thresholds: Annotated[Floats, "zones 16 tags"]
    slopes: Annotated[Floats, "16 tags"]

    def __post_init__(self) -> None:
        shape = self.tracker.template.mean.shape[:2]
        others = (self.predictor.profile.mean.shape[:2], self.schedule.window.shape[:2])
        if any(other != shape for other in others) or len(self.predictor.scale) != shape[1]:
            raise ValueError("its parts disagree on the number of campaigns or cells")

    @classmethod
    def fit(cls, history: History, settings: Settings) -> Self:
        tracker = learn_course(history, settings.tracking)
        if len(tracker.steps) and settings.phases is None:
            return cls._fit(history, tracker, tracker.bounds[:, 0].copy())
        return cls._fit(history, tracker, divide(tracker.template.mean.mean(axis=0), settings))

    def refit(self, history: History, settings: Settings) -> Self:
        return self._fit(history, self.tracker, self.first_cells)

    @classmethod
    def _fit(cls, history: History, tracker: Tracker, first_cells: Ints) -> Self:
        batches = list(history.batches.values())
        floor = least_spread([each.values for each in batches])
        tracker = retrace(tracker, batches, floor)
        placed = [tracker.follow(each) for each in batches]
        shape = (len(tracker.named), tracker.cells)
        weights = evidence.weights_for(float(np.median([len(each.elapsed) for each in batches])))
        spaced = placed[:: 1 + (len(placed) - 1) // max(THRESHOLD_BATCHES, THRESHOLD_SERIES // len(floor))]
        thresholds = fit_thresholds(_held_out_peaks(spaced, shape, floor, history.period, weights))
        predictor = Predictor.fit([each.settled() for each in placed], shape, floor, history.period)
        return cls(
            tracker, Schedule.fit(placed, shape, history.period), predictor, first_cells, weights, *thresholds
        )

    @property
    def phase_starts(self) -> Floats:
        return self.first_cells.astype(float) * self.tracker.cell_time

    def describe(self) -> dict[str, str]:
        return {"tracking": self.tracker.mode, "campaigns": str(len(self.tracker.named))}

    def start(self) -> State:
        tags = self.slopes.shape[1]
        return State(
            self.tracker.start(), self.predictor.start(), evidence.new_state(tags), Schedule.start(tags)
        )

    def step(self, state: State, samples: Samples) -> Detection:
        placed = self.tracker.step(state.tracking, samples)
        expected, spread, views = residuals = self.predictor.step(state.predicting, placed)
        score, contributions = np.empty(len(views)), np.empty(expected.shape)
        scales = (self.weights, self.thresholds, self.slopes)
        evidence.weigh(
            *scales, state.gathering, self.tracker.cells, placed.position, views, score, contributions
        )
        progress, timing = self.schedule.step(state.anchor, placed, samples.step, residuals, score)
        phase = self._phase_changes.searchsorted(placed.position, "right")
        return Detection(
            score, phase, progress, timing, contributions, expected, spread, np.empty((len(views), 0))
        )

    @cached_property
    def _phase_changes(self) -> Floats:
        return self.first_cells[1:].astype(float) - 0.5


def _held_out_peaks(
    batches: list[Placed], shape: tuple[int, int], floor: Floats, period: float, weights: Floats
) -> Singles:
    """Each batch's largest evidence by zone, under a predictor that was fitted without it."""
    cells, tags = shape[1], len(floor)
    peaks = np.zeros((len(batches), min(ZONES, cells), evidence.CHANNELS, tags), np.float32)
    for fold in range(min(INNER_FOLDS, len(batches))):
        others = [each.settled() for index, each in enumerate(batches) if index % INNER_FOLDS != fold]
        predictor = Predictor.fit(others, shape, floor, period)
        for placed, own in zip(batches[fold::INNER_FOLDS], peaks[fold::INNER_FOLDS], strict=True):
            views = predictor.step(predictor.start(), placed).views
            evidence.note_peaks(weights, evidence.new_state(tags), cells, placed.position, views, own)
    return peaks

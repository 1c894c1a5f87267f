"""All that is drawn from a running batch before it is compared with any prototype."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated

import numpy as np

from phasewatch.arrays import Flags, Floats
from phasewatch.compiled import kernel
from phasewatch.data.samples import Samples
from phasewatch.detect.following.drift import measure_drift
from phasewatch.detect.following.standing import Standing
from phasewatch.detect.protocol import Detection
from phasewatch.diagnose.signature.classifier import Classifier
from phasewatch.diagnose.signature.movement import Movement, MovementState
from phasewatch.diagnose.signature.parameters import Parameters
from phasewatch.diagnose.signature.prototypes import Scratch
from phasewatch.diagnose.signature.search import Search
from phasewatch.diagnose.signature.symptoms import Evidence, Signatures, gather

FARTHEST = 1e12  # spreads; keeps sums finite when a tag that never varied moves


class State:
    def __init__(self, observer: Observer, standing: Standing | None) -> None:
        tags, search, classifier = len(observer.watched), observer.searcher, observer.classifier
        self.movement, self.evidence = MovementState.new(tags), Evidence.none(tags)
        self.charts = search and (search.followed_charts if standing else search.charts)
        self.averages = self.charts.start() if self.charts else None
        self.classifier = classifier.start() if classifier else None
        # A baseline blurs what the discriminant learned, and takes in any faulty batch that was missed. So
        # the naming then goes by the fitted model, until the plant has drifted from that.
        self.drifted = bool(standing and classifier and _has_drifted(standing))
        fitted = standing.fitted if standing and classifier and not self.drifted else None
        self.fitted = partial(fitted.step, fitted.start()) if fitted else None
        self.taken_at = np.full(1, -np.inf)  # the time of the latest sample that the search took
        self.has_alarmed = False
        self.waiting: tuple[Floats, Detection, Detection, Flags] | None = None  # for the movements
        self.scratch: Scratch | None = None
        self.zones = 0  # that have ended
        self.scores = np.zeros(observer.parameters.zones + 1)  # the discriminant's, by that number
        self.parts = self.classifier.opinions.parts if self.classifier else np.zeros((0, tags))
        # Of the latest block, from `search` for `observe`.
        self.deviations = np.zeros((0, tags))
        self.against: Detection | None = None  # what those are from
        self.ended = np.zeros(0, np.int64)


@dataclass(frozen=True, eq=False)
class Observer:
    parameters: Parameters
    watched: Annotated[Flags, "tags"]  # the others are muted
    period: float  # the usual time between samples
    movement: Movement
    classifier: Classifier | None  # None where it adds nothing
    searcher: Search | None  # likewise

    def __post_init__(self) -> None:
        tags, search = len(self.watched), self.searcher  # the kernels trust these
        columns = {*search.charts.columns, *search.followed_charts.columns} if search else set()
        expected = (self.parameters.zones, tags + 1)
        shape = self.classifier.discriminant.centre.shape[:2] if self.classifier else expected
        if shape != expected or not columns <= set(range(tags)):
            raise ValueError("the parts of its diagnoser disagree")

    def start(self, standing: Standing | None = None) -> State:
        return State(self, standing)

    def deviations(self, taken_at: Floats, samples: Samples, found: Detection) -> tuple[Floats, Floats]:
        """(samples, tags) In spreads: all that are watched, and those that the search takes."""
        every, taken = np.empty(samples.values.shape), np.empty(samples.values.shape)
        seen = (samples.elapsed, samples.values, found.expected, found.spread, found.wild)
        _deviations(self.watched, self.parameters.soonest * self.period, taken_at, *seen, every, taken)
        return every, taken

    def search(self, state: State, samples: Samples, found: Detection) -> None:
        p, search, state.against = self.parameters, self.searcher, found
        if self.classifier and state.classifier:
            state.against = own = state.fitted(samples) if state.fitted else found
            state.deviations, taken = self.deviations(state.taken_at.copy(), samples, own)
            seen = (samples.elapsed, samples.values, taken, own.progress)
            state.ended = self.classifier.step(p, state.classifier, state.zones, *seen)
            if search and state.ended[-1] > state.zones:
                state.scores = search.scores(self.classifier, state.classifier.opinions, state.drifted)
            state.zones = state.ended[-1]
        every, taken = self.deviations(state.taken_at, samples, found)
        if state.against is found:
            state.deviations = every
        if search and state.charts and state.averages:
            shares = state.charts.step(p, state.averages, taken, found.score)
            search.raise_score(found, every, shares, state.scores, state.parts, state.ended)

    def follow(self, state: State, found: Detection, alarm: Flags) -> None:
        """Take in a block before any alarm. It waits for the next, as a whole quiet batch needs no more."""
        self._catch_up(state)
        state.waiting = (state.deviations, state.against or found, found, alarm)

    def observe(self, state: State, found: Detection, alarm: Flags, wanted: Flags) -> Signatures:
        """Take in the block that `search` has just seen. At the wanted samples, give the signature."""
        p, against, state.has_alarmed = self.parameters, state.against or found, True
        self._catch_up(state)
        moves = self.movement.step(p, state.movement, state.deviations, against, found, alarm)
        return gather(p, state.evidence, self.movement.tick, moves, found, alarm, wanted)

    def _catch_up(self, state: State) -> None:
        if state.waiting:
            self.movement.step(self.parameters, state.movement, *state.waiting)
            state.waiting = None


def _has_drifted(standing: Standing) -> bool:
    """By a whole limit more than the plant already had at the end of the history."""

    def score(each: Standing) -> float:
        return float(drift.score.max()) if (drift := measure_drift(each)) else 0.0

    now = score(standing)
    return now > 1 and now > 1 + score(replace(standing, state=standing.follower.start))


@kernel
def _deviations(
    watched: Flags,
    soonest: float,
    taken_at: Floats,
    elapsed: Floats,
    values: Floats,
    expected: Floats,
    spread: Floats,
    wild: Flags,
    every: Floats,
    taken: Floats,
) -> None:
    for row in range(len(values)):
        due = elapsed[row] - taken_at[0] >= soonest
        taken_at[0] = elapsed[row] if due else taken_at[0]
        for tag in range(len(watched)):
            spreads = (values[row, tag] - expected[row, tag]) / spread[row, tag] if watched[tag] else np.nan
            every[row, tag] = np.copysign(FARTHEST, spreads) if abs(spreads) > FARTHEST else spreads
            taken[row, tag] = every[row, tag] if due and not wild[row, tag] else np.nan

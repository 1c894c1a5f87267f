"""All that is drawn from a running batch before it is compared with any prototype."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from phasewatch.arrays import Flags, Floats
from phasewatch.compiled import kernel
from phasewatch.data.samples import Samples
from phasewatch.detect.protocol import Detection
from phasewatch.diagnose.signature.charts import ChartState
from phasewatch.diagnose.signature.classifier import Classifier, ClassifierState
from phasewatch.diagnose.signature.movement import Movement, MovementState
from phasewatch.diagnose.signature.parameters import Parameters
from phasewatch.diagnose.signature.search import Search
from phasewatch.diagnose.signature.symptoms import Evidence, Signatures, gather

FARTHEST = 1e12  # spreads; keeps sums finite when a tag that never varied moves


class State:
    def __init__(self, tags: int, charts: ChartState | None, classifier: ClassifierState | None) -> None:
        self.movement, self.evidence = MovementState.new(tags), Evidence.none(tags)
        self.charts, self.classifier = charts, classifier
        self.taken_at = np.full(1, -np.inf)  # the time of the latest sample that the search took
        self.has_alarmed = False
        self.zones = 0  # that have ended
        self.scores = np.zeros(0)  # the discriminant's, by that number
        self.parts = np.zeros((0, tags))
        # Of the latest block, from `search` for `observe`.
        self.deviations = np.zeros((0, tags))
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
        tags = len(self.watched)  # the kernels trust these
        columns = self.searcher.charts.columns if self.searcher else np.zeros(0)
        shape = self.classifier.discriminant.centre.shape if self.classifier else None
        if ((columns < 0) | (columns >= tags)).any() or (shape and shape[1] != tags + 1):
            raise ValueError("the parts of its diagnoser disagree")

    def start(self) -> State:
        charts = self.searcher.charts.start() if self.searcher else None
        return State(len(self.watched), charts, self.classifier.start() if self.classifier else None)

    def deviations(self, state: State, samples: Samples, found: Detection) -> Floats:
        """(2, samples, tags) In spreads: all that are watched, and those that the search takes."""
        both = np.empty((2, *samples.values.shape))
        seen = (samples.elapsed, samples.values, found.expected, found.spread, found.wild)
        _deviations(self.watched, self.parameters.soonest * self.period, state.taken_at, *seen, both)
        return both

    def search(self, state: State, samples: Samples, found: Detection) -> Detection:
        p, searcher, both = self.parameters, self.searcher, self.deviations(state, samples, found)
        state.deviations, taken = both[0], both[1]
        if self.classifier and state.classifier:
            seen = (samples.elapsed, samples.values, taken, found.progress)
            state.ended = self.classifier.step(p, state.classifier, state.zones, *seen)
            if searcher and (state.ended[-1] > state.zones or not len(state.scores)):
                state.scores, state.parts = (
                    searcher.scores(self.classifier, state.classifier.opinions),
                    state.classifier.opinions.parts,
                )
            state.zones = state.ended[-1]
        if not (searcher and state.charts):
            return found
        shares = searcher.charts.step(p, state.charts, taken, found.score)
        return searcher.raised(found, state.deviations, shares, state.scores, state.parts, state.ended)

    def follow(self, state: State, found: Detection, alarm: Flags) -> Floats:
        """Each tag's movements. Until an alarm, there is no more to do."""
        return self.movement.step(self.parameters, state.movement, state.deviations, found, alarm)

    def observe(self, state: State, found: Detection, alarm: Flags, wanted: Flags) -> Signatures:
        """Take in the block that `search` has just seen. At the wanted samples, give the signature."""
        moves = self.follow(state, found, alarm)
        state.has_alarmed = state.has_alarmed or bool(alarm.any())
        return gather(self.parameters, state.evidence, self.movement.tick, moves, found, alarm, wanted)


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
    both: Floats,
) -> None:
    for row in range(len(values)):
        due = elapsed[row] - taken_at[0] >= soonest
        taken_at[0] = elapsed[row] if due else taken_at[0]
        for tag in range(len(watched)):
            spreads = (values[row, tag] - expected[row, tag]) / spread[row, tag] if watched[tag] else np.nan
            both[0, row, tag] = np.copysign(FARTHEST, spreads) if abs(spreads) > FARTHEST else spreads
            both[1, row, tag] = both[0, row, tag] if due and not wild[row, tag] else np.nan

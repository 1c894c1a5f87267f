"""When good batches reach each position. Lateness is a signal in itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from phasewatch.arrays import Floats, Ints
from phasewatch.compiled import kernel
from phasewatch.data.samples import UNFAMILIAR, Samples
from phasewatch.detect.protocol import Timing
from phasewatch.phases.profile import Placed

GRACE = 0.05  # of the usual duration, at least
_LATE = int(Timing.PAST_HISTORY), int(Timing.OVERLONG), int(Timing.STALLED)
_ON_TIME, _EARLY, _UNFAMILIAR_STEP = int(Timing.ON_TIME), int(Timing.EARLY), int(Timing.UNFAMILIAR_STEP)


@dataclass(frozen=True, eq=False)
class Schedule:
    earliest: Annotated[Floats, "campaigns cells"]
    latest: Annotated[Floats, "campaigns cells"]
    finish: Annotated[Floats, "campaigns"]  # the position at which batches usually end
    grace: Annotated[Floats, "campaigns"]  # time outside the good batches' range that scores 1

    @classmethod
    def fit(
        cls, batches: Sequence[Samples], placed: Sequence[Placed], shape: tuple[int, int], period: float
    ) -> Self:
        """A campaign with no batch here borrows from all the others."""
        earliest, latest = np.full(shape, np.inf), np.zeros(shape)
        finish, grace = np.empty((2, shape[0]))
        for group in range(shape[0]):
            pairs = list(zip(batches, placed, strict=True))
            pairs = [pair for pair in pairs if pair[1].campaign[-1] == group] or pairs
            cell = (np.concatenate([each.position for _, each in pairs]) + 0.5).astype(np.int64)
            elapsed = np.concatenate([each.elapsed for each, _ in pairs])
            np.minimum.at(earliest[group], cell, elapsed)
            np.maximum.at(latest[group], cell, elapsed)
            durations = [each.elapsed[-1] for each, _ in pairs]
            finish[group] = max(1.0, float(np.median([each.position[-1] for _, each in pairs])))
            grace[group] = max(GRACE * np.median(durations), np.std(durations), 3 * period)
        latest = np.maximum.accumulate(latest, axis=1)
        earliest = np.minimum.accumulate(np.minimum(earliest, latest)[:, ::-1], axis=1)[:, ::-1]
        return cls(np.ascontiguousarray(earliest), latest, finish, grace)

    def judge(self, samples: Samples, placed: Placed, score: Floats) -> tuple[Floats, Ints]:
        """Each sample's progress and timing. `score` is raised where the timing is worse than the tags."""
        progress, timing = np.empty(len(score)), np.empty(len(score), np.int64)
        when = (samples.elapsed, samples.step, placed.position, placed.campaign)
        _judge(self.earliest, self.latest, self.finish, self.grace, *when, score, progress, timing)
        return progress, timing


@kernel
def _judge(
    earliest: Floats,
    latest: Floats,
    finish: Floats,
    grace: Floats,
    elapsed: Floats,
    step: Ints,
    position: Floats,
    campaign: Ints,
    score: Floats,
    progress: Floats,
    timing: Ints,
) -> None:
    past_history, overlong, stalled = _LATE
    for row in range(len(score)):
        group, cell = campaign[row], int(position[row] + 0.5)
        progress[row] = min(position[row] / finish[group], 1.0)
        late = (elapsed[row] - latest[group, cell]) / grace[group]
        early = (earliest[group, cell] - elapsed[row]) / grace[group]
        timing[row] = past_history if elapsed[row] > latest[group, -1] + 0.1 * grace[group] else _ON_TIME
        if late > 0.5:
            timing[row] = overlong if progress[row] > 0.95 else stalled
        elif early > 0.5:
            timing[row] = _EARLY
        if step[row] == UNFAMILIAR:
            timing[row] = _UNFAMILIAR_STEP
        if max(late, early) > score[row]:
            score[row] = max(late, early)

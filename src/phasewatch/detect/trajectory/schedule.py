"""When good batches reach each position. Lateness is a signal in itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from phasewatch.arrays import Floats, Ints
from phasewatch.compiled import kernel
from phasewatch.data.samples import UNFAMILIAR
from phasewatch.detect.protocol import Timing
from phasewatch.detect.trajectory.residuals import Residuals
from phasewatch.phases.profile import Placed

GRACE = 0.05  # of the usual duration, at least
MOVE = 4.0  # spreads that count as a tag having moved

_ON_TIME, _PAST_HISTORY, _UNFAMILIAR_STEP, _OVERLONG, _STALLED, _EARLY = map(int, Timing)


@dataclass(frozen=True, eq=False)
class Schedule:
    window: Annotated[Floats, "campaigns cells 2"]  # the earliest and the latest that good batches were there
    finish: Annotated[Floats, "campaigns"]  # the position at which batches usually end
    grace: Annotated[Floats, "campaigns"]  # the time outside the window that scores 1

    @classmethod
    def fit(cls, batches: Sequence[Placed], shape: tuple[int, int], period: float) -> Self:
        """A campaign with no batch here borrows from all the others."""
        earliest, latest = np.full(shape, np.inf), np.zeros(shape)
        finish, grace = np.empty((2, shape[0]))
        for campaign in range(shape[0]):
            members = [each for each in batches if each.campaign[-1] == campaign] or batches
            cell = (np.concatenate([each.position for each in members]) + 0.5).astype(np.int64)
            elapsed = np.concatenate([each.elapsed for each in members])
            np.minimum.at(earliest[campaign], cell, elapsed)
            np.maximum.at(latest[campaign], cell, elapsed)
            durations = [each.elapsed[-1] for each in members]
            finish[campaign] = max(1.0, float(np.median([each.position[-1] for each in members])))
            grace[campaign] = max(GRACE * np.median(durations), 1.5 * np.std(durations), 3 * period)
        latest = np.maximum.accumulate(latest, axis=1)
        earliest = np.minimum.accumulate(np.minimum(earliest, latest)[:, ::-1], axis=1)[:, ::-1]
        return cls(np.stack([earliest, latest], axis=2), finish, grace)

    @staticmethod
    def start(tags: int) -> Floats:
        """Each tag's value and expected value when the batch was last normal."""
        return np.full((2, tags), np.nan)

    def step(
        self, anchor: Floats, placed: Placed, step: Ints, residuals: Residuals, score: Floats
    ) -> tuple[Floats, Ints]:
        """Each sample's progress and timing. `score` is raised where the timing is worse than the tags."""
        progress, timing = np.empty(len(score)), np.empty(len(score), np.int64)
        seen = (*placed, step, residuals.expected, residuals.spread)
        _judge(self.window, self.finish, self.grace, anchor, *seen, score, progress, timing)
        return progress, timing


@kernel
def _judge(
    window: Floats,
    finish: Floats,
    grace: Floats,
    anchor: Floats,
    elapsed: Floats,
    values: Floats,
    position: Floats,
    campaign: Ints,
    step: Ints,
    expected: Floats,
    spread: Floats,
    score: Floats,
    progress: Floats,
    timing: Ints,
) -> None:
    for row in range(len(score)):
        group, cell = campaign[row], int(position[row] + 0.5)
        # A batch followed by the clock cannot fall behind. It has stalled if the tags that should have
        # moved since it was last normal have not, and no other has.
        due = still = moved = 0
        for tag in range(values.shape[1]):
            if score[row] < 0.9 and not np.isnan(values[row, tag]):
                anchor[0, tag], anchor[1, tag] = values[row, tag], expected[row, tag]
            gone = abs(values[row, tag] - anchor[0, tag]) / spread[row, tag]
            asked = abs(expected[row, tag] - anchor[1, tag]) / spread[row, tag]
            due += asked > MOVE and gone >= 0
            still += asked > MOVE and gone < 0.3 * asked
            moved += gone > MOVE + asked

        progress[row] = min(position[row] / finish[group], 1.0)
        late = (elapsed[row] - window[group, cell, 1]) / grace[group]
        early = (window[group, cell, 0] - elapsed[row]) / grace[group]
        if step[row] == UNFAMILIAR:
            timing[row] = _UNFAMILIAR_STEP
        elif late > 0.5:
            timing[row] = _OVERLONG if progress[row] > 0.95 else _STALLED
        elif still >= max(2, 0.8 * due) and not moved:
            timing[row] = _STALLED
        elif early > 0.5:
            timing[row] = _EARLY
        else:
            timing[row] = (
                _PAST_HISTORY if elapsed[row] > window[group, -1, 1] + 0.1 * grace[group] else _ON_TIME
            )
        off = max(late, early)
        off = np.sqrt(off) if off > 1 else off
        if off > score[row]:
            score[row] = off

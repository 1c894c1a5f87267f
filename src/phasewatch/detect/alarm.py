"""From scores to an alarm that does not chatter."""

import numpy as np

from phasewatch.arrays import Flags, Floats, Ints
from phasewatch.compiled import kernel

CLEAR_BELOW = 0.8
CLEAR_AFTER = 10  # samples in a row; doubles each time the alarm comes back


class Latch:
    """An alarm rises as soon as the score passes 1, and clears only once it has stayed well below."""

    def __init__(self) -> None:
        self._state = np.array([0, CLEAR_AFTER])

    def step(self, score: Floats) -> Flags:
        alarm = np.empty(len(score), np.bool_)
        _latch(self._state, score, alarm)
        return alarm


@kernel
def _latch(state: Ints, score: Floats, alarm: Flags) -> None:
    remaining, hold = state[0], state[1]
    for row in range(len(score)):
        # A sample that was not scored fails every comparison, so it never clears an alarm.
        if score[row] > 1 or (remaining > 0 and score[row] >= CLEAR_BELOW):
            remaining = hold
        elif remaining > 0 and score[row] < CLEAR_BELOW:
            remaining -= 1
            if remaining == 0:
                hold *= 2
        alarm[row] = remaining > 0
    state[0], state[1] = remaining, hold

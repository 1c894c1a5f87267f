"""From scores to an alarm that neither chatters nor sticks."""

from typing import NamedTuple

import numpy as np

from phasewatch.arrays import Flags, Floats
from phasewatch.compiled import kernel, record

_STATE = record([("remaining", "f8"), ("delay", "f8"), ("time", "f8")])


class Hysteresis(NamedTuple):
    """An alarm rises as soon as the score passes 1, and clears once it has stayed below for a delay."""

    delay: float = 10.0  # periods; doubles each time the alarm comes back
    longest_delay: float = 20.0
    calm: float = 0.9  # the score below which the delay runs at full speed
    marginal_pace: float = 0.4  # its speed between that and 1


class Latch:
    def __init__(self, rule: Hysteresis, period: float) -> None:
        self._rule, self._period = tuple(rule), period
        self._state = np.array([(0, rule.delay, 0)], _STATE)

    def step(self, elapsed: Floats, score: Floats) -> Flags:
        alarm = np.empty(len(score), np.bool_)
        _latch(self._rule, self._period, self._state, elapsed, score, alarm)
        return alarm


@kernel
def _latch(
    hysteresis: tuple, period: float, states: np.ndarray, elapsed: Floats, score: Floats, alarm: Flags
) -> None:
    rule, state = Hysteresis(*hysteresis), states[0]
    for row in range(len(score)):
        periods, state.time = min((elapsed[row] - state.time) / period, 1.0), elapsed[row]
        # A sample that was not scored fails every comparison, so it never clears an alarm.
        if score[row] > 1:
            state.remaining = state.delay
        elif state.remaining > 0 and score[row] <= 1:
            state.remaining -= periods * (1.0 if score[row] < rule.calm else rule.marginal_pace) + 1e-9
            if state.remaining <= 0:
                state.delay = min(2 * state.delay, rule.longest_delay)
        alarm[row] = state.remaining > 0

"""A batch's time, as the time since its first sample in the model's unit."""

import math
from collections import Counter
from datetime import UTC, datetime

import numpy as np

from phasewatch.arrays import Floats
from phasewatch.data.batches import SECONDS
from phasewatch.errors import InputError

Time = float | datetime | str

NEAR = 3.0  # times the model's period, either way, for an interval to speak for a unit
AGREEING = 3  # intervals that settle the unit
MOST_INTERVALS = 10
_ALIKE = [1.0]


class Clock:
    """Bare numbers against timestamps could be in any unit: the first intervals settle which."""

    def __init__(self, period: float, model_unit: str | None, given_unit: str | None, unlike: bool) -> None:
        self._period = period
        self._origin: float | None = None
        self._since = self._elapsed = 0.0  # at the latest sample, as given and in the model's unit
        self._intervals: tuple[float, ...] = ()
        units: list[str] = list(SECONDS)
        self.rates = _ALIKE
        if (model_unit and given_unit) or unlike:
            self.rates = sorted(
                SECONDS[given] / SECONDS[model]
                for given in ([given_unit] if given_unit else units)
                for model in ([model_unit] if model_unit else units)
            )

    def elapsed(self, time: Floats) -> Floats:
        if self._origin is None:
            self._origin = float(time[0])
        since = time - self._origin
        if self.rates == _ALIKE and not self._elapsed:
            return since
        first = list[float]()
        while len(self.rates) > 1 and len(first) < len(since):
            first.append(self._unsettled(float(since[len(first)])))
        elapsed = since * self.rates[0]
        if first or self._elapsed > elapsed[0]:
            elapsed = np.maximum(elapsed, self._elapsed)
            elapsed[: len(first)] = first
        return elapsed

    def _unsettled(self, since: float) -> float:
        if since > self._since:
            self._intervals += ((since - self._since) / self._period,)
        self._since = since
        votes = Counter(
            rate for each in self._intervals for rate in self.rates if 1 / NEAR <= each * rate <= NEAR
        )
        # In doubt, time is taken to pass slowly, since it cannot be made to go back.
        slow = [rate for rate in self.rates if max(self._intervals, default=0) * rate <= NEAR] or self.rates[
            :1
        ]
        rate = min(votes, key=lambda rate: (-votes[rate], rate), default=slow[-1])
        if votes[rate] >= AGREEING:
            self.rates = [rate]
        elif len(self._intervals) >= MOST_INTERVALS:
            raise InputError(
                "only one of the model and these samples has timestamps, and no unit of time makes their "
                "intervals alike; give the unit of the numbers with --time-unit, when fitting or here"
            )
        self._elapsed = max(self._elapsed, since * rate)
        return self._elapsed


def as_number(time: Time) -> tuple[float, bool]:
    """A live sample's time on the scale of `Batch.time`, and whether it is a timestamp."""
    try:
        if isinstance(time, str):
            time = datetime.fromisoformat(time) if "-" in time[1:] else float(time)
        if isinstance(time, datetime):
            return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp(), True
        if math.isfinite(time):
            return float(time), False
    except TypeError, ValueError, OverflowError:
        pass
    raise InputError(f"time is {time!r}, but must be a finite number or an ISO 8601 timestamp")

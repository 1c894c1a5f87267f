"""A batch's time, as the time since its first sample in the model's unit."""

import math
from datetime import UTC, datetime

from phasewatch.arrays import Floats
from phasewatch.data.batches import SECONDS
from phasewatch.errors import InputError

Time = float | datetime | str


class Clock:
    def __init__(self, period: float, model_unit: str | None, given_unit: str | None, unlike: bool) -> None:
        self._period = period
        self._origin: float | None = None
        # Bare numbers against timestamps could be in any unit; the first interval settles which.
        units: list[str] = list(SECONDS)
        self._rates = [1.0]
        if (model_unit and given_unit) or unlike:
            self._rates = [
                SECONDS[given] / SECONDS[model]
                for given in ([given_unit] if given_unit else units)
                for model in ([model_unit] if model_unit else units)
            ]

    def elapsed(self, time: Floats) -> Floats:
        if self._origin is None:
            self._origin = float(time[0])
        since = time - self._origin
        if len(self._rates) > 1 and since[-1] > 0:
            first = since[since > 0][0] / self._period
            self._rates = [min(self._rates, key=lambda rate: abs(math.log(first * rate)))]
        return since * self._rates[0]


def as_number(time: Time) -> tuple[float, bool]:
    """A live sample's time on the scale of `Batch.time`, and whether it is a timestamp."""
    try:
        if isinstance(time, str):
            time = datetime.fromisoformat(time) if "-" in time[1:] else float(time)
        if isinstance(time, datetime):
            return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp(), True
        if math.isfinite(time):
            return float(time), False
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"time is {time!r}, but must be a finite number or an ISO 8601 timestamp")

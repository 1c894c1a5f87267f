"""A sample as it comes, and as it is kept."""

from datetime import datetime
from typing import Any, NamedTuple, Self

from phasewatch.model.clock import as_number
from phasewatch.model.run import Values

GivenTime = float | str
Key = tuple[float, int]  # position and seq: a sample's identity, and its order in the batch
Record = dict[str, Any]


def has_zone(timestamp: GivenTime) -> bool:
    """One that has none is kept as if it were in UTC, and shown as it was given."""
    return datetime.fromisoformat(str(timestamp)).tzinfo is not None


class Sample(NamedTuple):
    position: float  # `time` as a number
    seq: int  # tells apart samples of one time
    stamped: bool
    time: GivenTime
    values: Values
    late: bool = False  # it is judged well after its time, from the plant's history
    elapsed: float | None = None  # how long its batch has run; it counts on the first sample only
    conditions: Values | None = None  # as do these

    @classmethod
    def at(cls, time: GivenTime, values: Values, seq: int = 0, late: bool = False, **start: Any) -> Self:
        position, stamped = as_number(time)
        return cls(position, seq, stamped, time, values, late, **start)


class Judged(NamedTuple):
    """A sample with its verdict. It never changes."""

    position: float
    seq: int
    arrived: float
    readings: str
    held: bool  # its batch was on hold, or settling after one
    time: GivenTime
    phase: int
    score: float | None
    alarm: bool
    tag: str | None
    fault: str | None
    confidence: float | None
    status: str

    def verdict(self, batch: str) -> Record:
        return dict(zip(_VERDICT, (batch, *self[_TIME:]), strict=True))


_TIME = Judged._fields.index("time")
_VERDICT = ("batch", *Judged._fields[_TIME:])

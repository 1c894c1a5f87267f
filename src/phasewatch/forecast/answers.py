"""What a forecast says, as values."""

from typing import Literal, NamedTuple

from phasewatch.arrays import Floats

DURATION = "duration"


class Forecast(NamedTuple):
    """Of one target, in its units."""

    forecast: float
    low: float  # of the 90% interval
    high: float
    in_spec: float | None  # the probability of meeting its spec; None if it has none


class OffSpec(NamedTuple):
    """A target that is likely to miss its spec."""

    target: str
    side: Literal["low", "high"]
    limit: float  # the bound that it is likely to pass
    forecast: float
    in_spec: float


class Reason(NamedTuple):
    """One thing that pushes a forecast away from the usual."""

    kind: Literal["tag", "condition", "lab"]  # `lab` is what recent batches' results have shown
    name: str
    effect: float  # on the forecast, in the target's units
    phase: int | None = None  # in which a tag did so, counted from 1
    value: float | str | None = None  # a tag's mean over that phase so far, or the condition
    usual: float | str | None = None  # the same, in the history
    unit: str = ""  # of the value


class Course(NamedTuple):
    """One tag from now to the batch's end, with a band that holds 90% of its readings."""

    elapsed: Floats  # since the batch began, in the model's unit of time
    expected: Floats
    low: Floats
    high: Floats

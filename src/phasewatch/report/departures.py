"""How a batch's readings depart from what the model expected. These are facts, for `wording` to tell."""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from phasewatch.arrays import Floats, Ints
from phasewatch.model.verdicts import RANGE_WIDTH, Trace

LASTING = 8  # readings; a departure that is over sooner is brief
RECENT = 12  # readings up to an alarm, in which a tag may have kept to one side
MOSTLY = 0.75
FROZEN_FOR = 6  # equal readings in a row
FAR_LARGER = 2.0


class Shape(Enum):
    OUTSIDE = auto()  # the expected range
    BRIEF = auto()  # outside it, and soon less than half as far
    ONE_SIDED = auto()  # mostly inside it, but keeping to one side
    STUCK = auto()
    UNUSUAL = auto()  # none of these: it moves differently, or parts from the other tags


class Departure(NamedTuple):
    shape: Shape
    tag: int
    row: int  # the reading that shows it best
    rows: Ints  # all that bear it out
    among: Ints  # and all that were looked at
    gap: float = 0.0  # from the expected value, in the tag's units: at `row`, or if one-sided the median


def at_alarm(trace: Trace, first: int) -> Departure | None:
    """Of the tag that leads when an alarm rises; None if that has no reading then."""
    tag = int(np.abs(trace.detection.contributions[first]).argmax())
    gaps, z = _deviations(trace, tag)
    if np.isnan(z[first]):
        return None
    read = np.flatnonzero(~np.isnan(z))
    at = int(read.searchsorted(first))
    if len(still := _frozen(trace.samples.values[read, tag], at)):
        return Departure(Shape.STUCK, tag, first, read[still], read[still])
    recent, onward = read[max(0, at + 1 - RECENT) : at + 1], read[at : at + 2 * LASTING]
    # An alarm may lag behind the reading that raised it.
    row = first if abs(z[first]) > RANGE_WIDTH else int(recent[np.abs(z[recent]).argmax()])
    size = abs(z[row])
    over = len(onward) > 2 and np.median(np.sign(z[row]) * gaps[onward]) < abs(gaps[row]) / 2
    outside = Departure(
        Shape.BRIEF if over else Shape.OUTSIDE, tag, row, recent[:0], recent[:0], float(gaps[row])
    )
    if row == first and size > RANGE_WIDTH and not over:
        return outside
    # A reading just outside may be the tip of a smaller shift that lasts.
    side = np.sign(z[first])
    for among in (recent, onward) if abs(z[first]) < 2 * RANGE_WIDTH else ():
        leaning = among[side * z[among] > 0]
        if np.median(side * z[among]) >= 1 and len(leaning) >= max(3, MOSTLY * len(among)):
            return Departure(Shape.ONE_SIDED, tag, first, leaning, among, float(np.median(gaps[among])))
    return outside if size > RANGE_WIDTH else Departure(Shape.UNUSUAL, tag, first, recent, recent)


def sequel(trace: Trace, opening: Departure, end: int) -> Departure | None:
    """Where the opening tag spent most of the alarm, if the opening would give a false idea of that."""
    gaps, z = _deviations(trace, opening.tag)
    later = opening.row + np.flatnonzero(~np.isnan(z[opening.row : end]))
    for side in (1, -1) if opening.gap else ():
        if len(rows := later[side * z[later] > RANGE_WIDTH]) >= max(LASTING, len(later) / 2):
            found = _lasting(opening.tag, rows, later, gaps)
            alike = opening.shape != Shape.BRIEF and 0 < found.gap / opening.gap < FAR_LARGER
            return None if alike else found
    return None


def largest(trace: Trace, told: list[Departure]) -> Departure | None:
    """The tag and side that lie furthest outside the expected range over the whole batch.

    None unless that lasts, and is far more than for any of the departures that have been `told`.
    """
    found = trace.detection
    far = np.abs(trace.samples.values - found.expected) > RANGE_WIDTH * found.spread
    excess = np.zeros((2, far.shape[1]))
    for column in np.flatnonzero(np.count_nonzero(far, axis=0) >= LASTING).tolist():
        z = _deviations(trace, column)[1]
        for side, own in enumerate((z[z > RANGE_WIDTH], -z[z < -RANGE_WIDTH])):
            if len(own) >= LASTING and found.contributions[:, column].any():  # a muted tag has no part
                excess[side, column] = len(own) * (np.median(own) - RANGE_WIDTH)  # no spike outweighs this
    known = max((excess[int(each.gap < 0), each.tag] for each in told if each.gap), default=0.0)
    below, tag = map(int, np.unravel_index(excess.argmax(), excess.shape))
    if excess[below, tag] <= max(FAR_LARGER * known, LASTING):
        return None
    gaps, z = _deviations(trace, tag)
    rows = np.flatnonzero((-z if below else z) > RANGE_WIDTH)
    return _lasting(tag, rows, np.flatnonzero(~np.isnan(z)), gaps)


def _deviations(trace: Trace, tag: int) -> tuple[Floats, Floats]:
    """In the tag's units and in spreads. NaN where a reading is missing, set aside or not judged."""
    found = trace.detection
    ignored = found.wild[:, tag] | np.isnan(found.score)
    gaps = np.where(ignored, np.nan, trace.samples.values[:, tag] - found.expected[:, tag])
    return gaps, gaps / found.spread[:, tag]


def _lasting(tag: int, rows: Ints, among: Ints, gaps: Floats) -> Departure:
    """Shown by its median reading."""
    row = int(rows[np.argsort(np.abs(gaps[rows]))[len(rows) // 2]])
    return Departure(Shape.OUTSIDE, tag, row, rows, among, float(gaps[row]))


def _frozen(values: Floats, at: int) -> Ints:
    """The equal readings around `at`, if they last and the tag used to change at nearly every one."""
    changes = np.flatnonzero(np.diff(values)) + 1
    before, after = changes[changes <= at], changes[changes > at]
    lively = len(before) >= FROZEN_FOR and before[-1] - before[-FROZEN_FOR] <= FROZEN_FOR
    still = np.arange(before[-1], after[0] if len(after) else len(values)) if lively else changes[:0]
    return still if len(still) >= FROZEN_FOR and still[0] < at else still[:0]

"""From readings to residuals: against good batches, the other tags, and the tag's own past."""

from typing import NamedTuple

import numpy as np

from phasewatch.arrays import Flags, Floats, Ints
from phasewatch.compiled import kernel, packed, plain, record, subroutine
from phasewatch.detect.trajectory.instruments import Instruments
from phasewatch.detect.trajectory.parameters import Parameters
from phasewatch.detect.trajectory.regression import Regressions
from phasewatch.phases.profile import Placed

LARGEST = 1e6  # spreads; keeps sums finite when a tag that never varied moves

NOT_WIDENED = np.ones((0, 0, 0))
TAG_STATE = record(
    [
        ("read_at", "f8"),  # the time of the latest reading that was taken in
        ("due", "f8"),  # the time at which the history would have had the next
        ("value", "f8"),
        ("latest", "f8"),  # reading, whether it was taken in or not
        ("slope", "f8"),
        ("spread", "f8"),
        ("deviation", "f8"),
        ("recent", "f8"),  # an average of the latest deviations
        ("relation", "f8"),  # the mean relation residual so far
        ("leeway", "f8"),  # by which that may be wrong
        ("averaged", "i8"),  # readings in that mean
        ("smallest_step", "f8"),  # so far, between readings that were taken in
        ("smallest_raw_step", "f8"),  # between any two; no deadband can be wider than both
        ("changed_at", "f8"),  # the position of its latest change, or of the latest gap
        ("unsure", "f8"),  # spreads by which that may be wrong
        ("drawn", "f8"),  # the recent share of its readings that lay on a straight line
        ("wild", "i8"),  # readings in a row that were set aside
    ]
)


class Residuals(NamedTuple):
    """Each is NaN where a reading gives nothing new."""

    deviation: Floats  # (samples, tags) in spreads
    regressed: Floats  # (samples, 4, tags) the relation, shift and innovation, in spreads; and 1 for a repeat
    deadband: Floats  # (samples, tags) in spreads; -1 where a switch is overdue
    excess: Floats  # (samples, tags) beyond the envelope, as a share of the tag's range
    wild: Flags  # (samples, tags) set aside


class ResidualState(NamedTuple):
    tags: np.ndarray  # of TAG_STATE
    time: Floats  # (1,) of the latest sample
    scratch: Floats  # (6, tags)

    @classmethod
    def new(cls, tags: int) -> ResidualState:
        state = np.zeros(tags, TAG_STATE)
        state["read_at"] = state["due"] = -np.inf
        state["smallest_step"] = state["smallest_raw_step"] = np.inf
        state["value"] = state["latest"] = state["slope"] = np.nan
        return cls(state, np.zeros(1), np.empty((6, tags)))


def residuals(
    known: tuple, state: ResidualState, placed: Placed, expected: Floats, spread: Floats
) -> Residuals:
    """`known` is what `what_is_known` gives."""
    rows, tags = shape = expected.shape
    found = (
        np.empty(shape),
        np.empty((rows, 4, tags)),
        np.empty(shape),
        np.empty(shape),
        np.zeros(shape, np.bool_),
    )
    _residuals(*known, *state, *placed, expected, spread, *found)
    return Residuals(*found)


def what_is_known(
    p: Parameters, instruments: Instruments, regressions: Regressions, widening: Floats = NOT_WIDENED
) -> tuple:
    """`widening` (campaigns, cells, tags) is how much wider the spreads are than those regressed on."""
    return (packed(p), *plain(instruments, regressions), widening)


@kernel
def _residuals(
    parameters: np.ndarray,
    instruments: tuple,
    regressions: tuple,
    widening: Floats,
    state: np.ndarray,
    time: Floats,
    scratch: Floats,
    elapsed: Floats,
    values: Floats,
    position: Floats,
    campaign: Ints,
    expected: Floats,
    spread: Floats,
    deviation: Floats,
    regressed: Floats,
    deadband: Floats,
    excess: Floats,
    wild: Flags,
) -> None:
    p = parameters[0]
    span, interval, resolution, on_line, by_chance, widest, smoothed, patience, tolerance, slack, switched = (
        instruments
    )
    partners, weights, memory, autoregression = regressions
    rows, tags = values.shape
    explains, doubts, relation, allowed = scratch[0], scratch[1], scratch[2], scratch[3]
    wider, unsure, lively = scratch[4], scratch[5], 0
    for tag in range(tags):
        lively += widest[tag] > 0
    for row in range(rows):
        now, cell = elapsed[row], np.uint64(position[row] + 0.5)
        stretch = np.uint64(np.int64(cell) * len(memory) // len(slack))
        pace, time[0] = now - time[0], now
        holding = 0
        for tag in range(tags):
            holding += (values[row, tag] == state[tag].value) & (widest[tag] > 0)

        doubtful = False
        for tag in range(tags):
            own, value, width = state[tag], values[row, tag], spread[row, tag]
            since = (now - own.read_at) / interval[tag]
            deviation[row, tag] = deadband[row, tag] = excess[row, tag] = np.nan
            regressed[row, 2, tag] = regressed[row, 3, tag] = np.nan
            # A partner with no new reading explains as it last did, with some doubt.
            explains[tag] = own.deviation
            doubts[tag] = max(0.0, abs(own.deviation) - p.trusted) + (1.0 if since < 3 else p.trusted)
            if abs(value - own.latest) > 0:
                own.smallest_raw_step = min(own.smallest_raw_step, abs(value - own.latest))
            own.latest = own.latest if np.isnan(value) else value
            # Readings are taken in at the history's own rate, for which the thresholds hold.
            if np.isnan(value) or now < own.due - min(pace, interval[tag]) / 2:
                doubtful |= not smoothed[tag] or widest[tag] > 0 or abs(own.deviation) > p.trusted
                continue

            gap, change = value - expected[row, tag], value - own.value
            level = min(max(gap / width, -LARGEST), LARGEST)
            jumped = abs(level - own.deviation) > p.jump
            if jumped and abs(gap) - tolerance[cell, tag] > p.jump * width and own.wild < patience[tag]:
                own.wild += 1
                wild[row, tag] = doubtful = True
                continue

            # A source with a deadband holds its last reading, or draws a line from it, and either may be
            # wrong by as much as the deadband. That is no wider than the smallest step that it has made.
            repeated, slope, band = change == 0, change / since, 0.0
            if abs(change) > 0:
                own.smallest_step = min(own.smallest_step, abs(change))
            straight = abs(slope - own.slope) < on_line[tag] and not repeated
            own.drawn += p.drawn_weight * (straight - own.drawn)
            drawing = own.drawn > p.beyond_chance * by_chance[tag]
            if straight and (drawing or own.averaged <= p.brief):
                band = widest[tag]
            elif repeated and own.smallest_step > 1.5 * resolution[tag]:
                band = min(max(own.smallest_step, own.smallest_raw_step), widest[tag])
                if own.smallest_step == np.inf and 3 * (holding - 1) < max(lively, 1):  # it alone is still
                    band = min(band, p.small_deadband * span[tag])
            elif (
                since < np.inf
                and ((drawing and own.drawn > p.drawn_weight) or np.isnan(own.slope))
                and not smoothed[tag]
            ):
                # A new line may have begun here, and then only the reading before was a true one.
                band = min(abs(level - own.deviation) * width, widest[tag])
            band /= width
            unsure[tag] = max(band, tolerance[cell, tag] / width)

            if since <= p.overdue and not smoothed[tag]:
                guess = (
                    autoregression[stretch, 0, tag] * own.deviation
                    + autoregression[stretch, 1, tag] * own.recent
                )
                # Where the spread changes, a deviation may carry over in spreads or in the tag's own units.
                other, leeway = guess * own.spread / width, unsure[tag] + own.unsure
                regressed[row, 2, tag] = level - min(
                    max(level, min(guess, other) - leeway), max(guess, other) + leeway
                )
            if since > p.overdue or not repeated:
                own.changed_at = position[row]
            deviation[row, tag], regressed[row, 3, tag] = level, repeated
            deadband[row, tag] = -1.0 if own.changed_at < switched[cell, tag] else band
            outside = abs(gap) - (p.trusted + unsure[tag]) * width - slack[cell, tag]
            excess[row, tag] = np.copysign(max(0.0, outside), gap) / span[tag]
            explains[tag], doubts[tag] = level, max(0.0, abs(level) - p.trusted) + unsure[tag]
            doubtful |= doubts[tag] > 0

            restart = jumped or since > p.overdue
            own.recent = level if restart else own.recent + p.recent_weight * (level - own.recent)
            own.due = (
                max(own.due + interval[tag], now + interval[tag] / 2) if since < 2 else now + interval[tag]
            )
            own.read_at, own.value, own.slope, own.spread = now, value, slope, width
            own.deviation, own.unsure, own.wild = level, unsure[tag], 0

        for tag in range(tags):
            relation[tag], allowed[tag], wider[tag] = deviation[row, tag], 0.0, 1.0
        for tag in range(tags if len(widening) else 0):
            # The relations hold in the fitted spreads, but what has been added to those may be unrelated.
            wider[tag] = widening[np.uint64(campaign[row]), cell, tag]
            added = abs(explains[tag]) * (wider[tag] - 1)
            relation[tag], allowed[tag] = relation[tag] * wider[tag], added * min(1.0, 0.5 / wider[tag] ** 2)
            explains[tag], doubts[tag] = explains[tag] * wider[tag], doubts[tag] * wider[tag] + added
            doubtful |= added > 0
        for slot in range(len(partners)):
            for tag in range(tags):
                relation[tag] -= weights[stretch, slot, tag] * explains[np.uint64(partners[slot, tag])]
            for tag in range(tags if doubtful else 0):
                allowed[tag] += abs(weights[stretch, slot, tag]) * doubts[np.uint64(partners[slot, tag])]
        for tag in range(tags):
            own, left = state[tag], relation[tag] / wider[tag]
            regressed[row, 0, tag] = regressed[row, 1, tag] = np.nan
            if np.isnan(left):
                continue
            leeway = allowed[tag] / wider[tag] + unsure[tag]
            deviation[row, tag] = _beyond(deviation[row, tag], unsure[tag])
            regressed[row, 0, tag] = _beyond(left, leeway)
            if own.averaged:
                regressed[row, 1, tag] = _beyond(
                    left - memory[stretch, tag] * own.relation, leeway + own.leeway
                )
            if abs(own.deviation) < p.jump and allowed[tag] < p.jump:
                own.averaged += 1
                own.relation += (min(max(left, -p.jump), p.jump) - own.relation) / own.averaged
                own.leeway += (leeway - own.leeway) / own.averaged


@subroutine
def _beyond(value: float, leeway: float) -> float:
    return value - min(max(value, -leeway), leeway)

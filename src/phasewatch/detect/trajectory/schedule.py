"""How long good batches take to get from one place to another. Too long and too short are both faults."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np

from phasewatch.arrays import Flags, Floats, Ints
from phasewatch.compiled import kernel, subroutine
from phasewatch.data.samples import UNFAMILIAR
from phasewatch.detect.protocol import Timing
from phasewatch.phases.profile import Placed
from phasewatch.phases.tracking import Tracker

GRACE = 0.05  # of the time taken, at least
LEAST_GRACE = 1.5  # cells
SPREADS = 3.5  # robust standard deviations of the time taken
TAIL_QUANTILE, TAIL_WIDTH = 0.9, 2.5  # or so many times the delay that a tenth of the batches pass
LONGEST_INTERVAL = 2.5  # cells between two samples, for the time of an arrival to be known

_ON_TIME, _PAST_HISTORY, _UNFAMILIAR_STEP, _OVERLONG, _STALLED, _EARLY = map(int, Timing)


class ScheduleState(NamedTuple):
    arrival: Floats  # (cells + 1,) when it reached each cell, and its latest time; NaN if not known
    reached: Ints  # (1,) the cell that it is in
    haste: Floats  # (1,) the evidence of its latest early arrival, fading
    anchor: Floats  # (2, tags) each tag's value and expected value when the batch was last normal

    @classmethod
    def new(cls, cells: int, tags: int) -> ScheduleState:
        arrival = np.full(cells + 1, np.nan)
        arrival[0] = arrival[-1] = 0
        return cls(arrival, np.zeros(1, np.int64), np.zeros(1), np.full((2, tags), np.nan))


class Schedule(NamedTuple):
    """Two laps end at each cell, and at the batch's end: one from the start, and one from a landmark."""

    since: Annotated[Ints, "2 arrivals"]  # the cell at which each lap begins
    usual: Annotated[Floats, "campaigns 2 arrivals"]  # the time that it takes
    grace: Annotated[Floats, "campaigns 2 2 arrivals"]  # the time less, and the time more, that score 1
    finish: Annotated[Floats, "campaigns"]  # the position at which batches usually end
    longest: Annotated[Floats, "campaigns"]  # duration of a good batch

    @classmethod
    def fit(cls, batches: Sequence[Placed], tracker: Tracker) -> Schedule:
        """A campaign with few batches here borrows its spread from all the others."""
        arrival = np.array([arrivals(each, tracker) for each in batches])
        campaign = np.array([each.campaign[-1] for each in batches])
        members = [
            own if (own := campaign == each).any() else campaign >= 0 for each in range(len(tracker.named))
        ]
        since = np.stack([np.zeros(tracker.cells + 1, np.int64), _landmarks(arrival, tracker)])
        taken = arrival[:, None] - arrival[:, since]
        usual = np.array([_quantile(taken[own], 0.5) for own in members])
        delay = taken - usual[campaign]
        grace = np.array([_grace(delay[own] if own.sum() >= 10 else delay) for own in members])
        grace = np.fmax(grace, np.fmax(GRACE * usual, LEAST_GRACE * tracker.cell_time)[:, None])
        ends = np.array([each.position[-1] for each in batches])
        finish = np.array([max(1.0, np.median(ends[own])) for own in members])
        return cls(since, usual, grace, finish, np.array([arrival[own, -1].max() for own in members]))

    def laps(self, state: ScheduleState) -> Floats:
        """(2, arrivals) The time that a batch took over each lap; NaN if it is not known."""
        return state.arrival - state.arrival[self.since]


def arrivals(placed: Placed, tracker: Tracker) -> Floats:
    arrival, _, _, _ = state = ScheduleState.new(tracker.cells, 0)
    _note_arrivals(placed.elapsed, placed.position, tracker.cell_time, arrival, state.reached)
    return arrival


def _landmarks(arrival: Floats, tracker: Tracker) -> Ints:
    """The start of the recipe step or, without steps, the earlier cell from which the time varies least."""
    cells = np.arange(arrival.shape[1])
    if len(tracker.steps):
        firsts = tracker.bounds[:, 0]
        return firsts[np.maximum(firsts.searchsorted(cells) - 1, 0)]
    if tracker.mode != "warping":
        return np.zeros_like(cells)
    usual = np.nan_to_num(_quantile(arrival, 0.5))
    late = np.nan_to_num(arrival - usual)
    products = late.T @ late / len(late)
    variance = np.diagonal(products) + np.diagonal(products)[:, None] - 2 * products + tracker.cell_time**2
    lap = usual[:, None] - usual
    earlier = (lap > 0) & (cells < cells[:, None])
    return np.divide(variance, lap, out=np.full(lap.shape, np.inf), where=earlier).argmin(axis=1)


def _grace(delay: Floats) -> Floats:
    spread = SPREADS * 1.48 * _quantile(np.abs(delay), 0.5)
    return np.array(
        [np.fmax(spread, TAIL_WIDTH * _quantile(side * delay, TAIL_QUANTILE)) for side in (-1, 1)]
    )


def _quantile(table: Floats, share: float) -> Floats:
    """Over the first axis, of the values that are known. NaN where fewer than two are."""
    ordered, count = np.sort(table, axis=0), np.count_nonzero(~np.isnan(table), axis=0)
    picked = np.take_along_axis(
        ordered, np.round(share * np.maximum(count - 1, 0)).astype(np.int64)[None], 0
    )[0]
    return np.where(count >= min(2, len(table)), picked, np.nan)


@subroutine
def _arrive(now: float, cell: int, cell_time: float, arrival: Floats, reached: Ints) -> None:
    seen = now - arrival[-1] <= LONGEST_INTERVAL * cell_time
    for passed in range(reached[0] + 1, cell + 1):
        arrival[passed] = now if seen else np.nan
    reached[0], arrival[-1] = cell, now


@kernel
def _note_arrivals(
    elapsed: Floats, position: Floats, cell_time: float, arrival: Floats, reached: Ints
) -> None:
    for row in range(len(elapsed)):
        _arrive(elapsed[row], int(position[row] + 0.5), cell_time, arrival, reached)


@kernel
def judge(
    schedule: tuple,
    first_cells: Ints,
    cell_time: float,
    limit: float,
    moved: float,
    fading: float,
    place: np.ndarray,
    state: tuple,
    placed: tuple,
    step: Ints,
    expected: Floats,
    spread: Floats,
    statistics: Floats,
    score: Floats,
    phase: Ints,
    progress: Floats,
    timing: Ints,
    joined: Flags,
) -> None:
    """Fill in the last of the statistics, and from all of them the score. Say the phase and the timing."""
    since, usual, grace, finish, longest = schedule
    arrival, reached, haste, anchor = state
    elapsed, values, position, campaign = placed
    doubt = place[0].doubt
    for row in range(len(score)):
        now, group, cell, before = elapsed[row], campaign[row], int(position[row] + 0.5), reached[0]
        if haste[0] > 0:
            haste[0] *= fading ** ((now - arrival[-1]) / cell_time) * (haste[0] > 0.01)
        _arrive(now, cell, cell_time, arrival, reached)
        late = 0.0
        for lap in range(2):
            # Where the start was not seen, a place that was found from the readings may be found anew.
            for passed in range(before + 1, cell + 1 if doubt == 0 else 0):
                taken = arrival[passed] - arrival[since[lap, passed]]
                early = (usual[group, lap, passed] - taken) / grace[group, 0, lap, passed]
                haste[0] = early if early > haste[0] else haste[0]
            taken = now - arrival[since[lap, cell + 1]]
            behind = (taken - usual[group, lap, cell + 1]) / (grace[group, 1, lap, cell + 1] + doubt)
            late = behind if behind > late else late
        if doubt > 0 and before == 0 and now < cell_time:
            arrival[0] = now - usual[group, 0, cell]
        off = max(late, haste[0])
        off = statistics[row, -1] = (np.sqrt(off) if off > 1 else off) / limit
        strongest = 0.0
        for chart in range(statistics.shape[1] - 1):
            strongest = max(strongest, statistics[row, chart])

        # A batch followed by the clock cannot fall behind. It has stalled if the tags that should have
        # moved since it was last normal have not, and no other has.
        due = still = strayed = readings = 0
        for tag in range(values.shape[1]):
            readings += not np.isnan(values[row, tag])
            if strongest < 0.9 and not np.isnan(values[row, tag]):
                anchor[0, tag], anchor[1, tag] = values[row, tag], expected[row, tag]
        for tag in range(values.shape[1] if strongest >= 0.9 else 0):
            gone = abs(values[row, tag] - anchor[0, tag]) / spread[row, tag]
            asked = abs(expected[row, tag] - anchor[1, tag]) / spread[row, tag]
            due += asked > moved and gone >= 0
            still += asked > moved and gone < 0.3 * asked
            strayed += gone > moved + asked

        score[row] = max(strongest, off) if readings else np.nan
        joined[row] = doubt > 0 and readings > 0
        phase[row] = 0
        for later in range(1, len(first_cells)):
            phase[row] += cell >= first_cells[later]
        progress[row] = min(position[row] / finish[group], 1.0)
        if step[row] == UNFAMILIAR:
            timing[row] = _UNFAMILIAR_STEP
        elif off > 0.8 and late >= haste[0]:
            timing[row] = _OVERLONG if progress[row] > 0.95 else _STALLED
        elif still >= max(2, 0.8 * due) and not strayed:
            timing[row] = _STALLED
        elif off > 0.8:
            timing[row] = _EARLY
        else:
            timing[row] = _PAST_HISTORY if now > longest[group] + cell_time / 2 else _ON_TIME

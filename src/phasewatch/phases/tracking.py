"""Following a running batch along the usual course, from its past samples alone."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np

from phasewatch.arrays import Floats, Ints
from phasewatch.compiled import kernel, packed, record, subroutine
from phasewatch.data.samples import Samples
from phasewatch.phases.profile import Placed, Profile

Mode = Literal["clock", "step", "warping"]
_NO_TAG = -1


class Parameters(NamedTuple):
    pace_spread: float = 0.45  # cells gained or lost per cell of time
    pace_error: float = 0.1  # share of a long gap by which the pace may have been off
    leap: float = 1e-4  # chance of skipping to any one cell further on
    window: int = 30  # cells considered on either side of the best guess
    tempering: float = 0.5  # of each sample's log-likelihood, as it repeats the last one's evidence
    forgotten: float = 1e-20  # chance at which a cell is given up; low enough to outlast a brief fault
    restart: float = 1e-8  # chance that a start found from the readings belongs at any one other cell
    misplaced: float = 4.5  # spreads at which a first reading does not fit a place
    support: float = 0.5  # log-odds from the other tags, for one misplaced tag to mean a later place
    join_doubt: float = 0.25  # share of the batch by which a start found from the readings may be wrong


PLACE = record(
    [
        ("time", "f8"),  # of the latest sample, in cells
        ("position", "f8"),
        ("pending", "f8"),  # time since the position was last estimated
        ("origin", "f8"),  # the time at which a batch that runs by the clock was at position 0
        ("doubt", "f8"),  # how far its elapsed time may be wrong, if its start was not seen
        ("leg", "i8"),
        ("low", "i8"),  # the cells that it may be in
        ("high", "i8"),
        ("begun", "?"),  # it has had a reading
        ("searching", "?"),  # it runs by the clock, but its origin was not seen
    ]
)


class TrackState(NamedTuple):
    place: np.ndarray  # one record of PLACE
    belief: Floats  # (2, cells): the chance of each cell, and scratch space
    misfit: Floats  # (campaigns,) summed over the samples so far


@dataclass(frozen=True, eq=False)
class Tracker:
    """The course is cut into cells of equal time, and into one leg per recipe step."""

    mode: Mode
    cell_time: float
    steps: Annotated[Ints, "legs"]  # each leg's step code; none if steps are not used
    bounds: Annotated[Ints, "legs 2"]  # each leg's first cell and last
    opening: int  # the latest leg in which good batches begin
    profile: Profile
    named: Annotated[Ints, "campaigns"]  # the code that data gives each campaign, where it gives one
    prior: Annotated[Floats, "campaigns"]  # minus the log-odds of each
    ceiling: Annotated[Floats, "tags"]  # one over the density of a wild reading, which fits no place
    parameters: Parameters = Parameters()  # noqa: RUF009

    def __post_init__(self) -> None:
        inside = (
            not len(self.bounds)
            or (np.diff(self.bounds.ravel(), prepend=0, append=self.cells - 1) >= 0).all()
        )
        sane = self.cell_time > 0 and self.parameters.window > 0 and 0 <= self.parameters.forgotten < 1
        if not (inside and sane and self.profile.mean.size):
            raise ValueError("the course does not fit its profile")

    @property
    def cells(self) -> int:
        return self.profile.mean.shape[1]

    def start(self) -> TrackState:
        place, belief = np.zeros(1, PLACE), np.zeros((2, self.cells))
        place["leg"], belief[0, 0] = -1, 1
        return TrackState(place, belief, self.prior.copy())

    def step(self, state: TrackState, samples: Samples) -> Placed:
        elapsed, values, step, given = samples[:4]
        position, campaign = np.empty(len(elapsed)), np.empty(len(elapsed), np.int64)
        _track(*self._course, *state, elapsed, values, step, given, position, campaign)
        return Placed(elapsed, values, position, campaign)

    def follow(self, samples: Samples) -> Placed:
        return self.step(self.start(), samples)

    @cached_property
    def _course(self) -> tuple:
        legs = (self.steps, self.bounds, self.opening)
        return (
            packed(self.parameters),
            self.mode == "warping",
            self.cell_time,
            *legs,
            self.named,
            self.ceiling,
            *self.profile,
        )


@kernel
def _track(
    parameters: np.ndarray,
    warping: bool,
    cell_time: float,
    steps: Ints,
    bounds: Ints,
    opening: int,
    named: Ints,
    ceiling: Floats,
    mean: Floats,
    spread: Floats,
    places: np.ndarray,
    belief: Floats,
    misfit: Floats,
    elapsed: Floats,
    values: Floats,
    step: Ints,
    given: int,
    position: Floats,
    campaign: Ints,
) -> None:
    p, place = parameters[0], places[0]
    for row in range(len(elapsed)):
        time = elapsed[row] / cell_time
        interval, unseen = time - place.time, -1
        place.time, place.pending = time, place.pending + interval
        leg = _leg_of(steps, step[row], place.leg)
        first, last = (bounds[leg, 0], bounds[leg, 1]) if leg >= 0 else (0, mean.shape[1] - 1)
        if leg != place.leg:
            # After a gap, the step may have begun at any time within it.
            unseen = int(min(interval, last - first)) if interval > 2.5 else 0
            place.leg, place.origin, place.position = leg, time - first, first
        if not place.begun and _has_reading(values[row]):
            place.begun, found = True, first
            if time < 1:
                found = _locate(p, values, row, mean, spread, first, last, ceiling)
            if time < 1 and (found > first or leg > opening):
                place.doubt = p.join_doubt * mean.shape[1] * cell_time
                place.position, place.origin, unseen = found, time - found, last - first
        if unseen >= 0:
            place.low, place.high, place.pending, place.searching = first, first + unseen, 0, unseen > 0
            for cell in range(first, first + unseen + 1):
                belief[0, cell] = 1
        estimated = warping or place.searching
        here = min(last, place.position + max(place.pending, 0) if estimated else time - place.origin)

        group = 0
        for each in range(len(named) if len(named) > 1 else 0):
            misfit[each] += _misfit(values, row, mean, spread, each, int(here + 0.5), ceiling, _NO_TAG)
            fits, leader_fits = named[each] == given >= 0, named[group] == given >= 0
            if fits > leader_fits or (fits == leader_fits and misfit[each] < misfit[group]):
                group = each

        if unseen > 0 or (estimated and place.pending + min(interval, 1.0) / 2 >= 1):
            _predict(p, place, belief, warping, last, max(unseen, 0))
            for cell in range(place.low, place.high + 1):
                fit = _misfit(values, row, mean, spread, group, cell, ceiling, _NO_TAG)
                belief[1, cell] = np.log(belief[1, cell]) - p.tempering * fit
            _update(p, place, belief, warping)
            here = min(last, place.position + max(place.pending, 0))
        position[row], campaign[row] = here, group


@subroutine
def _has_reading(values: Floats) -> bool:
    readings = 0
    for value in values:
        readings += not np.isnan(value)
    return readings > 0


@subroutine
def _leg_of(steps: Ints, step: int, leg: int) -> int:
    """The next leg with this step, since a recipe may repeat one; failing that, the latest before."""
    for ahead in range(max(leg, 0), len(steps)):
        if steps[ahead] == step:
            return ahead
    for behind in range(leg - 1, -1, -1):
        if steps[behind] == step:
            return behind
    return leg


@subroutine
def _misfit(
    values: Floats,
    row: int,
    mean: Floats,
    spread: Floats,
    group: int,
    cell: int,
    ceiling: Floats,
    without: int,
) -> float:
    """Minus the log-likelihood under Student's t with 4 degrees of freedom, so that no one tag decides.

    Multiplying first saves a logarithm per tag.
    """
    total, product = 0.0, 1.0
    for tag in range(values.shape[1]):
        width = spread[np.uint64(group), np.uint64(cell), tag]
        gap = (values[row, tag] - mean[np.uint64(group), np.uint64(cell), tag]) / width
        if not np.isnan(gap) and tag != without:
            widening = 1 + gap * gap / 4
            product *= min(width * widening * widening * np.sqrt(widening), ceiling[tag])
            if not 1e-150 < product < 1e150:
                total, product = total + np.log(product), 1.0
    return total + np.log(product)


@subroutine
def _locate(
    p: Any,
    values: Floats,
    row: int,
    mean: Floats,
    spread: Floats,
    first: int,
    last: int,
    ceiling: Floats,
) -> int:
    """A later cell where every tag fits, if the first does not. One stray tag alone is a wrong start."""
    found, least = first, np.inf
    fewest, home, suspect = values.shape[1] + 1, 0, _NO_TAG
    for cell in range(first, last + 1):
        for group in range(len(mean)):
            strays = stray = 0
            for tag in range(values.shape[1]):
                if abs(values[row, tag] - mean[group, cell, tag]) > p.misplaced * spread[group, cell, tag]:
                    strays, stray = strays + 1, tag
            if cell == first and strays < fewest:
                fewest, home, suspect = strays, group, stray
            if fewest == 0:
                return first
            if strays:
                continue
            support = _misfit(values, row, mean, spread, home, first, ceiling, suspect)
            support -= _misfit(values, row, mean, spread, group, cell, ceiling, suspect)
            fit = _misfit(values, row, mean, spread, group, cell, ceiling, _NO_TAG)
            if fit < least and (fewest > 1 or support > p.support):
                found, least = cell, fit
    return found


@subroutine
def _predict(p: Any, place: Any, belief: Floats, warping: bool, last: int, unseen: int) -> None:
    """The first half of a step of a hidden Markov model whose states are the cells: let time pass."""
    low, high = place.low, place.high
    if not warping:  # whole cells pass at an even pace, and the rest of the time is carried over
        move = int(min(place.pending + 0.5, last + 1))
        place.pending, place.high = min(place.pending - move, 0.5), min(high + move, last)
        for cell in range(low, place.high + 1):
            belief[1, cell] = p.restart
        for cell in range(low, high + 1):
            belief[1, min(cell + move, last)] = max(belief[1, min(cell + move, last)], belief[0, cell])
        return
    advance = min(place.pending, last + 1)
    variance = p.pace_spread**2 * max(advance, 1.0) + (p.pace_error * max(advance - 1, 0.0)) ** 2
    slowest, fastest = int(max(0.0, advance - 4 * np.sqrt(variance))), int(advance + 4 * np.sqrt(variance))
    guess = int(place.position)
    low, top = max(low, guess - int(p.window)), min(last, guess + fastest + int(p.window) + unseen)
    passed = 0.0
    for cell in range(low, top + 1):
        belief[1, cell] = p.leap * passed + 1e-200
        passed += belief[0, cell] if cell <= high else 0.0
    for move in range(slowest, fastest + 1):
        weight = np.exp(-0.5 * (move - advance) ** 2 / variance)
        for cell in range(low, min(high, top) + 1):
            belief[1, min(cell + move, top)] += weight * belief[0, cell]
    place.pending, place.low, place.high = 0, low, top


@subroutine
def _update(p: Any, place: Any, belief: Floats, warping: bool) -> None:
    """The second half: from the cells' log-odds to their chances, and to the position near the likeliest."""
    best = place.low
    for cell in range(place.low, place.high + 1):
        if belief[1, cell] > belief[1, best]:
            best = cell
    total = moment = 0.0
    for cell in range(place.low, place.high + 1):
        belief[0, cell] = np.exp(belief[1, cell] - belief[1, best])
        if abs(cell - best) <= 3 * warping:
            total += belief[0, cell]
            moment += belief[0, cell] * cell
    while warping and belief[0, place.low] < p.forgotten:
        place.low += 1
    place.position = min(moment / total, place.high)

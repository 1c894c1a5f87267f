"""Following a running batch along the usual course, from its past samples alone."""

from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import numpy as np

from phasewatch.arrays import Floats, Ints
from phasewatch.compiled import kernel
from phasewatch.data.samples import Samples
from phasewatch.phases.profile import Placed, Profile

Mode = Literal["clock", "step", "warping"]

PACE_SPREAD = 0.45  # cells gained or lost per cell of time
LEAP = 1e-4  # chance of skipping to any one cell further on
WINDOW = 30  # cells considered on either side of the best guess
TAILS = 4.0  # degrees of freedom: one wild tag must not drag the position with it
TRUST = 0.5  # successive samples repeat each other's evidence

_TIME, _POSITION, _PENDING, _ENTERED, _LEG, _LOW, _HIGH = range(7)


class TrackState(NamedTuple):
    place: Floats
    belief: Floats  # (2, cells): the chance of each cell, and scratch space
    misfit: Floats  # (campaigns,) summed over the samples so far


@dataclass(frozen=True, eq=False)
class Tracker:
    """The course is cut into cells of equal time, and into one leg per recipe step."""

    mode: Mode
    cell_time: float
    steps: Annotated[Ints, "legs"]  # each leg's step code; none if steps are not used
    bounds: Annotated[Ints, "legs 2"]  # each leg's first cell and last
    template: Profile
    named: Annotated[Ints, "campaigns"]  # the code that data gives each campaign, where it gives one

    def __post_init__(self) -> None:
        inside = (np.diff(self.bounds, prepend=0, append=self.cells - 1) >= 0).all()
        if not inside or len(self.named) != len(self.template.mean) or not self.cell_time > 0:
            raise ValueError("the course does not fit its template")

    @property
    def cells(self) -> int:
        return self.template.mean.shape[1]

    def start(self) -> TrackState:
        place, belief = np.zeros(7), np.zeros((2, self.cells))
        place[_LEG], belief[0, 0] = -1, 1
        return TrackState(place, belief, np.zeros(len(self.named)))

    def step(self, state: TrackState, samples: Samples) -> Placed:
        rows = len(samples.elapsed)
        position, campaign = np.empty(rows), np.empty(rows, np.int64)
        course = (self.mode == "warping", self.cell_time, self.steps, self.bounds, self.named)
        place, belief, misfit = state
        elapsed, values, step, given = samples
        known = (self.template.mean, self.template.spread, place, belief, misfit)
        _track(*course, *known, elapsed, values, step, given, position, campaign)
        return Placed(samples.elapsed, samples.values, position, campaign)

    def follow(self, samples: Samples) -> Placed:
        return self.step(self.start(), samples)


@kernel
def _track(
    warping: bool,
    cell_time: float,
    steps: Ints,
    bounds: Ints,
    named: Ints,
    mean: Floats,
    spread: Floats,
    place: Floats,
    belief: Floats,
    misfit: Floats,
    elapsed: Floats,
    values: Floats,
    step: Ints,
    given: int,
    position: Floats,
    campaign: Ints,
) -> None:
    for row in range(len(elapsed)):
        time = elapsed[row] / cell_time
        place[_PENDING] += time - place[_TIME]
        place[_TIME] = time
        leg = _leg_of(steps, step[row], int(place[_LEG]))
        first, last = (bounds[leg, 0], bounds[leg, 1]) if leg >= 0 else (0, mean.shape[1] - 1)
        if leg != place[_LEG]:
            place[_LEG], place[_ENTERED], place[_PENDING] = leg, time, 0
            place[_POSITION] = place[_LOW] = place[_HIGH] = first
            belief[0, first] = 1
        here = min(last, place[_POSITION] + place[_PENDING] if warping else first + time - place[_ENTERED])

        group = 0
        if len(named) > 1:
            for each in range(len(named)):
                cell = int(here + 0.5)
                misfit[each] += _misfit(values[row], mean[each, cell], spread[each, cell])
                fits, leader_fits = named[each] == given >= 0, named[group] == given >= 0
                if fits > leader_fits or (fits == leader_fits and misfit[each] < misfit[group]):
                    group = each

        if warping and place[_PENDING] >= 0.5:
            here = _warp(place, belief, first, last, values[row], mean[group], spread[group])
        position[row], campaign[row] = here, group


@kernel
def _leg_of(steps: Ints, step: int, leg: int) -> int:
    """The next leg with this step, since a recipe may repeat one; failing that, the latest before."""
    for ahead in range(max(leg, 0), len(steps)):
        if steps[ahead] == step:
            return ahead
    for behind in range(leg - 1, -1, -1):
        if steps[behind] == step:
            return behind
    return leg


@kernel
def _misfit(values: Floats, mean: Floats, spread: Floats) -> float:
    """Minus the log-likelihood under Student's t. Multiplying first saves a logarithm per tag."""
    total, product = 0.0, 1.0
    for tag in range(len(values)):
        gap = (values[tag] - mean[tag]) / spread[tag]
        if not np.isnan(gap):
            widening = 1 + min(gap * gap, 1e4) / TAILS
            product *= spread[tag] * widening * widening * np.sqrt(widening)
            if not 1e-150 < product < 1e150:
                total, product = total + np.log(product), 1.0
    return total + np.log(product)


@kernel
def _warp(
    place: Floats, belief: Floats, first: int, last: int, values: Floats, mean: Floats, spread: Floats
) -> float:
    """One forward step of a hidden Markov model whose states are the cells."""
    advance, low, high = place[_PENDING], int(place[_LOW]), int(place[_HIGH])
    chance, fresh = belief[0], belief[1]
    variance = PACE_SPREAD**2 * max(advance, 1.0)
    slowest = int(min(max(0.0, advance - 4 * np.sqrt(variance)), last - first))
    fastest = int(min(advance + 4 * np.sqrt(variance), last - first))
    guess = int(place[_POSITION])
    top = min(last, guess + fastest + WINDOW)
    low = max(low, guess - WINDOW)

    passed = 0.0
    for cell in range(low, top + 1):
        fresh[cell] = LEAP * passed + 1e-200
        passed += chance[cell] if cell <= high else 0.0
    for move in range(slowest, fastest + 1):
        weight = np.exp(-0.5 * (move - advance) ** 2 / variance)
        for cell in range(low, min(high, top) + 1):
            fresh[min(cell + move, top)] += weight * chance[cell]

    best = low
    for cell in range(low, top + 1):
        fresh[cell] = np.log(fresh[cell]) - TRUST * _misfit(values, mean[cell], spread[cell])
        if fresh[cell] > fresh[best]:
            best = cell
    total = moment = 0.0
    for cell in range(low, top + 1):
        chance[cell] = np.exp(fresh[cell] - fresh[best])
        if abs(cell - best) <= 3:
            total += chance[cell]
            moment += chance[cell] * cell
    while chance[low] < 1e-9:
        low += 1
    place[_POSITION], place[_PENDING], place[_LOW], place[_HIGH] = min(moment / total, last), 0, low, top
    return place[_POSITION]

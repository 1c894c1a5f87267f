"""EWMA charts of the residuals. Each chart watches every tag for one kind of trouble, at one time scale."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np

from phasewatch.arrays import Flags, Floats, Ints
from phasewatch.compiled import kernel, subroutine
from phasewatch.detect.trajectory.parameters import (
    DEVIATION,
    FROZEN,
    GROSS,
    INNOVATION,
    LEVEL,
    NOISE,
    RELATION,
    SHIFT,
    VIEWS,
    Chart,
    Parameters,
)

MEAN_SIZE, SIZE_SPREAD = 0.8, 0.6  # of the absolute value of a standard normal variable
NEVER = 1e300


class Charts(NamedTuple):
    view: Annotated[Ints, "charts"]
    joint: Annotated[Flags, "charts"]
    weight: Annotated[Floats, "charts tags"]  # of the newest reading in the average
    gain: Annotated[Floats, "charts tags"]  # gives the average of white noise a spread of 1

    @classmethod
    def of(cls, charts: Sequence[Chart], samples: float, periods: Floats, p: Parameters) -> Charts:
        """For batches of about this many samples, and tags that are read every so many `periods`."""
        view, span, joint = map(np.array, zip(*charts, strict=True))
        weight = min(p.fastest_slow, 1 / (p.slow_share * samples)) ** span
        weight = np.where(view == GROSS, min(1 / (p.gross_span * samples), 0.5), weight)
        weight = 1 - (1 - weight[:, None]) ** periods
        return cls(view, joint, weight, np.where(view[:, None] == GROSS, 1, np.sqrt((2 - weight) / weight)))

    def lanes(self, p: Parameters, limits: Floats | None) -> Lanes:
        """Until the `limits` are known, an average cannot be held near them."""
        view, weight = np.repeat(self.view, self.weight.shape[1]), self.weight.ravel()
        eased, averaged = view <= INNOVATION, weight < 1
        return Lanes(
            weight,
            (self.gain / (1 if limits is None else limits[:-1, None])).ravel(),
            np.where(eased, p.knee, NEVER),
            np.where(eased & averaged, p.knee, NEVER),
            np.where(eased & averaged, p.cap, NEVER),
            np.where((weight < 0.5) & (limits is not None), 1 + p.windup * weight, NEVER),
            np.where(view == NOISE, 0, -NEVER),
        )


class Lanes(NamedTuple):
    """An entry for each tag of each chart, so that one vectorised loop serves them all."""

    weight: Floats
    gain: Floats  # as a share of the chart's limit
    knee: Floats
    brief_cap: Floats  # the most that a reading counts for at first
    cap: Floats  # and once it has lasted
    windup: Floats  # times its limit at which an average is held, once the fault is gone
    least: Floats  # less noise than usual is no fault


class EvidenceState(NamedTuple):
    average: Floats  # (lanes,)
    recent: Floats  # (lanes,) a quick average, which tells whether a fault is still there
    beyond: Floats  # (lanes,) readings in a row beyond the knee
    peaks: Floats  # (zones, lanes) the largest share of its limit so far
    frozen: Floats  # (tags,) log-odds against the present run of repeats
    deviation: Floats  # (tags,) the latest
    read_at: Floats  # (tags,)
    seen: Floats  # (views, tags) scratch, as is the next
    scratch: Floats  # (3, lanes)

    @classmethod
    def new(cls, charts: int, tags: int, zones: int = 1) -> EvidenceState:
        (average, recent, beyond), (frozen, deviation) = np.zeros((3, charts * tags)), np.zeros((2, tags))
        return cls(
            average,
            recent,
            beyond,
            np.zeros((zones, charts * tags)),
            frozen,
            deviation,
            np.full(tags, -np.inf),
            np.empty((len(VIEWS), tags)),
            np.empty((3, charts * tags)),
        )


@kernel
def weigh(
    parameters: np.ndarray,
    views: Ints,
    joint: Flags,
    lanes: tuple,
    interval: Floats,
    scales: Floats,
    thresholds: Floats,
    margins: Floats,
    state: tuple,
    placed: tuple,
    residuals: tuple,
    statistics: Floats,
    contributions: Floats,
) -> None:
    """Each chart's statistic as a share of its limit, and each tag's strongest chart as its contribution.

    With no rows in `statistics`, only the peaks are noted.
    """
    p = parameters[0]
    weight, gain, knee, brief_cap, cap, windup, least = lanes
    average, recent, beyond, peaks, frozen, latest, read_at, seen, scratch = state
    elapsed, _, position, campaign = placed
    deviation, regressed, deadband, excess, _ = residuals
    rows, tags = deviation.shape
    value, per_limit, most = scratch[0], scratch[1], scratch[2]
    zone = group = -1
    for row in range(rows):
        cell = int(position[row] + 0.5)
        if zone != cell * len(thresholds) // len(scales) or group != campaign[row]:
            zone, group = cell * len(thresholds) // len(scales), campaign[row]
            for lane in range(len(gain)):
                per_limit[lane] = gain[lane] / (thresholds[zone, lane] * margins[group, lane])
                most[lane] = windup[lane] / per_limit[lane]
        at, noted = np.uint64(cell), np.uint64(cell * len(peaks) // len(scales))

        # Under a multivariate t, a tag's spread grows with the misfit of the others. So a sample that is out
        # of step on many tags says little of any one, and is left to the joint chart.
        misfit = jolt = count = jolted = p.freedom
        for tag in range(tags):
            level, innovation = deviation[row, tag], regressed[row, 2, tag] / scales[at, 2, tag]
            seen[DEVIATION, tag], seen[INNOVATION, tag] = level, innovation
            misfit, count = misfit + _square(level, p.largest_square), count + (level == level)
            jolt, jolted = jolt + _square(innovation, p.largest_square), jolted + (innovation == innovation)
        for tag in range(tags):
            level, innovation = seen[DEVIATION, tag], seen[INNOVATION, tag]
            calm = np.sqrt(_lesser((count - 1) / (misfit - _square(level, p.largest_square)), 1.0))
            innovation *= np.sqrt(_lesser((jolted - 1) / (jolt - _square(innovation, p.largest_square)), 1.0))
            seen[LEVEL, tag], seen[INNOVATION, tag] = calm * level, innovation
            seen[RELATION, tag] = calm * regressed[row, 0, tag] / scales[at, 0, tag]
            seen[SHIFT, tag] = calm * regressed[row, 1, tag] / scales[at, 1, tag]
            noise = (_lesser(abs(innovation), p.knee) - MEAN_SIZE) / SIZE_SPREAD
            seen[NOISE, tag] = np.nan if abs(innovation) > p.jump else noise  # a blip is not noise
            gross = excess[row, tag] / p.gross_share
            seen[GROSS, tag] = p.least_threshold * np.copysign(_lesser(abs(gross), 3.0), gross)
        for tag in range(tags):
            seen[FROZEN, tag] = np.nan
            if not np.isnan(deviation[row, tag]):
                read_at[tag], latest[tag] = elapsed[row], deviation[row, tag]
                if regressed[row, 3, tag] > 0:
                    frozen[tag] -= np.log(
                        min(max(scales[at, 3, tag], deadband[row, tag] / scales[at, 2, tag]), 1.0)
                    )
                else:
                    frozen[tag] = 0.0
                seen[FROZEN, tag] = p.cap if deadband[row, tag] < 0 else p.frozen_weight * frozen[tag]

        for chart in range(len(views)):
            view, first = np.uint64(views[chart]), chart * tags
            for tag in range(tags):
                value[np.uint64(first + tag)] = seen[view, tag]
        for lane in range(len(gain)):  # a view that is NaN leaves its lane as it was
            size, known = abs(value[lane]), value[lane] == value[lane]
            run = beyond[lane] + 1 if size > knee[lane] else 0.0 if known else beyond[lane]
            size = np.sqrt(knee[lane] * size) if size > knee[lane] else size
            eased = np.copysign(_lesser(size, cap[lane] if run > p.brief else brief_cap[lane]), value[lane])
            quick = recent[lane] + (p.recent_weight * (eased - recent[lane]) if known else 0.0)
            slow = average[lane] + (weight[lane] * (eased - average[lane]) if known else 0.0)
            slow = np.copysign(_lesser(abs(slow), _greater(most[lane], 2 * abs(quick))), slow)
            beyond[lane], recent[lane], average[lane] = run, quick, slow
        for lane in range(len(gain)):
            value[lane] = _greater(average[lane], least[lane]) * per_limit[lane]
            peaks[noted, lane] = _greater(peaks[noted, lane], abs(value[lane]))
        if len(statistics):
            for tag in range(tags):  # evidence stands until the tag's next reading is overdue
                seen[0, tag] = elapsed[row] - read_at[tag] <= p.overdue * interval[tag]
            _share_out(joint, p.joint_gain, value, seen, latest, row, statistics, contributions)


@subroutine
def _share_out(
    joint: Flags,
    joint_gain: float,
    shares: Floats,
    present: Floats,
    latest: Floats,
    row: int,
    statistics: Floats,
    contributions: Floats,
) -> None:
    tags = len(latest)
    for tag in range(tags):
        contributions[row, tag] = 0.0
    for chart in range(len(joint)):
        largest, first, factor = 0.0, chart * tags, 1.0
        if joint[chart]:
            squares = 0.0
            for tag in range(tags):
                share = shares[np.uint64(first + tag)] * present[0, tag]
                largest, squares = _greater(largest, abs(share)), squares + share * share
            factor = joint_gain * np.sqrt(squares / tags) / largest if largest > 0 else 1.0
        largest = 0.0
        for tag in range(tags):
            share = factor * shares[np.uint64(first + tag)] * present[0, tag]
            strongest = contributions[row, tag]
            contributions[row, tag] = share if abs(share) > abs(strongest) else strongest
            largest = _greater(largest, abs(share))
        statistics[row, chart] = largest
    for tag in range(tags):  # a tag that is plainly high reads as high, even while it falls back
        if abs(latest[tag]) > 2:
            contributions[row, tag] = np.copysign(contributions[row, tag], latest[tag])


# Unlike min and max, these vectorise, and give NaN if the first is NaN.
@subroutine
def _lesser(value: float, bound: float) -> float:
    return bound if value > bound else value


@subroutine
def _greater(value: float, bound: float) -> float:
    return bound if value < bound else value


@subroutine
def _square(value: float, largest: float) -> float:
    return _lesser(value * value, largest) if value == value else 0.0

"""What a history shows of each tag's instrument and of how it was recorded.

A reading is only as exact as its last digit, its compression and its rate allow. Whatever lies within that
is no evidence of a fault.
"""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np

from phasewatch.arrays import Flags, Floats, Ints
from phasewatch.data.samples import History, Samples
from phasewatch.order import median, quantile
from phasewatch.phases.profile import Placed, Profile, moments
from phasewatch.phases.smoothing import fill_gaps, widest

SAMPLED_READINGS = 400_000
FEWEST_SAMPLED = 12  # batches
SINGLE_PRECISION = 1e-6  # of a tag's level
PROGRAMMED = 0.6  # share of the batches in which a tag travels exactly as far
COMPRESSED = 0.4  # share of the readings that were interpolated, or held, rather than measured
LIGHTLY_COMPRESSED = 0.02
CHORD_MARGIN = 1.5  # corners show less than a chord has cut off, since they lie on it
LIVELY = 0.25  # share of the readings that differ from the one before
WIDEST_DEADBAND = 0.05  # of a tag's range
TIMING_SLACK = 0.05  # share of the batch by which an event may come early or late, for a gross fault
MOST_PATIENCE = 5  # wild readings in a row
WIDESPREAD = 3  # tags with wild readings, for all of them to be suspect


class Recording(NamedTuple):
    """What needs no alignment. Each array has an entry for each tag."""

    floor: Floats  # the least spread
    span: Floats  # its range
    interval: Floats  # the usual time between readings
    resolution: Floats  # the step of the last digit; 0 if there is none to speak of
    on_line: Floats  # three readings with a smaller bend lie on a straight line
    by_chance: Floats  # the share of the readings that do
    programmed: Flags  # it follows a recipe, as a set point or a valve does
    lively: Flags
    interpolated: Flags
    compression: Floats  # the error that compressing it has left

    @classmethod
    def of(cls, history: History) -> Recording:
        batches = list(history.batches.values())
        count = max(
            FEWEST_SAMPLED, SAMPLED_READINGS // int(np.median([each.values.size for each in batches]))
        )
        batches = batches[:: 1 + (len(batches) - 1) // count]
        elapsed = np.concatenate([each.elapsed for each in batches])
        values = np.vstack([each.values for each in batches])
        owner = np.repeat(np.arange(len(batches)), [len(each.elapsed) for each in batches])
        tags = [
            _recorded(elapsed, column, owner, history.period) for column in np.ascontiguousarray(values.T)
        ]
        *fields, drawn, chord, deadband = map(np.array, zip(*tags, strict=True))
        # A historian that has compressed several tags has probably touched the others.
        straight, plainly = drawn[:, 0], drawn[:, 1] > COMPRESSED
        interpolated = straight > LIGHTLY_COMPRESSED if plainly.mean() > 0.2 else plainly
        compression = np.where(interpolated, chord * np.minimum(straight / COMPRESSED, 1), deadband)
        return cls._make([*fields, interpolated, compression])


class Instruments(NamedTuple):
    span: Annotated[Floats, "tags"]
    interval: Annotated[Floats, "tags"]
    resolution: Annotated[Floats, "tags"]
    on_line: Annotated[Floats, "tags"]
    by_chance: Annotated[Floats, "tags"]
    deadband: Annotated[Floats, "tags"]  # the widest that a live source may be taken to have
    smoothed: Annotated[Flags, "tags"]  # the history does not show its noise from sample to sample
    patience: Annotated[Ints, "tags"]  # wild readings in a row that are set aside, as the history had them
    tolerance: Annotated[Floats, "cells tags"]  # the error of the history's own record
    slack: Annotated[Floats, "cells tags"]  # how far the mean moves around that time
    switched: Annotated[Floats, "cells tags"]  # the position since which every good batch has changed it

    @classmethod
    def fit(
        cls, history: History, recording: Recording, placed: Sequence[Placed], profile: Profile
    ) -> Instruments:
        cells, tags = profile.mean.shape[1:]
        spread = np.median(profile.spread, axis=(0, 1))
        span = np.maximum(recording.span, 6 * spread)
        deadband = np.where(recording.lively, np.maximum(WIDEST_DEADBAND * span, 4 * spread), 0.0)
        patience = np.zeros(tags, np.int64)
        patience[list(history.wild_runs)] = list(history.wild_runs.values())
        if len(history.wild_runs) >= WIDESPREAD:
            patience = np.maximum(patience, 1)
        reach = max(1, round(TIMING_SLACK * cells))
        slack = np.max(
            [np.maximum(widest(each, reach) - each, widest(-each, reach) + each) for each in profile.mean], 0
        )
        return cls(
            span,
            recording.interval,
            recording.resolution,
            recording.on_line,
            recording.by_chance,
            deadband,
            (recording.compression > 0) | recording.interpolated | (recording.interval > 2 * history.period),
            np.minimum(patience, MOST_PATIENCE),
            _tolerance(recording, placed, cells),
            slack,
            _switched(recording.programmed, placed, cells),
        )

    def adrift(self, spread: Floats) -> Instruments:
        """For a batch that was placed by its readings, which tell places apart by a cell or by a spread."""
        per_cell = self.slack * min(1.0, 1 / (TIMING_SLACK * len(self.slack)))
        return self._replace(tolerance=self.tolerance + np.maximum(per_cell, np.minimum(self.slack, spread)))


def bridged(samples: Samples, tags: Sequence[int]) -> Samples:
    """With straight lines between the readings of these tags, which are too few to fill every cell."""
    if not len(tags):
        return samples
    values = samples.values.copy()
    for tag in tags:
        if (read := ~np.isnan(values[:, tag])).any():
            values[:, tag] = np.interp(
                samples.elapsed, samples.elapsed[read], values[read, tag], np.nan, np.nan
            )
    return samples._replace(values=values)


def _recorded(elapsed: Floats, values: Floats, owner: Ints, period: float) -> tuple:
    """What `Recording` is made of, for one tag of batches that are laid end to end."""
    read = ~np.isnan(values)
    elapsed, values, owner = elapsed[read], values[read], owner[read]
    if not (within := owner[1:] == owner[:-1]).any():
        size = np.abs(values).max(initial=0)
        return (
            max(SINGLE_PRECISION * size, 1e-12),
            0.0,
            period,
            0.0,
            0.0,
            0.0,
            False,
            False,
            np.zeros(2),
            0.0,
            0.0,
        )
    starts = np.flatnonzero(np.concatenate(([True], ~within)))
    span = float(median(np.maximum.reduceat(values, starts) - np.minimum.reduceat(values, starts)))
    ordered = np.sort(values)
    rounding = max(SINGLE_PRECISION * abs(ordered[len(ordered) // 2]), 1e-5 * span, 1e-12)
    gaps, steps = np.diff(ordered), np.abs(np.diff(values)) * within
    resolution = gaps[gaps > rounding / 10].min(initial=ordered[-1] - ordered[0])
    changes = steps[steps > 0]
    travel = np.bincount(owner[1:], steps)[owner[starts]]
    usual = median(travel)
    programmed = bool(usual > 0 and np.mean(np.abs(travel - usual) <= 100 * rounding) > PROGRAMMED)
    # The gap between two set points, or between two campaigns, is not the instrument's last digit.
    if programmed or not len(changes) or np.mean(travel > 0) < 0.1 or changes.min() > 1.5 * resolution:
        floor, digit = max(rounding, 0.002 * span * programmed), 0.0
    else:
        floor, digit = max(rounding, 0.5 * resolution), resolution
    interval = max(period, float(median(np.diff(elapsed)[within])))
    changing = len(changes) / within.sum()

    on_line = max(2 * digit, rounding / 100)
    moving = (steps[1:] > 0) & within[:-1]
    by_chance = np.count_nonzero(np.abs(np.diff(values, 2))[moving] < on_line) / max(moving.sum(), 1)
    heights, bends = _corners(elapsed, values, owner, max(rounding, 1.1 * digit))
    # Rounded readings fall on a line by chance, the more often the smaller the bends between them are.
    straight = 1 - len(heights) / max(len(changes), 1)
    chance = 5 * max(rounding, digit) / median(bends) if len(bends) and straight < 0.9 else 0
    drawn = np.array([straight, straight - chance]) * (not programmed and changing > 0.5)
    chord = min(float(quantile(heights, 0.25)), WIDEST_DEADBAND * span) if len(heights) else 0.0
    deadband = 0.0 if programmed or digit else _deadband(steps[within], len(starts))
    whole = ordered[-1] - ordered[0]
    return (
        floor,
        whole,
        interval,
        digit,
        on_line,
        by_chance,
        programmed,
        changing > LIVELY,
        drawn,
        chord,
        deadband,
    )


def _deadband(steps: Floats, batches: int) -> float:
    """A tag that is held until it has moved by so much stops again and again, and makes no small steps."""
    moved = steps > 0
    if moved.sum() < 4 * batches:
        return 0.0
    least, usual = quantile(steps[moved], 0.02), median(steps[moved])
    stops = np.count_nonzero(moved[:-1] & ~moved[1:])
    held = moved.mean() < 1 - COMPRESSED or (stops >= 4 * batches and least > 0.15 * usual)
    return float(least) if held else 0.0


def _corners(elapsed: Floats, values: Floats, owner: Ints, rounding: float) -> tuple[Floats, Floats]:
    """At each corner of a tag's line: how far it is from the chord between the corners on either side,
    and how far from that between its own neighbours."""
    bends = _off_chord(elapsed, values)
    inner = np.concatenate(([False], owner[2:] == owner[:-2], [False]))
    corners = np.flatnonzero(~inner | (bends > rounding))
    return _off_chord(elapsed[corners], values[corners])[inner[corners]], bends[corners][inner[corners]]


def _off_chord(elapsed: Floats, values: Floats) -> Floats:
    share = (elapsed[1:-1] - elapsed[:-2]) / np.maximum(elapsed[2:] - elapsed[:-2], 1e-300)
    off = np.zeros(len(values))
    off[1:-1] = np.abs(values[1:-1] - values[:-2] - np.clip(share, 0, 1) * (values[2:] - values[:-2]))
    return off


def _tolerance(recording: Recording, placed: Sequence[Placed], cells: int) -> Floats:
    """A chord cuts the bend that it spans, by about as much as the corners at its ends stand out."""
    tolerance = np.tile(recording.compression, (cells, 1))
    if not len(tags := np.flatnonzero(recording.interpolated)):
        return tolerance
    errors = []
    for each in placed[:: 1 + len(placed) // FEWEST_SAMPLED]:
        error = np.zeros((len(each.elapsed), len(tags)))
        for column, tag in enumerate(tags):
            rows = np.flatnonzero(~np.isnan(each.values[:, tag]))
            elapsed, values = each.elapsed[rows], each.values[rows, tag]
            corners = np.flatnonzero(_off_chord(elapsed, values) > 4 * recording.floor[tag])
            if not len(corners):
                continue
            corners = np.r_[0, corners, len(rows) - 1]
            heights, lengths = _off_chord(elapsed[corners], values[corners]), np.diff(corners)
            # A long chord was left long because nothing much happened along it.
            cut = (
                np.maximum(heights[:-1], heights[1:]) * (lengths > 1) * (lengths <= TIMING_SLACK * len(rows))
            )
            error[rows[:-1], column] = np.repeat(cut, lengths)
        errors.append(each._replace(values=error, campaign=0 * each.campaign))
    shape = (cells, len(tags))
    count, total, _ = moments(errors, np.zeros((1, *shape)), np.full(shape, np.inf))
    local = fill_gaps(total[0], count[0])
    local = widest(local, max(1, cells // 80))
    tolerance[:, tags] = np.maximum(tolerance[:, tags], local - 2 * np.median(local, axis=0))
    tolerance[:, tags] *= CHORD_MARGIN
    return tolerance


def _switched(programmed: Flags, placed: Sequence[Placed], cells: int) -> Floats:
    switched = np.full((cells, len(programmed)), -np.inf)
    for tag in np.flatnonzero(programmed):
        latest = np.full((len(placed), cells), -1.0)
        for each, own in zip(placed, latest, strict=True):
            rows = np.flatnonzero(~np.isnan(each.values[:, tag]))
            changed = each.position[rows[1:][np.diff(each.values[rows, tag]) != 0]]
            np.maximum.at(own, (changed + 0.5).astype(np.int64), changed)
        latest = np.maximum.accumulate(latest, axis=1)
        # Once nearly all have switched, wait for as long again as they took.
        early, late = np.quantile(latest, 0.05, axis=0, method="lower"), latest.max(axis=0)
        for cell in np.flatnonzero(np.diff(early, prepend=-1) > 0):
            wait = late[cell] - early[cell] + 2
            switched[cell + int(wait) :, tag] = early[cell] - wait
    return switched

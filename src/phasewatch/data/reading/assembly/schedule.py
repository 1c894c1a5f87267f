"""When to take samples from readings that come a tag at a time."""

from typing import NamedTuple

import numpy as np

from phasewatch.arrays import Floats, Ints
from phasewatch.data.holding import SLACK, sample_times
from phasewatch.data.reading import limits
from phasewatch.data.reading.assembly.pieces import Window

_ROUND_PERIODS = np.array([1, 2, 5, 10, 15, 20, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 86400.0])
MOST_BEATS = 50  # of a clock, for each one at which something was reported


class Schedule(NamedTuple):
    times: Floats
    scans: bool = False  # the times are the readings' own


def schedule(
    time: Floats, column: Ints, window: Window | None, period: float | None, timestamps: bool, place: str
) -> Schedule:
    """`time` and `column` are those of the batch's readings. `place` names it in messages."""
    stamps, sharing = np.unique(time, return_counts=True)
    window = window or Window(stamps[0], stamps[-1])
    if period is None:
        per_tag = np.bincount(column)
        mostly_together = 2 * sharing[sharing > 1].sum() >= len(time)
        if mostly_together or per_tag.max() >= 0.75 * len(stamps):  # the tags share a clock
            scanned = (per_tag >= len(stamps)).sum() >= min(2, np.count_nonzero(per_tag))
            beats = None if scanned or len(stamps) == 1 else _beats(stamps, window, place)
            return Schedule(stamps, scans=True) if beats is None else Schedule(beats)
        busiest = np.unique(time[column == per_tag.argmax()])
        period = _rounded(float(np.median(np.diff(busiest if len(busiest) > 1 else stamps))), timestamps)
    limits.require_within((window.end - window.start) / period, limits.SAMPLES, "samples in one batch", place)
    return Schedule(sample_times(window.start, window.end, period))


def _beats(stamps: Floats, window: Window, place: str) -> Floats | None:
    """Every beat of the regular clock that the stamps lie on, if any: at the others, nothing changed."""
    period = float(f"{np.diff(stamps).min():.6g}")
    beats = (stamps - stamps[0]) / period
    if np.abs(beats - np.rint(beats)).max() > 1e-3 or beats[-1] > MOST_BEATS * len(stamps):
        return None
    before = int((stamps[0] - window.start + SLACK) // period)
    after = int((window.end - stamps[-1] + SLACK) // period)
    count = before + round(beats[-1]) + after + 1
    limits.require_within(count, limits.SAMPLES, "samples in one batch", place)
    times = stamps[0] + period * (np.arange(count) - before)
    times[np.rint(beats).astype(int) + before] = stamps
    return times


def _rounded(period: float, timestamps: bool) -> float:
    if timestamps and period >= 1:
        return _ROUND_PERIODS[np.abs(np.log(_ROUND_PERIODS / period)).argmin()]
    return float(f"{period:.2g}")

"""What a fit says of itself, in words that are true of the readings."""

import math
from collections import Counter

import numpy as np

from phasewatch.arrays import Floats, Ints
from phasewatch.data.names import counted, some
from phasewatch.data.quantities import quantity
from phasewatch.data.samples import Samples
from phasewatch.detect.calibration import Calibration
from phasewatch.detect.protocol import Detection, Timing
from phasewatch.model.schema import Schema
from phasewatch.settings import Settings

FAR = 3.0  # spreads
MOST_VALUES = 5  # of a tag's wild readings that are told apart
_TIMING = {
    Timing.OVERLONG: "it took far longer to finish than the other batches",
    Timing.STALLED: "it fell far behind the other batches",
    Timing.EARLY: "it ran far ahead of the other batches",
}


def outlying(samples: Samples, found: Detection, schema: Schema) -> str:
    """Of a batch that alarms."""
    rows = np.flatnonzero(found.score > 1)
    parts = np.abs(found.contributions[rows])
    timing = Timing(int(np.bincount(found.timing[rows]).argmax()))
    if timing in _TIMING and (parts.max(axis=1) <= 1).mean() > 0.5:
        return f"gross outlier: {_TIMING[timing]}"
    tag = int(parts.sum(axis=0).argmax())
    values, expected, spread = samples.values[:, tag], found.expected[:, tag], found.spread[:, tag]
    rows = rows[(parts[:, tag] >= min(1, parts[:, tag].max())) & ~np.isnan(values[rows])]
    deviations = np.where(found.wild[:, tag], np.nan, (values - expected) / spread)
    far = max(
        (_far(side * deviations, rows) for side in (1, -1)), key=lambda own: np.abs(deviations[own]).sum()
    )
    name, unit = schema.tags[tag], schema.units[tag]
    if len(rows) > 2 and np.ptp(values[rows]) == 0 and np.isin(rows, far).mean() < 0.9:
        return f"gross outlier: {name} is frozen at {values[rows[0]]:.6g} {_during(samples, rows)}"
    if not len(far):
        return (
            f"gross outlier: {name} does not move as in the other batches {_during(samples, rows)}".rstrip()
        )
    shown = far[np.argsort(np.abs(deviations[far]))[len(far) // 2]]
    read, usual = (quantity(each[shown], unit, spread[shown]) for each in (values, expected))
    return (
        f"gross outlier: {name} is far {'above' if deviations[shown] > 0 else 'below'} the other batches "
        f"{_during(samples, far)}, at {counted(len(far), 'reading')}, such as {read} for {usual}"
    )


def _far(deviations: Floats, alarmed: Ints) -> Ints:
    """The rows far above the expected value, in those unbroken stretches that reach an alarmed row."""
    read = np.flatnonzero(~np.isnan(deviations))
    far = deviations[read] > FAR
    stretch = np.cumsum(~far)
    return read[far & np.isin(stretch, stretch[far & np.isin(read, alarmed)])]


def _during(samples: Samples, rows: Ints) -> str:
    if not len(rows):
        return ""
    start, end = (samples.elapsed[rows[[0, -1]]] - samples.elapsed[0]) / (np.ptp(samples.elapsed) or 1)
    return (
        f"from {start:.0%} to {end:.0%} of its time" if end - start > 0.01 else f"at {start:.0%} of its time"
    )


def wild_counts(wild: dict[int, Counter[float]], schema: Schema) -> dict[str, dict[str, int]]:
    """By tag, how many readings of each value were set aside; the rarer values go together as `other`."""
    counts = {}
    for tag, values in wild.items():
        own = counts[schema.tags[tag]] = Counter[str]()
        for place, (value, count) in enumerate(values.most_common()):
            own[f"{value:.6g}" if place < MOST_VALUES else "other"] += count
    return {tag: dict(own) for tag, own in counts.items()}


def wild_note(counts: dict[str, dict[str, int]]) -> list[str]:
    if not counts:
        return []
    values = sum(map(Counter, counts.values()), Counter[str]())
    commonest = [f"{count} that read {value}" for value, count in values.most_common(3) if value != "other"]
    tags = some(list(counts), 6)
    among = "" if len(commonest) == len(values) else "among them "
    return [f"Set aside {counted(values.total(), 'wild reading')} of {tags}: {among}{', '.join(commonest)}."]


def support_note(calibration: Calibration, settings: Settings) -> list[str]:
    if settings.limit != "batch":
        return [f"The limit flags {settings.alpha:.1%} of good samples, so most good batches will alarm."]
    count, needed = len(calibration.batches), math.ceil(round(1 / settings.false_alarms, 6)) - 1
    if count >= needed:
        return []
    low, high = calibration.rate_range
    return [
        f"{count} good batches cannot confirm a false-alarm rate of {settings.false_alarms * 100:g}%, "
        f"which takes {needed}. This model's own rate may be anywhere from {low:.0%} to {high:.0%}."
    ]

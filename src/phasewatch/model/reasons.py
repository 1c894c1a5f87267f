"""What a fit says of itself, in words that are true of the readings."""

import math
from collections import Counter

import numpy as np

from phasewatch.data.names import counted, some
from phasewatch.data.samples import Samples
from phasewatch.detect.calibration import Calibration
from phasewatch.detect.protocol import Detection, Timing
from phasewatch.model.schema import Schema
from phasewatch.settings import Settings

FAR = 3.0  # spreads
MOST_VALUES = 5  # of a tag's wild readings that are told apart
_TIMING = {
    Timing.OVERLONG: "it ran far longer than the other batches",
    Timing.EARLY: "it ran far ahead of the other batches",
}


def outlying(samples: Samples, found: Detection, schema: Schema) -> str:
    """Of a batch that alarms."""
    rows = np.flatnonzero(found.score > 1)
    parts = np.abs(found.contributions[rows])
    if (parts.max(axis=1) <= 1).mean() > 0.5:
        timing = Timing(int(np.bincount(found.timing[rows]).argmax()))
        return f"gross outlier: {_TIMING.get(timing, 'it fell far behind the other batches')}"
    tag = int(parts.sum(axis=0).argmax())
    rows = rows[(parts[:, tag] >= min(1, parts[:, tag].max())) & ~np.isnan(samples.values[rows, tag])]
    readings = samples.values[rows, tag]
    deviations = (readings - found.expected[rows, tag]) / found.spread[rows, tag]
    what, far = "does not move as in the other batches", np.flatnonzero(np.abs(deviations) > FAR)
    if len(readings) > 2 and np.mean(np.diff(readings) == 0) > 0.9 and len(far) < 0.9 * len(rows):
        what = f"is frozen at {np.median(readings):.6g}"
    elif len(far) and len(far) >= len(rows) / 2 and abs(np.sign(deviations[far]).mean()) > 0.8:
        what = f"is far {('above' if np.median(deviations[far]) > 0 else 'below')} the other batches"
        rows = rows[far]
    progress = found.progress[rows[0]] if len(rows) else 0
    where = f"{progress:.0%} of the way in" if progress >= 0.02 else "the start"
    return f"gross outlier: {schema.tags[tag]} {what} from {where}"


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
    commonest = [f"{count} of {value}" for value, count in values.most_common(3) if value != "other"]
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

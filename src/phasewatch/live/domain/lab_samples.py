"""Lab samples of a running batch that come after later samples were judged.

No verdict is revised, so such a reading joins the next sample, and counts from its arrival.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any, TypedDict

from phasewatch.data.cells import as_reading
from phasewatch.errors import InputError
from phasewatch.live.domain.refusals import Conflict
from phasewatch.live.domain.samples import GivenTime, Judged, Key, Record, Sample
from phasewatch.model.clock import as_number
from phasewatch.model.run import Values

MOST_LAB_SAMPLES = 1000  # of one batch
WAITING = "late lab sample: counts from the next sample"


class LabSample(TypedDict):
    time: GivenTime  # at which it was drawn
    values: dict[str, float]
    joined: list[Any] | None  # the key of the sample that took it; None until there is one


LabSamples = tuple[LabSample, ...]


def readings_of(values: Values, tags: Iterable[str]) -> dict[str, float]:
    return {tag: number for tag in tags if not math.isnan(number := as_reading(values.get(tag)))}


def added(earlier: LabSamples, time: GivenTime, values: dict[str, float]) -> LabSamples:
    """A repeat adds nothing. Other values for the same time correct it."""
    if not values:
        raise InputError("a lab sample needs a reading of one of the model's tags")
    same_time = (each["values"] for each in earlier if as_number(each["time"]) == as_number(time))
    if values.items() <= {tag: value for each in same_time for tag, value in each.items()}.items():
        return earlier
    if len(earlier) >= MOST_LAB_SAMPLES:
        raise Conflict(f"a batch takes {MOST_LAB_SAMPLES} late lab samples at most")
    return (*earlier, LabSample(time=time, values=values, joined=None))


def latest_values(lab: LabSamples) -> dict[tuple[str, float], float]:
    """By tag and the time of drawing, as corrected."""
    return {(tag, as_number(each["time"])[0]): value for each in lab for tag, value in each["values"].items()}


def corrected_by(new: LabSample, earlier: LabSamples) -> Record | None:
    known, drawn = latest_values(earlier), as_number(new["time"])[0]
    values = {tag: known[tag, drawn] for tag in new["values"] if (tag, drawn) in known}
    return {"time": new["time"], "values": values} if values else None


def joined_to(lab: LabSamples, key: Key) -> LabSamples:
    return tuple(each | {"joined": each["joined"] or list(key)} for each in lab)


def with_readings(samples: Sequence[Sample], lab: LabSamples, latest: Judged | None) -> list[Sample]:
    """The samples as they are judged, so that one that is sent again is still known as a repeat."""
    following = min((each[:2] for each in samples if not latest or each[:2] > latest[:2]), default=None)
    drawn: dict[str, float] = {}
    extra: dict[Any, dict[str, float]] = {}
    for each in lab:
        time, key = as_number(each["time"])[0], tuple(each["joined"]) if each["joined"] else following
        for tag, value in each["values"].items():
            if time >= drawn.get(tag, time):  # or else a later one has overtaken it
                drawn[tag], extra.setdefault(key, {})[tag] = time, value
    return [
        each._replace(values={**each.values, **extra[each[:2]]}) if each[:2] in extra else each
        for each in samples
    ]


def answer(batch: str, sample: Sample, latest: Judged) -> Record:
    """In the place of a verdict."""
    unjudged = dict.fromkeys(("score", "tag", "fault", "confidence"))
    return latest.verdict(batch) | unjudged | {"time": sample.time, "status": WAITING}

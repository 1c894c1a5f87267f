"""Wild readings in a history, such as -9999 or a dropout to 0, known by their values alone.

A reading is wild if it leaves both its neighbours, and comes back, by far more than other batches ever do
around that time. So a pulse that belongs to the recipe is never wild, and a lasting fault is not either.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from phasewatch.arrays import Floats, Ints
from phasewatch.compiled import kernel
from phasewatch.data.samples import History
from phasewatch.phases.smoothing import widest

ZONES = 20
ZONE_REACH = 2  # zones on either side whose excursions count too, as events come early or late
USUAL = 0.75  # quantile of the batches whose excursion is taken as usual
WILD = 5.0  # times the usual excursion
LEAST = 0.1  # of the tag's range
BRIEF = 3  # samples that may differ among themselves
STUCK = 0.1  # share of the batch, for readings that are all the same
RARE = 0.2  # share of the batches
MOST_BATCHES = 100  # that the usual excursions are measured on


class Excursion(NamedTuple):
    batch: str
    tag: int
    first: int
    end: int


class Screened(NamedTuple):
    history: History  # with its wild readings made missing
    wild: dict[int, Counter[float]]  # by tag, how often each wild value came


def screen(history: History) -> Screened:
    batches = list(history.batches.values())
    sampled = [each.values for each in batches[:: 1 + (len(batches) - 1) // MOST_BATCHES]]
    tags = sampled[0].shape[1]
    largest, smallest = np.zeros((len(sampled), ZONES, tags)), np.full((len(sampled), tags), np.inf)
    for values, *own in zip(sampled, largest, smallest, strict=True):
        _excursions(values, np.full((ZONES, tags), np.inf), *own)
    ranges = np.nan_to_num([np.fmax.reduce(values) - np.fmin.reduce(values) for values in sampled])
    # A last digit that flickers anywhere may flicker everywhere.
    flicker = np.minimum(
        np.quantile(largest.max(axis=1), USUAL, axis=0, method="lower"), smallest.min(axis=0)
    )
    usual = np.maximum(widest(np.quantile(largest, USUAL, axis=0, method="lower"), ZONE_REACH), flicker)
    level = np.nan_to_num(np.median([np.abs(np.fmax.reduce(values)) for values in sampled], axis=0))
    bound = np.maximum(WILD * usual, np.maximum(LEAST * np.quantile(ranges, 0.25, axis=0), 1e-4 * level))

    excursions = []
    for batch, samples in history.batches.items():
        found = _excursions(samples.values, bound, largest[0], smallest[0])
        excursions += [Excursion(batch, *each) for each in found]

    def usual_there(each: Excursion) -> bool:
        """Such as the ordinary readings between a wild one and the start."""
        others = [
            values[min(each.first, len(values) - 1), each.tag]
            for values in sampled[:: 1 + len(sampled) // 15]
        ]
        near = (
            np.abs(others - history.batches[each.batch].values[each.first, each.tag])
            <= bound[:, each.tag].min()
        )
        return bool(near.mean() > 0.5)

    excursions = [each for each in excursions if not usual_there(each)]
    cleaned, wild, runs = dict(history.batches), dict[int, Counter[float]](), dict[int, int]()
    low, high = np.nan_to_num([_middle(reduce, sampled) for reduce in (np.fmin.reduce, np.fmax.reduce)])
    for batch, tag, first, end in _artefacts(excursions, history, 2 * low - high, 2 * high - low):
        if cleaned[batch] is history.batches[batch]:
            cleaned[batch] = cleaned[batch]._replace(values=cleaned[batch].values.copy())
        readings = cleaned[batch].values[first:end, tag]
        wild.setdefault(tag, Counter()).update(readings[~np.isnan(readings)].tolist())
        runs[tag] = max(runs.get(tag, 0), int(np.count_nonzero(~np.isnan(readings))))
        readings[:] = np.nan
    return Screened(replace(history, batches=cleaned, wild_runs=runs), dict(sorted(wild.items())))


def _middle(reduce: Callable[[Floats], Floats], batches: list[Floats]) -> Floats:
    return np.ma.median(np.ma.masked_invalid([reduce(values) for values in batches]), axis=0).filled(0)


def _artefacts(
    excursions: list[Excursion], history: History, low: Floats, high: Floats
) -> Iterator[Excursion]:
    """Excursions that many batches make, to values that the tag may well take, belong to the process."""
    in_batch = Counter((each.tag, each.batch) for each in excursions)
    batches = Counter(tag for tag, _ in in_batch)
    for each in excursions:
        readings = history.batches[each.batch].values[:, each.tag]
        value, bounds = readings[each.first], (low[each.tag], high[each.tag])
        impossible = not bounds[0] <= value <= bounds[1] and bounds[0] <= np.nanmedian(readings) <= bounds[1]
        rare = (
            batches[each.tag] <= max(1, RARE * len(history.batches)) and in_batch[each.tag, each.batch] <= 2
        )
        if impossible or value == 0 or (rare and each.end - each.first <= BRIEF):
            yield each


def _excursions(values: Floats, bound: Floats, largest: Floats, smallest: Floats) -> list[list[int]]:
    """Note the largest excursion of each zone and the smallest of all, and list those beyond `bound`."""
    rows, tags = values.shape
    found = np.empty((rows + tags, 3), np.int64)
    count = _scan(values, bound, largest, smallest, np.empty(rows), np.empty(rows, np.int64), found)
    return found[:count].tolist()


@kernel
def _scan(
    values: Floats,
    bound: Floats,
    largest: Floats,
    smallest: Floats,
    readings: Floats,
    places: Ints,
    found: Ints,
) -> int:
    (rows, tags), count = values.shape, 0
    for tag in range(tags):
        length = 0
        for row in range(rows):
            readings[length], places[length] = values[row, tag], row
            length += not np.isnan(values[row, tag])
        first, before = 0, np.nan
        while first < length and length > 2 * BRIEF:
            zone = places[first] * len(bound) // rows
            low = high = readings[first]
            end, size = first + 1, 0.0
            while readings[first] != before:
                after = readings[end] if end < length else before
                neighbour = after if np.isnan(before) else before
                size = max(size, low - max(neighbour, after), min(neighbour, after) - high)
                stuck = after == low == high and end - first < STUCK * length
                if size > bound[zone, tag] or end == length or not (end - first < BRIEF or stuck):
                    break
                low, high, end = min(low, after), max(high, after), end + 1
            largest[zone, tag] = max(largest[zone, tag], size)
            if size > 0:
                smallest[tag] = min(smallest[tag], size)
            if size > bound[zone, tag] and count < len(found):
                found[count, 0], found[count, 1], found[count, 2] = tag, places[first], places[end - 1] + 1
                first, count = end, count + 1
            else:
                first, before = first + 1, readings[first]
    return count

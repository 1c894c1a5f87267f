"""Numbers that describe whole batches, straight from the readings: what the leads are chosen from."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from phasewatch.arrays import Floats
from phasewatch.data.attributes import Attributes
from phasewatch.exploration.alignment import Aligned, in_tasks
from phasewatch.exploration.findings import Feature, Measure
from phasewatch.phases.profile import Placed, zone_means

LONGEST = 0.25  # of the course; a longer phase is cut into equal stretches
IN_STRETCH: tuple[Measure, ...] = ("mean", "spread", "change")
EXTREMES: tuple[Measure, ...] = ("highest", "lowest")
IN_BATCH: tuple[Measure, ...] = ("mean", "spread", *EXTREMES)
FEWEST_IN_CATEGORY = 3
PARTS = 20


class Features(NamedTuple):
    table: Floats  # (batches, features)
    about: list[Feature]
    known_by: Floats  # (features,) the share of the course by which each is known
    means: Floats  # (batches, tags) over the whole batch
    unfolded: Floats  # (batches, columns) means in equal parts of each batch's own duration

    def known(self, share: float) -> tuple[Floats, int]:
        """What to predict from, so far through the course, and how many of its first columns are broad.

        The equal parts are known only at the end. They and the whole batch's measures then cover it all.
        """
        if share < 1:
            table = self.table[:, self.known_by <= share + 1e-9]
            return table, table.shape[1]
        broad = np.array(
            [
                each.measure == "duration" or (not each.phase and each.measure not in EXTREMES)
                for each in self.about
            ]
        )
        table = np.hstack([self.unfolded, self.table[:, broad], self.table[:, ~broad]])
        return table, self.unfolded.shape[1] + broad.sum()


def describe(aligned: Aligned, tags: Sequence[str], conditions: Attributes, ids: Sequence[str]) -> Features:
    phases = list(pairwise([*aligned.phase_starts, aligned.zones]))
    stretches = [
        (phase, *each)
        for phase, (first, end) in enumerate(phases, 1)
        for each in pairwise(
            np.linspace(first, end, 1 + int(np.ceil((end - first) / aligned.zones / LONGEST)))
        )
    ]
    firsts = np.array([first for _, first, _ in stretches])
    tables = np.concatenate(in_tasks(partial(_measured, firsts), aligned.placed, "Measuring"))
    measured, unfolded = tables[:, :-PARTS], tables[:, -PARTS:].reshape(len(ids), -1)
    about: list[tuple[Feature, float]] = []
    for measure in IN_STRETCH:
        for phase, first, end in stretches:
            times = aligned.time_at(first), aligned.time_at(end)
            about += [(Feature(measure, tag, phase, *times), end) for tag in tags]
    whole = aligned.time_at(aligned.zones)
    about += [(Feature(measure, tag, None, 0, whole), aligned.zones) for measure in IN_BATCH for tag in tags]
    for phase, (first, end) in enumerate(phases, 1):
        times = aligned.time_at(first), aligned.time_at(end)
        about.append((Feature("duration", "duration", phase, *times), end))
    about.append((Feature("duration", "duration", None, 0, whole), aligned.zones))
    given = _conditions(conditions, ids)
    about += [(feature, 0) for feature in given]
    table = np.column_stack([measured.reshape(len(ids), -1), aligned.durations, *given.values()])
    known_by = np.array([end for _, end in about]) / aligned.zones
    return Features(table, [feature for feature, _ in about], known_by, measured[:, -len(IN_BATCH)], unfolded)


def _conditions(conditions: Attributes, ids: Sequence[str]) -> dict[Feature, Floats]:
    columns = {Feature("condition", name): conditions.column(name, ids) for name in conditions.numbers}
    for name, by_batch in conditions.categories.items():
        given = np.array([by_batch.get(batch, "") for batch in ids])
        for category, count in zip(*np.unique(given[given != ""], return_counts=True), strict=True):
            if count >= FEWEST_IN_CATEGORY:
                feature = Feature("category", name, category=str(category))
                columns[feature] = np.where(given == "", np.nan, given == category)
    return columns


def _measured(firsts: Floats, batches: list[Placed]) -> Floats:
    """(batches, measures, tags): `IN_STRETCH` for every stretch, `IN_BATCH`, and the means of the `PARTS`."""
    tables = []
    for each in batches:
        rows = np.searchsorted(np.maximum.accumulate(each.position), firsts[1:])
        stretches = np.stack([_moments(values) for values in np.split(each.values, rows)], axis=1)
        whole = [*_moments(each.values)[:2], np.fmax.reduce(each.values), np.fmin.reduce(each.values)]
        parts = zone_means(each.values, each.elapsed / (each.elapsed[-1] or 1), PARTS)
        tables.append(np.vstack([*stretches, *whole, parts]))
    return np.array(tables)


def _moments(values: Floats) -> Floats:
    """The mean, the standard deviation, and the last reading less the first."""
    if not len(values):
        return np.full((3, values.shape[1]), np.nan)
    known, tags = ~np.isnan(values), np.arange(values.shape[1])
    count = np.where(known.any(axis=0), known.sum(axis=0), np.nan)
    first, last = values[known.argmax(axis=0), tags], values[-1 - known[::-1].argmax(axis=0), tags]
    offsets = np.where(known, values - first, 0)  # so that a constant's spread is exactly 0
    mean = offsets.sum(axis=0) / count
    variance = np.maximum(np.einsum("st,st->t", offsets, offsets) / count - mean**2, 0)
    return np.array([first + mean, np.sqrt(variance), last - first])

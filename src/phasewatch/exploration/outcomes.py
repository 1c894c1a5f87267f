"""What is known of how batches turned out: their labels, their quality, and the specs that they broke."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from phasewatch.arrays import Floats, Ints
from phasewatch.data.attributes import Attributes, Spec
from phasewatch.data.batches import Batches
from phasewatch.data.labels import NORMAL, UNKNOWN
from phasewatch.data.names import counted, listed
from phasewatch.errors import InputError

BAD, OUT_OF_SPEC = "bad", "out of spec"
FEWEST_IN_CLASS, FEWEST_VALUES = 3, 10


class Outcome(NamedTuple):
    name: str
    values: Floats  # (batches,) NaN where unknown; with two classes, 1 for bad and 0 for good
    two_classes: bool
    strata: Ints  # (batches,) those with one label share a number

    def of(self, rows: Ints) -> Outcome:
        return self._replace(values=self.values[rows], strata=self.strata[rows])

    @property
    def shortfall(self) -> str | None:
        """Why it cannot be studied."""
        known = self.values[~np.isnan(self.values)]
        if self.two_classes and min(bad := int(known.sum()), len(known) - bad) < FEWEST_IN_CLASS:
            return (
                f"it has {bad} bad and {len(known) - bad} good batches, and needs {FEWEST_IN_CLASS} of each"
            )
        if not self.two_classes and len(known) < FEWEST_VALUES:
            return f"it is known for {counted(len(known), 'batch')}, and needs {FEWEST_VALUES}"
        return None if np.ptp(known) else "it never varies"


def outcomes(
    ids: Sequence[str], labels: Mapping[str, str], quality: Attributes, specs: Mapping[str, Spec]
) -> list[Outcome]:
    """All faults together, being out of spec, each fault, and each quality attribute."""
    found, names = [], np.array([labels.get(batch, UNKNOWN) for batch in ids])
    faults = [name for name, _ in Counter(names.tolist()).most_common() if name not in (NORMAL, UNKNOWN)]

    def against_normal(name: str, bad: Sequence[str]) -> Outcome:
        values = np.where(names == NORMAL, 0, np.where(np.isin(names, bad), 1, np.nan))
        return Outcome(name, values, True, np.unique(names, return_inverse=True)[1])

    if labels:
        found.append(against_normal(faults[0] if len(faults) == 1 else BAD, faults))
    columns = {name: quality.column(name, ids) for name in quality.numbers}
    if beyond := [_beyond(column, column, specs[name]) for name, column in columns.items() if name in specs]:
        out = np.fmax.reduce(beyond)
        found.append(Outcome(OUT_OF_SPEC, out, True, (out == 1).astype(np.int64)))
    if len(faults) > 1:
        found += [against_normal(name, [name]) for name in faults]
    return found + [
        Outcome(name, column, False, np.zeros(len(ids), np.int64)) for name, column in columns.items()
    ]


def broken_specs(batches: Batches, quality: Attributes, specs: Mapping[str, Spec]) -> list[list[str]]:
    """For each batch, the tags and quality attributes that left their range. Even one wild reading counts."""
    broken: list[list[str]] = [[] for _ in batches]
    for name, spec in specs.items():
        if name in quality.numbers:
            lowest = highest = quality.column(name, batches.ids)
        else:
            readings = [each.values[:, batches.tags.index(name)] for each in batches]
            lowest, highest = (
                np.array([extreme.reduce(each) for each in readings]) for extreme in (np.fmin, np.fmax)
            )
        for batch in np.flatnonzero(_beyond(lowest, highest, spec) == 1):
            broken[batch].append(name)
    return broken


def require_known(specs: Mapping[str, Spec], tags: Sequence[str], quality: Attributes) -> None:
    if absent := [name for name in specs if name not in tags and name not in quality.numbers]:
        among = f"the quality has {listed(quality.names)}" if quality.names else "no quality was given"
        raise InputError(f"specs: {absent[0]!r} is neither a tag nor a quality attribute; {among}")


def _beyond(lowest: Floats, highest: Floats, spec: Spec) -> Floats:
    low, high = np.array(spec, float)
    return np.where(np.isnan(lowest), np.nan, (lowest < low) | (highest > high))

"""The past batches that a model keeps, so that it can learn more without the original files."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, NamedTuple, Self

import numpy as np

from phasewatch.arrays import Floats, Ints, Singles
from phasewatch.data.labels import NORMAL, Label
from phasewatch.data.samples import Samples

GOOD_READINGS = 8_000_000
FAULTY_READINGS = 4_000_000  # shared among the faults
MOST_BATCHES = 300  # of each label
FEWEST_BATCHES = 3


class Case(NamedTuple):
    """A past batch and what is known of it. The onset is in elapsed time."""

    samples: Samples
    label: Label
    era: int = 0  # counts the times that `learn` found the baseline changed
    quality: Mapping[str, float] = {}


@dataclass(frozen=True, eq=False)
class Memory:
    """Batches end to end, oldest first."""

    ids: Annotated[tuple[str, ...], "batches"]
    labels: Annotated[tuple[str, ...], "batches"]
    onsets: Annotated[Floats, "batches"]
    campaigns: Annotated[Ints, "batches"]
    eras: Annotated[Ints, "batches"]
    ends: Annotated[Ints, "batches"]
    elapsed: Annotated[Floats, "samples"]
    steps: Annotated[Ints, "samples"]
    centre: Annotated[Floats, "tags"]  # taken off, so that single precision keeps the small changes
    offsets: Annotated[Singles, "samples tags"]
    conditions: Annotated[Floats, "batches conditions"]
    quality: Annotated[tuple[dict[str, float], ...], "batches"]

    @classmethod
    def of(cls, cases: dict[str, Case]) -> Self:
        """Keep the newest batches of each label, as many as the budget allows."""
        ids = _newest(cases)
        samples, labels, eras, quality = zip(*(cases[batch] for batch in ids), strict=True)
        centre = _typical(np.concatenate([each.values[:: 1 + len(each.values) // 20] for each in samples]))
        return cls(
            ids=tuple(ids),
            labels=tuple(label.name for label in labels),
            onsets=np.array([label.onset for label in labels], float),
            campaigns=np.array([each.campaign for each in samples]),
            eras=np.array(eras),
            ends=np.cumsum([len(each.elapsed) for each in samples]),
            elapsed=np.concatenate([each.elapsed for each in samples]),
            steps=np.concatenate([each.step for each in samples]),
            centre=centre,
            offsets=np.concatenate([(each.values - centre).astype(np.float32) for each in samples]),
            conditions=np.array([each.conditions for each in samples]),
            quality=tuple(map(dict, quality)),
        )

    def cases(self) -> dict[str, Case]:
        cases = {}
        for index, (batch, start, end) in enumerate(zip(self.ids, [0, *self.ends], self.ends, strict=False)):
            rows, onset = slice(start, end), float(self.onsets[index])
            values = self.offsets[rows] + self.centre
            known = (int(self.campaigns[index]), 0.0, self.conditions[index])
            samples = Samples(self.elapsed[rows], values, self.steps[rows], *known)
            label = Label(self.labels[index], None if np.isnan(onset) else onset)
            cases[batch] = Case(samples, label, int(self.eras[index]), self.quality[index])
        return cases


def _typical(values: Floats) -> Floats:
    """Each tag's median, which a wild reading does not move."""
    middle = np.count_nonzero(~np.isnan(values), axis=0) // 2
    return np.nan_to_num(np.take_along_axis(np.sort(values, axis=0), middle[None], 0)[0])


def _newest(cases: dict[str, Case]) -> list[str]:
    by_label = defaultdict(list)
    for batch in reversed(cases):
        by_label[cases[batch].label.name].append(batch)
    kept: set[str] = set()
    for label, batches in by_label.items():
        budget = GOOD_READINGS if label == NORMAL else FAULTY_READINGS / (len(by_label) - 1)
        sizes = np.cumsum([cases[batch].samples.values.size for batch in batches])
        kept.update(batches[: np.clip((sizes <= budget).sum(), FEWEST_BATCHES, MOST_BATCHES)])
    return [batch for batch in cases if batch in kept]

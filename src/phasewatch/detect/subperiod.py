"""The detection paper's rule: a sample's distance to its nearest good neighbours from the same phase."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, ClassVar, Self

import numpy as np

from phasewatch.arrays import Floats, Ints
from phasewatch.compiled import kernel
from phasewatch.data.samples import History, Samples
from phasewatch.detect.envelope import Envelope
from phasewatch.detect.protocol import Allowance, Detection, Learner
from phasewatch.errors import InputError
from phasewatch.settings import Settings
lazy from phasewatch.detect.neighbours import Neighbours  # it writes LLVM code, which nothing else needs

MOST_READINGS = 5_000_000  # kept as references; a larger history is thinned at random
MOST_TRIALS = 5000  # references of one phase that are scored to set its limit
MOST_NEIGHBOURS = 1000
LEAST_LIMIT = 1e-6  # for a phase whose samples repeat exactly


@dataclass(frozen=True, eq=False)
class Pool:
    """One phase's good samples, scaled, and the limit on the distance to them."""

    references: Annotated[Floats, "references tags"]
    neighbours: int
    limit: float
    shares: Annotated[Floats, "tags"]  # of a good sample's distance, to make up for a missing tag
    least_share: float = 0.1  # of that distance that a sample's readings are taken to stand for

    def __post_init__(self) -> None:
        if not 1 <= self.neighbours <= len(self.references):
            raise ValueError(f"it asks for {self.neighbours} neighbours among {len(self.references)} samples")

    @classmethod
    def fit(cls, references: Floats, batches: Ints, settings: Settings) -> Self:
        owners = np.arange(len(references)) if settings.limit == "paper" else batches
        k = int(np.clip(len(owners) - np.bincount(owners).max(), 1, settings.neighbours))
        trials = np.random.default_rng(settings.seed).permutation(len(owners))[:MOST_TRIALS]
        index = Neighbours(references, owners)
        distances, rows = index.search(references[trials], k, owners[trials])
        # The paper sorts these in descending order, which would flag nearly every good sample.
        limit = np.sort(distances.sum(axis=1))[max(0, math.floor(len(trials) * (1 - settings.alpha)) - 1)]
        parts = np.square(references[trials] - references[rows[:, 0]]).mean(axis=0) + LEAST_LIMIT**2
        pool = cls(references, k, max(float(limit), LEAST_LIMIT), parts / parts.sum())
        vars(pool)["index"] = index
        return pool

    @cached_property
    def index(self) -> Neighbours:
        return Neighbours(self.references)

    def judge(self, scaled: Floats, margin: float, score: Floats, contributions: Floats) -> None:
        _, rows = self.index.search(scaled, self.neighbours)
        _explain(
            scaled,
            self.references,
            rows,
            self.shares,
            self.least_share,
            self.limit * margin,
            score,
            contributions,
            np.empty(len(self.shares)),
        )


@dataclass(frozen=True, eq=False)
class Subperiod:
    statistics: ClassVar[tuple[str, ...]] = ()

    envelope: Envelope
    starts: Annotated[Floats, "phases"]
    centre: Annotated[Floats, "tags"]
    pools: Annotated[tuple[Pool, ...], "phases"]
    campaigns: tuple[tuple[str, ...], ...]
    limits: Annotated[Floats, "1"]

    @property
    def budget(self) -> list[Allowance]:
        return [Allowance([0], 1.0)]

    def limited(self, limits: Floats) -> Self:
        return replace(self, limits=limits)

    @property
    def phase_starts(self) -> Floats:
        return self.starts

    def describe(self) -> dict[str, str]:
        sizes = ", ".join(str(len(pool.references)) for pool in self.pools)
        neighbours = max(pool.neighbours for pool in self.pools)
        return {"tracking": "clock", "neighbours": f"{neighbours}, among {sizes} good samples by phase"}

    def detectable(self) -> Floats:
        """The error that alone puts a sample as far from each neighbour as the limit allows."""
        distance = np.median([pool.limit * self.limits[0] / pool.neighbours for pool in self.pools])
        return np.where(self.envelope.reach > 0, np.sqrt(distance) * self.envelope.scale, np.nan)

    def start(self) -> None:
        """Each sample is judged on its own."""

    def step(self, state: None, samples: Samples) -> Detection:
        scaled = self.envelope.within_reach((samples.values - self.centre) / self.envelope.scale)
        phase = self.envelope.phases(self.starts, samples.elapsed)
        score, contributions = np.empty(len(scaled)), np.empty(scaled.shape)
        first = 0
        while first < len(phase):
            rows = slice(first, phase.searchsorted(phase[first], "right"))
            self.pools[phase[first]].judge(scaled[rows], self.limits[0], score[rows], contributions[rows])
            first = rows.stop
        return self.envelope.detection(samples.elapsed, phase, score, contributions, score[:, None].copy())


@dataclass(frozen=True, eq=False)
class SubperiodLearner(Learner):
    history: History
    settings: Settings
    envelope: Envelope
    starts: Floats

    @classmethod
    def of(cls, history: History, settings: Settings) -> Self:
        if settings.neighbours > MOST_NEIGHBOURS:
            raise InputError(f"neighbours is {settings.neighbours}, but must be at most {MOST_NEIGHBOURS}")
        envelope = Envelope.fit(history)
        return cls(history, settings, envelope, envelope.find_phases(history, settings))

    def deviations(self, zones: int) -> list[Floats]:
        return [self.envelope.zone_deviations(self.history, zones)]

    def fit(self, ids: Sequence[str]) -> Subperiod:
        history = self.history.select(ids)
        envelope = Envelope.fit(history)
        values, elapsed, batches = _references(history, envelope, self.settings.seed)
        centre = envelope.mean.mean(axis=0)
        scaled = envelope.within_reach((values - centre) / envelope.scale)
        phases = envelope.phases(self.starts, elapsed)
        pools = []
        for phase in range(len(self.starts)):
            members = phases == phase
            if len(np.unique(batches[members])) < 2:  # too few to hold one out, so use every phase
                members[:] = True
            pools.append(Pool.fit(scaled[members], batches[members], self.settings))
        return Subperiod(envelope, self.starts, centre, tuple(pools), (tuple(ids),), np.ones(1))


def _references(history: History, envelope: Envelope, seed: int) -> tuple[Floats, Floats, Ints]:
    """The samples that have a reading, with their gaps filled; each one's elapsed time; and its batch."""
    share = MOST_READINGS / sum(samples.values.size for samples in history.batches.values())
    random = np.random.default_rng(seed)
    parts = []
    for batch, samples in enumerate(history.batches.values()):
        kept = ~np.isnan(samples.values).all(axis=1) & (random.random(len(samples.elapsed)) < share)
        parts.append((envelope.completed(samples)[kept], samples.elapsed[kept], np.full(kept.sum(), batch)))
    values, elapsed, batches = map(np.concatenate, zip(*parts, strict=True))
    return values, elapsed, batches


@kernel
def _explain(
    scaled: Floats,
    references: Floats,
    neighbours: Ints,
    shares: Floats,
    least_share: float,
    limit: float,
    score: Floats,
    contributions: Floats,
    sides: Floats,
) -> None:
    """Split each sample's distance by tag, signed by the side of its neighbours that it is on."""
    for row in range(len(scaled)):
        if neighbours[row, 0] < 0:
            score[row] = np.nan
            for tag in range(len(shares)):
                contributions[row, tag] = 0.0
            continue
        for tag in range(len(shares)):
            sides[tag] = contributions[row, tag] = 0.0
        for place in range(neighbours.shape[1]):
            neighbour = neighbours[row, place]
            for tag in range(len(shares)):
                gap = scaled[row, tag] - references[neighbour, tag]
                gap = 0.0 if np.isnan(gap) else gap
                sides[tag] += gap
                contributions[row, tag] += gap * gap
        total = missing = 0.0
        for tag in range(len(shares)):
            missing += shares[tag] * np.isnan(scaled[row, tag])
            total += contributions[row, tag]
        weight = 1 / (limit * max(1 - missing, least_share))
        score[row] = total * weight
        for tag in range(len(shares)):
            contributions[row, tag] = math.copysign(contributions[row, tag] * weight, sides[tag])

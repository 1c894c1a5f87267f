"""Where a model came from."""

import hashlib
from dataclasses import dataclass, field

from phasewatch.model.memory import Case


@dataclass(frozen=True)
class Generation:
    """One `fit` or `learn` in a model's lineage."""

    action: str
    created: str  # ISO 8601, UTC
    version: str  # of phasewatch
    digest: str  # of the batches given, and of the generations before
    batches: tuple[str, ...]


@dataclass(frozen=True)
class Provenance:
    good: tuple[str, ...]  # the batches that the detector learned from
    taught: dict[str, tuple[str, ...]]  # each fault's batches
    left_out: dict[str, str]  # the reason, by batch
    notes: tuple[str, ...]  # what an engineer should know of the fit
    lineage: tuple[Generation, ...]  # oldest first
    wild: dict[str, dict[str, int]] = field(default_factory=dict)  # readings set aside, by tag and value


def digest(cases: dict[str, Case], parent: str = "") -> str:
    summed = hashlib.sha256(parent.encode())
    for batch, (samples, label, _, quality) in cases.items():
        summed.update(repr((batch, label, samples.campaign, *quality.items())).encode())
        for array in (samples.elapsed, samples.values, samples.step, samples.conditions):
            summed.update(array.data)
    return summed.hexdigest()

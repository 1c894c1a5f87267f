"""What a simulator returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from phasewatch.arrays import Floats, Ints
from phasewatch.data.batches import Batch, Batches
from phasewatch.data.labels import NORMAL, Label, Labels
from phasewatch.errors import InputError
from phasewatch.progress import track


@dataclass(frozen=True, eq=False)
class Simulation:
    """Good batches, then faulty ones. Ids hold the seed, so those of two seeds never clash."""

    batches: Batches
    labels: Labels
    phases: dict[str, Ints]  # by batch, each sample's true phase, counted from 0
    quality: dict[str, dict[str, float]] = field(default_factory=dict)  # by batch, as the lab reports it
    conditions: dict[str, dict[str, float]] = field(default_factory=dict)  # by batch


def run_batches(
    process: str,
    tags: Sequence[str],
    units: Mapping[str, str],
    good: int,
    faulty: Sequence[Label],
    seed: int,
    run_batch: Callable[[int, np.random.Generator], tuple[Floats, Ints]],
) -> Simulation:
    """Gather hourly batches. Each one's random numbers depend only on the seed and on its place."""
    require_counts(good=good, seed=seed)
    wanted = [Label(NORMAL)] * good + list(faulty)
    items, labels, phases = [], {}, {}
    for place, label in enumerate(track(wanted, "Simulating", len(wanted))):
        batch = f"B{seed}-{place + 1:03d}"
        values, phases[batch] = run_batch(place, np.random.default_rng([seed, place]))
        items.append(Batch(batch, np.arange(1.0, len(values) + 1), values))
        labels[batch] = label
    batches = Batches(tuple(tags), tuple(items), dict(units), time_unit="h", source=f"simulated {process}")
    return Simulation(batches, labels, phases)


def require_counts(**counts: int) -> None:
    for name, count in counts.items():
        if not isinstance(count, int | np.integer) or count < 0:
            raise InputError(f"{name} is {count!r}, but must be a whole number from 0 up")

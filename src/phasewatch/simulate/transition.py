"""The detection paper's example: two steady phases and a transition, with 20 tags on 5 latent variables.

The paper gives the sizes and the fault but no generator, so this one is ours. The first latent variable
drives tag 8 from one level to another during the transition, which is why a shifted tag 8 there looks
like a good sample from a few hours later. The others drive every tag, and vary more in the transition.
"""

import numpy as np

from phasewatch.arrays import Floats, Ints
from phasewatch.data.labels import Label
from phasewatch.simulate.simulation import Simulation, require_counts, run_batches

TAGS = tuple(f"x{number:02d}" for number in range(1, 21))
LENGTHS = (120, 30, 50)

# By phase: the level of the four shared latent variables, and how much all five vary.
LEVELS = ((0.0, 0.0, 0.0, 0.0), (60.0, 120.0, 20.0, -20.0), (120.0, 0.0, -10.0, 10.0))
VARIATION = (0.7, 2.5, 0.7)
SWEEP = 100.0  # of the first latent variable
BATCH_SHARE = 0.2  # of a latent variable's variance that lasts for the whole batch
NOISE = 0.25

FAULT = "x08_shift"
FAULTY_TAG = 7
ONSET = 51.0
SHIFTS = (5.0, 25.0, 5.0)


def multiphase(good: int, faulty: int = 0, seed: int = 0) -> Simulation:
    """`good` normal batches of 200 hourly samples, then `faulty` ones whose tag 8 is shifted from hour 51."""
    require_counts(faulty=faulty)
    phase = np.repeat(np.arange(len(LENGTHS)), LENGTHS)
    hour = np.arange(1, len(phase) + 1)
    swept = np.interp(hour, (LENGTHS[0], LENGTHS[0] + LENGTHS[1] + 1), (0, SWEEP))
    levels = np.column_stack([swept, np.take(LEVELS, phase, axis=0)])
    loadings = _loadings()

    def run_batch(place: int, random: np.random.Generator) -> tuple[Floats, Ints]:
        lasting = np.sqrt(BATCH_SHARE) * random.standard_normal(len(loadings))
        passing = np.sqrt(1 - BATCH_SHARE) * random.standard_normal(levels.shape)
        latent = levels + np.take(VARIATION, phase)[:, None] * (lasting + passing)
        values = latent @ loadings + NOISE * random.standard_normal((len(phase), len(TAGS)))
        if place >= good:
            values[:, FAULTY_TAG] += np.take(SHIFTS, phase) * (hour >= ONSET)
        return values, phase.copy()

    return run_batches("multiphase", TAGS, {}, good, [Label(FAULT, ONSET)] * faulty, seed, run_batch)


def _loadings() -> Floats:
    """(latent variables, tags). They are fixed, so that every seed simulates the same process."""
    angle = 2 * np.pi * (np.arange(len(TAGS)) - FAULTY_TAG) / len(TAGS)
    shared = np.array([np.cos(angle), np.sin(angle), np.cos(3 * angle), np.sin(3 * angle)]) / np.sqrt(2)
    shared[:2, FAULTY_TAG] = 0  # its level is the first latent variable's to set
    return np.vstack([np.eye(len(TAGS))[FAULTY_TAG], shared])

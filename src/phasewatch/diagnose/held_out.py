"""Good batches as the fitted detector would see them, had they been no part of its means and spreads."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from phasewatch.data.samples import Samples
from phasewatch.detect.protocol import Detection
from phasewatch.detect.trajectory.detector import Trajectory
from phasewatch.phases.profile import Placed, Profile

LEAST_SPREAD = 0.5  # of the fitted one; a tag that never varies has only its floor


def held_out(detector: Trajectory, batches: Sequence[Samples], folds: int) -> list[Detection]:
    """The alignment is kept. With their own, its batches could be told from new ones by that alone."""
    tracker = detector.tracker
    mean, spread = tracker.profile

    def deviations(samples: Samples) -> Placed:
        placed = detector.place(state := detector.start(), samples)
        found = detector.judge(state, placed, samples.step)
        spreads = np.where(found.wild, np.nan, (placed.values - found.expected) / found.spread)
        return placed._replace(values=spreads).settled()

    def profile(placed: list[Placed]) -> Profile:
        return Profile.fit(placed, len(mean), tracker.cells, np.full(mean.shape[2], LEAST_SPREAD))

    placed = [deviations(each) for each in batches]
    judged: dict[int, Detection] = {}
    whole = profile(placed)
    for fold in range(min(folds, len(batches))):
        part = profile([each for at, each in enumerate(placed) if at % folds != fold] or placed)
        moved = Profile(mean + spread * (part.mean - whole.mean), spread * part.spread / whole.spread)
        without = replace(detector, tracker=replace(tracker, profile=moved))
        judged |= {at: without.step(without.start(), batches[at]) for at in range(fold, len(batches), folds)}
    return [judged[at] for at in range(len(batches))]

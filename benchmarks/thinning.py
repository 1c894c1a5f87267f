"""What `trajectory` loses by fitting on part of a large history: `python benchmarks/thinning.py`."""

from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
from detection_trials import Outcome, caught, simulated
from public import row

from phasewatch.simulate import FAULTS, draw_faults, penicillin

BATCHES = 3000
SEEDS = range(300, 305)
CAPS = (
    "phases.course.TRIAL_READINGS",
    "phases.course.TRIAL_BATCHES",
    "detect.calibration.PLENTY",
    "detect.trajectory.learner.SCALE_READINGS",
    "detect.trajectory.learner.THRESHOLD_SERIES",
)


def main():
    thinned, whole = Outcome(), Outcome()
    for seed in SEEDS:
        history = penicillin(BATCHES, seed=2 * seed).batches
        new = penicillin(400, draw_faults(FAULTS, 10, seed, small=True, onset=(60, 250)), seed=2 * seed + 1)
        simulated(history, new, thinned)
        with ExitStack() as lifted:
            for cap in CAPS:
                lifted.enter_context(patch(f"phasewatch.{cap}", 10**12))
            simulated(history, new, whole)
    row("Fitted on", ["Good batches flagged", "Small faults caught", "Mean delay, h"], heading=True)
    for name, outcome, limit in (
        ("The thinned history", thinned, 1.0),
        ("All of it", whole, 1.0),
        ("All of it, with the limit moved to flag as many", whole, whole.limit_flagging(thinned.flagged)),
    ):
        delay = np.mean([each.delay(limit) for each in outcome.faults])
        flagged = sum(peak > limit for peak in outcome.peaks)
        counts = (flagged, len(outcome.peaks)), (caught(outcome.faults, limit), len(outcome.faults))
        row(name, [*(f"{part} of {total}" for part, total in counts), f"{delay:.1f}"])


if __name__ == "__main__":
    main()

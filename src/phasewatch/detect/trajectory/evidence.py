"""Evidence that builds up over time. Each channel watches every tag for one kind of trouble."""

import numpy as np

from phasewatch.arrays import Floats, Singles
from phasewatch.compiled import kernel
from phasewatch.detect.trajectory.residuals import SURPRISE

SCALES = 4  # time scales of each view: the sample itself, and three moving averages
AVERAGED = 3 * SCALES
NOISY, NOISY_SLOWLY, QUIET, FROZEN = range(AVERAGED, AVERAGED + 4)
CHANNELS = AVERAGED + 4
CLIP = 8.0  # spreads; one wild sample must not linger in the averages

_LAST_VALUE = CHANNELS


def weights_for(samples: float) -> Floats:
    """The weights of the moving averages, for batches of about this many samples."""
    return np.geomspace(1, min(0.03, 8 / samples), SCALES)


def new_state(tags: int) -> Floats:
    return np.zeros((CHANNELS + 1, tags))


@kernel
def gather(weights: Floats, state: Floats, values: Floats, views: Floats, evidence: Singles) -> None:
    """Fill `evidence` (samples, CHANNELS, tags). A missing reading leaves its tag's state as it was."""
    rows, _, tags = views.shape
    for row in range(rows):
        for view in range(3):
            for tag in range(tags):
                evidence[row, view * SCALES, tag] = views[row, view, tag]
            for scale in range(1, SCALES):
                channel, weight = view * SCALES + scale, weights[scale]
                gain = np.sqrt((2 - weight) / weight)  # white noise comes out with unit spread
                for tag in range(tags):
                    seen = views[row, view, tag]
                    if not np.isnan(seen):
                        state[channel, tag] += weight * (min(max(seen, -CLIP), CLIP) - state[channel, tag])
                    evidence[row, channel, tag] = gain * state[channel, tag] + 0 * seen
        for tag in range(tags):
            value, seen = values[row, tag], views[row, SURPRISE, tag]
            if not np.isnan(seen):
                size = min(abs(seen), CLIP)
                state[NOISY, tag] += 0.15 * (size - state[NOISY, tag])
                state[NOISY_SLOWLY, tag] += 0.04 * (size - state[NOISY_SLOWLY, tag])
                state[QUIET, tag] += 0.08 * (max(0.0, 1 - 2 * size) - state[QUIET, tag])
                state[FROZEN, tag] = state[FROZEN, tag] + 1 if value == state[_LAST_VALUE, tag] else 0
            if not np.isnan(value):
                state[_LAST_VALUE, tag] = value
            evidence[row, NOISY, tag] = 2 * state[NOISY, tag] + 0 * seen
            evidence[row, NOISY_SLOWLY, tag] = 3 * state[NOISY_SLOWLY, tag] + 0 * seen
            evidence[row, QUIET, tag] = 6 * state[QUIET, tag] + 0 * seen
            evidence[row, FROZEN, tag] = state[FROZEN, tag] + 0 * seen

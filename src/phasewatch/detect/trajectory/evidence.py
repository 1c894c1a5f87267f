"""Evidence that builds up over time. Each channel watches every tag for one kind of trouble."""

import numpy as np

from phasewatch.arrays import Floats, Singles
from phasewatch.compiled import kernel
from phasewatch.detect.trajectory.residuals import CHANGE, LEVEL, REPEAT, SURPRISE

SCALES = 4  # time scales of each view: the sample itself, and three moving averages
AVERAGED = 3 * SCALES
NOISY, NOISY_SLOWLY, QUIET, FROZEN = range(AVERAGED, AVERAGED + 4)
CHANNELS = AVERAGED + 4
KNEE = 4.0  # spreads; beyond it only the square root counts, so that one wild sample does not linger


def weights_for(samples: float) -> Floats:
    """The weights of the moving averages, for batches of about this many samples."""
    return np.geomspace(1, min(0.03, 8 / samples), SCALES)


def new_state(tags: int) -> Floats:
    """Each channel's running value, and the evidence that it gives at the latest sample."""
    return np.zeros((2, CHANNELS, tags))


@kernel
def _gather(weights: Floats, state: Floats, views: Floats, row: int) -> None:
    """Take in one sample. A missing reading gives no evidence, and leaves its tag's state as it was."""
    tags = views.shape[2]
    for view in range(3):
        first = view * SCALES
        for tag in range(tags):
            seen = views[row, view, tag]
            state[1, first, tag] = seen if abs(seen) < KNEE else np.copysign(np.sqrt(KNEE * abs(seen)), seen)
        for scale in range(1, SCALES):
            channel, weight = first + scale, weights[scale]
            gain = np.sqrt((2 - weight) / weight)  # white noise comes out with unit spread
            for tag in range(tags):
                average = state[0, channel, tag] + weight * (state[1, first, tag] - state[0, channel, tag])
                state[0, channel, tag] = state[0, channel, tag] if np.isnan(average) else average
                state[1, channel, tag] = gain * average
    for tag in range(tags):
        size, repeat = abs(views[row, SURPRISE, tag]), views[row, REPEAT, tag]
        known = np.nan
        if not np.isnan(size):
            size, known = min(size, 2 * KNEE), 1.0
            state[0, NOISY, tag] += 0.15 * (size - state[0, NOISY, tag])
            state[0, NOISY_SLOWLY, tag] += 0.04 * (size - state[0, NOISY_SLOWLY, tag])
            state[0, FROZEN, tag] = state[0, FROZEN, tag] + repeat if repeat > 0 else 0
        if not np.isnan(views[row, CHANGE, tag]):
            state[0, QUIET, tag] += 0.08 * (
                max(0.0, 1 - 2 * abs(views[row, CHANGE, tag])) - state[0, QUIET, tag]
            )
        # The factors bring each to the size of the other channels.
        state[1, NOISY, tag] = 2 * known * state[0, NOISY, tag]
        state[1, NOISY_SLOWLY, tag] = 3 * known * state[0, NOISY_SLOWLY, tag]
        state[1, QUIET, tag] = 6 * known * state[0, QUIET, tag]
        state[1, FROZEN, tag] = 0.25 * known * state[0, FROZEN, tag]


@kernel
def note_peaks(
    weights: Floats, state: Floats, cells: int, position: Floats, views: Floats, peaks: Singles
) -> None:
    """Raise `peaks` (zones, channels, tags) to the largest evidence in these samples."""
    for row in range(len(views)):
        _gather(weights, state, views, row)
        zone = int(position[row] + 0.5) * len(peaks) // cells
        for channel in range(CHANNELS):
            for tag in range(views.shape[2]):
                size, peak = np.float32(abs(state[1, channel, tag])), peaks[zone, channel, tag]
                peaks[zone, channel, tag] = size if size > peak else peak


@kernel
def weigh(
    weights: Floats,
    thresholds: Floats,
    slopes: Floats,
    state: Floats,
    cells: int,
    position: Floats,
    views: Floats,
    score: Floats,
    contributions: Floats,
) -> None:
    """A tag contributes its strongest channel, as a share of its threshold; the score is the largest."""
    rows, tags = contributions.shape
    for row in range(rows):
        _gather(weights, state, views, row)
        zone = int(position[row] + 0.5) * len(thresholds) // cells
        for tag in range(tags):
            contributions[row, tag] = 0.0
        for channel in range(CHANNELS):
            for tag in range(tags):
                found, strongest = state[1, channel, tag], contributions[row, tag]
                share = abs(found) / thresholds[zone, channel, tag]
                share = 1 + slopes[channel, tag] * (share - 1) if share > 1 else share
                contributions[row, tag] = np.copysign(share, found) if share > abs(strongest) else strongest
        score[row] = np.nan
        for tag in range(tags):
            level, share = views[row, LEVEL, tag], abs(contributions[row, tag])
            if abs(level) > 2:  # a tag that is plainly high reads as high, even while it falls back
                contributions[row, tag] = np.copysign(share, level)
            if not np.isnan(level) and not score[row] >= share:
                score[row] = share

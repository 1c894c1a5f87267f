"""How far a unit has moved from the fitted model."""

from functools import cache
from typing import NamedTuple

import numpy as np

from phasewatch.arrays import Flags, Floats
from phasewatch.detect.following.standing import Standing
from phasewatch.order import median


class Drift(NamedTuple):
    """How far each tag's baseline has moved from the fitted model."""

    score: Floats  # (tags + 1,) 1 is the limit; the last is for the duration
    shift: Floats  # (tags + 1,) of the usual reading, in its units, where that has moved most
    widening: Floats  # (tags + 1,) times the fitted spread
    by_spread: Flags  # (tags + 1,) its spread has moved more than its level
    campaign: int  # the model's, that it is measured from


def measure_drift(standing: Standing) -> Drift | None:
    """Of the campaign in use that has moved furthest. One batch alone does not make a campaign."""
    p, state = standing.follower.parameters, standing.state
    settled = [index for index, each in enumerate(state.campaigns) if each.batches > 1]
    newest = max((state.campaigns[index].last_used for index in settled), default=0)
    drifts = [
        _drift(standing, index) for index in settled if newest - state.campaigns[index].last_used <= p.in_use
    ]
    return max(drifts, key=lambda drift: drift.score.max(), default=None)


def _drift(standing: Standing, index: int) -> Drift:
    p, grid, own = standing.follower.parameters, standing.follower.grid, standing.state.campaigns[index]
    profile, schedule = standing.fitted.tracker.profile, standing.fitted.schedule
    offset = own.levels.offset(grid, standing.weights) if standing.state.skipped else standing.offsets[index]
    shifts = profile.mean[own.fitted] + offset * profile.spread[own.fitted] - profile.mean
    offsets = grid.averaging @ (shifts / profile.spread)
    group = int(np.square(offsets).sum(axis=(1, 2)).argmin()) if own.key < 0 else own.fitted
    quarters = _quarters(len(grid.noise))
    level = np.abs(quarters @ offsets[group])
    related = np.abs(quarters @ (offsets[group] @ grid.whitening / standing.follower.usual)).max(axis=0)
    quarter, tags, level = level.argmax(axis=0), np.arange(level.shape[1]), level.max(axis=0)
    # A broken relation shows on each of its tags, and is put down to the one that has moved most.
    blamed = (level * (related >= related.max() / 2)).argmax()
    level[blamed] = max(level[blamed], related.max())
    widening = np.ones(len(tags) + 1)
    if own.batches >= 4 * p.settled:
        base = standing.base.tracker.profile.spread[own.fitted]
        widening[:-1] = median(own.widening(p) * base / profile.spread[group])
    delay = own.laps.usual[0, -1] - schedule.usual[group, 0, -1]
    late = np.fmax(abs(delay) / schedule.grace[group, int(delay > 0), 0, -1], 0)
    by_level, by_spread = np.append(level / p.drift_limit, late), (widening - 1) / (p.drift_limit - 1)
    shift = (quarters @ grid.averaging @ shifts[group])[quarter, tags]
    return Drift(
        np.maximum(by_level, by_spread), np.append(shift, delay), widening, by_spread > by_level, group
    )


@cache
def _quarters(zones: int) -> Floats:
    """What averages zones into quarters of the batch."""
    count = min(4, zones)
    member = np.arange(zones) * count // zones == np.arange(count)[:, None]
    return member / member.sum(axis=1, keepdims=True)

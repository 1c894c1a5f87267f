"""How far a unit has moved from the fitted model."""

from typing import NamedTuple

import numpy as np

from phasewatch.arrays import Flags, Floats
from phasewatch.detect.following.standing import Standing


class Drift(NamedTuple):
    """How far each tag's baseline has moved from the fitted model."""

    score: Floats  # (tags + 1,) 1 is the limit; the last is for the duration
    shift: Floats  # (tags + 1,) of the usual reading, in its units, where that has moved most
    widening: Floats  # (tags + 1,) times the fitted spread
    by_spread: Flags  # (tags + 1,) its spread has moved more than its level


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
    p = standing.follower.parameters
    grid = standing.follower.grid
    own = standing.state.campaigns[index]
    profile = standing.fitted.tracker.profile
    mean = profile.mean[own.fitted] + own.levels.offset(grid, standing.weights) * profile.spread[own.fitted]
    shifts = mean - profile.mean
    offsets = grid.averaging @ (shifts / profile.spread)
    group = int(np.square(offsets).sum(axis=(1, 2)).argmin()) if own.key < 0 else own.fitted
    quarters = min(4, len(grid.noise))
    member = np.arange(len(grid.noise)) * quarters // len(grid.noise) == np.arange(quarters)[:, None]
    averaging = member / member.sum(axis=1, keepdims=True)
    level = np.abs(averaging @ offsets[group])
    related = np.abs(averaging @ (offsets[group] @ grid.whitening / standing.follower.usual)).max(axis=0)
    quarter, tags, level = level.argmax(axis=0), np.arange(level.shape[1]), level.max(axis=0)
    # A broken relation shows on each of its tags, and is put down to the one that has moved most.
    blamed = np.argmax(level * (related >= related.max() / 2))
    level[blamed] = max(level[blamed], related.max())
    base = standing.base.tracker.profile.spread[own.fitted]
    widening = (
        np.median(own.widening(p) * base / profile.spread[group], axis=0)
        if own.batches >= 4 * p.settled
        else np.ones(len(tags))
    )
    schedule = standing.fitted.schedule
    delay = own.laps.usual[0, -1] - schedule.usual[group, 0, -1]
    late = abs(delay) / schedule.grace[group, int(delay > 0), 0, -1]
    score = np.r_[
        np.maximum(level / p.drift_limit, (widening - 1) / (p.drift_limit - 1)), np.nan_to_num(late)
    ]
    shift = (averaging @ grid.averaging @ shifts[group])[quarter, tags]
    return Drift(
        score,
        np.r_[shift, delay],
        np.r_[widening, 1],
        np.r_[widening - 1 > level * (p.drift_limit - 1) / p.drift_limit, False],
    )

"""From an ended batch to the unit's next state."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from phasewatch.arrays import Flags, Floats
from phasewatch.data.samples import NOT_GIVEN
from phasewatch.detect.following.levels import Levels
from phasewatch.detect.following.standing import Standing
from phasewatch.detect.following.state import Campaign, Ended, Laps, PlantState
from phasewatch.detect.trajectory.parameters import FROZEN
from phasewatch.phases.smoothing import smooth, widest


class Comparison(NamedTuple):
    """Of an ended batch with what a campaign predicted."""

    campaign: int
    error: Floats  # (cells, tags) in the fitted spreads
    standardised: Floats  # (zones, tags) whitened, in what is usual from one batch to the next


def _nearest(standing: Standing, ended: Ended) -> Comparison:
    """With its own campaign or, if it departed from that, with whichever is nearest."""
    campaigns = standing.state.campaigns
    own = [index for index, each in enumerate(campaigns) if each.key == ended.key]
    named = [index for index, each in enumerate(campaigns) if each.named == ended.named >= 0]
    stayed = own and ended.beyond < standing.follower.parameters.throughout
    choices = own if stayed else named or range(len(campaigns))
    return min(
        (_compared(standing, ended, index) for index in choices),
        key=lambda each: np.log1p(each.standardised**2).sum(),
    )


def _compared(standing: Standing, ended: Ended, index: int) -> Comparison:
    grid = standing.follower.grid
    profile = standing.fitted.tracker.profile
    group = standing.state.campaigns[index].fitted
    unit = profile.spread[group]
    predicted = profile.mean[group] + standing.offsets[index] * unit
    error = ended.record.errors(predicted, unit) * ~standing.fitted.muted
    return Comparison(index, error, grid.zones(error) / grid.noise / np.sqrt(standing.state.skill.variance))


def departure(standing: Standing, ended: Ended) -> tuple[Floats, Floats, Floats]:
    """A batch's lasting departure: its direction, and each tag's shift in its units and in spreads."""
    p, (index, error, standardised) = standing.follower.parameters, _nearest(standing, ended)
    usual = np.median(standardised, axis=0)
    unit = standing.fitted.tracker.profile.spread[standing.state.campaigns[index].fitted]
    lasting = np.where(np.abs(usual) > p.changed, usual, 0)
    shifts = np.median(error * unit, axis=0)
    sizes = np.abs(np.median(error, axis=0)) * (lasting != 0)
    return lasting / (np.linalg.norm(lasting) or 1), shifts, sizes


def skipping(standing: Standing) -> PlantState:
    """With one more batch that tells nothing of what is normal."""
    return replace(standing.state, skipped=standing.state.skipped + 1)


def after(standing: Standing, ended: Ended) -> PlantState:
    """With one more good batch."""
    p, grid = standing.follower.parameters, standing.follower.grid
    campaigns, (index, error, standardised) = list(standing.state.campaigns), _nearest(standing, ended)
    own, batches = campaigns[index]._replace(levels=standing.levels[index]), standing.state.batches + 1
    caution = standing.state.caution
    lasting = np.quantile(np.abs(standardised), 0.75, axis=0) if ended.beyond >= p.throughout else np.zeros(1)
    if lasting.max() > p.sudden * (1 if own.batches >= p.settled else 4):
        own = _founded(standing, index, error, lasting > p.changed)
        own, index = own._replace(key=-batches, named=max(ended.named, NOT_GIVEN)), len(campaigns)
        campaigns.append(own)
        caution = 1 + p.first_caution
    else:
        own = _spread(standing, own, ended) if own.key == ended.key else own
        caution = min(max(caution + ended.alarmed - p.caution_rate, 0), p.most_caution)
    unit, spread = (each.tracker.profile.spread[own.fitted] for each in (standing.fitted, standing.base))
    reach = p.winsor * spread / unit * own.widening(p)
    error = np.where(own.levels.known >= 2, np.clip(error, -reach, reach), error)
    levels, skill = own.levels.after(
        p, grid, standing.state.skill, error, np.clip(error, -p.winsor, p.winsor)
    )
    campaigns[index] = own._replace(
        batches=own.batches + 1, last_used=batches, levels=levels, laps=_timed(standing, own, ended)
    )
    if len(campaigns) > len(standing.fitted.campaigns) + p.spare_campaigns:  # a one-off goes first
        campaigns.pop(min(range(index), key=lambda at: (campaigns[at].batches > 1, campaigns[at].last_used)))
    return PlantState(tuple(campaigns), skill, batches, caution)


def _founded(standing: Standing, index: int, error: Floats, changed: Flags) -> Campaign:
    """A new campaign that starts from an old one, and learns the `changed` tags afresh."""
    p, parent = standing.follower.parameters, standing.state.campaigns[index]
    unit, spread = (each.tracker.profile.spread[parent.fitted] for each in (standing.fitted, standing.base))
    changed = changed | (np.abs(error).max(axis=0) > p.winsor)
    known = np.where(changed, 0, np.minimum(parent.levels.known, p.inherited))
    levels = Levels(
        standing.offsets[index].astype(np.float32),
        0 * parent.levels.smoothers,
        0 * parent.levels.trend,
        known,
    )
    # What is new in its course will itself vary, in size and in time.
    shift = error * unit
    jumps = np.maximum(np.abs(np.diff(shift, axis=0, prepend=shift[:1])) / 2 - 2 * spread, 0)
    added = smooth(np.square(p.proportion * shift), 2) + np.square(widest(jumps, 2))
    variance = np.maximum(parent.variance, p.chance_variance * changed) + added / spread**2
    return parent._replace(batches=0, levels=levels, variance=variance.astype(np.float32))


def _spread(standing: Standing, own: Campaign, ended: Ended) -> Campaign:
    """With the batch's variance and its charts' peaks taken in, and room for it if it passed a limit."""
    p, base, (count, _, squares) = standing.follower.parameters, standing.base, ended.record
    index = [each.key for each in standing.state.campaigns].index(own.key)
    spread = base.tracker.profile.spread[own.fitted]
    seen = squares / np.maximum(count, 1) * standing.detector.widening[index] ** 2
    reach = np.maximum(
        base.instruments.span, np.abs(standing.offsets[index]).max(axis=0) * spread.max(axis=0)
    )
    seen = np.minimum(seen, np.square(reach / spread))
    gain = np.maximum(p.spread_gain, 1 / (own.levels.known + 2))
    gain = np.where((own.variance > 10) & (10 * seen < own.variance), np.maximum(gain, p.calming), gain)
    variance = own.variance + gain * (count > 0) * (seen - own.variance)
    peaks = ended.peaks * standing.detector.margins[index]
    usual = np.maximum(base.usual_peaks / base.limits[:-1, None], p.least_peak)
    allowance = own.allowance ** (1 - p.relaxing)
    if ended.beyond:
        # A frozen tag's evidence grows without end, so more room for it only delays its alarm.
        needed, frozen = peaks * (ended.peaks > p.near_limit), (base.charts.view == FROZEN)[:, None]
        grown = np.minimum(p.headroom * needed, p.growth * allowance)
        allowance = np.maximum(allowance, np.where(frozen, p.frozen_headroom * needed, grown))
    squares = np.minimum(np.square(peaks / usual), 9 * np.maximum(own.peaks, 1))
    gain = np.maximum(p.peak_gain, 1 / (own.batches + 2))
    return own._replace(
        variance=variance.astype(np.float32),
        peaks=own.peaks + gain * (squares - own.peaks),
        allowance=np.minimum(allowance, p.most_allowance),
    )


def _timed(standing: Standing, own: Campaign, ended: Ended) -> Laps:
    """With the batch's lap times taken in, and room for them if it passed a limit."""
    p, laps = standing.follower.parameters, own.laps
    if not ended.whole:
        return laps
    gain, delay = max(p.timing_gain, 1 / (own.batches + 1)), ended.laps - laps.usual
    delay[np.isnan(delay)] = 0
    least = standing.base.schedule.grace[own.fitted]
    grace = least + (1 - p.relaxing) * (laps.grace - least)
    if own.batches:
        needed = p.headroom * np.array([-delay, delay]) * (ended.beyond > 0)
        within = np.fmin(np.fmax(delay, -grace[0]), grace[1])
        grace, delay = np.maximum(grace, np.minimum(needed, p.most_allowance * least)), within
    longest = max(laps.longest, ended.laps[0, -1])
    return Laps(laps.usual + gain * delay, grace, laps.finish + gain * (ended.finish - laps.finish), longest)

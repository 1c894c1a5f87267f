"""From a unit's state to the detector that judges its next batch."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from phasewatch.arrays import Floats
from phasewatch.detect.following.follower import Follower
from phasewatch.detect.following.levels import Levels
from phasewatch.detect.following.state import PlantState
from phasewatch.detect.trajectory.detector import Trajectory
from phasewatch.detect.trajectory.parameters import DEVIATION, LEVEL, RELATION, SHIFT, VIEWS
from phasewatch.detect.trajectory.schedule import Schedule
from phasewatch.phases.profile import Profile
from phasewatch.phases.smoothing import smooth


@dataclass(frozen=True, eq=False)
class Standing:
    """A unit's state, with the model that it belongs to."""

    follower: Follower
    fitted: Trajectory
    state: PlantState

    @property
    def base(self) -> Trajectory:
        return self.follower.tightened or self.fitted

    @cached_property
    def weights(self) -> Floats:
        return self.state.skill.weights(self.follower.parameters)

    @cached_property
    def moving(self) -> Floats:
        """For each whitened tag, from 0 to 1, how clearly it is on the move."""
        return np.clip(2 * self.weights[2:].sum(axis=0) - 1, 0, 1)

    @cached_property
    def levels(self) -> list[Levels]:
        """A trend goes on through batches that told nothing."""
        coast = min(self.state.skipped, self.follower.parameters.longest_coast)
        return [
            each.levels.later(self.moving, coast) if coast else each.levels for each in self.state.campaigns
        ]

    @cached_property
    def offsets(self) -> list[Floats]:
        return [each.offset(self.follower.grid, self.weights) for each in self.levels]

    @cached_property
    def detector(self) -> Trajectory:
        p, campaigns, base = self.follower.parameters, self.state.campaigns, self.base
        fitted, unit = [each.fitted for each in campaigns], self.fitted.tracker.profile.spread
        mean, spread = base.tracker.profile.mean[fitted], base.tracker.profile.spread[fitted]
        shift = np.array(self.offsets) * unit[fitted]
        # A tag that has grown by a tenth may well vary by a tenth more.
        grown = 1 + np.minimum(np.abs(shift) / np.maximum(np.abs(mean), p.proportional * spread), 1)
        widening = np.maximum([each.widening(p) for each in campaigns], grown * (grown > 1.02))
        mean, spread = mean + shift, spread * widening
        doubt = 1 + base.parameters.newcomer / np.maximum([each.levels.known for each in campaigns], 1)
        doubt = np.maximum(doubt / (1 + base.parameters.newcomer / max(map(len, base.campaigns))), 1)
        margins = np.array([each.margin(p) for each in campaigns]) * doubt[:, None]
        margins *= np.exp(p.caution_step * max(self.state.caution - 1, 0))
        usual, grace, finish, longest = map(np.array, zip(*(each.laps for each in campaigns), strict=True))
        grace *= doubt.max(axis=1)[:, None, None, None]
        stale = self.state.batches - np.array([each.last_used for each in campaigns]) > p.in_use
        # One odd batch that was called good must not excuse every later one that is roughly like it.
        one_off = stale & [each.batches < 2 for each in campaigns]
        latest = int(np.argmax([each.last_used for each in campaigns]))
        slower = usual[latest, 0, -1] / base.schedule.usual[fitted[latest], 0, -1]
        warped = base.tracker.mode == "warping" and slower > 0
        tracker = replace(
            base.tracker,
            cell_time=base.tracker.cell_time * (slower if warped else 1),
            profile=Profile(mean, spread),
            named=np.array([each.named for each in campaigns]),
            prior=np.where(one_off, np.inf, p.recency * stale),
        )
        schedule = Schedule(base.schedule.since, usual, grace, finish, longest)
        own = {
            "thresholds": base.thresholds + self._leeway(),
            "margins": margins,
            "widening": widening,
            "schedule": schedule,
            "effects": base.effects and base.effects.for_campaigns(fitted),
            "campaigns": ((),) * len(campaigns),
        }
        return replace(base, tracker=tracker, **own)

    def _leeway(self) -> Floats:
        """(zones, charts, tags) Room in the thresholds for how far the plant may have moved meanwhile."""
        p, grid, base = self.follower.parameters, self.follower.grid, self.base
        zones, cells = len(base.thresholds), base.tracker.cells
        middles = (2 * np.arange(zones) + 1) * cells // (2 * zones)
        index = int(np.argmax([each.last_used for each in self.state.campaigns]))
        latest = self.state.campaigns[index]
        elapsed = 1 + self.state.skipped * (self.state.skipped <= p.longest_coast)
        # A quick smoother that runs ahead of the prediction by more than chance shows that it lags.
        apart = latest.levels.smoothers - (self.weights[:, None] * latest.levels.smoothers).sum(axis=0)
        lag = smooth(apart[2], 2)
        size = np.abs((lag / grid.noise).mean(axis=0)) / grid.batch_noise + 1e-12
        sure = np.maximum(1 - (p.chance_lag / size) ** 2, 0) * np.where(size > p.clear_lag, elapsed, 1)
        moves = [
            p.trend_doubt * elapsed * self.moving * latest.levels.trend,
            p.lag_doubt * sure * (1 - self.weights[-1]) * lag,
        ]
        # The prediction is as unsure as its smoothers disagree. A tightened detector has been calibrated on
        # that, and near the fit the second opinion covers it.
        if not self.follower.tightened and np.abs(self.offsets[index]).mean(axis=0).max() > p.near_fit:
            moves += list(self.weights[:, None] * apart)
        own = (
            grid.interpolating[middles]
            @ np.array(moves)
            @ grid.colouring
            * self.follower.tightening[latest.fitted]
        )
        # Tags that move together keep their relations.
        weights = base.regressions.weights[middles * len(base.regressions.weights) // cells]
        related = own - (own[..., base.regressions.partners] * weights).sum(axis=2)
        own, related = (np.abs(each).sum(axis=0) for each in (own, related))
        own, related = (np.maximum(each, each.sum(axis=0) / zones) for each in (own, related))
        leeway = np.zeros((zones, len(VIEWS), own.shape[1]))
        leeway[:, DEVIATION] = leeway[:, LEVEL] = own
        leeway[:, RELATION : SHIFT + 1] = (related[:, None] + p.creep) / base.scales[middles, :2]
        return leeway[:, base.charts.view] * (base.charts.gain / base.limits[:-1, None])

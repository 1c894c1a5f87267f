"""Learning from a history how its plant moves, by following it through that history in order."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from phasewatch.arrays import Floats
from phasewatch.detect.calibration import Calibration, calibrated, hold_out
from phasewatch.detect.following.levels import Grid, Levels, Skill
from phasewatch.detect.following.parameters import Parameters
from phasewatch.detect.following.record import cell_errors
from phasewatch.detect.following.state import Campaign, Laps, PlantState
from phasewatch.detect.trajectory.detector import Trajectory
from phasewatch.detect.trajectory.learner import TrajectoryLearner
from phasewatch.phases.smoothing import smooth

RECENT_BATCHES = 300  # of a history, that following is learned from
RECENT_READINGS = 8_000_000
BACKCAST = 60  # batches
FEWEST_BATCHES = 12  # for a history to show that it wanders
WANDERING = 0.6  # of some tag's squared deviations that following must leave, to be worth a fit of its own


@dataclass(frozen=True, eq=False)
class Follower:
    parameters: Parameters
    grid: Grid
    usual: Annotated[Floats, "zones tags"]  # the spread of the history's whitened zone means, wander included
    wandering: tuple[int, ...]  # the tags that moved from batch to batch in the history
    start: PlantState  # at the end of the history
    # Fitted and calibrated on what each batch left of its prediction; None if the history did not wander.
    tightened: Trajectory | None
    tightening: Annotated[Floats, "campaigns tags"]  # the fitted spreads over its own, at the median place
    calibration: Calibration | None

    @classmethod
    def fit(cls, learner: TrajectoryLearner, fitted: Trajectory, asked: float, outliers: int) -> Self:
        p, profile = Parameters(), fitted.tracker.profile
        room = max(FEWEST_BATCHES * 4, min(RECENT_BATCHES, RECENT_READINGS // profile.mean[0].size))
        placed = dict(list(learner.placed.items())[-room:])
        campaign = np.array([each.campaign[-1] for each in placed.values()])
        errors = [
            cell_errors(each, profile, learner.expected(profile, batch)) for batch, each in placed.items()
        ]
        grid = Grid.of(*profile.mean.shape[1:])
        zones = np.array([grid.averaging @ each for each in errors])
        differences = [np.diff(zones[campaign == each], axis=0) for each in range(len(profile.mean))]
        grid = grid.fitted(np.concatenate(differences) if sum(map(len, differences)) else zones)
        zones = zones @ grid.whitening

        # Run backwards first, to learn how fast each tag moves and where it stood at the start.
        firsts = set(np.unique(campaign, return_index=True)[1].tolist())
        levels = [Levels.at_rest(grid, len(members)) for members in fitted.campaigns]
        skill = Skill.steady(zones.shape[2])
        known = [own.known for own in levels]

        def follow(index: int) -> Floats:
            nonlocal skill
            group = campaign[index]
            offset = levels[group].offset(grid, skill.weights(p))
            tame = np.clip(errors[index] - offset, -p.winsor, p.winsor)
            levels[group], skill = (
                levels[group]._replace(known=known[group]).after(p, grid, skill, tame, tame)
            )
            return offset

        for index in reversed(range(min(len(zones), BACKCAST))):
            if index not in firsts:
                follow(index)
        for group, own in enumerate(levels):  # the detail would hold on to each batch's own noise
            smoothers = own.smoothers + grid.zones(own.detail.astype(float))
            levels[group] = own._replace(detail=0 * own.detail, smoothers=smoothers, trend=-own.trend)
        offsets = {batch: follow(index) for index, batch in enumerate(placed)}
        left = zones - np.array([grid.zones(each) for each in offsets.values()])

        tightened = calibration = None
        before, after = (
            np.minimum(np.square(each / grid.noise), 100).mean(axis=(0, 1)) for each in (zones, left)
        )
        # Among many tags and few batches, some seem to wander by chance.
        gain = min(WANDERING, np.exp(-1.3 * np.sqrt(2 * np.log(len(before)) / len(placed))))
        wandering = (
            tuple(np.flatnonzero(after < gain * before).tolist()) if len(placed) >= FEWEST_BATCHES else ()
        )
        if wandering:
            steadied = learner.shifted(
                {
                    batch: offsets[batch] * profile.spread[group]
                    for batch, group in zip(placed, campaign, strict=True)
                }
            )
            tightened, calibration = calibrated(*hold_out(steadied, list(placed)), asked, outliers)

        schedule, ones = (tightened or fitted).schedule, np.ones(fitted.charts.weight.shape)
        campaigns = tuple(
            Campaign(
                group,
                group,
                int(fitted.tracker.named[group]),
                len(fitted.campaigns[group]),
                int(np.flatnonzero(campaign == group).max(initial=-1)) + 1 - len(campaign),
                own,
                np.ones(own.detail.shape, np.float32),
                ones,
                ones,
                Laps(*(part[group] for part in schedule[1:])),
            )
            for group, own in enumerate(levels)
        )
        usual = np.maximum(smooth(np.sqrt(np.square(zones).mean(axis=0)), 1), grid.noise)
        tightening = np.median(profile.spread / (tightened or fitted).tracker.profile.spread, axis=1)
        start = PlantState(campaigns, skill, 0)
        return cls(p, grid, usual, wandering, start, tightened, tightening, calibration)

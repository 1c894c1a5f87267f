"""What is normal on a unit now: for each campaign that it has run, how it differs from the fitted model."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from phasewatch.arrays import Floats, Singles
from phasewatch.detect.following.levels import Levels, Skill
from phasewatch.detect.following.parameters import Parameters
from phasewatch.detect.following.record import Record


class Laps(NamedTuple):
    """One campaign's part of a schedule."""

    usual: Annotated[Floats, "2 arrivals"]
    grace: Annotated[Floats, "2 2 arrivals"]
    finish: float
    longest: float


class Campaign(NamedTuple):
    key: int  # stays the same while other campaigns come and go
    fitted: int  # the model's campaign that it is measured from
    named: int  # the code that data gives it, if any
    batches: int  # that have joined it
    last_used: int  # the count of good batches at its latest
    levels: Levels
    variance: Annotated[Singles, "cells tags"]  # of its latest batches, as a multiple of the fitted one
    peaks: Annotated[Floats, "charts tags"]  # their mean square, as a multiple of the usual one
    allowance: Annotated[Floats, "charts tags"]  # on the thresholds, for what was called good
    laps: Laps

    def widening(self, p: Parameters) -> Floats:
        """(cells, tags) Of the spreads, beyond what a few batches show by chance."""
        return np.sqrt(np.maximum(self.variance - (p.chance_variance - 1), 1))

    def margin(self, p: Parameters) -> Floats:
        """(charts, tags) On the thresholds."""
        return np.maximum(self.allowance, np.minimum(np.sqrt(self.peaks) / p.chance_peaks, p.most_allowance))


@dataclass(frozen=True, eq=False)
class PlantState:
    campaigns: tuple[Campaign, ...]
    skill: Skill
    batches: int  # good ones so far, since the fit
    caution: float = 0.0  # good batches that have lately alarmed, beyond their share
    skipped: int = 0  # batches since the last good one


class Ended(NamedTuple):
    """A batch that has ended, as the baseline that it began with saw it."""

    key: int  # of its campaign there
    named: int
    record: Record
    peaks: Floats  # (charts, tags) as shares of their limits
    laps: Floats  # (2, arrivals)
    finish: float  # its last position
    whole: bool  # it was seen from its start to about its usual end
    beyond: float  # the share of its samples that passed one of the baseline's limits
    alarmed: bool  # and the fitted model did not speak for it

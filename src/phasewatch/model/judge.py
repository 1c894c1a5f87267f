"""The parts of a model that judging a batch needs."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from phasewatch.arrays import Flags
from phasewatch.data.labels import UNKNOWN
from phasewatch.detect.alarm import Hysteresis
from phasewatch.detect.following.follower import Follower
from phasewatch.detect.protocol import Detector
from phasewatch.diagnose.protocol import Diagnoser
from phasewatch.forecast.forecaster import Forecaster
from phasewatch.model.holds import Holds
from phasewatch.model.schema import Schema
from phasewatch.model.specs import HardLimits
from phasewatch.model.verdicts import Names


@dataclass(frozen=True, eq=False)
class Judge:
    schema: Schema
    mute: tuple[str, ...]
    holds: Holds
    hysteresis: Hysteresis
    detector: Detector
    finish: float  # the progress that nearly all good batches reach
    follower: Follower | None
    diagnoser: Diagnoser | None
    forecaster: Forecaster

    @cached_property
    def names(self) -> Names:
        faults, examples = (self.diagnoser.faults, self.diagnoser.batches) if self.diagnoser else ((), ())
        return Names(self.schema.tags, (*faults, UNKNOWN), examples, self.schema.targets)

    @cached_property
    def muted(self) -> Flags:
        return np.isin(self.schema.tags, self.mute)

    @cached_property
    def hard_limits(self) -> HardLimits | None:
        return HardLimits.of(self.schema)

    @cached_property
    def fingerprint(self) -> str:
        """Shared by models with the same detector, and so with the same baselines."""
        summed = hashlib.sha256(repr(self.schema.tags).encode() + self.detector.limits.tobytes())
        if self.follower:
            summed.update(self.follower.grid.noise.tobytes())
        return summed.hexdigest()

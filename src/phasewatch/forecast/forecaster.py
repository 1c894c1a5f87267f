"""What was learned of how batches end."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, NamedTuple

import numpy as np

from phasewatch.arrays import Floats, Ints
from phasewatch.forecast.course import Paths
from phasewatch.forecast.ledger import Ledger
from phasewatch.forecast.parameters import Parameters
from phasewatch.forecast.process import LONG, Regression, Scaling
from phasewatch.forecast.skill import OffSpecRule, Skill
from phasewatch.forecast.windows import FEATURES, Grid


class Regressions(NamedTuple):
    """A target's `Regression` at each stage: without the lab's trend, and with it."""

    centre: Annotated[Floats, "2 stages"]
    scale: Annotated[Floats, "2 stages"]
    variances: Annotated[Floats, "2 stages 8"]
    chosen: Annotated[Ints, "2 stages chosen"]
    strengths: Annotated[Floats, "2 stages chosen"]
    bends: Annotated[Floats, "2 stages chosen 4"]
    earlier: Floats  # (2, stages, inputs or 0)

    def at(self, following: bool, stage: int) -> Regression:
        return Regression._make(each[int(following), stage] for each in self)

    def trends(self, stage: int) -> bool:
        """Whether the two differ."""
        return bool(self.variances[0, stage, LONG] == 0 < self.variances[1, stage, LONG])


@dataclass(frozen=True, eq=False)
class Forecaster:
    """Its targets are the duration, as the logarithm of itself plus a period, and each quality attribute."""

    parameters: Parameters
    period: float
    grid: Grid
    scalings: Annotated[Floats, "stages 3 inputs"]
    regressions: Annotated[tuple[Regressions | None, ...], "targets"]  # None for one that never varied
    usual: Annotated[Floats, "targets"]  # the median, in its own units
    specs: Annotated[Floats, "2 targets"]  # infinite where there is no bound
    ledger: Ledger  # at the end of the history
    paths: Paths
    skills: Annotated[tuple[Skill, ...], "targets"]
    off_spec: OffSpecRule | None  # None if no attribute has a spec

    def __post_init__(self) -> None:
        inputs = self.scalings.shape[2]
        shapes = {
            (each.windows.shape, len(each.conditions), len(each.results)) for each in self.ledger.entries
        }
        if shapes - {(self.shape, inputs - FEATURES * len(self.grid.centre), len(self.usual))} or any(
            each.chosen.min() < 0 or each.chosen.max() >= inputs or each.earlier.shape[2] not in (0, inputs)
            for each in filter(None, self.regressions)
        ):
            raise ValueError("its forecasts refer to inputs that it does not have")

    @property
    def fingerprint(self) -> str:
        return self.ledger.forecaster

    @property
    def shape(self) -> tuple[int, int, int]:
        """Of a batch's windows."""
        return len(self.grid.edges), 2, len(self.grid.centre)

    @cached_property
    def learns(self) -> bool:
        """Whether one batch has anything to tell the next."""
        return any(self.regressions)

    @cached_property
    def bounded(self) -> Ints:
        """The targets that have a spec."""
        return np.flatnonzero(np.isfinite(self.specs).any(axis=0))

    def scaling(self, stage: int) -> Scaling:
        return Scaling(*self.scalings[stage])

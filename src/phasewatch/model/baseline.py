"""A unit's baseline: what is normal there now. It is a value, and each ended batch gives the next one."""

import io
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from typing import Annotated, NamedTuple, Self

import numpy as np

from phasewatch.arrays import Floats
from phasewatch.data.labels import NORMAL
from phasewatch.detect.following import moving
from phasewatch.detect.following.drift import measure_drift
from phasewatch.detect.following.standing import Standing
from phasewatch.detect.following.state import PlantState
from phasewatch.detect.trajectory.detector import Trajectory
from phasewatch.errors import InputError
from phasewatch.forecast.answers import DURATION
from phasewatch.forecast.ledger import Ledger
from phasewatch.model import file
from phasewatch.model.conditions import as_number
from phasewatch.model.judge import Judge
from phasewatch.model.outcome import Outcome
from phasewatch.model.run import Run

RECENT = 20  # batches that the recent share of alarms is of
LONGEST_STREAK = 200  # batches that are remembered by name
DIRECTIONS = 4  # of the latest batches of a streak; campaigns that take turns may each have their own


class Move(NamedTuple):
    """How far one tag, or the batch's `duration`, has moved."""

    tag: str
    score: float  # 1 is the limit
    shift: float  # of its usual reading, in its own units
    unit: str
    widening: float  # times its fitted spread
    by_spread: bool  # it is the spread that has moved most


class Drift(NamedTuple):
    """The baseline's distance from the fitted model."""

    score: float  # 1 is the limit
    moves: tuple[Move, ...]  # the largest first, and others that are at least half as large
    campaign: int | None = None  # that it is measured from, counted from 1, if the model has several

    @property
    def tag(self) -> str:
        return self.moves[0].tag


class Change(NamedTuple):
    """Batches in a row that alarmed in the same way from their start, and that nobody has explained."""

    batches: tuple[str, ...]
    shifts: dict[str, float]  # of the tags that moved most, from the baseline, in their own units


class Streak(NamedTuple):
    batches: tuple[str, ...]
    directions: Annotated[Floats, "latest tags"]
    shifts: Annotated[Floats, "tags"]
    sizes: Annotated[Floats, "tags"]


@dataclass(frozen=True, eq=False)
class BaselineState:
    model: str  # its fingerprint
    plant: PlantState | None  # None under a detector that does not follow the plant
    ledger: Ledger
    experience: Annotated[Floats, "2 conditions"]  # the least and the most that good batches have had
    batches: int = 0  # that have ended, good or not
    recent: tuple[bool, ...] = ()  # whether each of the latest alarmed
    streak: Streak | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Baseline:
    """Start from `Model.baseline`, pass it to `Model.start`, and move on with `after`."""

    judge: Judge
    state: BaselineState

    @classmethod
    def first(cls, judge: Judge) -> Self:
        """The plant as it was at the end of the history."""
        plant, known = judge.follower.start if judge.follower else None, judge.schema.conditions.experience
        return cls(judge, BaselineState(judge.fingerprint, plant, judge.forecaster.ledger, known))

    @classmethod
    def of(cls, judge: Judge, state: BaselineState) -> Self:
        """A model that only learned more faults or results shares the plant, but not the ledger."""
        if state.model != judge.fingerprint:
            raise InputError("the baseline belongs to another model")
        if state.ledger.forecaster != judge.forecaster.fingerprint:
            state = replace(
                state, ledger=judge.forecaster.ledger, experience=judge.schema.conditions.experience
            )
        return cls(judge, state)

    @classmethod
    def from_bytes(cls, judge: Judge, content: bytes) -> Self:
        with file.opened("the baseline", content, "baseline") as stored:
            state = stored.build(BaselineState, stored.index)
        return cls.of(judge, state)

    def to_bytes(self) -> bytes:
        """For `Model.baseline_from`."""
        file.pack(self.state, content := io.BytesIO())
        return content.getvalue()

    @cached_property
    def standing(self) -> Standing | None:
        follower, detector, plant = self.judge.follower, self.judge.detector, self.state.plant
        return (
            Standing(follower, detector, plant)
            if follower and plant and isinstance(detector, Trajectory)
            else None
        )

    def start(
        self,
        batch: str,
        frozen: bool = False,
        campaign: str | None = None,
        elapsed: float | timedelta | None = None,
        conditions: Floats | None = None,
    ) -> Run:
        known = (self.state.ledger, self.state.experience)
        return Run(self.judge, batch, campaign, elapsed, self.standing, frozen, conditions, *known)

    def after(self, run: Run | Outcome, label: str | None = None) -> Self:
        """The baseline once this batch has ended. `label` is what a person found: `normal`, or a fault.

        It moves only for a batch that was called normal, or that has no label and raised no alarm.

        Args:
            run: The batch, which must have been started with a baseline of this model.

        Returns:
            The next `Baseline`. This one is not changed.

        Example:
            >>> baseline = baseline.after(run, "normal")
        """
        run = Outcome.of(run) if isinstance(run, Run) else run
        if run.model != self.state.model:
            raise InputError(f"batch {run.batch} was judged by another model than the baseline's")
        if self.standing and not run.ended:
            raise InputError(f"batch {run.batch} was started without a baseline, so it cannot move one")
        if not run.samples:
            return self
        state = self.state
        state = replace(
            state, batches=state.batches + 1, recent=(*state.recent, run.alarmed)[-RECENT:], streak=None
        )
        if run.forecasts and run.forecaster == state.ledger.forecaster:
            faulty, p = label not in (None, NORMAL), self.judge.forecaster.parameters
            state = replace(state, ledger=state.ledger.after(run.forecasts, faulty, p))
        good = label == NORMAL or (label is None and not run.alarmed)
        if good and run.conditions is not None and len(run.conditions) == state.experience.shape[1]:
            low, high = state.experience
            state = replace(
                state, experience=np.array([np.fmin(low, run.conditions), np.fmax(high, run.conditions)])
            )
        if self.standing and run.ended:
            quiet = run.alarmed_at is None and not run.broke_spec
            if label == NORMAL or (label is None and quiet):
                state = replace(state, plant=moving.after(self.standing, run.ended))
            elif label is None:
                state = replace(
                    state, plant=moving.skipping(self.standing), streak=self._streak(self.standing, run)
                )
        return replace(self, state=state)

    def with_results(self, batch: str, results: Mapping[str, object]) -> Self:
        """The baseline once the lab has reported on a batch. The order in which results come does not matter.

        Args:
            batch: One of `lab_batches`. Results of any other change nothing.
            results: Numbers by quality attribute. Each replaces an earlier one, None withdraws it, and an
                attribute that is left out stays as it was.

        Example:
            >>> baseline = baseline.with_results("B-1042", {"titre": 1.31})
        """
        schema = self.judge.schema
        if absent := [name for name in results if name not in schema.quality]:
            known = f"it forecasts {', '.join(schema.quality)}" if schema.quality else "it has none"
            raise InputError(f"batch {batch}: the model has no quality attribute {absent[0]!r}; {known}")
        numbers = {
            schema.targets.index(name): as_number(f"batch {batch}: {name}", value)
            for name, value in results.items()
        }
        return replace(self, state=replace(self.state, ledger=self.state.ledger.told(str(batch), numbers)))

    @property
    def lab_batches(self) -> tuple[str, ...]:
        """The latest ended batches, oldest first, whose results it can still take."""
        return tuple(entry.batch for entry in self.state.ledger.entries)

    @property
    def alarm_share(self) -> float | None:
        """Of the latest batches, up to twenty."""
        return sum(self.state.recent) / len(self.state.recent) if self.state.recent else None

    @cached_property
    def drift(self) -> Drift | None:
        """None under a detector that does not follow the plant."""
        if not (found := self.standing and measure_drift(self.standing)):
            return None
        schema, order = self.judge.schema, np.argsort(-found.score, kind="stable")[:3].tolist()
        names, units = (*schema.tags, DURATION), (*schema.units, schema.time_unit or "")
        moves = [
            Move(
                names[at],
                found.score.item(at),
                found.shift.item(at),
                units[at],
                found.widening.item(at),
                bool(found.by_spread[at]),
            )
            for at in order
            if found.score[at] >= found.score[order[0]] / 2
        ]
        several = len(self.judge.detector.campaigns) > 1
        return Drift(moves[0].score, tuple(moves), int(found.campaign) + 1 if several else None)

    @property
    def change(self) -> Change | None:
        """A sudden change, as after maintenance. Calling its batches normal accepts it as the new normal."""
        streak, follower = self.state.streak, self.judge.follower
        if not streak or not follower or len(streak.batches) < follower.parameters.streak:
            return None
        order = [
            at
            for at in np.argsort(-streak.sizes, kind="stable")[:3]
            if streak.sizes[at] >= streak.sizes.max() / 2
        ]
        return Change(streak.batches, {self.judge.schema.tags[at]: float(streak.shifts[at]) for at in order})

    def _streak(self, standing: Standing, run: Outcome) -> Streak | None:
        p, before = standing.follower.parameters, self.state.streak
        if not run.ended or run.alarmed_at is None or run.alarmed_at > p.from_start:
            return None
        direction, shifts, sizes = moving.departure(standing, run.ended)
        if not direction.any():  # it did not last
            return None
        if before is None or (before.directions @ direction).max() < p.same_way:
            return Streak((run.batch,), direction[None], shifts, sizes)
        directions = np.vstack([before.directions, direction])[-DIRECTIONS:]
        return Streak((*before.batches, run.batch)[-LONGEST_STREAK:], directions, shifts, sizes)

    def __repr__(self) -> str:
        drift = f", drift {self.drift.score:.2f} ({self.drift.tag})" if self.drift else ""
        return f"<Baseline after {self.state.batches} batches{drift}>"

"""The trajectory detector: place each sample, compare it, gather evidence, and score the strongest."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, ClassVar, NamedTuple, Self

import numpy as np

from phasewatch.arrays import Flags, Floats, Ints
from phasewatch.compiled import packed
from phasewatch.data.samples import Samples
from phasewatch.detect.protocol import Allowance, Detection
from phasewatch.detect.trajectory import schedule
from phasewatch.detect.trajectory.conditioning import Adjustment, Effects
from phasewatch.detect.trajectory.evidence import Charts, EvidenceState, weigh
from phasewatch.detect.trajectory.instruments import Instruments
from phasewatch.detect.trajectory.parameters import GROSS, LEVEL, RELATION, SHIFT, VIEWS, Parameters
from phasewatch.detect.trajectory.regression import Regressions
from phasewatch.detect.trajectory.residuals import NOT_WIDENED, ResidualState, residuals, what_is_known
from phasewatch.detect.trajectory.schedule import Schedule, ScheduleState
from phasewatch.phases.profile import Placed
from phasewatch.phases.tracking import Tracker, TrackState

IN_TIME = 1.4  # times the offset at which an average settles at its limit, for it to get there in good time


class State(NamedTuple):
    tracking: TrackState
    residuals: ResidualState
    evidence: EvidenceState
    schedule: ScheduleState
    conditioned: list[Trajectory]  # from its first sample on, the detector for its conditions, if they count


@dataclass(frozen=True, eq=False)
class Trajectory:
    statistics: ClassVar[tuple[str, ...]] = ()

    parameters: Parameters
    tracker: Tracker
    first_cells: Annotated[Ints, "phases"]
    campaigns: Annotated[tuple[tuple[str, ...], ...], "campaigns"]  # the batches of each
    muted: Annotated[Flags, "tags"]
    instruments: Instruments
    regressions: Regressions
    scales: Annotated[Floats, "cells 4 tags"]  # of the relation, shift and innovation; the chance of a repeat
    charts: Charts
    thresholds: Annotated[Floats, "zones charts tags"]
    usual_peaks: Annotated[Floats, "charts tags"]  # of good batches, as shares of the thresholds
    margins: Annotated[Floats, "campaigns charts tags"]  # on the thresholds, for a campaign less well known
    schedule: Schedule
    limits: Annotated[Floats, "limits"]  # of each chart, and last of the schedule
    effects: Effects | None = None  # of the conditions
    calibrated: bool = False
    # Of the spreads, by campaign, cell and tag, where a baseline has widened them; else empty.
    widening: Floats = field(default_factory=NOT_WIDENED.copy)

    def __post_init__(self) -> None:
        # The kernels trust these.
        cells, since, partners = self.tracker.cells, self.schedule.since, self.regressions.partners
        if not (
            len(self.limits) == len(self.charts.view) + 1
            and since.shape[1] == cells + 1
            and self.widening.shape in (NOT_WIDENED.shape, self.tracker.profile.mean.shape)
            and self.thresholds.size * self.regressions.memory.size > 0
            and all(
                ((index >= 0) & (index < end)).all()
                for index, end in (
                    (since, cells + 1),
                    (partners, len(self.muted)),
                    (self.charts.view, len(VIEWS)),
                )
            )
        ):
            raise ValueError("the parts of its detector disagree")

    @property
    def budget(self) -> list[Allowance]:
        """Spikes in good batches raise the limits of the charts that they stir, and spare the others."""
        view, p = np.r_[self.charts.view, -1], self.parameters
        lasting, gross = (view >= LEVEL) & (view <= SHIFT), view == GROSS
        groups = (
            (lasting, p.lasting_share, p.short_history_limit),
            (~lasting & ~gross, p.brief_share),
            (gross, 0.0),
        )
        return [
            Allowance(np.flatnonzero(charts).tolist(), *terms) for charts, *terms in groups if charts.any()
        ]

    def limited(self, limits: Floats) -> Self:
        return replace(self, limits=limits, calibrated=True)

    @property
    def phase_starts(self) -> Floats:
        return self.first_cells.astype(float) * self.tracker.cell_time

    def describe(self) -> dict[str, str]:
        return {"tracking": self.tracker.mode, "campaigns": str(len(self.tracker.named))}

    def detectable(self) -> Floats:
        """The offset that takes the keenest average past its limit, at the median place."""
        charts, cells = self.charts, self.tracker.cells
        zone = np.arange(cells) * len(self.thresholds) // cells
        offsets = []
        for chart in np.flatnonzero(~charts.joint & (charts.view <= SHIFT)):
            view = charts.view[chart]
            scale = self.scales[:, view - RELATION] if view > LEVEL else 1
            size = self.thresholds[zone, chart] * self.limits[chart] / charts.gain[chart]
            offsets.append(scale * np.maximum(size, size**2 / self.parameters.knee))
        spreads = IN_TIME * np.min(offsets, axis=0) * np.median(self.tracker.profile.spread, axis=0)
        return np.where(self.muted, np.nan, np.median(spreads + self.instruments.tolerance, axis=0))

    def start(self) -> State:
        charts, tags = self.charts.weight.shape
        gathered = ResidualState.new(tags), EvidenceState.new(charts, tags)
        return State(self.tracker.start(), *gathered, ScheduleState.new(self.tracker.cells, tags), [])

    def step(self, state: State, samples: Samples) -> Detection:
        return self.judge(state, self.place(state, samples), samples.step)

    def place(self, state: State, samples: Samples) -> Placed:
        if self._mutes:
            samples = samples._replace(values=np.where(self.muted, np.nan, samples.values))
        if self.effects and not state.conditioned:
            state.conditioned.append(self.adjusted(self.effects.of(samples.conditions)))
            state.tracking.misfit[:] = state.conditioned[0].tracker.prior
        return (state.conditioned[0] if self.effects else self).tracker.step(state.tracking, samples)

    def adjusted(self, adjustment: Adjustment) -> Self:
        """For one batch."""
        (offset, doubt, excluded), tracker, instruments = adjustment, self.tracker, self.instruments
        profile = tracker.profile._replace(mean=tracker.profile.mean + offset)
        return replace(
            self,
            tracker=replace(tracker, profile=profile, prior=np.where(excluded, np.inf, tracker.prior)),
            instruments=instruments._replace(tolerance=instruments.tolerance + doubt),
            effects=None,
        )

    def judge(self, state: State, placed: Placed, step: Ints) -> Detection:
        if self.effects:
            return state.conditioned[0].judge(state, placed, step)
        rows, place, seen = len(step), state.tracking.place, tuple(placed)
        expected, spread = self.tracker.profile.compare(placed)
        known = self._known_adrift if place["doubt"][0] else self._known
        found = residuals(known, state.residuals, placed, expected, spread)
        statistics, contributions = np.empty((rows, len(self.limits))), np.empty(expected.shape)
        weigh(*self._weighing, tuple(state.evidence), seen, tuple(found), statistics, contributions)
        score, progress = np.empty(rows), np.empty(rows)
        phase, timing, joined = np.empty(rows, np.int64), np.empty(rows, np.int64), np.empty(rows, np.bool_)
        answers = (statistics, score, phase, progress, timing, joined)
        schedule.judge(*self._timing, place, tuple(state.schedule), seen, step, expected, spread, *answers)
        return Detection(
            score, phase, progress, timing, contributions, expected, spread, statistics, found.wild, joined
        )

    @cached_property
    def _known(self) -> tuple:
        return what_is_known(self.parameters, self.instruments, self.regressions, self.widening)

    @cached_property
    def _known_adrift(self) -> tuple:
        instruments = self.instruments.adrift(self.tracker.profile.spread.min(axis=0))
        return what_is_known(self.parameters, instruments, self.regressions, self.widening)

    @cached_property
    def _weighing(self) -> tuple:
        p, charts = self.parameters, self.charts
        lanes = tuple(charts.lanes(p, self.limits if self.calibrated else None))
        tables = (table.reshape(len(table), -1) for table in (self.thresholds, self.margins))
        return (packed(p), charts.view, charts.joint, lanes, self.instruments.interval, self.scales, *tables)

    @cached_property
    def _timing(self) -> tuple:
        p = self.parameters
        return (
            tuple(self.schedule),
            self.first_cells,
            self.tracker.cell_time,
            float(self.limits[-1]),
            p.knee,
            p.fading,
        )

    @cached_property
    def _mutes(self) -> bool:
        return bool(self.muted.any())

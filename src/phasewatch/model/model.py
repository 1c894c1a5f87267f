"""A fitted model."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from phasewatch.data.batches import Batches
from phasewatch.data.labelling import LabelSource, Reviews
from phasewatch.data.reading import Source, read
from phasewatch.detect.alarm import Hysteresis
from phasewatch.detect.calibration import Calibration
from phasewatch.detect.following.follower import Follower
from phasewatch.detect.protocol import Detector
from phasewatch.diagnose.protocol import Diagnoser
from phasewatch.errors import InputError
from phasewatch.files import PathLike
from phasewatch.forecast.forecaster import Forecaster
from phasewatch.model import file
from phasewatch.model.baseline import Baseline
from phasewatch.model.explaining import skill_summary
from phasewatch.model.holds import Holds
from phasewatch.model.judge import Judge
from phasewatch.model.memory import Memory
from phasewatch.model.provenance import Provenance
from phasewatch.model.replay import replay
from phasewatch.model.results import Results, Unit
from phasewatch.model.run import Run
from phasewatch.model.schema import Schema
from phasewatch.model.sequence import caught_up
from phasewatch.model.tables import Reports
from phasewatch.notebook import Displayable
from phasewatch.settings import Settings

Baselines = Baseline | Mapping[Unit, Baseline] | None


@dataclass(frozen=True, eq=False, repr=False)
class Model(Displayable):
    """What was learned from past batches. It never changes, so any number of runs may share it."""

    settings: Settings
    schema: Schema
    holds: Holds
    hysteresis: Hysteresis
    detector: Detector
    calibration: Calibration
    follower: Follower | None
    diagnoser: Diagnoser | None
    forecaster: Forecaster
    provenance: Provenance
    memory: Memory

    def __post_init__(self) -> None:
        if not np.array_equal(self.detector.limits, self.calibration.limit):
            raise ValueError("its detector does not have its calibration's limits")

    @cached_property
    def judge(self) -> Judge:
        rules = (self.settings.mute, self.holds, self.hysteresis)
        return Judge(
            self.schema,
            *rules,
            self.detector,
            self.calibration.finish,
            self.follower,
            self.diagnoser,
            self.forecaster,
        )

    @property
    def tags(self) -> tuple[str, ...]:
        return self.schema.tags

    @property
    def faults(self) -> tuple[str, ...]:
        return self.diagnoser.faults if self.diagnoser else ()

    @property
    def targets(self) -> tuple[str, ...]:
        """What it forecasts: `duration`, then each quality attribute."""
        return self.schema.targets

    @property
    def conditions(self) -> tuple[str, ...]:
        """The names that `start` takes as conditions."""
        return self.schema.conditions.names

    @cached_property
    def baseline(self) -> Baseline:
        """The plant as it was at the end of the history, from which each unit's baseline goes on."""
        return Baseline.first(self.judge)

    def baseline_from(self, content: bytes) -> Baseline:
        """A baseline that `Baseline.to_bytes` stored.

        Args:
            content: Those bytes. They are refused if they came from another model.

        Returns:
            The `Baseline`.

        Example:
            >>> baseline = model.baseline_from(Path("R1.baseline").read_bytes())
        """
        return Baseline.from_bytes(self.judge, content)

    @property
    def reading(self) -> dict[str, Any]:
        """The keywords with which `read` takes new files as it took the history's."""
        return {"form": self.schema.form or None, "known_tags": self.tags}

    def start(
        self,
        batch: str = "batch",
        campaign: str | None = None,
        elapsed: float | timedelta | None = None,
        baseline: Baseline | None = None,
        frozen: bool = False,
        conditions: Mapping[str, object] | None = None,
    ) -> Run:
        """Begin to follow one running batch.

        Args:
            batch: Its name.
            campaign: Its campaign, grade or unit, if the history named them.
            elapsed: How long it has already run at its first sample, in the model's unit of time.
            baseline: Its unit's. Without one, it is judged against the fitted model alone.
            frozen: Judge against the fitted model alone, but let the baseline go on measuring drift.
            conditions: What is known of it beforehand, by name. One that is left out or None is missing.

        Returns:
            A `Run`, to give samples to.

        Example:
            >>> run = model.start("B-1042", baseline=baseline)
            >>> verdict = run.update({"pH": 5.01}, time=0.0)
            >>> baseline = baseline.after(run)
        """
        try:
            known = self.schema.conditions.encode(conditions) if conditions else None
        except InputError as error:
            raise InputError(f"batch {batch}: {error}") from None
        if baseline:
            return self._own(baseline).start(str(batch), frozen, campaign, elapsed, known)
        return Run(self.judge, str(batch), campaign, elapsed, conditions=known)

    def monitor(
        self,
        data: Source,
        labels: LabelSource | None = None,
        frozen: bool = False,
        baseline: Baselines = None,
        *,
        quality: Any = None,
        conditions: Any = None,
    ) -> Results:
        """Judge every sample of these batches, in order, exactly as live runs would have.

        Args:
            data: Anything that `read` takes.
            labels: What people found. Each counts once its batch has ended.
            frozen: Judge against the fitted model alone. Drift is still measured.
            baseline: To go on from, such as `Results.baselines` of the batches before these.
            quality: The lab's results, as for `fit`. Each counts once its batch has ended.
            conditions: What was known before each batch, as for `fit`.

        Returns:
            `Results`, with a row of `verdicts` for each sample and a row of `summary` for each batch.

        Example:
            >>> model.monitor("march.csv", labels="causes.csv").summary.filter("alarm")
        """
        parts = [read(data, **self.reading)]
        return self.monitor_parts(
            parts, None, labels, frozen, baseline, quality=quality, conditions=conditions
        )

    def monitor_parts(
        self,
        parts: Iterable[Batches],
        write: Callable[[pl.DataFrame], None] | None,
        labels: LabelSource | None = None,
        frozen: bool = False,
        baseline: Baselines = None,
        *,
        quality: Any = None,
        conditions: Any = None,
        write_forecasts: Callable[[pl.DataFrame], None] | None = None,
    ) -> Results:
        """Judge an archive part by part, handing each part's verdicts to `write`.

        The summary has every batch. Past the first part, only the worst batches stay in full.

        Args:
            parts: Batches in order, as `phasewatch.data.reading.read_in_parts` gives them.
            write: Called with each part's verdicts. The other arguments are as for `monitor`.

        Returns:
            `Results`.

        Example:
            >>> model.monitor_parts(read_in_parts(["archive/"], **model.reading), None).summary
        """
        given = baseline if isinstance(baseline, Mapping) else {None: baseline or self.baseline}
        baselines = {None: self.baseline} | {unit: self._own(each) for unit, each in given.items()}
        results, reviewed = None, Reviews(labels)
        earlier = [batch for each in baselines.values() for batch in each.lab_batches]
        reports = Reports(quality, conditions, self.schema, earlier)
        for batches in parts:
            tables = reports.of(batches.ids)
            if results is None:
                baselines = {
                    unit: caught_up(each, tables.quality, batches.ids) for unit, each in baselines.items()
                }
            part = replay(self.judge, batches, reviewed.of(batches), frozen, baselines, tables)
            baselines |= part.baselines
            if write:
                write(part.verdicts)
            if write_forecasts:
                write_forecasts(part.forecasts)
            results = results.joined(part) if results else part
        if results is None:
            raise InputError("there are no batches to monitor")
        return replace(results, notes=(*reviewed.notes(), *reports.notes()))

    def save(self, path: PathLike) -> None:
        """Write the model, with the batches that it keeps, for `phasewatch.load`.

        Args:
            path: The file, usually named `.pwm`. A failure leaves any old one as it was.

        Example:
            >>> model.save("reactor.pwm")
        """
        file.write(self, path)

    @property
    def detectable(self) -> dict[str, float | None]:
        """For each tag, in its units, about the smallest lasting error that is caught; None if muted."""
        detector = self.baseline.standing.detector if self.baseline.standing else self.detector
        sizes = [None if np.isnan(size) else float(f"{size:.2g}") for size in detector.detectable()]
        return dict(zip(self.tags, sizes, strict=True))

    def summary(self) -> dict[str, Any]:
        """What the model holds, ready for JSON.

        Returns:
            What `phasewatch fit --json` prints.

        Example:
            >>> model.summary()["left_out"]
        """
        schema, provenance = self.schema, self.provenance
        # A plant judges against its baseline, so that is the calibration that holds for later batches.
        calibration = (self.follower and self.follower.calibration) or self.calibration
        return {
            "detector": self.settings.detector,
            "diagnoser": self.settings.diagnoser if self.diagnoser else None,
            "good_batches": list(provenance.good),
            "left_out": dict(provenance.left_out),
            "wild_readings": provenance.wild,
            "campaigns": [list(members) for members in self.detector.campaigns],
            "faults": {fault: list(batches) for fault, batches in provenance.taught.items()},
            "tags": list(schema.tags),
            "muted": list(self.settings.mute),
            "holds": list(schema.holds),
            "specs": {name: spec._asdict() for name, spec in schema.specs.items()},
            "conditions": list(self.conditions),
            "targets": list(self.targets),
            "forecasts": skill_summary(self.forecaster.skills, self.forecaster, schema),
            "off_spec": (rule := self.forecaster.off_spec)
            and rule._asdict() | {"rate": self.settings.off_spec_false_alarms},
            "detectable": self.detectable,
            "period": schema.period,
            "time_unit": schema.time_unit,
            "phases": len(self.detector.phase_starts),
            "phase_starts": self.detector.phase_starts.tolist(),
            "choices": self.detector.describe(),
            "wandering": [self.tags[tag] for tag in self.follower.wandering] if self.follower else [],
            "false_alarms": self.settings.false_alarms,
            "held_out": {
                "batches": len(calibration.batches),
                "flagged": calibration.flagged,
                "in_order": calibration is not self.calibration,
                "rate_range": list(calibration.rate_range),
            },
            "notes": list(provenance.notes),
            "lineage": [
                vars(generation) | {"batches": len(generation.batches)} for generation in provenance.lineage
            ],
        }

    def _own(self, baseline: Baseline) -> Baseline:
        return baseline if baseline.judge is self.judge else Baseline.of(self.judge, baseline.state)

    def __repr__(self) -> str:
        return (
            f"<Model {self.settings.detector}: {len(self.provenance.good)} good batches, "
            f"{len(self.tags)} tags, {len(self.detector.phase_starts)} phases, {len(self.faults)} faults>"
        )

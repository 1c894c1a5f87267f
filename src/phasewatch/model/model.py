"""A fitted model."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any

import polars as pl

from phasewatch.data.batches import Batches
from phasewatch.data.reading import Source, read
from phasewatch.detect.calibration import Calibration
from phasewatch.detect.methods import DETECTORS
from phasewatch.detect.protocol import Detector
from phasewatch.diagnose.methods import DIAGNOSERS
from phasewatch.diagnose.protocol import Diagnoser
from phasewatch.errors import InputError
from phasewatch.files import PathLike
from phasewatch.model import file
from phasewatch.model.memory import Memory
from phasewatch.model.provenance import Provenance
from phasewatch.model.results import Results, replay
from phasewatch.model.run import Judge, Run
from phasewatch.model.schema import Schema
from phasewatch.settings import Settings


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What was learned from past batches. It never changes, so any number of runs may share it."""

    settings: Settings
    schema: Schema
    detector: Detector
    calibration: Calibration
    diagnoser: Diagnoser | None
    provenance: Provenance
    memory: Memory

    @cached_property
    def judge(self) -> Judge:
        return Judge(self.schema, self.detector, self.calibration.limit, self.diagnoser)

    @property
    def tags(self) -> tuple[str, ...]:
        return self.schema.tags

    @property
    def faults(self) -> tuple[str, ...]:
        return self.diagnoser.faults if self.diagnoser else ()

    def start(self, batch: str = "batch", campaign: str | None = None) -> Run:
        """Begin to follow one running batch."""
        return Run(self.judge, str(batch), campaign)

    def monitor(self, data: Source) -> Results:
        """Judge every sample of these batches, exactly as a live run would have."""
        return replay(self.judge, self.calibration.finish, read(data))

    def monitor_parts(
        self, parts: Iterable[Batches], write: Callable[[pl.DataFrame], None] | None
    ) -> Results:
        """Judge an archive part by part, handing each part's verdicts to `write`.

        The summary has every batch. Past the first part, only the worst batches stay in full.
        """
        results = None
        for part in map(self.monitor, parts):
            if write:
                write(part.verdicts)
            results = results.joined(part) if results else part
        if results is None:
            raise InputError("there are no batches to monitor")
        return results

    def save(self, path: PathLike) -> None:
        file.write(self, path)

    def summary(self) -> dict[str, Any]:
        """What the model holds, ready for JSON."""
        schema, provenance = self.schema, self.provenance
        return {
            "detector": self.settings.detector,
            "diagnoser": self.settings.diagnoser if self.diagnoser else None,
            "good_batches": list(provenance.good),
            "left_out": dict(provenance.left_out),
            "faults": {fault: list(batches) for fault, batches in provenance.taught.items()},
            "tags": list(schema.tags),
            "period": schema.period,
            "time_unit": schema.time_unit,
            "phases": len(self.detector.phase_starts),
            "phase_starts": self.detector.phase_starts.tolist(),
            "choices": self.detector.describe(),
            "false_alarms": self.settings.false_alarms,
            "held_out": {"batches": len(self.calibration.batches), "flagged": self.calibration.flagged},
            "notes": list(provenance.notes),
            "lineage": [vars(lesson) | {"batches": len(lesson.batches)} for lesson in provenance.lineage],
        }

    def _repr_html_(self) -> str:
        return import_module("phasewatch.report").notebook_html(self)  # only notebooks come up this way

    def __repr__(self) -> str:
        return (
            f"<Model {self.settings.detector}: {len(self.provenance.good)} good batches, "
            f"{len(self.tags)} tags, {len(self.detector.phase_starts)} phases, {len(self.faults)} faults>"
        )


def load(path: PathLike, content: bytes | None = None) -> Model:
    """Open a model that `Model.save` wrote. If its `content` is given, `path` only names it in messages."""
    return file.read(Model, path, content, _methods)


def _methods(index: dict[str, Any]) -> dict[Any, type]:
    settings = index["settings"]
    return {Detector: DETECTORS[settings["detector"]], Diagnoser: DIAGNOSERS[settings["diagnoser"]]}

"""Opening a model file of any released format."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from phasewatch.data.batches import Batch, Batches
from phasewatch.data.labels import NORMAL
from phasewatch.detect.methods import DETECTORS
from phasewatch.detect.protocol import Detector
from phasewatch.diagnose.methods import DIAGNOSERS
from phasewatch.diagnose.protocol import Diagnoser
from phasewatch.files import PathLike
from phasewatch.model import file
from phasewatch.model.memory import Memory
from phasewatch.model.model import Model
from phasewatch.model.provenance import Provenance
from phasewatch.model.schema import Schema
from phasewatch.settings import Settings
lazy from phasewatch.model.fitting import fit_cases


def load(path: PathLike, content: bytes | None = None) -> Model:
    """Open a model that `Model.save` wrote. If its `content` is given, `path` only names it in messages.

    A model of format 1 is fitted again from the batches that it kept, with its own settings.

    Returns:
        The `Model`. A file that is damaged or too new raises `InputError`.

    Example:
        >>> model = phasewatch.load("reactor.pwm")
    """
    with file.opened(path, content, "model") as stored:
        if stored.index["format"] > 1:
            settings = stored.index["settings"]
            stored.classes = {
                Detector: DETECTORS[settings["detector"]].detector,
                Diagnoser: DIAGNOSERS[settings["diagnoser"]],
            }
            return stored.build(Model, stored.index)
        settings, schema, provenance, memory = _format_1(stored)
    cases = memory.cases()
    # A batch that taught nothing then is given its chance again.
    left_out = {batch: why for batch, why in provenance.left_out.items() if batch not in cases}
    notes = [
        note
        for note in provenance.notes
        if "on the quiet side" not in note and not note.startswith("The limit flags")
    ]
    notes.append("It was saved in format 1, and has been fitted again from the batches that it kept.")
    if forgotten := len(set(provenance.good) - set(cases)):
        notes.append(f"The oldest {forgotten} good batches were not kept, and are no longer used.")
    return fit_cases(
        cases, schema, settings, replace(provenance, left_out=left_out, notes=tuple(notes)), str(path)
    )


def _format_1(stored: file.Stored) -> tuple[Settings, Schema, Provenance, Memory]:
    index = stored.index
    if not 0 < index["calibration"]["limit"] < np.inf:
        raise ValueError("its limit is not a positive number")
    settings = stored.build(Settings, asdict(Settings()) | index["settings"])
    provenance = stored.build(Provenance, index["provenance"] | {"wild": {}})
    count = len(index["memory"]["ids"])
    added = {"conditions": np.empty((count, 0)), "quality": [{}] * count}
    memory, old = stored.build(Memory, index["memory"] | added), index["schema"]
    good = [
        Batch(batch, case.samples.elapsed, case.samples.values)
        for batch, case in memory.cases().items()
        if case.label.name == NORMAL
    ]
    # What the old schema did not hold is measured on those batches, all of whose tags must have a reading.
    tags = tuple(f"{column}" for column in range(len(old["tags"])))
    measured = Schema.of(Batches(tags, tuple(good), timestamps=True))
    patience = np.outer([0.5, 9.5], np.full(len(tags), measured.period))
    patience[:, list(map(int, measured.tags))] = measured.patience
    kept: dict[str, Any] = {name: stored.build(hint, old[name]) for name, hint in _KEPT.items()}
    return settings, replace(measured, patience=patience, **kept), provenance, memory


_KEPT = {
    "tags": tuple[str, ...],
    "units": tuple[str, ...],
    "period": float,
    "time_unit": str | None,
    "timestamps": bool,
    "step_column": str | None,
    "steps": tuple[str, ...],
    "campaign_column": str | None,
    "campaigns": tuple[str, ...],
}

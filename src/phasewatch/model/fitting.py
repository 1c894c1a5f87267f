"""From past batches to a model."""

import math
from dataclasses import fields, replace
from datetime import UTC, datetime
from typing import Any

import numpy as np

from phasewatch import __version__
from phasewatch.data.batches import Batches, natural_order
from phasewatch.data.labelling import LabelSource, assign_labels
from phasewatch.data.labels import NORMAL, Labels
from phasewatch.data.reading import Source, read
from phasewatch.data.samples import History
from phasewatch.detect.calibration import fit_calibrated
from phasewatch.detect.held_out import Departure
from phasewatch.detect.methods import DETECTORS
from phasewatch.errors import InputError
from phasewatch.model.memory import Case, Memory
from phasewatch.model.model import Model
from phasewatch.model.provenance import Lesson, Provenance, digest
from phasewatch.model.run import Judge
from phasewatch.model.schema import Schema
from phasewatch.model.teaching import teach
from phasewatch.settings import Settings

FEWEST_GOOD = 5
FRAGMENT = 0.2  # of the usual number of samples


def fit(data: Source, labels: LabelSource | None = None, **options: Any) -> Model:
    """Learn from past batches. `options` are the fields of `Settings`, such as `false_alarms=0.01`."""
    settings = settings_from(options)
    batches = read(data)
    assigned = assign_labels(batches, labels)
    good = batches.select(batch for batch, label in assigned.labels.items() if label.name == NORMAL)
    require_enough(len(good), batches.source)
    schema = Schema.of(good)
    notes = list(assigned.notes)
    if unused := sorted(set(batches.tags) - set(schema.tags)):
        notes.append(f"No good batch has a reading of {', '.join(unused)}: not monitored.")
    cases = cases_of(batches, assigned.labels, schema)
    provenance = Provenance((), {}, assigned.left_out, tuple(notes), (lesson("fit", cases),))
    return fit_cases(cases, schema, settings, provenance, batches.source)


def fit_cases(
    cases: dict[str, Case], schema: Schema, settings: Settings, begun: Provenance, source: str
) -> Model:
    """Fit the detector, its limit and the diagnoser, and complete the provenance."""
    good = {batch: case.samples for batch, case in cases.items() if case.label.name == NORMAL}
    eras = {batch: cases[batch].era for batch in good}
    history = History({batch: good[batch] for batch in sorted(good, key=natural_order)}, schema.period, eras)
    left_out = _fragments(history)
    history = history.select(batch for batch in history.batches if batch not in left_out)
    require_enough(len(history.batches), source)
    detector, calibration, outliers = fit_calibrated(DETECTORS[settings.detector], history, settings)
    left_out |= {batch: _outlying(departure, schema) for batch, departure in outliers.items()}
    cases = {batch: case for batch, case in cases.items() if batch not in left_out}
    teaching = teach(Judge(schema, detector, calibration.limit, None), cases, settings)
    provenance = replace(
        begun,
        good=calibration.batches,
        taught=teaching.taught,
        left_out=begun.left_out | left_out | teaching.left_out,
        notes=(*begun.notes, *_support(len(calibration.batches), settings)),
    )
    return Model(settings, schema, detector, calibration, teaching.diagnoser, provenance, Memory.of(cases))


def settings_from(options: dict[str, Any]) -> Settings:
    known = [field.name for field in fields(Settings)]
    if unknown := sorted(set(options) - set(known)):
        raise InputError(f"there is no setting {unknown[0]!r}; the settings are {', '.join(known)}")
    return Settings(**options)


def cases_of(batches: Batches, labels: Labels, schema: Schema) -> dict[str, Case]:
    """The labelled batches, oldest first as far as timestamps or ids tell."""
    ids = sorted(
        labels, key=lambda batch: (batches.timestamps * batches[batch].time[0], natural_order(batch))
    )
    cases = {}
    for batch, samples in schema.samples(batches.select(ids)).items():
        label = labels[batch]
        if label.onset is not None:
            label = label._replace(onset=float(np.interp(label.onset, batches[batch].time, samples.elapsed)))
        cases[batch] = Case(samples, label)
    return cases


def lesson(action: str, cases: dict[str, Case], parent: str = "") -> Lesson:
    now = datetime.now(UTC).isoformat(timespec="seconds")
    return Lesson(action, now, __version__, digest(cases, parent), tuple(cases))


def require_enough(count: int, source: str) -> None:
    if count < FEWEST_GOOD:
        raise InputError(
            f"{source}: too few good batches: {count} usable, but a model needs at least {FEWEST_GOOD}, "
            "and 20 or more is better"
        )


def _fragments(history: History) -> dict[str, str]:
    counts = {
        batch: int((~np.isnan(each.values)).any(axis=1).sum()) for batch, each in history.batches.items()
    }
    usual = np.median(list(counts.values()))
    return {
        batch: f"too short: {count} samples with readings, where {usual:.0f} is usual"
        for batch, count in counts.items()
        if count < max(2, FRAGMENT * usual)
    }


def _outlying(departure: Departure, schema: Schema) -> str:
    tag, side = schema.tags[departure.tag], "above" if departure.high else "below"
    where = f"{departure.progress:.0%} of the way in" if departure.progress >= 0.02 else "the start"
    return f"gross outlier: {tag} is far {side} the other batches from {where}"


def _support(count: int, settings: Settings) -> list[str]:
    needed = math.ceil(round(1 / settings.false_alarms, 6)) - 1
    if settings.limit != "batch":
        return [f"The limit flags {settings.alpha:.1%} of good samples, so most good batches will alarm."]
    if count >= needed:
        return []
    return [
        f"{count} good batches support a false-alarm rate of {1 / (count + 1):.1%} at best; "
        f"{settings.false_alarms * 100:g}% takes {needed}. The limit is extrapolated, on the quiet side."
    ]

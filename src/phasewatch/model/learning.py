"""A new model from an old one and newly labelled batches."""

from collections.abc import Iterable
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from phasewatch.data.labelling import LabelSource, assign_labels
from phasewatch.data.labels import NORMAL
from phasewatch.data.reading import Source, read
from phasewatch.files import PathLike
from phasewatch.model.fitting import (
    cases_of,
    fit_cases,
    generation,
    refuse_idle_rate,
    settings_from,
    specs_from,
    taught,
)
from phasewatch.model.forecasting import described, fit_forecaster
from phasewatch.model.loading import load
from phasewatch.model.memory import Case, Memory
from phasewatch.model.model import Model
from phasewatch.model.provenance import Provenance
from phasewatch.model.schema import Schema
from phasewatch.model.tables import Tables
from phasewatch.settings import Settings, refuse_unused

FEWEST_CHANGED = 3  # batches that it takes to show a new campaign


def learn(
    model: Model | PathLike,
    data: Source,
    labels: LabelSource | None = None,
    specs: Any = None,
    unmute: Iterable[str] = (),
    *,
    quality: Any = None,
    conditions: Any = None,
    **options: Any,
) -> Model:
    """Make a new model: faulty batches teach or sharpen a fault, and good ones bring it up to date.

    Args:
        model: A model or its file. It is not changed, and the files that it was fitted on are not needed.
        data, labels, specs, options: As for `fit`. Specs, muted tags and holds are added to the model's own,
            and any other setting replaces its own.
        quality, conditions: As for `fit`. They may also add to or correct those of the batches it keeps.
        unmute: Tags that may raise alarms again.

    Returns:
        A new `Model`, whose lineage goes on from the old one's.

    Example:
        >>> phasewatch.learn("reactor.pwm", "march.csv", "causes.csv").save("reactor-2.pwm")
    """
    old = model if isinstance(model, Model) else load(model)
    settings = _settings(old.settings, options, Settings(mute=unmute).mute)  # type: ignore[arg-type]
    batches = read(data, **old.reading)
    assigned = assign_labels(batches, labels, {*old.memory.labels} - {NORMAL})
    good = [batch for batch, label in assigned.labels.items() if label.name == NORMAL]
    schema = old.schema.widened(batches.select(good)).told(settings.hold, {})
    kept = old.memory.cases()
    tables = Tables.read(quality, conditions, list(dict.fromkeys([*batches.ids, *kept])), old.schema)
    new = cases_of(batches, assigned.labels, schema, tables.conditions)
    lineage = (*old.provenance.lineage, generation("learn", new, old.provenance.lineage[-1].digest))
    notes = list(assigned.notes)

    was_good = any(
        _same(kept[batch], new[batch]) and kept[batch].label.name == NORMAL for batch in new if batch in kept
    )
    era = max(case.era for case in kept.values())
    changed = _changed(old, {batch: case for batch, case in new.items() if batch in good})
    if changed:
        notes.append(
            f"From {changed[0]} on, most of the new good batches alarmed, so they begin a new campaign."
        )
    cases = {batch: case._replace(era=era + (batch in changed)) for batch, case in new.items()}
    cases, schema, remarks = described(_merged(kept, cases, len(lineage) - 1), schema, tables)
    schema = schema.told(settings.hold, specs_from(specs))
    refuse_idle_rate(options, schema)
    notes += remarks

    begun = Provenance((), {}, assigned.left_out, tuple(notes), lineage)
    if good or was_good or settings != old.settings or not _same_conditions(old, schema, cases):
        if forgotten := len(set(old.provenance.good) - set(kept)):
            begun = replace(begun, notes=(*notes, f"The oldest {forgotten} good batches are no longer used."))
        return fit_cases(cases, schema, settings, begun, batches.source)
    outliers = {
        batch: why
        for batch, why in old.provenance.left_out.items()
        if batch in kept and kept[batch].label.name == NORMAL
    }
    provenance = replace(
        begun, good=old.provenance.good, left_out=outliers | begun.left_out, wild=old.provenance.wild
    )
    schema = replace(schema, conditions=old.schema.conditions)  # whose experience includes forgotten batches
    learned = replace(old, schema=schema, provenance=provenance, memory=Memory.of(cases))
    if tables.quality.names or (schema.specs, schema.targets) != (old.schema.specs, old.targets):
        learned = replace(learned, forecaster=fit_forecaster(cases, schema, settings))
    return taught(learned, cases)


def _settings(old: Settings, options: dict[str, Any], unmute: tuple[str, ...]) -> Settings:
    given = settings_from(asdict(old) | options)
    refuse_unused(options, [given])
    mute = tuple(tag for tag in (*old.mute, *given.mute) if tag not in unmute)
    return replace(given, mute=mute, hold=(*old.hold, *given.hold))


def _changed(old: Model, good: dict[str, Case]) -> list[str]:
    """The latest good batches, from where the fitted model alarms on most of them."""
    alarmed = np.array([old.start().step(case.samples).alarm.any() for case in good.values()], bool)
    lead = np.cumsum(np.where(alarmed, 1, -1)[::-1])[::-1]
    first = int(lead.argmax()) if len(lead) else 0
    return list(good)[first:] if alarmed[first:].sum() >= FEWEST_CHANGED and lead[first] > 0 else []


def _merged(kept: dict[str, Case], new: dict[str, Case], number: int) -> dict[str, Case]:
    """A batch given again takes its new label. Where a plant has only reused an id, both batches stay."""
    cases, new = {}, dict(new)
    for batch, case in kept.items():
        if batch not in new:
            cases[batch] = case
        elif not _same(case, new[batch]):
            cases[f"{batch} (before generation {number})"] = case
        else:  # it keeps what was known of it
            samples = new[batch].samples._replace(conditions=case.samples.conditions)
            new[batch] = new[batch]._replace(samples=samples, quality=case.quality)
    return cases | new


def _same_conditions(old: Model, schema: Schema, cases: dict[str, Case]) -> bool:
    """Whether the detector's good batches still have the conditions that it was fitted with."""
    return schema.conditions.columns == old.schema.conditions.columns and all(
        np.array_equal(cases[batch].samples.conditions, row, equal_nan=True)
        for batch, label, row in zip(old.memory.ids, old.memory.labels, old.memory.conditions, strict=True)
        if label == NORMAL and batch in cases
    )


def _same(kept: Case, new: Case) -> bool:
    """Whether one is the other, or its beginning, to the precision that a model keeps."""
    rows = min(len(kept.samples.values), len(new.samples.values))
    first, second = kept.samples.values[:rows], new.samples.values[:rows]
    return bool(np.isclose(first, second, 1e-6, 1e-6 * np.nanmax(np.abs(first), initial=0), True).all())

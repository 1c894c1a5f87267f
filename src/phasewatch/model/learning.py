"""A new model from an old one and newly labelled batches."""

from dataclasses import replace

import numpy as np

from phasewatch.data.labelling import LabelSource, assign_labels
from phasewatch.data.labels import NORMAL
from phasewatch.data.reading import Source, read
from phasewatch.files import PathLike
from phasewatch.model.fitting import cases_of, fit_cases, lesson
from phasewatch.model.memory import Case, Memory
from phasewatch.model.model import Model, load
from phasewatch.model.provenance import Provenance
from phasewatch.model.teaching import teach

FEWEST_CHANGED = 3  # batches that it takes to show a new baseline


def learn(model: Model | PathLike, data: Source, labels: LabelSource | None = None) -> Model:
    """Faulty batches teach or sharpen a fault; good ones bring the baseline up to date.

    The model given is not changed, and the files that it was fitted on are not needed.
    """
    old = model if isinstance(model, Model) else load(model)
    batches = read(data)
    assigned = assign_labels(batches, labels)
    good = [batch for batch, label in assigned.labels.items() if label.name == NORMAL]
    schema = old.schema.widened(batches.select(good))
    new = cases_of(batches, assigned.labels, schema)
    kept = old.memory.cases()
    lineage = (*old.provenance.lineage, lesson("learn", new, old.provenance.lineage[-1].digest))
    notes = list(assigned.notes)

    was_good = any(
        _same(kept[batch], new[batch]) and kept[batch].label.name == NORMAL for batch in new if batch in kept
    )
    alarmed = [batch for batch in good if old.start().step(new[batch].samples).alarm.any()]
    era = max(case.era for case in kept.values())
    if len(alarmed) >= max(FEWEST_CHANGED, len(good) / 2):
        era += 1
        notes.append(
            f"{len(alarmed)} of the {len(good)} new good batches alarmed, so they begin a new campaign."
        )
    cases = _merged(kept, {batch: case._replace(era=era) for batch, case in new.items()}, len(lineage) - 1)

    begun = Provenance((), {}, assigned.left_out, tuple(notes), lineage)
    if good or was_good:
        if forgotten := len(set(old.provenance.good) - set(kept)):
            begun = replace(begun, notes=(*notes, f"The oldest {forgotten} good batches are no longer used."))
        return fit_cases(cases, schema, old.settings, begun, batches.source)
    teaching = teach(replace(old.judge, diagnoser=None), cases, old.settings)
    provenance = replace(
        begun, good=old.provenance.good, taught=teaching.taught, left_out=begun.left_out | teaching.left_out
    )
    return replace(old, diagnoser=teaching.diagnoser, provenance=provenance, memory=Memory.of(cases))


def _merged(kept: dict[str, Case], new: dict[str, Case], generation: int) -> dict[str, Case]:
    """A batch given again takes its new label. Where a plant has only reused an id, both batches stay."""
    cases = {}
    for batch, case in kept.items():
        if batch not in new:
            cases[batch] = case
        elif not _same(case, new[batch]):
            cases[f"{batch} (before lesson {generation})"] = case
    return cases | new


def _same(kept: Case, new: Case) -> bool:
    """Whether one is the other, or its beginning, to the precision that a model keeps."""
    rows = min(len(kept.samples.values), len(new.samples.values))
    first, second = kept.samples.values[:rows], new.samples.values[:rows]
    return bool(np.isclose(first, second, 1e-6, 1e-6 * np.nanmax(np.abs(first), initial=0), True).all())

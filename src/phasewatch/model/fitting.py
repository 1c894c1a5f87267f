"""From past batches to a model."""

from dataclasses import fields, replace
from datetime import UTC, datetime
from typing import Any

import numpy as np

from phasewatch import __version__
from phasewatch.data.attributes import Attributes, Spec
from phasewatch.data.batches import Batches
from phasewatch.data.labelling import LabelSource, assign_labels
from phasewatch.data.labels import NORMAL, Labels
from phasewatch.data.reading import Source, read, read_specs
from phasewatch.data.samples import History, Samples
from phasewatch.detect.alarm import Hysteresis
from phasewatch.detect.fitting import fit_detector
from phasewatch.errors import InputError
from phasewatch.model import reasons
from phasewatch.model.forecasting import described, fit_forecaster
from phasewatch.model.holds import Holds, without_holds
from phasewatch.model.memory import Case, Memory
from phasewatch.model.model import Model
from phasewatch.model.provenance import Generation, Provenance, digest
from phasewatch.model.schema import Schema
from phasewatch.model.sequence import in_order
from phasewatch.model.tables import Tables
from phasewatch.model.teaching import teach
from phasewatch.parallel import one_blas_thread
from phasewatch.settings import Settings, refuse_unused

FEWEST_GOOD = 5
FRAGMENT = 0.2  # of the usual number of samples


def fit(
    data: Source,
    labels: LabelSource | None = None,
    specs: Any = None,
    *,
    quality: Any = None,
    conditions: Any = None,
    **options: Any,
) -> Model:
    """Learn from past batches.

    Args:
        data: Anything that `read` takes.
        labels: Which batches are good, and the faults of the others. Without them, all are taken as good.
        specs: The ranges that tags and quality attributes must keep: a table of `name`, `low` and `high`,
            or `{name: (low, high)}`.
        quality: What the lab measured after each batch, to be forecast: a table of `batch` and a column
            per attribute, or `{batch: {name: value}}`.
        conditions: What was known before each batch, as numbers or categories, in the same form.
        options: The fields of `Settings`, such as `false_alarms=0.01`, `mute=["ambient"]` or `hold=["wait"]`.

    Returns:
        A `Model`. Its `summary()` says which batches were left out, and why.

    Example:
        >>> model = phasewatch.fit("history.csv", "labels.csv", specs={"pH": (4.8, 5.2)})
    """
    settings = settings_from(options)
    refuse_unused(options, [settings])
    batches = read(data)
    assigned = assign_labels(batches, labels)
    good = batches.select(batch for batch, label in assigned.labels.items() if label.name == NORMAL)
    require_enough(len(good), batches.source)
    schema, tables = Schema.of(good).told(settings.hold, {}), Tables.read(quality, conditions, batches.ids)
    cases, schema, notes = described(cases_of(batches, assigned.labels, schema), schema, tables)
    schema, notes = schema.told(settings.hold, specs_from(specs)), [*assigned.notes, *notes]
    refuse_idle_rate(options, schema)
    if unused := sorted(set(batches.tags) - set(schema.tags)):
        notes.append(f"No good batch has a reading of {', '.join(unused)}: not monitored.")
    provenance = Provenance((), {}, assigned.left_out, tuple(notes), (generation("fit", cases),))
    return fit_cases(cases, schema, settings, provenance, batches.source)


@one_blas_thread()
def fit_cases(
    cases: dict[str, Case], schema: Schema, settings: Settings, begun: Provenance, source: str
) -> Model:
    """Fit the detector, its limits, the diagnoser and the forecaster, and complete the provenance."""
    holds, muted = Holds.of(schema), schema.columns_of(settings.mute, "mute")
    if len(muted) == len(schema.tags):
        raise InputError("mute: every tag is muted, so nothing is left to monitor")
    good = {
        batch: without_holds(case.samples, holds)
        for batch, case in cases.items()
        if case.label.name == NORMAL
    }
    fragments = too_short(good)
    history = History(good, schema.period, muted, eras={batch: cases[batch].era for batch in good}).without(
        fragments
    )
    require_enough(len(history.batches), source)
    detector, calibration, follower, outliers, wild = fit_detector(history, settings)
    left_out = fragments | {
        batch: reasons.outlying(good[batch], found, schema) for batch, found in outliers.items()
    }
    counts = reasons.wild_counts(wild, schema)
    notes = (*reasons.wild_note(counts), *_hold_note(schema), *reasons.support_note(calibration, settings))
    provenance = replace(
        begun,
        good=calibration.batches,
        left_out=begun.left_out | left_out,
        notes=(*begun.notes, *notes),
        wild=counts,
    )
    # Outliers are kept, as later batches may show that they were the first of a campaign.
    kept = {batch: case for batch, case in cases.items() if batch not in fragments}
    parts = (
        holds,
        Hysteresis(),
        detector,
        calibration,
        follower,
        None,
        fit_forecaster(kept, schema, settings),
    )
    return taught(Model(settings, schema, *parts, provenance, Memory.of(kept)), kept)


@one_blas_thread()
def taught(model: Model, cases: dict[str, Case]) -> Model:
    """The model with a diagnoser for the faulty ones among these batches."""
    usable = {batch: case for batch, case in cases.items() if batch not in model.provenance.left_out}
    teaching = teach(replace(model.judge, diagnoser=None), usable, model.settings)
    left_out = model.provenance.left_out | teaching.left_out
    notes = (*model.provenance.notes, *teaching.notes)
    provenance = replace(model.provenance, taught=teaching.taught, left_out=left_out, notes=notes)
    return replace(model, diagnoser=teaching.diagnoser, provenance=provenance)


def settings_from(options: dict[str, Any]) -> Settings:
    known = [field.name for field in fields(Settings)]
    if unknown := sorted(set(options) - set(known)):
        raise InputError(f"there is no setting {unknown[0]!r}; the settings are {', '.join(known)}")
    return Settings(**options)


def refuse_idle_rate(options: dict[str, Any], schema: Schema) -> None:
    rate = options.get("off_spec_false_alarms", Settings.off_spec_false_alarms)
    if rate != Settings.off_spec_false_alarms and not schema.specs.keys() & schema.quality:
        raise InputError(
            f"off_spec_false_alarms is {rate!r}, but it has no effect where no quality attribute has a spec; "
            "leave it out, or give the quality and its specs"
        )


def specs_from(source: Any) -> dict[str, Spec]:
    return {} if source is None or (isinstance(source, dict) and not source) else read_specs(source)


def cases_of(
    batches: Batches, labels: Labels, schema: Schema, conditions: Attributes | None = None
) -> dict[str, Case]:
    """The labelled batches, oldest first as far as timestamps or ids tell."""
    ordered, cases = batches.select(batch.id for batch in in_order(batches.select(labels))), {}
    for batch, samples in schema.samples(ordered, conditions).items():
        label, samples = labels[batch], samples._replace(elapsed=samples.elapsed + samples.unseen, unseen=0.0)
        if label.onset is not None:
            label = label._replace(onset=float(np.interp(label.onset, batches[batch].time, samples.elapsed)))
        cases[batch] = Case(samples, label)
    return cases


def generation(action: str, cases: dict[str, Case], parent: str = "") -> Generation:
    now = datetime.now(UTC).isoformat(timespec="seconds")
    return Generation(action, now, __version__, digest(cases, parent), tuple(cases))


def require_enough(count: int, source: str) -> None:
    if count < FEWEST_GOOD:
        raise InputError(
            f"{source}: too few good batches: {count} usable, but a model needs at least {FEWEST_GOOD}, "
            "and 20 or more is better"
        )


def too_short(batches: dict[str, Samples]) -> dict[str, str]:
    counts = {batch: int((~np.isnan(each.values)).any(axis=1).sum()) for batch, each in batches.items()}
    usual = np.median(list(counts.values()))
    return {
        batch: f"too short: {count} samples with readings, where {usual:.0f} is usual"
        for batch, count in counts.items()
        if count < max(2, FRAGMENT * usual)
    }


def _hold_note(schema: Schema) -> list[str]:
    known = set(map(str.casefold, schema.steps))
    absent = [name for name in schema.holds if name.casefold() not in known]
    return [f"No good batch has the hold {', '.join(absent)}; it will be known by that name."] * bool(absent)

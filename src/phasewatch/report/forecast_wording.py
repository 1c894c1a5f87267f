"""Forecasts in words and tables of text, for the terminal and the page alike."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from phasewatch.data.names import counted, some
from phasewatch.data.quantities import percent, quantity
from phasewatch.forecast.answers import DURATION, Reason
from phasewatch.model.explaining import reasons, skill_summary
from phasewatch.model.model import Model
from phasewatch.model.results import Results
from phasewatch.model.schema import Schema
from phasewatch.report.table import Table
lazy from phasewatch.evaluation import Evaluation
lazy from phasewatch.report.wording import duration

Targets = Mapping[str, Mapping[str, Any]]  # as under `forecasts` in a model's summary

SHOWN_AT = (0.0, 0.25, 0.5, 0.75, 1.0)  # of the usual duration
MOST_REASONS, MOST_TARGETS = 3, 4
USUAL_RANGE = ("nothing", "untested")

_BASES = {
    "conditions": "is forecast from the conditions; the readings add nothing to them",
    "trend": "is forecast no better than by the trend of its own past values",
    "together": "is forecast a little better than by its mean, though no one source clearly helps",
    "nothing": "cannot be forecast better than by its mean",
    "untested": "cannot be forecast yet: there are too few batches to test it",
    "constant": "never varied, so its one value is given",
}


def skill_words(subject: Model | Evaluation) -> tuple[list[str], Table]:
    """How good the forecasts were on held-out batches."""
    schema, fitted = subject.schema, isinstance(subject, Model)
    targets, counts = held_out(subject)
    sentences = _skill_sentences(targets, schema, fitted)
    sentences += [_off_spec_sentence(counts, subject.settings.off_spec_false_alarms)] if counts else []
    return sentences, _skill_table(targets, schema)


def held_out(subject: Model | Evaluation) -> tuple[Targets, Mapping[str, Any] | None]:
    if not isinstance(subject, Model):
        return subject.tested
    model = subject.forecaster
    return skill_summary(model.skills, model, subject.schema), model.off_spec and model.off_spec._asdict()


def _skill_sentences(targets: Targets, schema: Schema, fitted: bool) -> list[str]:
    """One for each target. The `fitted` model gives the usual range of one that it cannot forecast."""
    sentences = []
    for target, skill in targets.items():
        if (basis := skill["basis"]) == "readings":
            since = duration(skill["useful_from"], schema) if skill["useful_from"] else "the start"
            words = f"is forecast usefully from {since} on"
        else:
            words = _BASES[basis] + ", so its usual range is given" * (
                fitted and basis in USUAL_RANGE and target != DURATION
            )
        if points := _shown(target, skill, schema):
            middle = min(points, key=lambda point: abs(point["elapsed"] - schema.duration / 2))
            told = [middle] if points[-1] is middle or target == DURATION else [middle, points[-1]]
            figures = " and ".join(
                f"{_q2(each['q2'])} at {duration(each['elapsed'], schema)}" for each in told
            )
            held = percent(float(np.mean([point["coverage"] for point in points])))
            words += (
                f". On {middle['batches']} held-out batches, Q² is {figures}, and 90% intervals held {held}"
            )
        sentences.append(f"{target} {words}.")
    return sentences


def _off_spec_sentence(counts: Mapping[str, Any], rate: float) -> str:
    caught = f", and {counts['caught']} of {counts['off_spec']} that missed one" if counts["off_spec"] else ""
    return (
        f"{rate * 100:g}% of batches in spec may be called likely off spec. Held out, that was said of "
        f"{counts['false_alarms']} of {counts['in_spec']} that met a spec{caught}."
    )


def _skill_table(targets: Targets, schema: Schema) -> Table:
    records = [
        {
            "Target": target,
            "At": duration(point["elapsed"], schema),
            "Q²": _q2(point["q2"]),
            **{rival.capitalize(): _q2(point[rival]) for rival in ("mean", "conditions", "trend")},
            "Error": amount(point["error"], target, schema),
            "Width": amount(point["width"], target, schema),
            "Held": percent(point["coverage"]),
        }
        for target, skill in targets.items()
        for point in _shown(target, skill, schema)
    ]
    note = (
        "Each batch was forecast from those before it. Beside Q² stand those of the mean of earlier results, "
        "of the conditions alone and of the trend alone. The error is a root mean square; the width, and the "
        "share held, are of the 90% intervals."
    )
    return Table.of("Forecasts, in order", records, note)


def forecast_findings(results: Results) -> list[str]:
    """What there is to say of all the monitored batches."""
    schema, skills, findings = results.judge.schema, results.judge.forecaster.skills, []
    if flagged := results.summary.drop_nulls("off_spec").select("batch", "off_spec").rows():
        names = some([f"{batch} ({targets})" for batch, targets in flagged])
        findings.append(f"Likely off spec at some point: {counted(len(flagged), 'batch')}: {names}.")
    if usual := [name for name, own in zip(schema.quality, skills[1:], strict=True) if not own.useful]:
        findings.append(f"The model cannot forecast {some(usual)}, and gives the usual range.")
    return findings


def latest_table(results: Results, most_rows: int) -> Table:
    """The last batches' latest forecasts of the first few attributes."""
    schema, rows = results.judge.schema, []
    targets = list(enumerate(schema.targets))[1 : 1 + MOST_TARGETS]
    for batch, found in list(results.outlooks.items())[-most_rows:] if targets else ():
        latest = found.outlook.latest().table()[0]
        rows.append([batch, *(forecast_words(latest[at].tolist(), target, schema) for at, target in targets)])
    return Table("Forecasts at the last sample", ["batch", *(target for _, target in targets)], rows)


def batch_sentences(results: Results, batch: str, explained: bool) -> list[str]:
    """Where the first few attributes stood at the batch's last sample, and why; any off spec first."""
    schema, found = results.judge.schema, results.outlooks[batch]
    flags, latest, sentences = found.off_spec(), found.outlook.latest().table()[0], []
    for at in sorted(range(1, len(latest)), key=lambda at: not flags[:, at].any())[:MOST_TARGETS]:
        target, when = schema.targets[at], duration(found.elapsed[flags[:, at].argmax()], schema)
        words = f"{target} was last forecast at {forecast_words(latest[at].tolist(), target, schema)}"
        words += f", and was first likely off spec {when} in" * bool(flags[:, at].any())
        if explained and (why := reasons(found.outlook, schema, target)[:MOST_REASONS]):
            words += ": " + "; ".join(reason_words(each, target, schema) for each in why)
        sentences.append(words + ".")
    return sentences


def forecast_words(forecast: list[float], target: str, schema: Schema) -> str:
    """Such as `1.31 g/L (1.28 to 1.33), 97% in spec`."""
    centre, low, high, chance = forecast
    step = (high - low) or centre
    interval = " to ".join(quantity(bound, "", step) for bound in (low, high))
    words = f"{quantity(centre, schema.quality[target], step)} ({interval})"
    return words if np.isnan(chance) else f"{words}, {percent(min(max(chance, 0.001), 0.999))} in spec"


def reason_words(reason: Reason, target: str, schema: Schema) -> str:
    """Such as `feed at 0.040 L/h in phase 2, where 0.042 is usual, lowers it by 0.03 g/L`."""
    kind, name, effect, phase, value, usual, unit = reason
    moves = f"by {amount(abs(effect), target, schema)}"
    if kind == "lab":
        return f"{name} {'raise' if effect > 0 else 'lower'} it {moves}"
    if isinstance(value, float) and isinstance(usual, float):
        step = abs(value - usual) or value
        value, usual = quantity(value, unit, step), quantity(usual, "", step)
    where = f" in phase {phase}" if phase else ""
    return (
        f"{name} at {value}{where}, where {usual} is usual, {'raises' if effect > 0 else 'lowers'} it {moves}"
    )


def amount(size: float, target: str, schema: Schema) -> str:
    return duration(size, schema) if target == DURATION else quantity(size, schema.quality[target], size)


def _shown(target: str, skill: Mapping[str, Any], schema: Schema) -> list[dict[str, Any]]:
    """At the usual end, few batches have any time left."""
    points, shares = skill["held_out"], SHOWN_AT[:-1] if target == DURATION else SHOWN_AT
    times = np.array([point["elapsed"] for point in points])
    nearest = {int(np.abs(times - share * schema.duration).argmin()) for share in shares if points}
    return [points[at] for at in sorted(nearest)]


def _q2(value: float | None) -> str:
    return "" if value is None else f"{round(value, 2) + 0:.2f}"

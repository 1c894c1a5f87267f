"""The reasons for a forecast, each tag's course and the forecasts' skill, by name."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from phasewatch.errors import InputError
from phasewatch.forecast.answers import Course, Reason
from phasewatch.forecast.forecaster import Forecaster
from phasewatch.forecast.outlook import Outlook
from phasewatch.forecast.posterior import Question, forecast
from phasewatch.forecast.process import CENTRE
from phasewatch.forecast.skill import Skill
from phasewatch.forecast.windows import MEAN
from phasewatch.model.schema import Schema

LEAST_EFFECT = 0.01  # of the width of the forecast's own interval
ROUNDING = 1e-4  # of a tag's reach, so that a set-point lies within its band despite single precision
LAB = "recent results"


def reasons(outlook: Outlook, schema: Schema, target: str) -> list[Reason]:
    """An effect is how far the forecast would move if that one thing were as usual."""
    if target not in schema.targets:
        raise InputError(f"there is no target {target!r}; the targets are {', '.join(schema.targets)}")
    model, at = outlook.forecaster, schema.targets.index(target)
    if outlook.stage < 0 or not model.regressions[at]:
        return []
    question, stage = outlook.question, range(outlook.stage, outlook.stage + 1)

    def centre(asked: Question, ledger: Any = outlook.ledger) -> float:
        return forecast(model, ledger, asked, stage, [at]).item(0, at, CENTRE)

    own = centre(question)
    found = [
        reason._replace(effect=own - centre(asked))
        for reason, asked in (*_usual_tags(outlook, schema), *_usual_conditions(outlook, schema))
    ]
    found.append(Reason("lab", LAB, own - centre(question, model.ledger)))
    _, low, high, _ = outlook.latest().table()[0, at]
    notable = (each for each in found if abs(each.effect) > LEAST_EFFECT * (high - low))
    return sorted(notable, key=lambda each: -abs(each.effect))


def courses(outlook: Outlook, schema: Schema) -> dict[str, Course]:
    """They end with the batch's forecast duration, or sooner where too few good batches ran so long."""
    paths, held = outlook.forecaster.paths, outlook.elapsed - outlook.own
    if outlook.stage < 0:
        return dict.fromkeys(schema.tags, Course(*np.empty((4, 0))))
    end = outlook.latest().table()[0, 0, 0] - held + schema.period / 2
    later = slice(*paths.times.searchsorted([outlook.own, end], "right"))
    expected, reach = paths.course(*outlook.question[:2], outlook.stage, later)
    reach += ROUNDING * outlook.forecaster.grid.reach
    columns = zip(schema.tags, (expected + outlook.forecaster.grid.centre).T, reach.T, strict=True)
    return {
        tag: Course(*np.array([paths.times[later] + held, own, own - half, own + half])[:, np.isfinite(own)])
        for tag, own, half in columns
    }


def skill_summary(skills: Sequence[Skill], model: Forecaster, schema: Schema) -> dict[str, dict[str, Any]]:
    """By target, ready for JSON, with the time since the batch began in place of each stage."""
    times = [0.0, *(model.grid.edges[1:] + model.period / 2).round(9).tolist()]
    units = (schema.time_unit or "", *schema.quality.values())
    return {
        target: {
            "unit": unit,
            "basis": basis,
            "useful_from": None if stage is None else times[stage],
            "held_out": [
                {"elapsed": times[point.stage]} | dict(zip(point._fields[1:], point[1:], strict=True))
                for point in points
            ],
        }
        for target, unit, (basis, stage, points) in zip(schema.targets, units, skills, strict=True)
    }


def _usual_tags(outlook: Outlook, schema: Schema) -> Iterator[tuple[Reason, Question]]:
    """The batch with each tag, in each phase so far, put back to the median of the unit's good batches."""
    question, entries, seen = outlook.question, outlook.ledger.entries, outlook.stage + 1
    past = np.array(
        [each.windows[:seen] for each in [each for each in entries if not each.faulty] or entries]
    )
    usual = np.ma.median(np.ma.masked_invalid(past), axis=0).filled(np.nan)
    counts = outlook.counts[:seen] * np.isfinite(usual[:, MEAN])
    for phase in np.unique(outlook.phases[:seen]).tolist():
        for at, (tag, unit) in enumerate(zip(schema.tags, schema.units, strict=True)):
            if len(own := np.flatnonzero((outlook.phases[:seen] == phase) & (counts[:, at] > 0))):
                windows = question.windows.copy()
                windows[own, :, at] = usual[own, :, at]
                means = (
                    float(np.average(each[own, MEAN, at], weights=counts[own, at]))
                    + outlook.forecaster.grid.centre.item(at)
                    for each in (question.windows, usual)
                )
                value, typical = (float(f"{each:.7g}") for each in means)
                yield (
                    Reason("tag", tag, 0, phase + 1, value, typical, unit),
                    question._replace(windows=windows),
                )


def _usual_conditions(outlook: Outlook, schema: Schema) -> Iterator[tuple[Reason, Question]]:
    """The batch with each condition put back to its median, or to its commonest category."""
    question, coding = outlook.question, schema.conditions
    given, past = coding.decode(outlook.conditions), [each.conditions for each in outlook.ledger.entries]
    for name, value in given.items():
        places = coding.places[name]
        if not len(known := (own := np.array(past)[:, places])[np.isfinite(own).all(axis=1)]):
            continue
        row, commonest = outlook.conditions.copy(), known.sum(axis=0).argmax()
        row[places] = np.arange(len(places)) == commonest if name in coding.categories else np.median(known)
        reason = Reason(
            "condition", name, 0, None, value, coding.decode(row)[name], coding.units.get(name, "")
        )
        yield reason, question._replace(conditions=row)

"""The reasons for a forecast, and each tag's course, by name."""

import numpy as np

from phasewatch.errors import InputError
from phasewatch.forecast.answers import Course, Reason
from phasewatch.forecast.outlook import Outlook
from phasewatch.model.schema import Schema


def reasons(outlook: Outlook, schema: Schema, target: str) -> list[Reason]:
    if target not in schema.targets:
        raise InputError(f"there is no target {target!r}; the targets are {', '.join(schema.targets)}")
    if outlook.stage < 0:
        return []
    model, stage, at = outlook.forecaster, outlook.stage, schema.targets.index(target)
    inputs = model.inputs(outlook.windows, outlook.conditions, stage)
    effects, centre = model.effects(inputs, stage)[:, at].tolist(), model.grid.centre
    values, usual = inputs.tolist(), model.centre[stage].tolist()
    found = [
        Reason("tag", tag, effects[n], outlook.phase + 1, values[n] + centre[n], usual[n] + centre[n], unit)
        for n, (tag, unit) in enumerate(zip(schema.tags, schema.units, strict=True))
    ]
    for n, (name, category) in enumerate(schema.conditions.columns, len(schema.tags)):
        if category is None:
            unit = schema.conditions.units.get(name, "")
            found.append(Reason("condition", name, effects[n], None, values[n], usual[n], unit))
    return sorted((each for each in found if each.effect), key=lambda each: -abs(each.effect))


def courses(outlook: Outlook, schema: Schema) -> dict[str, Course]:
    model = outlook.forecaster
    later = np.flatnonzero(model.grid.edges > outlook.elapsed)
    return {
        tag: Course(model.grid.edges[later], *model.paths[:, later, at]) for at, tag in enumerate(schema.tags)
    }

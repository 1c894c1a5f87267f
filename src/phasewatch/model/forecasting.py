"""Joining what is known of whole batches to their samples, and fitting the forecaster."""

from collections import Counter
from dataclasses import replace

import numpy as np

from phasewatch.data.batches import natural_order
from phasewatch.data.labels import NORMAL
from phasewatch.data.names import listed
from phasewatch.errors import InputError
from phasewatch.forecast.answers import DURATION
from phasewatch.forecast.fitting import Past, fit
from phasewatch.forecast.forecaster import Forecaster
from phasewatch.forecast.parameters import Parameters
from phasewatch.model.conditions import Conditions
from phasewatch.model.holds import Holds, without_holds
from phasewatch.model.memory import Case
from phasewatch.model.schema import Schema
from phasewatch.model.tables import Tables
from phasewatch.settings import Settings

FEWEST_RESULTS = 5


def described(
    cases: dict[str, Case], schema: Schema, tables: Tables
) -> tuple[dict[str, Case], Schema, list[str]]:
    """The batches with what the tables add or correct, a schema that knows all of it, and notes."""
    if DURATION in tables.quality.numbers:
        raise InputError(
            f"{tables.quality.source}: {DURATION!r} is always forecast, from the batches' own times; "
            "rename that column or leave it out"
        )
    if both := sorted(set(tables.quality.names) & set(tables.conditions.names)):
        raise InputError(
            f"{tables.conditions.source}: {listed(both)} is also in the quality; a condition is known before "
            "a batch starts, and quality only after it ends"
        )
    given = {
        batch: schema.conditions.decode(case.samples.conditions) | tables.conditions.of(batch)
        for batch, case in cases.items()
    }
    good = [given[batch] for batch, case in cases.items() if case.label.name == NORMAL]
    coding = Conditions.of(
        list(given.values()), good, schema.conditions.units | dict(tables.conditions.units)
    )
    joined = {}
    for batch, case in cases.items():
        row = coding.encode({name: given[batch].get(name) for name in coding.names})
        quality = {name: column[batch] for name, column in tables.quality.numbers.items() if batch in column}
        joined[batch] = case._replace(
            samples=case.samples._replace(conditions=row), quality={**case.quality, **quality}
        )
    names = {*tables.quality.names, *(name for case in joined.values() for name in case.quality)}
    counts = _recent_results(joined)
    units = {
        name: schema.quality.get(name) or tables.quality.units.get(name, "")
        for name in sorted(names, key=natural_order)
        if counts[name] >= FEWEST_RESULTS
    }
    notes = tables.notes
    if rare := sorted(names - set(units), key=natural_order):
        notes.append(
            f"Fewer than {FEWEST_RESULTS} recent batches have a result for {listed(rare)}: not forecast."
        )
    if unused := [name for name in tables.conditions.names if name not in coding.names]:
        notes.append(
            f"Conditions that are empty, or that only name batches, were not used: {listed(unused)}."
        )
    return joined, replace(schema, conditions=coding, quality=units), notes


def fit_forecaster(cases: dict[str, Case], schema: Schema, settings: Settings) -> Forecaster:
    """From good and faulty batches alike, since the faulty ones show best what spoils the quality."""
    counts = _recent_results(cases)
    if absent := [name for name in schema.quality if counts[name] < 2]:
        raise InputError(
            f"{listed(absent)} was measured only on batches that are too short to use; leave it out"
        )
    holds = Holds.of(schema)
    batches = {batch: without_holds(case.samples, holds) for batch, case in cases.items()}
    quality = np.array(
        [[case.quality.get(name, np.nan) for name in schema.quality] for case in cases.values()]
    )
    bounds = np.array([schema.specs.get(name, (None, None)) for name in schema.targets], float).T
    specs = np.where(np.isnan(bounds), [[-np.inf], [np.inf]], bounds)
    faulty = {batch for batch, case in cases.items() if case.label.name != NORMAL}
    past = Past(batches, quality, faulty, schema.period)
    return fit(past, specs, settings.off_spec_false_alarms, Parameters())


def _recent_results(cases: dict[str, Case]) -> Counter[str]:
    """How many results each attribute has among the batches that a ledger would keep."""
    p = Parameters()
    measured = [case.quality for case in list(cases.values())[-p.oldest :] if case.quality]
    return Counter(name for quality in measured[-p.measured :] for name in quality)

"""Joining what is known of whole batches to their samples, and fitting the forecaster."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from phasewatch.data.attributes import Attributes
from phasewatch.data.batches import natural_order, same_unit
from phasewatch.data.labels import NORMAL
from phasewatch.data.names import counted, listed, some
from phasewatch.data.reading import read_attributes
from phasewatch.errors import InputError
from phasewatch.forecast.answers import DURATION
from phasewatch.forecast.forecaster import Forecaster
from phasewatch.forecast.parameters import Parameters
from phasewatch.model.conditions import Conditions
from phasewatch.model.holds import Holds, without_holds
from phasewatch.model.memory import Case
from phasewatch.model.schema import Schema
from phasewatch.settings import Settings
lazy from phasewatch.forecast.fitting import Past, fit

FEWEST_RESULTS = 5
MOST_ATTRIBUTES, MOST_CONDITIONS = 100, 1000


class Tables(NamedTuple):
    """The tables of quality and conditions, either of which may be empty."""

    quality: Attributes
    conditions: Attributes

    @classmethod
    def read(
        cls,
        quality: Any,
        conditions: Any,
        ids: Sequence[str],
        known: Schema | None = None,
        whole_plant: bool = False,
    ) -> Tables:
        """For these batches. A model that is `known` says which conditions are categories, and the units."""
        kinds: Collection[str] = known.conditions.categories if known else ()
        tables = cls(
            read_attributes(quality, ids, whole_plant=whole_plant) if _given(quality) else Attributes(),
            read_attributes(conditions, ids, True, categories=kinds, whole_plant=whole_plant)
            if _given(conditions)
            else Attributes(),
        )
        for table, most in zip(tables, (MOST_ATTRIBUTES, MOST_CONDITIONS), strict=True):
            if len(table.names) > most:
                raise InputError(f"{table.source}: it has {len(table.names)} attributes; the most is {most}")
        if known:
            _require_units(tables.quality, known.quality)
            _require_units(tables.conditions, known.conditions.units)
            for name, column in tables.conditions.categories.items():
                if column and name in known.conditions.names and name not in kinds:
                    raise InputError(
                        f"{tables.conditions.source}: {name!r} must hold numbers, as in the history"
                    )
        return tables

    @property
    def notes(self) -> list[str]:
        return [*self.quality.notes, *self.conditions.notes]


class Reports:
    """The tables that come with monitored batches, which may be read part by part."""

    def __init__(self, quality: Any, conditions: Any, schema: Schema, earlier: Sequence[str]) -> None:
        """The `earlier` batches have ended, and may still get results."""
        self._sources, self._schema = (quality, conditions), schema
        self._earlier, self._ids = list(earlier), list[str]()

    def of(self, ids: Sequence[str]) -> Tables:
        self._ids += ids
        tables = self._read(ids)
        for table, known, kind in self._beside_model(tables):
            if table.names and not set(table.names) & set(known):
                has = f"has {listed(known)}" if known else f"was fitted with no {kind}"
                raise InputError(f"{table.source}: it has {listed(table.names)}, but the model {has}")
        return tables

    def notes(self) -> list[str]:
        """Once every part has been seen."""
        tables, coding = self._read(self._ids), self._schema.conditions
        notes = tables.notes
        for table, known, kind in self._beside_model(tables):
            if unused := [name for name in table.names if name not in known]:
                notes.append(f"The model does not use {listed(unused)} of the {kind}.")
        if absent := [name for name in coding.names if name not in tables.conditions.names]:
            notes.append(f"The conditions {listed(absent)} were not given, and count as missing.")
        for table, _, kind in self._beside_model(tables):
            if table.names and (bare := [batch for batch in self._ids if not table.of(batch)]):
                notes.append(f"The {kind} table has nothing for {counted(len(bare), 'batch')}: {some(bare)}.")
        return notes

    def _read(self, ids: Sequence[str]) -> Tables:
        wanted = list(dict.fromkeys([*ids, *self._earlier]))
        return Tables.read(*self._sources, wanted, self._schema, whole_plant=True)

    def _beside_model(self, tables: Tables) -> list[tuple[Attributes, list[str], str]]:
        return [
            (tables.quality, list(self._schema.quality), "quality"),
            (tables.conditions, list(self._schema.conditions.names), "conditions"),
        ]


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


def _given(source: Any) -> bool:
    return source is not None and not (isinstance(source, Mapping) and not source)


def _require_units(table: Attributes, learned: Mapping[str, str]) -> None:
    for name, unit in table.units.items():
        if learned.get(name) and not same_unit(unit, learned[name]):
            raise InputError(
                f"{table.source}: {name!r} is in {unit}, but the model learned it in {learned[name]}"
            )

"""The tables of quality and conditions that come with batches."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from phasewatch.data.attributes import Attributes
from phasewatch.data.batches import same_unit
from phasewatch.data.names import counted, listed, some
from phasewatch.data.reading import read_attributes
from phasewatch.errors import InputError
from phasewatch.model.schema import Schema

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


def _given(source: Any) -> bool:
    return source is not None and not (isinstance(source, Mapping) and not source)


def _require_units(table: Attributes, learned: Mapping[str, str]) -> None:
    for name, unit in table.units.items():
        if learned.get(name) and not same_unit(unit, learned[name]):
            raise InputError(
                f"{table.source}: {name!r} is in {unit}, but the model learned it in {learned[name]}"
            )

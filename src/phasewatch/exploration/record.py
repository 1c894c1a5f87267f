"""A history made ready to explore: in order, without its wild readings, and with what it lacks noted."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from phasewatch.data.batches import Batches, readable_unit
from phasewatch.data.names import counted, some
from phasewatch.data.samples import History, Samples
from phasewatch.detect.screening import screen
from phasewatch.errors import InputError
from phasewatch.model import reasons
from phasewatch.model.fitting import FEWEST_GOOD, too_short
from phasewatch.model.schema import Schema

SHORT_HISTORY = 20  # batches
NOTABLE_GAPS = 0.1  # of a batch's time


class Record(NamedTuple):
    history: History  # in `time_unit`, so that nothing is converted later
    fragments: dict[str, str]  # the batches with too little to judge them by, and why
    schema: Schema
    time_unit: str | None
    notes: tuple[str, ...]

    @classmethod
    def of(cls, batches: Batches) -> Self:
        """`batches` come oldest first."""
        _require_enough(len(batches), batches.source)
        schema = _in_their_order(Schema.of(batches), batches)
        unit, length = readable_unit(schema.duration, schema.time_unit, schema.timestamps)
        given = {
            batch: each._replace(elapsed=each.elapsed + each.unseen, unseen=0.0)
            for batch, each in schema.samples(batches).items()
        }
        fragments, partly = _incomplete(given, schema)
        _require_enough(len(given) - len(fragments), batches.source)
        samples = {batch: each._replace(elapsed=each.elapsed / length) for batch, each in given.items()}
        screened, wild = screen(History(samples, schema.period / length).without(fragments))
        empty = [tag for tag in batches.tags if tag not in schema.tags]
        notes = (
            *[f"Among only {len(given)} batches, one must be far from the others to be called odd."]
            * (len(given) < SHORT_HISTORY),
            *[f"No batch has a reading of {some(empty)}."] * bool(empty),
            *[f"Judged on only part of their record: {some(partly, 6)}."] * bool(partly),
            *reasons.wild_note(reasons.wild_counts(wild, schema)),
        )
        return cls(replace(screened, batches=samples | screened.batches), fragments, schema, unit, notes)

    @property
    def origin(self) -> float:
        """The time that the data gives a batch's start."""
        return self.schema.origin[0] if self.schema.origin else 0.0


def _in_their_order(schema: Schema, batches: Batches) -> Schema:
    """To sort the tags, as a model does, would copy every reading."""
    order = [schema.tags.index(tag) for tag in batches.tags if tag in schema.tags]
    tags, units = (tuple(names[each] for each in order) for names in (schema.tags, schema.units))
    return replace(schema, tags=tags, units=units, patience=schema.patience[:, order])


def _incomplete(batches: dict[str, Samples], schema: Schema) -> tuple[dict[str, str], list[str]]:
    """The fragments, and a phrase for each other batch that lacks a tag or much of its time."""
    read = {batch: ~np.isnan(np.fmax.reduce(each.values)) for batch, each in batches.items()}
    usual = np.mean(list(read.values()), axis=0) > 0.5
    fragments, partly = too_short(batches), []
    for batch, each in batches.items():
        lacking = [schema.tags[tag] for tag in np.flatnonzero(usual & ~read[batch])]
        intervals = np.diff(np.r_[0, each.elapsed[~np.isnan(each.values).all(axis=1)], each.elapsed[-1]])
        unseen = intervals[intervals > schema.longest_interval].sum() / (each.elapsed[-1] or 1)
        if batch in fragments or len(lacking) > usual.sum() / 2:
            fragments.setdefault(batch, f"{len(lacking)} of the {usual.sum()} usual tags have no reading")
        elif lacking or unseen > NOTABLE_GAPS:
            what = f"no {some(lacking, 2)}" if lacking else f"{unseen:.0%} of its time in gaps"
            partly.append(f"{batch} ({what})")
    return fragments, partly


def _require_enough(count: int, source: str) -> None:
    if count < FEWEST_GOOD:
        raise InputError(
            f"{source}: too few batches to compare: {counted(count, 'usable one')}, "
            f"but exploring needs at least {FEWEST_GOOD}, and {SHORT_HISTORY} or more is better"
        )

"""Models by their content, so that a batch keeps its own whatever happens to the file."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

from pydantic_core import to_json

from phasewatch.data.batches import SECONDS
from phasewatch.data.cells import as_name, as_reading
from phasewatch.errors import InputError
from phasewatch.model.baseline import Baseline
from phasewatch.model.model import Model
from phasewatch.model.run import USUAL_STEP_COLUMN, Values
from phasewatch.model.schema import Schema

MOST_NAMED = 8

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Edition:
    """What a model file held at one time."""

    digest: str
    content: bytes
    model: Model

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """Every name that the model takes from a sample."""
        return (*self.model.schema.tags, *self._named_columns)

    @cached_property
    def usual_tags(self) -> frozenset[str]:
        """Those that nearly every sample should have: neither muted, nor read as seldom as a lab value."""
        schema = self.model.schema
        usual = zip(schema.tags, schema.patience[0] <= schema.period, strict=True)
        return frozenset(tag for tag, often in usual if often and tag not in self.model.settings.mute)

    @cached_property
    def lab_tags(self) -> frozenset[str]:
        """Those that are read far less often than the others."""
        schema = self.model.schema
        return frozenset(compress(schema.tags, schema.patience[0] > schema.period))

    @cached_property
    def forecasts_specs(self) -> bool:
        return any(name in self.model.schema.specs for name in self.model.schema.quality)

    @cached_property
    def time_unit(self) -> float | None:
        """Seconds in the model's unit of time, if it knows."""
        return SECONDS[unit] if (unit := self.model.schema.time_unit) else None

    @cached_property
    def period(self) -> float | None:
        """Seconds between samples, if the model knows."""
        return self.time_unit and self.time_unit * self.model.schema.period

    def baseline(self, content: bytes | None) -> Baseline:
        """A stored one. A model of format 1 is fitted on opening, and may differ on another machine."""
        try:
            return self.model.baseline_from(content) if content else self.model.baseline
        except InputError as error:
            log.warning("Model %s goes on from its own baseline, as %s", self.digest[:12], error)
            return self.model.baseline

    def readings(self, values: Values) -> str:
        """What the model takes from a sample, as it is stored: a JSON cell for each of `columns`."""
        cells: list[object] = [as_reading(values.get(tag)) for tag in self.model.schema.tags]
        cells += [as_name(values.get(name)) for name in self._named_columns]
        return to_json(cells, inf_nan_mode="null").decode()

    @cached_property
    def _named_columns(self) -> tuple[str, ...]:
        return tuple(filter(None, (step_column(self.model.schema), self.model.schema.campaign_column)))


def step_column(schema: Schema) -> str | None:
    """A model with holds takes the recipe step, even if its history had none."""
    return schema.step_column or (USUAL_STEP_COLUMN if schema.holds else None)


def unsupplied(new: Edition, current: Edition, supplied: Collection[str]) -> list[str]:
    """What a new model needs beyond the current one, and the source has not been seen to send."""
    return [name for name in new.columns if name not in current.columns and name not in supplied]


def difference(old: Sequence[str], new: Sequence[str]) -> str | None:
    """In words, how a model's columns differ from those of the one before it."""
    dropped, added = [name for name in old if name not in new], [name for name in new if name not in old]
    changes = [f"no longer watches {listing(dropped)}"] * bool(dropped)
    changes += [f"also needs {listing(added)}"] * bool(added)
    return f"The new model {', and '.join(changes)}." if changes else None


def listing(names: Sequence[str]) -> str:
    more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    return ", ".join(names[:MOST_NAMED]) + more

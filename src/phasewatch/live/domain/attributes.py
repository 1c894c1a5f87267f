"""What people and other systems tell of a batch: its conditions, and the lab's results."""

import math
from collections.abc import Mapping
from enum import StrEnum
from typing import Any

from phasewatch.data.cells import as_reading
from phasewatch.data.names import folded
from phasewatch.errors import InputError
from phasewatch.forecast.answers import DURATION
from phasewatch.model.conditions import as_number
from phasewatch.model.model import Model
from phasewatch.model.tables import MOST_ATTRIBUTES, MOST_CONDITIONS

LONGEST_TEXT = 100

Attributes = dict[str, float | str]


class Sheet(StrEnum):
    """Each is a field of a batch's record, and a table that `learn` takes."""

    CONDITIONS = "conditions"
    QUALITY = "quality"

    def known_to(self, model: Model) -> tuple[str, ...]:
        return model.conditions if self == Sheet.CONDITIONS else tuple(model.schema.quality)

    def fields(self, model: Model) -> list[dict[str, Any]]:
        """What a form asks for."""
        schema = model.schema
        units = schema.conditions.units if self == Sheet.CONDITIONS else schema.quality
        return [
            {
                "name": name,
                "unit": units.get(name) or None,
                "categories": schema.conditions.categories.get(name),
                "spec": schema.specs[name]._asdict() if name in schema.specs else None,
            }
            for name in self.known_to(model)
        ]

    def used_by(self, model: Model, values: Attributes | None) -> Attributes:
        """The others are only kept, so that a later model can learn from them."""
        known, kinds = self.known_to(model), model.schema.conditions.categories
        return {
            name: value
            for name, value in (values or {}).items()
            if name in known and (name in kinds or not math.isnan(as_reading(value)))
        }

    def told(self, model: Model, values: Attributes | None) -> dict[str, Any]:
        used = self.used_by(model, values)
        return {"values": values or {}, "unused": [name for name in values or () if name not in used]}

    def amended(self, model: Model, values: Attributes | None, given: Mapping[str, Any]) -> Attributes | None:
        """Each given value replaces the one before it, and None or an empty text withdraws it."""
        spelt = {folded(name): name for name in (*(values or ()), *self.known_to(model))}
        merged: dict[str, float | str | None] = dict(values or {})
        for name, value in given.items():
            name = spelt.setdefault(folded(name), self._checked(name))
            merged[name] = self._value(model, name, value)
        kept = {name: value for name, value in merged.items() if value is not None}
        if len(kept) > (most := MOST_CONDITIONS if self == Sheet.CONDITIONS else MOST_ATTRIBUTES):
            raise InputError(f"a batch's {self} may have {most} names at most")
        return kept or None

    def _checked(self, name: str) -> str:
        if not (0 < len(name := name.strip()) <= LONGEST_TEXT and name.isprintable()):
            raise InputError(f"{self}: a name has 1 to {LONGEST_TEXT} printable characters")
        if folded(name) in ("batch", DURATION):
            raise InputError(f"{self}: {name!r} is known of every batch already; choose another name")
        return name

    def _value(self, model: Model, name: str, value: Any) -> float | str | None:
        if isinstance(value, bool) or not isinstance(value, int | float | str | None):
            raise InputError(f"{self}: {name} must be a number, a text or null")
        if isinstance(value, str) and not (len(value) <= LONGEST_TEXT and value.isprintable()):
            raise InputError(f"{self}: {name} may have {LONGEST_TEXT} printable characters at most")
        is_number = name in model.conditions and name not in model.schema.conditions.categories
        if self == Sheet.CONDITIONS and not is_number and isinstance(value, str):
            return value.strip() or None
        return None if math.isnan(number := as_number(f"{self}: {name}", value)) else number

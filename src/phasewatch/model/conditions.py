"""What is known of a batch before it starts, as numbers, and whether the plant has seen the like."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, NamedTuple, Self

import numpy as np

from phasewatch.arrays import Floats
from phasewatch.data.attributes import Attributes
from phasewatch.data.batches import natural_order
from phasewatch.data.cells import as_name, as_reading
from phasewatch.data.names import folded
from phasewatch.errors import InputError

MOST_CATEGORIES = 100  # of one condition
MARGIN = 0.5  # of the range that good batches have covered, by which a number may lie outside it

Given = Mapping[str, object]


class Column(NamedTuple):
    name: str
    category: str | None  # None for a number


@dataclass(frozen=True, eq=False)
class Conditions:
    """A number has one column. Each category has its own, and one that was never seen is 0 in all."""

    columns: Annotated[tuple[Column, ...], "columns"] = ()
    units: dict[str, str] = field(default_factory=dict)
    # The least and the most of each column among the good batches; NaN if none gave it.
    experience: Annotated[Floats, "2 columns"] = field(default_factory=lambda: np.empty((2, 0)))

    @classmethod
    def of(cls, batches: Sequence[Given], good: Sequence[Given], units: Mapping[str, str]) -> Self:
        columns = []
        for name in sorted({name for each in batches for name in each}, key=natural_order):
            given = [each[name] for each in batches if name in each]
            kinds = sorted({each for each in given if isinstance(each, str)}, key=natural_order)
            names_batches = 1 < len(kinds) == len(given) or len(kinds) > MOST_CATEGORIES
            if not names_batches:
                columns += [Column(name, kind) for kind in kinds] or [Column(name, None)]
        coded = cls(tuple(columns), {name: units[name] for name, _ in columns if name in units})
        rows = np.array([coded.encode({name: each.get(name) for name in coded.names}) for each in good])
        return cls(coded.columns, coded.units, np.array([np.fmin.reduce(rows), np.fmax.reduce(rows)]))

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(column.name for column in self.columns))

    @cached_property
    def categories(self) -> dict[str, tuple[str, ...]]:
        """Of each condition that is not a number."""
        names = dict.fromkeys(name for name, category in self.columns if category is not None)
        return {name: tuple(kind for own, kind in self.columns if own == name and kind) for name in names}

    def encode(self, given: Given | None) -> Floats:
        """NaN where a condition is left out, None or empty."""
        row = np.full(len(self.columns), np.nan)
        for name, value in (given or {}).items():
            if name not in self.names:
                known = f"its conditions are {', '.join(self.names)}" if self.names else "it has none"
                raise InputError(f"the model has no condition {name!r}; {known}")
            if name not in self.categories:
                row[self.places[name]] = as_number(name, value)
            elif kind := as_name(value):
                row[self.places[name]] = [folded(kind) == folded(each) for each in self.categories[name]]
        return row

    def encode_all(self, table: Attributes, batch: str) -> Floats:
        """One batch's row of a table, whose other columns are passed over."""
        return self.encode({name: value for name, value in table.of(batch).items() if name in self.names})

    def decode(self, row: Floats) -> dict[str, float | str]:
        """Without those that are missing, or of a category that was never seen."""
        return {
            name: value if category is None else category
            for (name, category), value in zip(self.columns, row.tolist(), strict=True)
            if value == 1 or (category is None and not math.isnan(value))
        }

    def unfamiliar(self, row: Floats, experience: Floats) -> tuple[str, ...]:
        """The conditions that lie well outside what good batches have had."""
        low, high = experience
        outside = np.fmax(low - row, row - high) > MARGIN * (high - low) + 1e-6 * np.abs(high)
        return tuple(
            name
            for name, at in self.places.items()
            if outside[at].any() or (name in self.categories and not row[at].any())
        )

    @cached_property
    def places(self) -> dict[str, list[int]]:
        return {
            name: [at for at, each in enumerate(self.columns) if each.name == name] for name in self.names
        }


def as_number(name: str, value: object) -> float:
    """A condition or a lab result. Unlike a sensor's reading, one that cannot be read is refused."""
    number = as_reading(value)
    if math.isnan(number) and value is not None and str(value).strip().lower() not in ("", "nan"):
        raise InputError(f"{name} is {value!r}, but must be a number")
    return number

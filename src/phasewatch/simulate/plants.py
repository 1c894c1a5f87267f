"""Plants that change from batch to batch. Each gives the equipment that a batch meets, by its number."""

import math
from collections.abc import Callable
from typing import NamedTuple


class Equipment(NamedTuple):
    """The default is the fermenter as published."""

    fouling: float = 0.0  # added resistance to heat transfer, as a share of the clean coil's
    cold_water: float = 0.0  # K warmer than usual
    feed_temperature: float = 0.0  # K warmer than usual
    aeration: float = 1.0  # times the usual
    agitator: float = 1.0
    ph_probe: float = 0.0  # what it reads too high
    unit: str | None = None


Plant = Callable[[int], Equipment]


def steady(number: int) -> Equipment:
    return Equipment()


def fouling(rate: float = 0.002) -> Plant:
    """The cooling coil's resistance grows by this share with every batch."""
    return lambda number: Equipment(fouling=rate * number)


def seasons(year: int = 80, swing: float = 1.0) -> Plant:
    """Over a `year` of batches the water and the feed swing by so many K either way, and the air by 1%."""

    def equipment(number: int) -> Equipment:
        warmth = swing * math.sin(2 * math.pi * number / year)
        return Equipment(cold_water=warmth, feed_temperature=warmth, aeration=1 - 0.01 * warmth)

    return equipment


def maintenance(at: int = 70) -> Plant:
    """From this batch on there is a new impeller and a new pH probe."""
    return lambda number: Equipment(agitator=1.05, ph_probe=0.03) if number >= at else Equipment()


def sister_units(second_from: int = 0) -> Plant:
    """Two units that take turns, once the second has been built."""
    second = Equipment(fouling=0.1, aeration=1.02, agitator=0.95, unit="F2")
    return lambda number: second if number % 2 and number >= second_from else Equipment(unit="F1")


PLANTS: dict[str, Plant] = {
    "steady": steady,
    "fouling": fouling(),
    "seasons": seasons(),
    "maintenance": maintenance(),
    "sister-units": sister_units(),
}

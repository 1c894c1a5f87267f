"""Time as people read it."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, Self

import numpy as np

from phasewatch.arrays import Floats, Ints
from phasewatch.data.batches import SECONDS, readable_unit
from phasewatch.data.quantities import titled
from phasewatch.model.schema import Schema
from phasewatch.report.style import FAINT, NO_DATA, Part, axis, band, numbers
from phasewatch.report.thinning import gaps, line_rows, picked


def clock_time(stamp: datetime) -> str:
    """To the minute, with its zone if it has one: `2024-03-01 14:20 CET`."""
    zone = stamp.tzname() or ""
    return f"{stamp:%Y-%m-%d %H:%M} {'UTC' if zone.startswith(('+', '-')) else ''}{zone}".rstrip()


@dataclass(frozen=True, eq=False)
class Timeline:
    """A batch's sample times. Numbers are shown as given; timestamps as the time since the start."""

    time: Floats
    unit: str | None
    start: datetime | None = None  # the first sample's timestamp, if it has one

    @classmethod
    def since_start(cls, elapsed: Floats, schema: Schema, start: datetime | None = None) -> Self:
        """From the elapsed time of `Samples`."""
        if schema.timestamps:
            return cls.of_seconds(elapsed, start)
        return cls(elapsed, schema.time_unit, start)

    @classmethod
    def of_seconds(cls, elapsed: Floats, start: datetime | None) -> Self:
        unit, length = readable_unit(elapsed[-1], "s", timestamps=True)
        return cls(elapsed / length, unit, start)

    @property
    def span(self) -> float:
        return float(self.time[-1] - self.time[0])

    @cached_property
    def _decimals(self) -> int:
        step = max(np.median(np.diff(self.time)), self.span / 300) if self.span else 1
        return int(np.clip(1 - np.floor(np.log10(step)), 0, 6))

    @cached_property
    def _gaps(self) -> Ints:
        return gaps(self.time)

    def at(self, rows: Ints) -> list[Any]:
        return numbers(
            picked(self.time, rows), min(10.0**-self._decimals, self.span / max(2000, len(self.time)))
        )

    def rows(self, series: Floats, most: int) -> Ints:
        """About `most` rows to draw `series` by, broken at each gap. Take values with `thinning.picked`."""
        return line_rows(series, most, self._gaps)

    def blanks(self, panel: int = 0) -> list[Part]:
        """Shapes that blank the gaps wide enough to see, where bands and heat maps would span them."""
        start, end = self.time[self._gaps], self.time[self._gaps + 1]
        wide = np.flatnonzero(end - start > self.span / 50)
        edge = np.minimum(self.span / 400, (end - start) / 4)
        return [
            band(start[at] + edge[at], end[at] - edge[at], NO_DATA, panel) | {"layer": "above"} for at in wide
        ]

    def edges(self, starts: Ints) -> list[Any]:
        """The bounds of stretches that begin at these rows: between samples, so that each has room."""
        between = (self.time[starts[1:] - 1] + self.time[starts[1:]]) / 2
        end = self.time[0] + (self.span or 1)
        return numbers(np.r_[self.time[0], between, end], (self.span or 1) / 2000)

    def axis(self, elapsed: bool = False) -> Part:
        ends = [float(self.time[0]), float(self.time[0] + (self.span or 1))]
        title = "Time since start" if self.start or elapsed else "Time"
        ticks: Part = {
            "showgrid": False,
            "showline": True,
            "linecolor": FAINT,
            "ticks": "outside",
            "ticklen": 3,
        }
        ticks |= {"ticklabelstandoff": 0, "uirevision": "time"}  # which marks the axes that zoom together
        return axis(titled(title, self.unit), range=ends, tickcolor=FAINT, **ticks)

    def words(self, row: int) -> str:
        """Such as `132 h`, `time 57` or `13.2 h (2024-03-01 14:20 CET)`."""
        time = np.format_float_positional(self.time[row], self._decimals, trim="-")
        if not self.unit:
            return f"time {time}"
        if not self.start:
            return f"{time} {self.unit}"
        # Counted in UTC, as the clocks may change during a batch.
        zone, since = self.start.tzinfo, timedelta(seconds=round(self.time[row] * SECONDS[self.unit]))
        stamp = (self.start.astimezone(UTC) + since).astimezone(zone) if zone else self.start + since
        return f"{time} {self.unit} ({clock_time(stamp)})"

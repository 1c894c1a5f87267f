"""A unit's history as updates, for back-fill and for the sources that are polled."""

import asyncio
import threading
from collections import defaultdict
from collections.abc import Callable, Collection
from itertools import batched
from typing import Any, NamedTuple

import polars as pl

from phasewatch.data.connectors.config import Section
from phasewatch.data.connectors.history import cells_of, together
from phasewatch.data.reading.plant.spans import Change
from phasewatch.data.reading.plant.unit import Start, UnitHistory
from phasewatch.live.domain.refusals import Unavailable
from phasewatch.live.sources.feed import Held, Lead, Update, begin_again, feed, held_by
from phasewatch.live.sources.inlet import Inlet
from phasewatch.live.sources.threads import in_thread

LONGEST_OUTAGE = 7 * 86400.0  # after a longer one, only the running batch is read
SAMPLES_AT_ONCE = 5000  # whose readings are asked for together
UPDATES_AT_ONCE = 500  # in one change
RETRY_EVERY = 0.5  # seconds


class Stretch(NamedTuple):
    readings: pl.DataFrame  # in time order, with the batch tag's
    changes: list[Change]


class Past:
    def __init__(self, inlet: Inlet, system: Section) -> None:
        self.inlet = inlet
        self.unit = UnitHistory(inlet.config, system, inlet.edition.columns, live=True)
        self.history = self.unit.history
        self.refused: Collection[str] = ()  # addresses of which the system has no history
        self._busy = threading.Lock()

    @property
    def span(self) -> float:
        """Seconds to read at once."""
        return SAMPLES_AT_ONCE * (self.inlet.liveness.period or 1.0)

    @property
    def addresses(self) -> dict[str, str]:
        """The history's, by the model's name."""
        tags = self.unit.signals.tags
        every = {
            name: tags.get(name, name)
            for name in (*self.inlet.edition.columns, *(self.inlet.unit.columns or ()))
        }
        return {
            name: address
            for name, address in every.items()
            if (name in tags or not tags) and address not in self.refused
        }

    def ask[Result](self, work: Callable[..., Result], *arguments: Any) -> asyncio.Future[Result]:
        """After any earlier request, even one that is no longer waited for."""

        def in_turn() -> Result:
            with self._busy:
                return work(*arguments)

        return in_thread(in_turn)

    def close(self) -> None:
        self.ask(self.history.close).cancel()  # it runs all the same

    async def change(self, work: Callable[..., Any], *arguments: Any) -> Any:
        """However long the database is down: the history has the readings meanwhile."""
        while True:
            try:
                return await self.inlet.change(work, self.inlet, *arguments)
            except Unavailable:
                await asyncio.sleep(RETRY_EVERY)

    async def feed(self, updates: list[Update], late_until: float) -> None:
        for some in batched(updates, UPDATES_AT_ONCE, strict=False):
            await self.change(feed, some, late_until)

    async def refusals(self) -> dict[str, str]:
        """Of the unit's tags and its batch tag."""
        self.refused, batch_tag = (), self.unit.signals.batch_tag
        found = await self.ask(self.history.refusals, [*self.addresses.values(), *filter(None, [batch_tag])])
        self.refused = found
        return found

    async def join(self, held: Held, start: Start, idle_from: float) -> None:
        """Get the feed ready for the batch that is running, or else for whatever follows `idle_from`."""
        if not (start.batch and start.batch == held.batch_tag and start.time <= held.time):
            at = start.time if start.batch else max(start.time, idle_from)
            await self.change(begin_again, at, start.sure or not start.batch)

    async def hold_from_before(self) -> float:
        """Give the feed the values that it lacks, as they were where it stands. Return that time."""
        held: Held = await self.change(held_by)
        lacking = {each for name, each in self.addresses.items() if self._live(name) not in held.values}
        before = await self.ask(self.history.before, lacking, held.time)
        if not self._rows_are_samples:
            values = [update._replace(time=held.time) for update in self.updates(Stretch(before, []))]
            await self.feed(values, 0.0)
        return held.time

    async def read(self, start: float, end: float) -> Stretch:
        def read(tags: Collection[str]) -> Stretch:
            readings = together(self.history.pages(tags, start, end))
            return Stretch(readings, self.unit.changes(start, end, readings) if follows_batches else [])

        follows_batches, batch_tag = self.inlet.config.knows_batches, self.unit.signals.batch_tag
        return await self.ask(read, dict.fromkeys([*self.addresses.values(), *filter(None, [batch_tag])]))

    def updates(self, stretch: Stretch) -> list[Update]:
        """One for each time at which anything changed."""
        edition, targets, named = self.inlet.edition, defaultdict(list), set()
        for name, address in self.addresses.items():
            targets[address].append(self._live(name))
            named |= set() if name in edition.model.tags else {address}
        readings = stretch.readings.filter(pl.col("tag").is_in(list(targets)))
        values: dict[float, dict[str, object]] = defaultdict(dict)
        for time, tag, cell in zip(readings["time"], readings["tag"], cells_of(readings, named), strict=True):
            for target in targets[tag]:
                values[time][target] = cell
        batches, lead, whole = dict(stretch.changes), self.lead, self._rows_are_samples
        return [
            Update(time, values.get(time, {}), batches.get(time), None, lead, whole and time in values)
            for time in sorted({*values, *batches})
        ]

    @property
    def lead(self) -> Lead:
        return Lead.UNKNOWN if self._rows_are_samples else Lead.STEADY

    @property
    def _rows_are_samples(self) -> bool:
        config = self.inlet.config
        return self.history.rows_are_samples and not config.period and not config.history

    def _live(self, name: str) -> str:
        return self.inlet.config.tags.get(name, name)

"""The clock of a source whose steady tags are silent, as in OPC UA and Sparkplug."""

import asyncio
import math
import time
from operator import attrgetter
from typing import NoReturn

from phasewatch.data.cells import as_batch_id
from phasewatch.live import metrics
from phasewatch.live.domain.refusals import Unavailable
from phasewatch.live.sources.back_fill import BackFill
from phasewatch.live.sources.feed import Update, feed
from phasewatch.live.sources.inlet import NOT_YET_CONNECTED, Inlet

LAG = 1.0  # seconds that a reading has to arrive before its sample is taken
PARTLY_BACK = 5.0  # seconds after its first reading, when a source counts as back whatever its trouble
MOST_WAITING = 20_000  # updates kept while the database cannot be written


class Sampler:
    """Puts one unit's readings in time order, and passes them on with the passing of time."""

    def __init__(self, inlet: Inlet, back_fill: BackFill | None = None) -> None:
        self.inlet = inlet
        self._back_fill = back_fill
        self._is_behind = True  # the source has been away since the last update that was passed on
        self._back_since = math.inf
        self.confirmed = math.inf  # when the source last proved that it is alive, if it can
        self._waiting = [Update(0.0, None)]  # what was held before a restart is no longer known
        self._passed = time.time() - LAG
        self._knows_batch = False
        inlet.liveness.trouble = NOT_YET_CONNECTED

    def put(self, address: str, value: object, stamp: float | None) -> None:
        """A reading, None if it is bad. If it is late, or from the future, it counts as soon as it can."""
        now = time.time()
        at, self._back_since = (
            max(self._passed, min(stamp or now, now)),
            min(self._back_since, now + PARTLY_BACK),
        )
        if stamp and stamp < self._passed and self.inlet.liveness.trouble is None:
            metrics.LATE_READINGS.labels(self.inlet.name).inc()
        cell = value if isinstance(value, int | float | str) else None
        if address != self.inlet.config.batch_tag:
            self._waiting.append(Update(at, {address: cell}))
        elif (batch := as_batch_id(cell, self.inlet.config.idle)) is not None:
            began = stamp if stamp and 0 < stamp < at else at
            self._waiting.append(Update(at, {address: cell}, batch, None if self._knows_batch else began))
            self._knows_batch = True

    def lose(self, trouble: str | None) -> None:
        """Every value is missing until it is reported again."""
        # What is reported next may carry an older stamp, yet must come after this.
        self._passed = max(
            self._passed, min(self.confirmed, time.time()), *(each.time for each in self._waiting)
        )
        self._waiting.append(Update(self._passed, None))
        if trouble:
            self._is_behind, self._back_since = True, math.inf
        self.confirmed, self._knows_batch, self.inlet.liveness.trouble = math.inf, False, trouble

    async def run(self) -> NoReturn:
        while True:
            await asyncio.sleep(min(max(self.inlet.liveness.period or LAG, 0.1), LAG / 2))
            until = min(self.confirmed, time.time()) - LAG
            back_fill = self._back_fill if self._is_behind and self._back_fill else None
            if back_fill and not self._is_back(until):
                continue
            self._passed, self._is_behind = max(self._passed, until), False
            ordered = sorted(self._waiting, key=attrgetter("time"))
            due = [update for update in ordered if update.time <= until]
            self._waiting = ordered[len(due) :]
            if back_fill:
                is_filled = await back_fill.fill(until)
                due = [each._replace(time=until) for each in _merged(due)] if is_filled and due else due
                self._back_fill = back_fill if back_fill.is_possible else None
            try:
                await self.inlet.change(feed, self.inlet, [*due, Update(until, {})])
            except Unavailable:
                self._waiting[:0] = due if len(due) < MOST_WAITING else _merged(due)
                if len(due) >= MOST_WAITING:
                    self.inlet.report("Readings were dropped while nothing could be stored.", lost=True)

    def _is_back(self, until: float) -> bool:
        """Whether the source was back by this time. Until then no sample is taken: none can be redone."""
        if not self.inlet.liveness.trouble:
            self._back_since = min(self._back_since, time.time())
        if len(self._waiting) >= MOST_WAITING:
            self._waiting = _merged(sorted(self._waiting, key=attrgetter("time")))
        return until >= self._back_since


def _merged(updates: list[Update]) -> list[Update]:
    """A gap in place of all these updates, and then the state that they lead to."""
    values: dict[str, object] = {}
    for update in updates:
        if update.values is None:
            values = dict.fromkeys(values)
        values.update(update.values or {})
    last = next((update for update in reversed(updates) if update.batch is not None), Update(0.0, {}))
    return [
        Update(updates[0].time, None),
        Update(updates[-1].time, values, last.batch, last.began or last.time),
    ]

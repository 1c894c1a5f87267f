"""A database or PI, asked again and again.

A verdict is never changed, and rows need not arrive in the order of their times. So a time is sampled only
once a reading that late has been seen, the source's `delay` has passed since, and every transaction that was
then writing to the query's tables has ended. No two machines' clocks are compared for that.
"""

import asyncio
import logging
import math
import time
from collections import deque
from typing import NamedTuple, NoReturn

import polars as pl

from phasewatch.data.connectors.config import Polling
from phasewatch.data.connectors.history import READINGS, latest
from phasewatch.data.connectors.moments import in_words
from phasewatch.data.names import counted
from phasewatch.data.reading.plant.spans import JUST_AFTER, Change
from phasewatch.data.reading.plant.unit import Start
from phasewatch.errors import InputError
from phasewatch.live.domain.silence import LEAST_PATIENCE
from phasewatch.live.domain.timing import CLOCK_SKEW, DAY
from phasewatch.live.sources.feed import Held, Update, begin_again, held_by
from phasewatch.live.sources.inlet import NOT_YET_CONNECTED
from phasewatch.live.sources.past import LONGEST_OUTAGE, Past, Stretch

SWEEP_EVERY = 10  # polls, for one that looks back
LONGEST_POLL = 5.0  # seconds between polls, by default
LONGEST_WAIT = 30.0  # between attempts after a failure

log = logging.getLogger(__name__)


class _Mark(NamedTuple):
    """How far the source had got at one poll."""

    time: float
    seen: float  # on the monotonic clock
    writers: frozenset[str]


class Poller:
    def __init__(self, past: Past, config: Polling, turns: asyncio.Semaphore) -> None:
        self._past, self._inlet, self._config, self._turns = past, past.inlet, config, turns
        self._settled: float | None = None  # every reading before this has been fed
        self._marks = deque[_Mark]()
        self._span = past.span
        self._fed = READINGS.to_frame().select("time", "tag")  # as far as polls look back
        self._fed_changes: set[Change] = set()
        self._watched_from = math.inf  # since which time `_fed` is complete
        self._back_since = math.inf  # when the source last began to answer
        self._unheard: str | None = None  # that the batch tag has never had a reading
        self._polls = 0
        self._inlet.liveness.trouble = NOT_YET_CONNECTED

    @property
    def _every(self) -> float:
        return self._config.poll or min(max(self._inlet.liveness.period or 1.0, 1.0), LONGEST_POLL)

    @property
    def _patience(self) -> float:
        return max(LEAST_PATIENCE, 3 * (self._inlet.liveness.period or 0.0))

    async def run(self) -> NoReturn:
        liveness, wait = self._inlet.liveness, 0.0
        try:
            while True:
                await asyncio.sleep(wait)
                stalled = asyncio.get_running_loop().call_later(
                    2 * LEAST_PATIENCE, self._fail, "it does not answer"
                )
                try:
                    async with self._turns:
                        is_behind = await self._poll()
                    wait, liveness.trouble = 0.0 if is_behind else self._every, self._unheard
                except Exception as error:  # one unit's odd rows must not stop the others
                    self._fail(str(error), not isinstance(error, InputError))
                    wait = min(max(2 * wait, self._every), max(LONGEST_WAIT, self._every))
                finally:
                    stalled.cancel()
        finally:
            self._past.close()

    def _fail(self, cause: str, is_bug: bool = False) -> None:
        name = self._past.history.name
        trouble = f"{name} cannot be read: {cause.removeprefix(f'{name}: ').rstrip('.')}."
        if trouble != self._inlet.liveness.trouble:
            log.warning("%s: %s", self._inlet.name, trouble, exc_info=is_bug)
        self._inlet.liveness.trouble, self._back_since = trouble, math.inf

    async def _poll(self) -> bool:
        """Return whether there is more to read at once."""
        if self._settled is None:
            self._settled = await self._resume()
        since, ready, now = self._settled, self._ready(), time.time()
        is_sweep, self._polls = self._polls % SWEEP_EVERY == 0, self._polls + 1
        is_behind = since + self._span < now - self._config.look_back
        start = since - (self._config.look_back if is_sweep else 2 * JUST_AFTER)
        stretch = await self._past.read(start, since + self._span if is_behind else now + DAY)
        self._back_since = min(self._back_since, now)
        stretch = self._without_future(stretch, now)
        if not await self._take_late(stretch, since):
            return True
        if self._unheard and self._past.unit.signals.batch_tag in stretch.readings["tag"]:
            self._unheard = None
        reached = self._reached(stretch, since, now)
        self._span = self._past.span if reached > since else self._span * (1 + is_behind)
        if reached > (self._marks[-1].time if self._marks else since):
            self._marks.append(_Mark(reached, time.monotonic(), self._past.history.writers))
        if (until := reached if is_behind else ready) > since:
            await self._settle(stretch, since, until, now)
        return is_behind

    async def _resume(self) -> float:
        past, signals, now = self._past, self._past.unit.signals, time.time()
        if refusals := await past.refusals():
            raise InputError(next(iter(refusals.values())))
        held: Held = await past.change(held_by)
        is_afresh, start = now - held.time > LONGEST_OUTAGE, None
        if signals.knows_batches and (is_afresh or not held.batch_tag):
            start = await past.ask(past.unit.running_at, now)
            unheard = f"{past.history.name} has no reading of the batch tag {signals.batch_tag}."
            self._unheard = None if start else unheard
        if is_afresh:
            await past.join(
                held, start or Start(0.0, ""), now - self._config.look_back * signals.knows_batches
            )
        self._watched_from = since = await past.hold_from_before()
        return since

    def _ready(self) -> float:
        """The latest mark that the next read is sure to have everything before. None waits for ever."""
        writers, now, ready = self._past.history.writers, time.monotonic(), -math.inf
        for mark in self._marks:
            if now - mark.seen < (self._config.look_back if mark.writers & writers else self._config.delay):
                break
            ready = mark.time
        return ready

    def _without_future(self, stretch: Stretch, now: float) -> Stretch:
        """A reading from a wrong clock would make all the others late."""
        if (
            len(stretch.readings)
            and stretch.readings["time"][-1] > now + CLOCK_SKEW
            and self._polls % 1000 == 1
        ):
            self._inlet.report(
                f"{self._past.history.name} has readings from the future; check its clock and time_zone."
            )
        readings = stretch.readings.filter(pl.col("time") <= now + CLOCK_SKEW)
        return Stretch(readings, [each for each in stretch.changes if each.time <= now + CLOCK_SKEW])

    def _reached(self, stretch: Stretch, since: float, now: float) -> float:
        """A list of batches may run ahead of the readings, so it counts only near them, or once it is old."""
        times = [time for time in stretch.readings["time"].tail(1) if time >= since]
        near = min(max(max(times, default=since) + self._patience, now - self._config.look_back), now)
        times += [change.time for change in stretch.changes if since <= change.time <= near]
        return max(times, default=-math.inf) + JUST_AFTER

    async def _settle(self, stretch: Stretch, since: float, until: float, now: float) -> None:
        past, config = self._past, self._config
        due = Stretch(
            stretch.readings.filter(pl.col("time").is_between(since, until, "left")),
            [each for each in stretch.changes if since <= each.time < until],
        )
        overdue = now - config.delay - 2 * self._every - self._patience
        await past.feed(
            [*past.updates(due), Update(until, {}, lead=past.lead)], max(self._back_since, overdue)
        )
        self._settled, oldest = until, until - config.look_back - 1
        self._marks = deque(mark for mark in self._marks if mark.time > until)
        self._fed = pl.concat([self._fed, due.readings.select("time", "tag")]).filter(
            pl.col("time") >= oldest
        )
        self._fed_changes = {each for each in (*self._fed_changes, *due.changes) if each.time >= oldest}

    async def _take_late(self, stretch: Stretch, since: float) -> bool:
        """Readings and batches that came after their time had passed. False if the feed has gone back."""
        past, inlet = self._past, self._inlet
        late = stretch.readings.filter(pl.col("time") < since).join(self._fed, ["time", "tag"], how="anti")
        if len(late):
            await past.feed(
                [each._replace(is_sample=False) for each in past.updates(Stretch(latest(late), []))], 0.0
            )
            self._fed = pl.concat([self._fed, late.select("time", "tag")])
        missed = late.filter(
            pl.col("time") >= self._watched_from, pl.col("tag").is_in(list(past.addresses.values()))
        )
        if len(missed) and inlet.unit.current:
            which = f"{counted(len(missed), 'reading')} from {in_words(missed['time'].sort()[0])} on"
            advice = f"raise the delay of {past.history.name}"
            inlet.report(f"{which} came after that time was judged; {advice}.", lost=True)
        if not (
            changes := [
                each for each in stretch.changes if each.time < since and each not in self._fed_changes
            ]
        ):
            return True
        held: Held = await past.change(held_by)
        for change in changes:
            earliest = held.batch_tag_time - (0 if held.batch_tag else 2 * JUST_AFTER)
            if change.time < earliest or change.batch == (held.batch_tag or ""):
                continue
            self._fed_changes.add(change)
            if not change.batch:
                await past.feed([Update(change.time, {}, "")], 0.0)
                held.batch_tag = ""
                continue
            await past.change(begin_again, change.time, True)
            self._settled = None  # so the next poll resumes from there
            return False
        return True

"""Reading from history what a subscription has missed, before any later sample is judged."""

import asyncio
import logging
import time

from phasewatch.data.connectors.failures import Unreachable
from phasewatch.data.connectors.moments import in_words
from phasewatch.errors import InputError
from phasewatch.live.sources.feed import Held, Lead, Update, held_by
from phasewatch.live.sources.past import LONGEST_OUTAGE, Past, Stretch

WAITS = (1.0, 4.0, 10.0)  # seconds before each further attempt; the present is not judged meanwhile
PATIENCE = 120.0  # seconds without progress

log = logging.getLogger(__name__)


class BackFill:
    def __init__(self, past: Past, turns: asyncio.Semaphore, delay: float) -> None:
        """`turns` keeps units from all asking one system at once. Readings take `delay` to get there."""
        self.is_possible = True  # until the history has refused, which waiting does not mend
        self._past, self._inlet, self._turns, self._delay = past, past.inlet, turns, delay
        self._is_expected = bool(past.inlet.config.history)  # a server need not keep any

    async def fill(self, until: float) -> bool:
        """Whether the feed now stands at this time."""
        await asyncio.sleep(until + self._delay - time.time())
        waits = iter(WAITS if self._is_expected else ())
        while True:
            try:
                async with self._turns, asyncio.timeout(PATIENCE) as patience:
                    return await self._fill(until, patience)
            except Exception as error:  # whatever went wrong, the present must still be judged
                is_passing = isinstance(error, Unreachable)
                if not is_passing or (wait := next(waits, None)) is None:
                    self.is_possible = is_passing or isinstance(error, TimeoutError)
                    self._give_up(error)
                    return False
            finally:
                self._past.close()
            await asyncio.sleep(wait)

    async def _fill(self, until: float, patience: asyncio.Timeout) -> bool:
        past = self._past
        await self._check_tags()
        held: Held = await past.change(held_by)
        if until - held.time > LONGEST_OUTAGE:
            start = await past.ask(past.unit.running_at, until) if self._inlet.config.batch_tag else None
            if not (start and start.batch):
                return False
            await past.join(held, start, until)
        since = first = await past.hold_from_before()
        blind_until = restarted if (restarted := past.history.restarted or 0.0) > since else None
        while since < until:
            patience.reschedule(asyncio.get_running_loop().time() + PATIENCE)
            readings, changes = await past.read(since, end := min(since + past.span, until))
            # That no listed batch runs where a stretch begins may only mean that the list is behind.
            changes = [
                each
                for each in changes
                if each.time > since or (each.time == since and (each.batch or past.unit.signals.batch_tag))
            ]
            updates = past.updates(Stretch(readings, changes))
            if end == until:  # another system may have been cut off too
                updates.append(
                    Update(until, {}, lead=Lead.HEARD if self._inlet.config.history else past.lead)
                )
            for n, update in enumerate(updates):
                if blind_until and update.time >= blind_until:  # the server itself was down
                    updates[n], blind_until = update._replace(lead=Lead.UNKNOWN), None
            patience.reschedule(None)
            await past.feed(updates, until)
            since = end
        log.info("%s: read %s to %s from history", self._inlet.name, in_words(first), in_words(until))
        return True

    async def _check_tags(self) -> None:
        """A tag with no history is missing in what is filled in, so its last value must not be held."""
        past = self._past
        refusals = await past.refusals()
        if refusals and (past.unit.signals.batch_tag in refusals or not past.addresses):
            raise InputError(refusals.get(past.unit.signals.batch_tag or "") or next(iter(refusals.values())))
        self._is_expected = True
        for reason in refusals.values():
            self._inlet.report(f"Back-fill leaves out a tag. {reason}.")
        if refusals:
            await past.feed([Update(0.0, None)], 0.0)

    def _give_up(self, error: Exception) -> None:
        cause = (
            f"{self._past.history.name} does not answer" if isinstance(error, TimeoutError) else str(error)
        )
        log.log(
            logging.WARNING if self._is_expected else logging.INFO,
            "%s: no back-fill: %s",
            self._inlet.name,
            cause,
            exc_info=not isinstance(error, InputError | TimeoutError),
        )
        if self._is_expected:
            self._inlet.report(f"What was missed could not be read from history. {cause}.", lost=True)

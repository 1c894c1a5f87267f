"""One unit's readings and batches, from whichever system keeps them."""

import math
import time
from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

import polars as pl

from phasewatch.data.connectors.config import OpcUaConfig, PiConfig, Section, Signals, SqlConfig, UnitConfig
from phasewatch.data.connectors.failures import persisting
from phasewatch.data.connectors.history import History, Span, together
from phasewatch.data.reading.plant.spans import (
    JUST_AFTER,
    Change,
    changes_between,
    changes_of,
    ids_in,
    spans_of,
    stretches_back,
)
from phasewatch.extras import require
from phasewatch.progress import count_rows
lazy from phasewatch.data.connectors.opcua import OpcUaHistory
lazy from phasewatch.data.connectors.pi import PiHistory
lazy from phasewatch.data.reading.plant.sql import SqlHistory

ABANDONED = 600.0  # seconds without a row, or ten periods, after which a batch that rows name is over


class Start(NamedTuple):
    time: float
    batch: str  # empty if none runs, and then `time` is since when that is known
    sure: bool = True  # or else the history reaches back no further


class UnitHistory:
    def __init__(
        self, unit: UnitConfig, system: Section, names: Collection[str] = (), live: bool = False
    ) -> None:
        """`names` are tags that the history has under the model's own name, unless the unit says otherwise.

        A `live` one is asked little and often, and leaves it to its caller to try again.
        """
        assert unit.past
        self.signals = signals = unit.past
        self.tags = dict(signals.tags) or {name: name for name in names}  # addresses, by name; none means all
        self.history = _opened(system, signals, self.tags.values(), live)
        self._idle = unit.idle
        self._patience = max(ABANDONED, 10 * (unit.period or 0))

    def changes(self, start: float, end: float, readings: pl.DataFrame | None = None) -> list[Change]:
        """Of the batch, until just before `end`. `readings` of that time, if at hand, spare a request."""
        history, tag = self.history, self.signals.batch_tag
        if not tag:
            spans = history.spans(start, end) if self.signals.knows_batches else None
            found = [] if spans is None else changes_between(spans, start, history.name)
            return [change for change in found if change.time < end]
        pages = history.pages([tag], start, end) if readings is None else [readings.filter(tag=tag)]
        return changes_of(self._ids(pages), history.batch_in_rows)

    def running_at(self, at: float) -> Start | None:
        """The batch that ran just before this time. None if the history does not tell."""
        history, tag = self.history, self.signals.batch_tag
        if not tag:
            changes = self.changes(at - ABANDONED, at)
            return Start(*changes[-1]) if changes else None
        ids = self._ids([])
        for start, end in stretches_back(at):
            ids = pl.concat([self._ids(history.pages([tag], start, end)), ids])
            if not (changes := changes_of(ids, history.batch_in_rows)):
                continue
            if len(changes) > 1 or not changes[-1].batch:
                return Start(*changes[-1])
        older = self._ids([] if self.signals.query else [history.before([tag], start)])
        if not (changes := changes_of(pl.concat([older, ids]), history.batch_in_rows)):
            return None
        return (
            Start(*changes[-1], sure=len(changes) > 1)
            if changes[-1].time >= start
            else Start(start, changes[-1].batch, False)
        )

    def batches(self, start: float, end: float) -> list[Span]:
        """Those that begin in this time, each to its own end."""
        history, tag, now = self.history, self.signals.batch_tag, time.time()
        since, until, ids = start - JUST_AFTER, min(end, now), self._ids([])
        if tag:
            earlier = self.running_at(start)
            ids = pl.DataFrame([(since, earlier.batch)] if earlier else [], ids.schema, orient="row")
        more = ABANDONED
        while True:
            if tag:
                ids = pl.concat(
                    [
                        ids,
                        self._ids(
                            count_rows(history.pages([tag], max(since, start), until), "Finding the batches")
                        ),
                    ]
                )
                changes = changes_of(ids, history.batch_in_rows)
                if history.batch_in_rows and len(ids) and until == now > ids["time"][-1] + self._patience:
                    changes.append(Change(ids["time"][-1] + JUST_AFTER, ""))
            else:
                changes = self.changes(start - JUST_AFTER, until)
            spans = [
                span
                for span in spans_of([each for each in changes if each.time >= start])
                if span.start < end
            ]
            if until >= now or not spans or spans[-1].end < math.inf:
                return spans
            since, until, more = until, min(until + more, now), 4 * more

    def _ids(self, pages: Iterable[pl.DataFrame]) -> pl.DataFrame:
        readings = together(pages)
        return ids_in(readings, self._idle, self.history.batch_in_rows)


def _opened(system: Section, signals: Signals, tags: Collection[str], live: bool) -> History:
    persist: Callable[[Callable[[], Any]], Any] = (lambda attempt: attempt()) if live else persisting
    if isinstance(system, SqlConfig):
        return SqlHistory(system, signals, tags, live)
    if isinstance(system, PiConfig):
        return PiHistory(signals.source, system, signals.event_frames, persist)
    assert isinstance(system, OpcUaConfig)
    require("opcua")
    return OpcUaHistory(signals.source, system, persist)

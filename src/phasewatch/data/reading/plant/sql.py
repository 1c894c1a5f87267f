"""A unit's history in a database. Its queries are sent as written, since historians' SQL differs."""

import math
from collections.abc import Collection, Iterator, Mapping
from datetime import datetime
from weakref import WeakValueDictionary
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from phasewatch.data.connectors.config import Signals, SqlConfig
from phasewatch.data.connectors.history import READINGS, History, Span, latest, together
from phasewatch.data.connectors.moments import as_datetime
from phasewatch.data.connectors.sql.database import Database
from phasewatch.data.connectors.sql.query import Query
from phasewatch.data.reading.lists.batch_times import read_batch_times
from phasewatch.data.reading.options import ReadOptions
from phasewatch.data.reading.parsing.stamps import HOUR
from phasewatch.data.reading.plant.rows import RowReader
from phasewatch.data.reading.plant.spans import as_spans, stretches_back
from phasewatch.data.reading.tables.frames import frame_table
from phasewatch.data.reading.tables.table import Origin
from phasewatch.errors import InputError

_databases: WeakValueDictionary[tuple[object, ...], Database] = WeakValueDictionary()  # units share a pool


class SqlHistory(History):
    def __init__(self, config: SqlConfig, signals: Signals, tags: Collection[str], live: bool) -> None:
        self.name = signals.source
        self._zone, self._live, self._batch_tag = config.time_zone, live, signals.batch_tag
        self._database = _databases.setdefault(config.access, Database(*config.access))
        self._query = Query(self._database, signals.query or "", self._zone)
        self._batches = (
            Query(self._database, signals.batch_query, self._zone) if signals.batch_query else None
        )
        if {name.partition("_")[0] for name in self._query.statement.parameters} != {"start", "end"}:
            raise InputError(
                "query: must keep to a range of time, as with WHERE time >= :start AND time < :end"
            )
        options = signals.reading.model_dump() | {"time_zone": self._zone}
        self._rows = RowReader(self.name, options, signals.batch_tag, tags)

    def pages(self, tags: Collection[str] | None, start: float, end: float) -> Iterator[pl.DataFrame]:
        for page in self._result(self._query, start, end):
            readings = self._rows.read(
                page, only_names=tags is not None and list(tags) == [self._batch_tag]
            ).filter(pl.col("time").is_between(start, end, "left"))
            layout = self._rows.layout
            assert layout
            self.rows_are_samples, self.batch_in_rows = not layout.tag, bool(layout.batch)
            if self.rows_are_samples:
                readings = readings.unique(["time", "tag"], keep="last", maintain_order=True)
            yield readings if tags is None else readings.filter(pl.col("tag").is_in(list(tags)))
        self.writers = self._query.writers

    def before(self, tags: Collection[str], at: float) -> pl.DataFrame:
        found, lacking = READINGS.to_frame(), set(tags)
        for start, end in stretches_back(at):
            if not lacking:
                break
            found = latest(together([found, *map(latest, self.pages(lacking, start, end))]))
            lacking -= set(found["tag"])
            if self.rows_are_samples and len(found):  # one row has all that there are
                break
        return found

    def spans(self, start: float, end: float) -> list[Span]:
        assert self._batches
        if not (pages := list(self._result(self._batches, start, end))):
            return []
        source, options = f"{self.name}, batch_query", ReadOptions(plain_list=True)
        table = frame_table(pl.concat(pages, how="vertical_relaxed"), source, Origin(source))
        return as_spans(read_batch_times(table, options), self._zone)

    def units(self) -> Mapping[str, str]:
        return self._rows.units

    def close(self) -> None:
        self._database.close()

    def _result(self, query: Query, start: float, end: float) -> Iterator[pl.DataFrame]:
        """The bounds are wide, so that neither rounding, `>` for `>=`, nor a repeated hour loses a row."""
        zone = ZoneInfo(self._zone or "UTC")
        near = np.add.outer([start, end], [-2 * HOUR, 2 * HOUR]).flat
        margin = 1 + HOUR * (len({datetime.fromtimestamp(time, zone).utcoffset() for time in near}) > 1)
        within = as_datetime(math.floor(start) - margin), as_datetime(math.ceil(end) + margin)
        return query.poll(within) if self._live else query.pages(within)

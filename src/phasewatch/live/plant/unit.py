"""One reactor or tool: its batches begin, take samples and end."""

import asyncio
import logging
import time
from collections.abc import Callable
from functools import cached_property
from sqlite3 import Row
from typing import TypeVar

from phasewatch.data.batches import SECONDS
from phasewatch.data.labels import UNKNOWN
from phasewatch.errors import InputError
from phasewatch.live import metrics
from phasewatch.live.config import UnitConfig
from phasewatch.live.plant.alarms import Alarms, Kind
from phasewatch.live.plant.batch import RunningBatch, Sample
from phasewatch.live.plant.models import Edition, ModelFile, columns
from phasewatch.live.refusals import Conflict, TooMany
from phasewatch.live.store import history
from phasewatch.live.store.database import Database
from phasewatch.live.store.history import Record
from phasewatch.model.clock import Time, as_number
from phasewatch.model.run import Values

LONGEST_NAME = 200
LEAST_PATIENCE = 30.0  # seconds
UNKNOWN_PERIOD = 200.0
KEPT_REJECTS = 1000

Result = TypeVar("Result")
log = logging.getLogger(__name__)


class Unit:
    """Methods that change anything are called within `write`."""

    def __init__(
        self, name: str, config: UnitConfig, file: ModelFile, database: Database, most_open: int
    ) -> None:
        self.name = name
        self.config = config
        self.sql = database.sql
        self.trouble: str | None = None  # why the source cannot deliver, as the source tells it
        self.refusing = False  # whether the source's latest messages were all refused
        self.database = database
        self._file = file
        self._most_open = most_open
        self._samples_taken = metrics.SAMPLES.labels(name)
        self.edition = self._fitting(file.latest())
        names = columns(self.edition.model.schema)
        if unknown := [tag for tag in config.tags if tag not in names]:
            raise InputError(f"tags: the model has no {unknown[0]!r}; it has {', '.join(names)}")

    @cached_property
    def running(self) -> dict[str, RunningBatch]:
        """The oldest first."""
        records = self.sql.execute(
            "SELECT * FROM batches WHERE unit = ? AND ended IS NULL ORDER BY id", (self.name,)
        )
        return {record["batch"]: RunningBatch(self.sql, record) for record in records.fetchall()}

    @cached_property
    def alarms(self) -> Alarms:
        return Alarms(self.sql, self.name)

    @property
    def current(self) -> RunningBatch | None:
        return next(reversed(self.running.values()), None)

    @property
    def period(self) -> float | None:
        """Seconds between samples, where that is known."""
        schema = self.edition.model.schema
        return self.config.period or (schema.period * SECONDS[schema.time_unit] if schema.time_unit else None)

    @property
    def addresses(self) -> set[str]:
        """Everything that the unit takes from its source."""
        mapped = {*self.config.tags.values(), *filter(None, [self.config.batch_tag])}
        if self.config.protocol == "opcua":  # a tag's name is no address there
            return mapped
        models = [self.edition.model, *(batch.model for batch in self.running.values())]
        return mapped | {name for model in models for name in columns(model.schema)} - self.config.tags.keys()

    def patience(self, batch: RunningBatch) -> float:
        """Seconds without a usable sample after which a batch is silent."""
        usual = self.period or max(UNKNOWN_PERIOD, batch.interval)
        return self.config.silent_after or max(LEAST_PATIENCE, 3 * usual)

    def write(self, change: Callable[[], Result]) -> asyncio.Future[Result]:
        return self.database.write(change, self._forget)

    def add(self, name: str, samples: list[Sample]) -> list[Record]:
        """Judge and store samples, which name their values as the source does. The first starts the batch."""
        if not samples:
            return []
        if self.config.tags:
            samples = [Sample(time, self._renamed(values)) for time, values in samples]
        batch = self.running.get(name) or self._absent(name)
        verdicts, news = batch.add(samples, time.time(), closed=batch.record["ended_by"] == "call")
        if news:
            self._open(batch)
            self._annunciate(batch, news)
            self._samples_taken.inc(len(news))
        return verdicts

    def start(self, name: str, joined: bool = False) -> None:
        """With `joined`, the batch may have begun earlier than its first sample says."""
        batch = self.running.get(name) or self._absent(name)
        if batch.record["ended"]:
            raise Conflict(f"batch {name} has already ended")
        if joined:
            self.sql.execute("UPDATE batches SET joined = 1 WHERE id = ?", (batch.id,))
        self._open(batch)

    def end(self, name: str, by: str) -> None:
        """Only an end by call is final. After any other, a new sample opens the batch again."""
        if batch := self.running.pop(name, None):
            batch.end(by, time.time())
            self.alarms.clear(Kind.PROCESS, name, "the batch ended")
        else:
            record = history.known_batch(self.sql, self.name, name)
            self.sql.execute("UPDATE batches SET ended_by = ? WHERE id = ?", (by, record["id"]))

    def end_all(self) -> None:
        for name in list(self.running):
            self.end(name, "tag")

    def label(self, name: str, label: str | None, onset: Time | None, operator: str) -> None:
        record = history.known_batch(self.sql, self.name, name)
        if not record["ended"]:
            raise Conflict(f"batch {name} is still running")
        if onset is not None:
            query = "SELECT min(position), max(position) FROM samples WHERE batch_id = ?"
            first, last = self.sql.execute(query, (record["id"],)).fetchone()
            if first is None or not first <= as_number(onset)[0] <= last:
                raise InputError(f"onset {onset} is not within the times of batch {name}")
        update = "UPDATE batches SET label = ?, onset = ?, labelled_by = ? WHERE id = ?"
        self.sql.execute(update, (label, onset, operator, record["id"]))

    def reject(self, reason: str) -> None:
        """Record a message that was refused and has no sender to tell."""
        entry = (time.time(), self.name, reason[:500])
        newest = self.sql.execute("INSERT INTO rejects VALUES (NULL, ?, ?, ?)", entry).lastrowid
        self.sql.execute("DELETE FROM rejects WHERE id <= ? - ?", (newest, KEPT_REJECTS))
        metrics.REJECTS.labels(self.name).inc()

    def report(self, reason: str) -> None:
        """`reject`, from outside `write` and without waiting. The database tells of its own failures."""
        self.write(lambda: self.reject(reason)).add_done_callback(asyncio.Future.exception)

    def _forget(self) -> None:
        for state in ("running", "alarms"):
            vars(self).pop(state, None)

    def _renamed(self, values: Values) -> Values:
        return {**values, **{tag: values.get(address) for tag, address in self.config.tags.items()}}

    def _absent(self, name: str) -> RunningBatch:
        """A batch that is not running: a past one, or else a new one."""
        return RunningBatch(self.sql, history.find_batch(self.sql, self.name, name) or self._create(name))

    def _create(self, name: str) -> Row:
        check_name(name)
        (count,) = self.sql.execute("SELECT count(*) FROM batches WHERE ended IS NULL").fetchone()
        if count >= self._most_open and self.config.protocol == "http":
            raise TooMany(f"{count} batches are open already; end one first")
        self._take_new_model()
        self.edition.keep(self.sql)
        insert = "INSERT INTO batches (unit, batch, model, started) VALUES (?, ?, ?, ?)"
        self.sql.execute(insert, (self.name, name, self.edition.digest, time.time()))
        return history.known_batch(self.sql, self.name, name)

    def _open(self, batch: RunningBatch) -> None:
        if batch.name in self.running:
            return
        if self.config.protocol != "http":  # a unit on a plant source runs one batch at a time
            self.end_all()
        self.sql.execute("UPDATE batches SET ended = NULL, ended_by = NULL WHERE id = ?", (batch.id,))
        batch.record = history.known_batch(self.sql, self.name, batch.name)
        self.running[batch.name] = batch

    def _take_new_model(self) -> None:
        try:
            edition = self._fitting(self._file.latest())
        except InputError as error:
            self.alarms.appear(Kind.MODEL, None, f"The previous model stays in use. {error}")
            return
        self.alarms.clear(Kind.MODEL)
        if edition.digest != self.edition.digest:
            log.info("%s: took the new model %s from %s", self.name, edition.digest[:12], self._file.path)
        self.edition = edition

    def _fitting(self, edition: Edition) -> Edition:
        config, schema = self.config, edition.model.schema
        if config.protocol == "opcua" and (
            unmapped := [tag for tag in columns(schema) if tag not in config.tags]
        ):
            raise InputError(f"tags: no node is given for {', '.join(unmapped)}")
        if config.by_exception and not (config.period or schema.time_unit):
            raise InputError("period: is needed, in seconds, as the model does not know its unit of time")
        return edition

    def _annunciate(self, batch: RunningBatch, verdicts: list[Record]) -> None:
        for verdict in verdicts:
            if not verdict["alarm"]:
                self.alarms.clear(Kind.PROCESS, batch.name)
            elif not self.alarms.active(Kind.PROCESS, batch.name):
                self.alarms.appear(Kind.PROCESS, batch.name, _describe(batch, verdict))
        alarm, last = self.alarms.active(Kind.PROCESS, batch.name), verdicts[-1]
        if alarm and batch.steady and not alarm.message.startswith(_cause(last)):
            self.alarms.appear(Kind.PROCESS, batch.name, _describe(batch, last))


def check_name(name: str) -> None:
    if not (0 < len(name) <= LONGEST_NAME and name.isprintable() and name == name.strip()):
        raise InputError(
            f"a batch's name has 1 to {LONGEST_NAME} printable characters, and no space at either end"
        )


def _cause(verdict: Record) -> str:
    return "Abnormal, cause unknown." if verdict["fault"] == UNKNOWN else f"Likely fault: {verdict['fault']}."


def _describe(batch: RunningBatch, verdict: Record) -> str:
    tag = verdict["tag"] and f"Leading tag: {verdict['tag']}."
    return " ".join(filter(None, (_cause(verdict), tag, batch.caution)))

"""Writing events down."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from sqlalchemy import Connection, Table, bindparam, delete, insert, select

from phasewatch.live.domain.alarms import AlarmChanged
from phasewatch.live.domain.audit import Audited
from phasewatch.live.domain.events import BatchChanged, Event, ModelUsed, Rejected, Remembered, SamplesJudged
from phasewatch.live.domain.ledger import Entered
from phasewatch.live.domain.samples import Judged, Record
from phasewatch.live.store import audit, baselines, ledger, tables
from phasewatch.live.store.backend import Backend, put
from phasewatch.live.store.history import last_id

KEPT_REJECTS = 1000
_MODEL = select(tables.models.c.digest).where(tables.models.c.digest == bindparam("digest"))
_TIME = Judged._fields.index("time")


def record(sql: Connection, backend: Backend, events: Iterable[Event]) -> None:
    """Events of one kind are written together, and keep their order."""
    kinds = defaultdict(list)
    for event in events:
        kinds[type(event)].append(event)
    for kind in sorted(kinds, key=list(_RECORDERS).index):
        _RECORDERS[kind](sql, backend, kinds[kind])


def _models(sql: Connection, _: Backend, events: list[ModelUsed]) -> None:
    for digest, edition in {event.edition.digest: event.edition for event in events}.items():
        if not sql.scalar(_MODEL, {"digest": digest}):
            sql.execute(
                insert(tables.models),
                {"digest": digest, "columns": edition.columns, "content": edition.content},
            )


def _batches(sql: Connection, backend: Backend, events: list[BatchChanged]) -> None:
    put(sql, backend, tables.batches, (vars(event.record) for event in events))
    baselines.release(sql, (event.record.baseline for event in events if event.record.purged))


def _samples(sql: Connection, backend: Backend, events: list[SamplesJudged]) -> None:
    rows = [
        (batch.record.id, *sample[:_TIME], tables.as_json(sample.time), *sample[_TIME + 1 :])
        for batch, samples, _ in events
        for sample in samples
    ]
    backend.append(sql, tables.samples, rows)


def _alarms(sql: Connection, backend: Backend, events: list[AlarmChanged]) -> None:
    put(sql, backend, tables.alarms, (vars(event.alarm) for event in events))
    entries = [
        event._asdict()
        | {"alarm": event.alarm.id}
        | {name: getattr(event.alarm, name) for name in ("state", "message", "late_from")}
        for event in events
    ]
    _append_numbered(sql, tables.journal, entries)


def _rejects(sql: Connection, _: Backend, events: list[Rejected]) -> None:
    newest = _append_numbered(sql, tables.rejects, [event._asdict() for event in events[-KEPT_REJECTS:]])
    sql.execute(delete(tables.rejects).where(tables.rejects.c.id <= newest - KEPT_REJECTS))


def _memos(sql: Connection, backend: Backend, events: list[Remembered]) -> None:
    put(sql, backend, tables.memos, (event._asdict() for event in events))


def _append_numbered(sql: Connection, table: Table, rows: list[Record]) -> int:
    last = last_id(sql, table)
    sql.execute(insert(table), [row | {"id": number} for number, row in enumerate(rows, last + 1)])
    return last + len(rows)


# What is referred to comes before what refers to it.
_RECORDERS: dict[type, Callable[[Connection, Backend, Any], None]] = {
    ModelUsed: _models,
    BatchChanged: _batches,
    SamplesJudged: _samples,
    Entered: ledger.record,
    AlarmChanged: _alarms,
    Rejected: _rejects,
    Remembered: _memos,
    Audited: audit.append,
}

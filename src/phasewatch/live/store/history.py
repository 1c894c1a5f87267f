"""Reading the past back: batches, samples, verdicts, the journal."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import batched
from typing import Any

from sqlalchemy import BigInteger, Connection, Select, Table, bindparam, func, literal, select, tuple_

from phasewatch.data.labels import NORMAL
from phasewatch.live.domain.alarms import Alarm
from phasewatch.live.domain.batch import BatchRecord
from phasewatch.live.domain.refusals import NotFound
from phasewatch.live.domain.samples import Judged, Key, Record
from phasewatch.live.store.tables import alarms, batches, journal, models, rejects, samples

LAST_ID = 2**63 - 1
POSITIONS_AT_ONCE = 500
IN_ORDER = (samples.c.position, samples.c.seq)
_BATCH = select(batches).where(batches.c.unit == bindparam("unit"), batches.c.batch == bindparam("batch"))
_JOURNAL = select(journal, *alarms.c["unit", "batch", "kind"]).join_from(journal, alarms)


def last_id(sql: Connection, table: Table) -> int:
    return sql.scalar(select(func.max(table.c.id))) or 0


def newest_with_samples(sql: Connection) -> int:
    return sql.scalar(select(func.max(samples.c.batch_id))) or 0


def records(sql: Connection, query: Select) -> list[BatchRecord]:
    return [BatchRecord(**row) for row in sql.execute(query).mappings()]


def find_batch(sql: Connection, unit: str, batch: str) -> BatchRecord | None:
    row = sql.execute(_BATCH, {"unit": unit, "batch": batch}).mappings().first()
    return BatchRecord(**row) if row else None


def known_batch(sql: Connection, unit: str, batch: str) -> BatchRecord:
    if not (record := find_batch(sql, unit, batch)):
        raise NotFound(f"unit {unit} has no batch {batch!r}")
    return record


def batches_by_id(sql: Connection, ids: Collection[int]) -> list[BatchRecord]:
    return records(sql, select(batches).where(batches.c.id.in_(ids)).order_by(batches.c.id))


def unfinished_since(sql: Connection, time: float) -> list[int]:
    """The batches that had not ended by then."""
    return list(
        sql.scalars(select(batches.c.id).where(batches.c.ended.is_(None) | (batches.c.ended >= time)))
    )


def to_learn_from(unit: str) -> Select:
    """A batch with a lab result and no alarm counts as normal, as it does for a baseline."""
    quiet = batches.c.quality.is_not(None) & (batches.c.alarmed == 0) & (batches.c.scored > 0)
    told = batches.c.label.is_not(None) | (quiet & batches.c.ended.is_not(None))
    kept = (batches.c.samples > 0, batches.c.purged.is_(None))
    return select(batches).where(batches.c.unit == unit, told, *kept)


def labelled(sql: Connection, unit: str) -> list[BatchRecord]:
    found = records(sql, to_learn_from(unit).order_by(batches.c.id))
    return [replace(each, label=each.label or NORMAL) for each in found]


def last_namesake(sql: Connection, unit: str, name: str) -> str | None:
    """The newest batch called `name~` and something more."""
    alike = func.substr(batches.c.batch, 1, len(name) + 1) == f"{name}~"
    return sql.scalar(
        select(batches.c.batch).where(batches.c.unit == unit, alike).order_by(batches.c.id.desc()).limit(1)
    )


def samples_of(batch_id: int) -> Select:
    return select(*samples.c[Judged._fields]).where(samples.c.batch_id == batch_id)


def judged(sql: Connection, query: Select) -> list[Judged]:
    return list(map(Judged._make, sql.execute(query).all()))


def samples_after(sql: Connection, batch_id: int, after: Key | None, limit: int) -> list[Judged]:
    query = samples_of(batch_id).order_by(*IN_ORDER).limit(limit)
    return judged(sql, query.where(tuple_(*IN_ORDER) > (after[0], after[1])) if after else query)


def readings_after(sql: Connection, batch_id: int, after: Key | None, limit: int) -> Sequence[Any]:
    """Rows of position, seq and readings. Without the verdicts, a long batch is read far sooner."""
    query = select(*IN_ORDER, samples.c.readings).where(samples.c.batch_id == batch_id)
    query = query.where(tuple_(*IN_ORDER) > (after[0], after[1])) if after else query
    return sql.execute(query.order_by(*IN_ORDER).limit(limit)).all()


def samples_at(sql: Connection, batch_id: int, positions: Collection[float]) -> list[Judged]:
    parts = batched(sorted(positions), POSITIONS_AT_ONCE, strict=False)
    queries = (samples_of(batch_id).where(samples.c.position.in_(part)) for part in parts)
    return [sample for query in queries for sample in judged(sql, query)]


def verdicts(sql: Connection, unit: str, batch: str, skip: int = 0) -> list[Record]:
    query = samples_of(known_batch(sql, unit, batch).id).order_by(*IN_ORDER).offset(literal(skip, BigInteger))
    return [Judged._make(row).verdict(batch) for row in sql.execute(query)]


def model_content(sql: Connection, digest: str) -> bytes:
    return sql.execute(select(models.c.content).where(models.c.digest == digest)).scalar_one()


def known_alarm(sql: Connection, alarm_id: int) -> Alarm:
    if not (row := sql.execute(select(alarms).where(alarms.c.id == alarm_id)).mappings().first()):
        raise NotFound(f"there is no alarm {alarm_id}")
    return Alarm(**row)


def journal_before(sql: Connection, before: int, limit: int) -> list[Record]:
    """The newest first."""
    return _as_dicts(sql, _JOURNAL.where(journal.c.id < before).order_by(journal.c.id.desc()).limit(limit))


def journal_after(sql: Connection, after: int, limit: int) -> list[Record]:
    return _as_dicts(sql, _JOURNAL.where(journal.c.id > after).order_by(journal.c.id).limit(limit))


def latest_rejects(sql: Connection) -> list[Record]:
    return _as_dicts(sql, select(*rejects.c["at", "unit", "reason"]).order_by(rejects.c.id.desc()))


def _as_dicts(sql: Connection, query: Select) -> list[Record]:
    return [dict(row) for row in sql.execute(query).mappings()]

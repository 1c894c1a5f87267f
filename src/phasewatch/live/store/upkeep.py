"""Changes that are not a unit's events: renaming, retention, outlets' progress, and the test for room."""

import os

from sqlalchemy import Connection, delete, exists, insert, or_, select, update

from phasewatch.live.domain.audit import Audited
from phasewatch.live.domain.callers import THE_SERVICE
from phasewatch.live.domain.ledger import MEMO
from phasewatch.live.store import audit, history
from phasewatch.live.store.backend import Backend, put
from phasewatch.live.store.loading import IS_LISTED
from phasewatch.live.store.tables import (
    alarms,
    batches,
    journal,
    ledger,
    memos,
    outlets,
    probes,
    samples,
    signatures,
)


def rename_unit(sql: Connection, backend: Backend, old: str, new: str, now: float) -> list[int]:
    """Give `new` what `old` has, unless it has one of its own. Return the listed alarms moved."""
    other = batches.alias()
    clash = exists().where(other.c.unit == new, other.c.batch == batches.c.batch)
    if sql.execute(update(batches).where(batches.c.unit == old, ~clash).values(unit=new)).rowcount:
        audit.append(
            sql, backend, [Audited(now, THE_SERVICE, audit.RENAMED, old, new, "formerly, in plant.toml", new)]
        )

    listed = select(alarms.c.kind).where(alarms.c.unit == new, alarms.c.batch.is_(None), IS_LISTED)
    stays = or_(
        alarms.c.batch.is_(None) & IS_LISTED & alarms.c.kind.in_(sql.scalars(listed).all()),
        exists().where(batches.c.unit == old, batches.c.batch == alarms.c.batch),
    )
    moved = sql.scalars(select(alarms.c.id).where(alarms.c.unit == old, IS_LISTED, ~stays)).all()
    sql.execute(update(alarms).where(alarms.c.unit == old, ~stays).values(unit=new))

    if not sql.scalar(select(exists().where(memos.c.unit == new, memos.c.name == MEMO))):
        sql.execute(update(ledger).where(ledger.c.unit == old).values(unit=new))
    own = sql.scalars(select(memos.c.name).where(memos.c.unit == new)).all()
    sql.execute(update(memos).where(memos.c.unit == old, memos.c.name.not_in(own)).values(unit=new))
    return list(moved)


def expired(sql: Connection, ended_before: float, limit: int) -> list[tuple[str, str]]:
    """The unit and name of batches that still have samples, and neither a label nor a signature."""
    is_signed = exists().where(signatures.c.batch_id == batches.c.id)
    query = select(batches.c.unit, batches.c.batch).where(
        batches.c.ended < ended_before,
        or_(batches.c.purged.is_not(None), batches.c.label.is_(None) & ~is_signed),
        exists().where(samples.c.batch_id == batches.c.id),
    )
    return [(unit, batch) for unit, batch in sql.execute(query.order_by(batches.c.id).limit(limit))]


def delete_samples(sql: Connection, batch_id: int, most: int) -> int:
    """About `most` of a batch's earliest, so that no commit waits long behind this one."""
    own = samples.c.batch_id == batch_id
    last = sql.scalar(
        select(samples.c.position).where(own).order_by(samples.c.position).offset(most).limit(1)
    )
    return sql.execute(
        delete(samples).where(own if last is None else own & (samples.c.position <= last))
    ).rowcount


def open_outlet(sql: Connection, backend: Backend, name: str, first: int | None = None) -> int:
    """How far it has got. A new one gets nothing from before `first`, or before the journal's end."""
    if (delivered := sql.scalar(select(outlets.c.delivered).where(outlets.c.name == name))) is None:
        set_delivered(sql, backend, name, delivered := first or history.last_id(sql, journal))
    return delivered


def set_delivered(sql: Connection, backend: Backend, name: str, entry: int) -> None:
    put(sql, backend, outlets, [{"name": name, "delivered": entry}])


def fill_probe(sql: Connection, size: int) -> None:
    """Leave this many bytes in the table of probes. They are random, so that they cannot be compressed."""
    sql.execute(delete(probes))
    if size:
        sql.execute(insert(probes), {"filler": os.urandom(size)})

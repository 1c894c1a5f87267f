"""The units' ledgers."""

from sqlalchemy import Connection, delete, select, update

from phasewatch.live.domain.ledger import HORIZON, Entered, Entry
from phasewatch.live.domain.samples import Record
from phasewatch.live.store import baselines
from phasewatch.live.store.backend import Backend, put
from phasewatch.live.store.tables import batches, ledger, outcomes

WHOLE_EVERY = 16  # entries; the baselines between are stored as differences
_ENTRIES = select(*ledger.c[Entry._fields])


def record(sql: Connection, backend: Backend, events: list[Entered]) -> None:
    """A baseline goes when nothing names it any more: its entry was replaced, or is past the horizon."""
    loose = [each.entry.baseline for each in events]
    for entry in (each.entry for each in events if each.entry.basis):
        own, expired = ledger.c.unit == entry.unit, ledger.c.place < entry.place - HORIZON
        named = select(ledger.c.baseline).where(own, ledger.c.baseline.is_not(None))
        loose += sql.scalars(named.where(ledger.c.place == entry.place))
        if old := sql.scalars(named.where(expired)).all():
            loose += old
            gone = select(ledger.c.batch_id).where(own, expired, ledger.c.baseline.is_not(None))
            sql.execute(delete(outcomes).where(outcomes.c.batch_id.in_(gone)))
            sql.execute(
                update(ledger).where(own, expired, ledger.c.baseline.is_not(None)).values(baseline=None)
            )
    put(sql, backend, ledger, (each.entry._asdict() for each in events))
    for entry, content in events:
        if entry.baseline and content:
            earlier = select(ledger.c.baseline).where(
                ledger.c.unit == entry.unit, ledger.c.place == entry.place - 1
            )
            baselines.add(
                sql,
                backend,
                entry.baseline,
                content,
                sql.scalar(earlier) if entry.place % WHOLE_EVERY else None,
            )
    baselines.release(sql, loose)


def keep_outcome(sql: Connection, backend: Backend, batch_id: int, content: bytes) -> None:
    put(sql, backend, outcomes, [{"batch_id": batch_id, "content": content}])


def outcome(sql: Connection, batch_id: int) -> bytes | None:
    return sql.scalar(select(outcomes.c.content).where(outcomes.c.batch_id == batch_id))


def entry(sql: Connection, unit: str, place: int) -> Entry | None:
    row = sql.execute(_ENTRIES.where(ledger.c.unit == unit, ledger.c.place == place)).first()
    return Entry(*row) if row else None


def course(sql: Connection, unit: str, after: int, most: int) -> list[Record]:
    """The latest entries that have been worked out, the oldest first."""
    query = (
        select(batches.c.batch, (batches.c.alarmed > 0).label("alarm"), *ledger.c["drift", "drift_tag"])
        .join_from(ledger, batches, ledger.c.batch_id == batches.c.id)
        .where(ledger.c.unit == unit, ledger.c.place > after, ledger.c.basis.is_not(None))
    )
    latest = sql.execute(query.order_by(ledger.c.place.desc()).limit(most)).mappings().all()
    return [dict(row) for row in reversed(latest)]

"""The units' ledgers, and the baselines that they and the batches name."""

from collections.abc import Iterable

from sqlalchemy import Connection, delete, exists, select, update

from phasewatch.live.domain.ledger import HORIZON, Entered, Entry
from phasewatch.live.domain.samples import Record
from phasewatch.live.store.backend import Backend, put
from phasewatch.live.store.tables import baselines, batches, ledger, outcomes

_ENTRIES = select(*ledger.c[Entry._fields])


def record(sql: Connection, backend: Backend, events: list[Entered]) -> None:
    """A baseline goes when nothing names it any more: its entry was replaced, or is past the horizon."""
    if contents := [
        {"digest": each.entry.baseline, "content": each.content} for each in events if each.content
    ]:
        sql.execute(backend.insert(baselines).on_conflict_do_nothing(), contents)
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
    release(sql, loose)


def release(sql: Connection, digests: Iterable[str | None]) -> None:
    """Delete those that no entry needs, and no batch that can still be replayed."""
    if named := set(filter(None, digests)):
        digest = baselines.c.digest
        needed = exists().where(ledger.c.baseline == digest) | exists().where(
            batches.c.baseline == digest, batches.c.purged.is_(None)
        )
        sql.execute(delete(baselines).where(digest.in_(named), ~needed))


def content(sql: Connection, digest: str) -> bytes | None:
    return sql.scalar(select(baselines.c.content).where(baselines.c.digest == digest))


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
    return [dict(row) for row in sql.execute(query.order_by(ledger.c.place.desc()).limit(most)).mappings()][
        ::-1
    ]

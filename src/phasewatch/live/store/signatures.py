"""What a batch's report reads, and its signatures. Each keeps the very report that was signed."""

from typing import NamedTuple

from sqlalchemy import Connection, case, func, insert, select

from phasewatch.live.domain.alarms import Step
from phasewatch.live.domain.audit import Audited
from phasewatch.live.domain.batch import BatchRecord
from phasewatch.live.domain.refusals import Conflict, NotFound
from phasewatch.live.domain.samples import Record
from phasewatch.live.store import audit, history
from phasewatch.live.store.backend import Backend
from phasewatch.live.store.tables import alarms, journal, signatures


class Signature(NamedTuple):
    batch_id: int
    at: float
    name: str
    full_name: str
    role: str
    meaning: str
    comment: str | None
    digest: str
    report: str


def add(sql: Connection, backend: Backend, signature: Signature, entry: Audited) -> int:
    own = [each for each in of_batch(sql, signature.batch_id) if each["name"] == signature.name]
    if own and (own[-1]["meaning"], own[-1]["digest"]) == (signature.meaning, signature.digest):
        raise Conflict(f"{signature.name} has already signed this report as {signature.meaning}")
    number = history.last_id(sql, signatures) + 1
    sql.execute(insert(signatures), signature._asdict() | {"id": number})
    audit.append(sql, backend, [entry._replace(old=own[-1]["meaning"] if own else None)])
    return number


def of_batch(sql: Connection, batch_id: int) -> list[Record]:
    query = select(signatures).where(signatures.c.batch_id == batch_id).order_by(signatures.c.id)
    return [dict(row) for row in sql.execute(query).mappings()]


def signed_report(sql: Connection, number: int) -> str:
    if not (report := sql.scalar(select(signatures.c.report).where(signatures.c.id == number))):
        raise NotFound(f"there is no signature {number}")
    return report


def alarms_during(sql: Connection, record: BatchRecord, end: float) -> list[Record]:
    """The journal of what stood or happened while the batch ran, and what people did about it later."""
    is_own = (alarms.c.unit == record.unit) & (alarms.c.batch == record.batch)
    of_unit = (alarms.c.unit == record.unit) & alarms.c.batch.is_(None)
    raised, cleared = (
        func.max(case((journal.c.event == step, journal.c.id), else_=0))
        for step in (Step.RAISED, Step.CLEARED)
    )
    standing = (
        select(raised)
        .join_from(journal, alarms)
        .where(of_unit, journal.c.at < record.started)
        .group_by(journal.c.alarm)
        .having(raised > cleared)
    )
    wanted = (
        (is_own & ((journal.c.at <= end) | journal.c.operator.is_not(None)))
        | (of_unit & journal.c.at.between(record.started, end))
        | journal.c.id.in_(sql.scalars(standing).all())
    )
    shown = journal.c["alarm", "at", "event", "state", "message", "operator", "comment", "late_from"]
    query = select(*shown, alarms.c.kind).join_from(journal, alarms).where(wanted).order_by(journal.c.id)
    return [dict(row) for row in sql.execute(query).mappings()]

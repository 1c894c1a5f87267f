"""The audit trail. Entries are only appended, and each one's digest covers the one before it."""

import hashlib
import json
from dataclasses import dataclass
from datetime import UTC, datetime

from pydantic_core import from_json, to_json
from sqlalchemy import Connection, Select, insert, or_, select

from phasewatch.live.domain.audit import Audited
from phasewatch.live.domain.samples import Record
from phasewatch.live.store.backend import Backend
from phasewatch.live.store.tables import audit, storable

COVERED = ("id", "at", "who", "role", "via", "action", "unit", "batch", "subject", "old", "new", "why")
RENAMED = "unit renamed"
_LAST = select(*audit.c["id", "digest"]).order_by(audit.c.id.desc()).limit(1)


@dataclass(frozen=True)
class Filter:
    search: str = ""  # any text of an entry, in either case
    unit: str | None = None
    batch: str | None = None
    since: float | None = None
    until: float | None = None

    def query(self) -> Select:
        query = select(audit)
        if self.search:
            texts = audit.c["who", "action", "unit", "batch", "subject", "old", "new", "why"]
            query = query.where(or_(*(text.icontains(self.search, autoescape=True) for text in texts)))
        for column, value in ((audit.c.unit, self.unit), (audit.c.batch, self.batch)):
            query = query.where(column == value) if value else query
        query = query if self.since is None else query.where(audit.c.at >= self.since)
        return query if self.until is None else query.where(audit.c.at < self.until)


def append(sql: Connection, _: Backend, events: list[Audited]) -> None:
    last, previous = sql.execute(_LAST).first() or (0, "")
    rows = []
    for number, event in enumerate(events, last + 1):
        row = _as_stored(number, event)
        row["digest"] = previous = digest(previous, row)
        rows.append(row)
    sql.execute(insert(audit), rows)


def entries_before(sql: Connection, wanted: Filter, before: int, limit: int) -> list[Record]:
    """The newest first."""
    return entries(sql, wanted.query().where(audit.c.id < before).order_by(audit.c.id.desc()).limit(limit))


def of_batch(sql: Connection, unit: str, batch: str) -> list[Record]:
    """The oldest first, under any name that its unit has had."""
    units = {unit}
    for entry in entries(sql, select(audit).where(audit.c.action == RENAMED).order_by(audit.c.id.desc())):
        units |= {entry["old"]} if entry["new"] in units else set()
    return entries(
        sql, select(audit).where(audit.c.unit.in_(units), audit.c.batch == batch).order_by(audit.c.id)
    )


def entries(sql: Connection, query: Select) -> list[Record]:
    rows = sql.execute(query).mappings()
    return [dict(row) | {name: row[name] and from_json(row[name]) for name in ("old", "new")} for row in rows]


def rows_after(sql: Connection, wanted: Filter, after: int, limit: int) -> list[Record]:
    """As they are stored, the oldest first."""
    query = wanted.query().where(audit.c.id > after).order_by(audit.c.id).limit(limit)
    return [dict(row) for row in sql.execute(query).mappings()]


def check(sql: Connection) -> Record:
    """How many entries follow on from each other, the last one's digest, and the first that does not."""
    count, previous = 0, ""
    while rows := rows_after(sql, Filter(), count, 5000):
        for row in rows:
            if row["digest"] != digest(previous, row):
                return {"entries": count, "digest": previous, "broken_at": count + 1}
            count, previous = row["id"], row["digest"]
    return {"entries": count, "digest": previous, "broken_at": None}


def digest(previous: str, row: Record) -> str:
    """It is of the exported cells, so that an export can be checked without the service."""
    return hashlib.sha256(json.dumps([previous, *cells(row)], separators=(",", ":")).encode()).hexdigest()


def cells(row: Record) -> list[str]:
    at = datetime.fromtimestamp(row["at"], UTC).isoformat(timespec="microseconds")
    return [str(row["id"]), at, *(row[name] or "" for name in COVERED[2:])]


def _as_stored(number: int, event: Audited) -> Record:
    texts = {"who": event.by.name, "role": event.by.role, "via": event.by.via}
    texts |= {name: getattr(event, name) for name in ("action", "unit", "batch", "subject", "why")}
    values = {"old": event.old, "new": event.new}
    return {
        "id": number,
        "at": event.at,
        **{name: storable(text) for name, text in texts.items()},
        **{
            name: None if value is None else to_json(value, inf_nan_mode="strings").decode()
            for name, value in values.items()
        },
    }

"""The audit trail. Entries are only appended, and each one's digest covers the one before it."""

import hashlib
import json

from pydantic_core import to_json
from sqlalchemy import Connection, insert, select

from phasewatch.live.domain.audit import Audited
from phasewatch.live.domain.samples import Record
from phasewatch.live.store.backend import Backend
from phasewatch.live.store.tables import audit, storable

COVERED = ("id", "at", "who", "role", "via", "action", "unit", "batch", "subject", "old", "new", "why")
_LAST = select(*audit.c["id", "digest"]).order_by(audit.c.id.desc()).limit(1)


def append(sql: Connection, _: Backend, events: list[Audited]) -> None:
    last, previous = sql.execute(_LAST).first() or (0, "")
    rows = []
    for number, event in enumerate(events, last + 1):
        row = _as_stored(number, event)
        row["digest"] = previous = digest(previous, row)
        rows.append(row)
    sql.execute(insert(audit), rows)


def digest(previous: str, row: Record) -> str:
    return hashlib.sha256(json.dumps([previous, *(row[name] for name in COVERED)]).encode()).hexdigest()


def _as_stored(number: int, event: Audited) -> Record:
    texts = {"who": event.by.name, "role": event.by.role, "via": event.by.via}
    texts |= {name: getattr(event, name) for name in ("action", "unit", "batch", "subject", "why")}
    values = {"old": event.old, "new": event.new}
    return {
        "id": number,
        "at": round(float(event.at), 3),  # as it is exported
        **{name: storable(text) for name, text in texts.items()},
        **{
            name: None if value is None else to_json(value, inf_nan_mode="strings").decode()
            for name, value in values.items()
        },
    }

"""Finding past batches."""

from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum

from sqlalchemy import ColumnElement, Connection, case, func, or_, select

from phasewatch.live.domain.batch import BatchRecord
from phasewatch.live.store.history import records
from phasewatch.live.store.tables import batches


class Outcome(StrEnum):
    RUNNING = "running"
    ALARMED = "alarmed"
    QUIET = "quiet"  # it was scored, and raised no alarm
    UNSCORED = "unscored"
    UNLABELLED = "unlabelled"  # it alarmed, and has no true cause yet


@dataclass(frozen=True)
class BatchSearch:
    """A batch must meet every part that is given."""

    unit: str | None = None
    search: str = ""  # part of its name, diagnosis or true cause, in any case
    outcome: Outcome | None = None
    since: datetime | None = None  # these bound its start; with no zone, they are in UTC
    until: datetime | None = None


_ENDED = batches.c.ended.is_not(None)
_OUTCOMES = {
    Outcome.RUNNING: ~_ENDED,
    Outcome.ALARMED: _ENDED & (batches.c.alarmed > 0),
    Outcome.QUIET: _ENDED & (batches.c.alarmed == 0) & (batches.c.scored > 0),
    Outcome.UNSCORED: _ENDED & (batches.c.scored == 0),
    Outcome.UNLABELLED: _ENDED & (batches.c.alarmed > 0) & batches.c.label.is_(None),
}


def find_batches(sql: Connection, wanted: BatchSearch, before: int, limit: int) -> list[BatchRecord]:
    """The newest first."""
    query = select(batches).where(batches.c.id < before).order_by(batches.c.id.desc()).limit(limit)
    if wanted.unit is not None:
        query = query.where(batches.c.unit == wanted.unit)
    if text := wanted.search.strip():
        # SQLite folds the case of ASCII letters only.
        spellings = dict.fromkeys(
            [text] if text.isascii() else [text, text.lower(), text.upper(), text.title()]
        )
        columns = batches.c["batch", "fault", "second_fault", "label"]
        query = query.where(
            or_(*(each.icontains(one, autoescape=True) for each in columns for one in spellings))
        )
    if wanted.outcome:
        query = query.where(_OUTCOMES[wanted.outcome])
    if wanted.since:
        query = query.where(_seconds_after(wanted.since) >= 0)
    if wanted.until:
        query = query.where(_seconds_after(wanted.until) < 0)
    return records(sql, query)


def _seconds_after(bound: datetime) -> ColumnElement[float]:
    """From `bound` to a batch's start. A start that has no zone is compared by the clock's reading."""
    reading = bound.replace(tzinfo=UTC).timestamp()
    instant = bound.timestamp() if bound.tzinfo else reading
    start = func.coalesce(batches.c.first_at, batches.c.started)
    return start - case((batches.c.zoned.is_(False), reading), else_=instant)

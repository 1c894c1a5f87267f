"""What Grafana, Power BI and the like may read. Tables change; a view only gains columns, at its end."""

from typing import Any

from sqlalchemy import ColumnElement, DateTime, Select, case, select
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from phasewatch.live.store.tables import alarms, batches, journal, ledger, samples


class Moment(FunctionElement[Any]):
    """Seconds since 1970, as the database's own kind of timestamp."""

    type = DateTime()
    inherit_cache = True


@compiles(Moment, "sqlite")
def _as_text(moment: Moment, compiler: SQLCompiler, **options: Any) -> str:
    return f"strftime('%Y-%m-%dT%H:%M:%fZ', {compiler.process(moment.clauses, **options)}, 'unixepoch')"


@compiles(Moment, "postgresql")
def _as_timestamp(moment: Moment, compiler: SQLCompiler, **options: Any) -> str:
    return f"to_timestamp({compiler.process(moment.clauses, **options)})"


def _moments(*columns: ColumnElement[float]) -> list[ColumnElement[Any]]:
    return [Moment(column).label(column.key) for column in columns]


_OUTCOME = (
    "ended_by",
    "samples",
    "scored",
    "alarmed",
    "peak_score",
    "fault",
    "label",
    "labelled_by",
    "model",
)

VIEWS: dict[str, Select[Any]] = {
    "report_batches": select(
        batches.c.id.label("batch_id"),
        *batches.c["unit", "batch"],
        *_moments(batches.c.started, batches.c.ended),
        *batches.c[_OUTCOME],
        *batches.c["unseen", "conditions", "quality"],
        *ledger.c["drift", "drift_tag"],
        batches.c.second_fault,
    ).outerjoin_from(
        batches, ledger, (ledger.c.unit == batches.c.unit) & (ledger.c.place == batches.c.place)
    ),
    "report_verdicts": select(
        samples.c.batch_id,
        *batches.c["unit", "batch"],
        Moment(case((batches.c.stamped, samples.c.position), else_=samples.c.arrived)).label("at"),
        *samples.c["position", "seq", "phase", "score", "alarm", "tag", "fault", "confidence", "status"],
    ).join_from(samples, batches, samples.c.batch_id == batches.c.id),
    "report_alarms": select(
        alarms.c.id.label("alarm_id"),
        *alarms.c["unit", "batch", "kind", "state", "active", "message"],
        *_moments(alarms.c.raised, alarms.c.shelved_until, alarms.c.late_from),
    ),
    "report_journal": select(
        journal.c.id.label("entry_id"),
        journal.c.alarm.label("alarm_id"),
        *alarms.c["unit", "batch", "kind"],
        *_moments(journal.c.at),
        *journal.c["event", "state", "message", "operator", "comment"],
        *_moments(journal.c.late_from),
    ).join_from(journal, alarms),
}

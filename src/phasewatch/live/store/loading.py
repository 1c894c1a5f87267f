"""What units need of their past, when the service starts or must forget what it could not store."""

from collections.abc import Iterable
from typing import NamedTuple

from sqlalchemy import Connection, case, func, literal_column, select, union

from phasewatch.live.domain.alarms import Alarm
from phasewatch.live.domain.batch import RECENT, Batch, BatchRecord, Totals
from phasewatch.live.domain.unit import UnitState
from phasewatch.live.store import history
from phasewatch.live.store.tables import alarms, batches, memos, models, samples

IS_LISTED = alarms.c.state != literal_column("'normal'")  # spelt as in its index
_LATEST_FIRST = [column.desc() for column in history.IN_ORDER]


class PlantState(NamedTuple):
    units: dict[str, UnitState]
    last_batch: int
    last_alarm: int


def plant(sql: Connection, configured: Iterable[str]) -> PlantState:
    """With every unit that the database knows, whether or not it is still configured."""
    stored = sql.scalars(union(select(batches.c.unit), select(alarms.c.unit))).all()
    units = {name: unit(sql, name) for name in dict.fromkeys([*configured, *stored])}
    return PlantState(units, history.last_id(sql, batches), history.last_id(sql, alarms))


def unit(sql: Connection, name: str) -> UnitState:
    running = select(batches).where(batches.c.unit == name, batches.c.ended.is_(None))
    listed = select(alarms).where(alarms.c.unit == name, IS_LISTED).order_by(alarms.c.id)
    model = select(*models.c["columns", "digest"]).join(batches).where(batches.c.unit == name)
    return UnitState(
        [_batch(sql, each) for each in sorted(history.records(sql, running), key=lambda each: each.id)],
        [Alarm(**row) for row in sql.execute(listed).mappings()],
        dict(sql.execute(select(memos.c.name, memos.c.value).where(memos.c.unit == name)).all()),
        *sql.execute(model.order_by(batches.c.id.desc()).limit(1)).first() or (),
    )


def batch(sql: Connection, unit: str, name: str) -> Batch | None:
    record = history.find_batch(sql, unit, name)
    return _batch(sql, record) if record else None


def _batch(sql: Connection, record: BatchRecord) -> Batch:
    recent = history.judged(sql, history.samples_of(record.id).order_by(*_LATEST_FIRST).limit(RECENT))
    return Batch(record, _totals(sql, record), recent[::-1])


def _totals(sql: Connection, record: BatchRecord) -> Totals:
    if record.ended:
        return Totals(**{name: getattr(record, name) or none for name, none in vars(Totals()).items()})
    own = samples.c.batch_id == record.id
    counts = func.count(), func.count(samples.c.score), func.count(case((samples.c.alarm, 1)))
    totals = Totals(*sql.execute(select(*counts, func.max(samples.c.score)).where(own)).one())
    if totals.scored < totals.samples:
        totals.held = (
            sql.scalar(select(func.count()).where(own, samples.c.held, samples.c.score.is_(None))) or 0
        )
    if totals.alarmed:
        latest = select(samples.c.fault).where(own, samples.c.alarm).order_by(*_LATEST_FIRST).limit(1)
        totals.fault = sql.scalar(latest)
    return totals

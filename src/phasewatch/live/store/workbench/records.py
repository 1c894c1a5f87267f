"""Reading and writing the workbench's records."""

from collections.abc import Iterable
from itertools import groupby
from typing import Any, NamedTuple

from sqlalchemy import Connection, Table, bindparam, delete, func, select

from phasewatch.live.domain.events import Event
from phasewatch.live.domain.refusals import NotFound
from phasewatch.live.domain.workbench import Candidate, Dataset, Labelled, Placement, Upload
from phasewatch.live.store import history, recording
from phasewatch.live.store.backend import Backend, put
from phasewatch.live.store.tables import batches
from phasewatch.live.store.workbench import tables

Kept = Dataset | Upload | Labelled | Candidate | Placement

_TABLES: dict[type, Table] = {
    Dataset: tables.datasets,
    Upload: tables.uploads,
    Labelled: tables.dataset_labels,
    Candidate: tables.candidates,
    Placement: tables.placements,
}


class Use(NamedTuple):
    """Of one model on one unit."""

    batches: int
    last_started: float


def found[Kind: Kept](sql: Connection, kind: type[Kind], where: dict[str, Any] | None = None) -> list[Kind]:
    query = select(_TABLES[kind]).filter_by(**where or {}).order_by(*_TABLES[kind].primary_key)
    return [kind(**row) for row in sql.execute(query).mappings()]


def known[Kind: Kept](sql: Connection, kind: type[Kind], record_id: str) -> Kind:
    if not (records := found(sql, kind, {"id": record_id})):
        raise NotFound(f"there is no such {'data set' if kind is Dataset else kind.__name__.lower()}")
    return records[0]


def count(sql: Connection, kind: type[Kept]) -> int:
    return sql.execute(select(func.count()).select_from(_TABLES[kind])).scalar_one()


def names(sql: Connection, kind: type[Dataset] | type[Candidate]) -> set[str]:
    return set(sql.scalars(select(_TABLES[kind].c.name)))


def change(
    sql: Connection, backend: Backend, keep: Iterable[Kept], remove: Iterable[Kept], events: Iterable[Event]
) -> None:
    """Records and the entries of the audit trail that tell of them, together or not at all."""
    for kind, records in groupby(remove, type):
        table = _TABLES[kind]
        keys = table.primary_key.columns.keys()
        gone = delete(table).where(*(table.c[key] == bindparam(key) for key in keys))
        sql.execute(gone, [{key: getattr(record, key) for key in keys} for record in records])
    for kind, records in groupby(keep, type):
        put(sql, backend, _TABLES[kind], map(vars, records))
    recording.record(sql, backend, events)


def uploaded(sql: Connection, dataset: str | None) -> tuple[int, int]:
    """The files and bytes of one data set, or of all."""
    query = select(func.count(), func.coalesce(func.sum(tables.uploads.c.size), 0))
    files, size = sql.execute(query.where(tables.uploads.c.dataset == dataset) if dataset else query).one()
    return files, int(size)


def model_uses(sql: Connection, unit: str) -> dict[str, Use]:
    query = select(batches.c.model, func.count(), func.max(batches.c.started)).where(batches.c.unit == unit)
    return {digest: Use(*rest) for digest, *rest in sql.execute(query.group_by(batches.c.model))}


def reviewed_count(sql: Connection, unit: str) -> int:
    return sql.execute(select(func.count()).select_from(history.to_learn_from(unit).subquery())).scalar_one()


def busy_units(sql: Connection) -> set[str]:
    """Those with a batch that is running."""
    return set(sql.scalars(select(batches.c.unit).where(batches.c.ended.is_(None)).distinct()))

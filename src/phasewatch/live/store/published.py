"""How far each batch's verdicts have gone out to a broker."""

import math
from collections.abc import Mapping

from sqlalchemy import Connection, exists, select, tuple_

from phasewatch.live.domain.batch import BatchRecord
from phasewatch.live.domain.samples import Key
from phasewatch.live.store import history, upkeep
from phasewatch.live.store.backend import Backend, put
from phasewatch.live.store.tables import batches, outlets, published, samples

NONE_YET: Key = (-math.inf, 0)


def open_outlet(sql: Connection, backend: Backend, name: str) -> None:
    """A new one gets the batches that are running, and all later ones."""
    if not sql.scalar(select(exists().where(outlets.c.name == name))):
        upkeep.set_delivered(sql, backend, name, history.last_id(sql, batches))
        if running := sql.scalars(select(batches.c.id).where(batches.c.ended.is_(None))).all():
            note(sql, backend, name, dict.fromkeys(running, NONE_YET))


def note(sql: Connection, backend: Backend, name: str, sent: Mapping[int, Key]) -> None:
    rows = (
        {"outlet": name, "batch_id": batch, "position": position, "seq": seq}
        for batch, (position, seq) in sent.items()
    )
    put(sql, backend, published, rows)


def behind(sql: Connection, name: str) -> list[tuple[BatchRecord, Key]]:
    """The batches that have verdicts to send, the oldest first, each with the last sample that has gone."""
    own = (published.c.outlet == name) & (published.c.batch_id == batches.c.id)
    last, has_samples = published.c["position", "seq"], exists().where(samples.c.batch_id == batches.c.id)
    is_new = batches.c.id > select(outlets.c.delivered).where(outlets.c.name == name).scalar_subquery()
    is_behind = (published.c.batch_id.is_(None) & is_new & has_samples) | has_samples.where(
        tuple_(*history.IN_ORDER) > tuple_(*last)
    )
    query = select(*last, batches).outerjoin_from(batches, published, own).where(is_behind)
    return [
        (
            BatchRecord(**dict(zip(batches.c.keys(), record, strict=True))),
            NONE_YET if seq is None else (position, seq),
        )
        for position, seq, *record in sql.execute(query.order_by(batches.c.id))
    ]

"""Which instance may write. It proves so in every transaction, so one that has been replaced cannot."""

from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select, update

from phasewatch.errors import InputError
from phasewatch.live.store.backend import Backend
from phasewatch.live.store.migrations import VERSION
from phasewatch.live.store.tables import service

_RENEW = update(service).where(service.c.epoch == bindparam("own")).values(beat=service.c.beat + 1)


class Lease(NamedTuple):
    epoch: int
    beat: int
    writers: list[int]  # the sessions of instances that are connected to write


def look(sql: Connection, backend: Backend) -> Lease:
    epoch, beat, version = sql.execute(select(*service.c["epoch", "beat", "version"])).one()
    if version != VERSION:
        raise InputError(f"{backend.name}: another instance has upgraded the database; upgrade phasewatch")
    return Lease(epoch, beat, backend.writers(sql))


def renew(sql: Connection, epoch: int) -> bool:
    """It also locks the row until the commit, so that no takeover falls within a transaction."""
    return sql.execute(_RENEW, {"own": epoch}).rowcount == 1


def claim(sql: Connection, seen: Lease) -> int | None:
    unchanged = update(service).where(service.c.epoch == seen.epoch, service.c.beat == seen.beat)
    return seen.epoch + 1 if sql.execute(unchanged.values(epoch=seen.epoch + 1)).rowcount else None

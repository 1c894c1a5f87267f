"""Files in the database. They are written and deleted in pieces, so that no sample's commit waits long."""

from collections.abc import Iterator

from sqlalchemy import Connection, delete, insert, select

from phasewatch.live.domain.refusals import NotFound
from phasewatch.live.store.workbench.tables import blobs, candidates, datasets, uploads

PIECE = 512 << 10  # bytes


def write(sql: Connection, blob: str, start: int, content: bytes) -> None:
    """In place of what a write that was cut off left there."""
    sql.execute(delete(blobs).where(blobs.c.blob == blob, blobs.c.start >= start))
    sql.execute(insert(blobs), {"blob": blob, "start": start, "content": content})


def piece(sql: Connection, blob: str, start: int) -> bytes | None:
    return sql.scalar(select(blobs.c.content).where(blobs.c.blob == blob, blobs.c.start == start))


def pieces(sql: Connection, blob: str) -> Iterator[bytes]:
    start = 0
    while content := piece(sql, blob, start):
        yield content
        start += len(content)


def whole(sql: Connection, blob: str) -> bytes:
    if not (content := b"".join(pieces(sql, blob))):
        raise NotFound("it has just been deleted or replaced")
    return content


def delete_piece(sql: Connection, blob: str) -> bool:
    """Whether there was one."""
    first = select(blobs.c.start).where(blobs.c.blob == blob).order_by(blobs.c.start).limit(1)
    gone = sql.execute(delete(blobs).where(blobs.c.blob == blob, blobs.c.start == first.scalar_subquery()))
    return gone.rowcount > 0


def unused(sql: Connection) -> set[str]:
    stored = set(sql.scalars(select(blobs.c.blob).distinct()))
    owners = [*sql.scalars(select(datasets.c.parts)), *sql.scalars(select(candidates.c.parts))]
    return stored - {*sql.scalars(select(uploads.c.id)), *(blob for own in owners for blob in own.values())}

"""Baselines by their digest. Most of one is as it was a batch before, so only the difference is stored."""

from collections.abc import Iterable
from compression import zstd

from sqlalchemy import Connection, delete, exists, select

from phasewatch.live.store.backend import Backend
from phasewatch.live.store.tables import baselines, batches, ledger


def add(sql: Connection, backend: Backend, digest: str, content: bytes, earlier: str | None) -> None:
    """With no `earlier` one it is stored whole."""
    row: dict[str, object] = {"digest": digest, "content": content, "base": None}
    base = sql.scalar(select(baselines.c.base).where(baselines.c.digest == earlier)) or earlier
    if base and (whole := content_of(sql, base)):
        size = max(len(whole) + len(content), 1 << 17).bit_length()  # the search must reach across both
        reach: dict[int, int] = {
            zstd.CompressionParameter.window_log: size,
            zstd.CompressionParameter.hash_log: min(size - 1, 24),
        }
        row |= {"content": zstd.compress(content, options=reach, zstd_dict=_known(whole)), "base": base}
    sql.execute(backend.insert(baselines).on_conflict_do_nothing(), row)


def content_of(sql: Connection, digest: str | None) -> bytes | None:
    base = baselines.alias()  # in one statement, as both may be deleted between two
    query = select(baselines.c.content, base.c.content).outerjoin_from(
        baselines, base, base.c.digest == baselines.c.base
    )
    content, whole = sql.execute(query.where(baselines.c.digest == digest)).first() or (None, None)
    if not (content and whole):
        return content
    return zstd.decompress(content, _known(whole), {zstd.DecompressionParameter.window_log_max: 31})


def release(sql: Connection, digests: Iterable[str | None]) -> None:
    """Delete those that no entry needs, no batch that can still be replayed, and no other baseline."""
    digest, other = baselines.c.digest, baselines.alias()
    needed = (
        exists().where(ledger.c.baseline == digest)
        | exists().where(batches.c.baseline == digest, batches.c.purged.is_(None))
        | exists().where(other.c.base == digest)
    )
    while named := set(filter(None, digests)):
        digests = sql.scalars(
            delete(baselines).where(digest.in_(named), ~needed).returning(baselines.c.base)
        ).all()


def _known(whole: bytes) -> tuple[zstd.ZstdDict, int]:
    return zstd.ZstdDict(whole, is_raw=True).as_prefix

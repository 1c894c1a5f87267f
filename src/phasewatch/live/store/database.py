"""Using a database from the event loop, which never waits for it. One thread writes, and others read."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, select
from sqlalchemy.exc import SQLAlchemyError

from phasewatch.data.connectors.sql.libpq import with_advice
from phasewatch.errors import InputError
from phasewatch.extras import require
from phasewatch.live.config import Location
from phasewatch.live.domain.refusals import Unavailable
from phasewatch.live.store import lease, migrations
from phasewatch.live.store.backend import Backend
from phasewatch.live.store.lease import Lease
from phasewatch.live.store.sqlite import Sqlite
from phasewatch.live.store.tables import service
lazy from phasewatch.live.store.postgres import Postgres


class StoreFailure(Unavailable):
    """The database refused, or did not answer. The message is its own."""


class Deposed(StoreFailure):
    pass


def backend_at(location: Location) -> Backend:
    if isinstance(location, Path):
        return Sqlite(location)
    require("postgres")
    return Postgres(location)


@contextmanager
def failures(backend: Backend) -> Iterator[None]:
    """Turn what a database raises into a StoreFailure, without the statement and its values."""
    try:
        yield
    except (SQLAlchemyError, backend.engine.dialect.loaded_dbapi.Error, OSError) as error:
        cause = getattr(error, "orig", None) or getattr(error, "strerror", None) or error
        raise StoreFailure(str(cause).strip().partition("\n")[0]) from error


@contextmanager
def reserved(location: Location, upgrade: bool = True) -> Iterator[tuple[Backend, int]]:
    """A database that is ours to use, and the version that it had."""
    backend = backend_at(location)
    with ExitStack() as stack:
        try:
            with failures(backend):
                stack.enter_context(backend.reserve())
                stack.callback(backend.engine.dispose)
                with backend.engine.begin() as sql:
                    version = migrations.checked_version(sql, backend)
                    if upgrade and version < migrations.VERSION:
                        migrations.migrate(sql, backend, version)
        except StoreFailure as error:
            raise unusable(backend, error) from None
        yield backend, version


@contextmanager
def opened(location: Location) -> Iterator[Backend]:
    with reserved(location) as (backend, _):
        yield backend


def unusable(backend: Backend, cause: BaseException) -> InputError:
    return InputError(f"{backend.name}: cannot be used as the database: {with_advice(str(cause))}")


class Database:
    """Each method takes a function of a connection, and further arguments for it."""

    def __init__(self, location: Location) -> None:
        self.location = location
        with ExitStack() as stack:
            self.backend = stack.enter_context(opened(location))
            self.id, self.secret = self._read(
                lambda sql: sql.execute(select(*service.c["id", "secret"])).one()
            )
            stack.callback(self._disconnect)
            self._writing, self._recalling, self._reading = (
                stack.enter_context(ThreadPoolExecutor(threads, "database")) for threads in (1, 2, 2)
            )
            self.close = stack.pop_all().close
        self._writer: Connection | None = None
        self._epoch: int | None = None

    async def read[Result](self, query: Callable[..., Result], *arguments: Any) -> Result:
        return await self._on(self._reading, self._read, query, *arguments)

    async def recall[Result](self, query: Callable[..., Result], *arguments: Any) -> Result:
        """`read`, for what samples are waiting on: it never queues behind the dashboard."""
        return await self._on(self._recalling, self._read, query, *arguments)

    async def write[Result](self, change: Callable[..., Result], *arguments: Any) -> Result:
        """One durable transaction, in the order asked. It fails unless this instance is the active one."""
        return await self._on(self._writing, self._write, change, *arguments)

    async def lease(self) -> Lease:
        return await self.recall(lease.look, self.backend)

    async def take_over(self, seen: Lease) -> bool:
        """Become the active instance, unless the lease has changed since it was `seen`."""
        return await self._on(self._writing, self._take_over, seen)

    async def step_down(self) -> None:
        await self._on(self._writing, self._step_down)

    @staticmethod
    def _on[Result](
        threads: ThreadPoolExecutor, work: Callable[..., Result], *arguments: Any
    ) -> asyncio.Future[Result]:
        return asyncio.get_running_loop().run_in_executor(threads, work, *arguments)

    def _read[Result](self, query: Callable[..., Result], *arguments: Any) -> Result:
        with failures(self.backend), self.backend.engine.connect() as sql:
            return query(sql, *arguments)

    def _write[Result](self, change: Callable[..., Result], *arguments: Any) -> Result:
        if self._epoch is None:
            raise Deposed("this instance is the standby")
        with self._transaction() as sql:
            if self.backend.shared and not lease.renew(sql, self._epoch):
                raise Deposed("another instance has taken over")
            return change(sql, *arguments)

    def _take_over(self, seen: Lease) -> bool:
        try:
            for writer in seen.writers:  # one that froze in a transaction would hold the lease's row for ever
                with suppress(StoreFailure):
                    self._read(self.backend.evict, writer)
            with self._transaction() as sql:
                epoch = lease.claim(sql, seen)
            self._epoch = epoch
        finally:
            if self._epoch is None:
                self._disconnect()
        return self._epoch is not None

    def _step_down(self) -> None:
        self._epoch = None
        self._disconnect()

    @contextmanager
    def _transaction(self) -> Iterator[Connection]:
        try:
            with failures(self.backend):
                sql = self._writer or self._connect()
                self.backend.begin(sql)
                yield sql
                sql.commit()
        except BaseException:
            self._roll_back()
            raise

    def _connect(self) -> Connection:
        self._writer = sql = self.backend.engine.connect()
        self.backend.make_writer(sql)
        sql.commit()
        return sql

    def _roll_back(self) -> None:
        with suppress(StoreFailure), failures(self.backend):
            if self._writer and not self._writer.invalidated:
                self._writer.rollback()
                self._writer.connection.rollback()  # after a commit that failed, only the driver knows of one
                return
        self._disconnect()

    def _disconnect(self) -> None:
        if writer := self._writer:
            self._writer = None
            writer.invalidate()  # the pool must not keep a session that holds the writer's lock
            writer.close()

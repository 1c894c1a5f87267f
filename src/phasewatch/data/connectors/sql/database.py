"""One database: connecting to it, and its failures in words that hold no secret."""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, NullPool, create_engine, exc, inspect, make_url
from sqlalchemy.dialects import registry

from phasewatch.data.connectors.failures import Passing, Unreachable
from phasewatch.data.connectors.sql.libpq import with_advice
from phasewatch.data.connectors.urls import shown, sqlite_file
from phasewatch.errors import InputError
from phasewatch.extras import require
lazy from phasewatch.data.connectors.sql.postgres import defaults

LOCK_WAIT = 5.0  # seconds, for a SQLite file that another program is writing
_BUSY = re.compile(
    r"(?i)is locked|starting up|shutting down|recovery mode|not (yet )?accepting|deadlock|lock timeout"
    r"|too many (clients|connections)|connection slots|conflict with recovery"
)
_CUT_OFF = re.compile(
    r"(?i)closed the connection|terminating connection|connection (reset|is lost|timed out)|no connection to"
    r"|could not receive data|SSL SYSCALL|EOF detected|link failure|unexpected eof"
)
_NO_DATABASE = (
    "this is no kind of database that is known here; "
    "an OPC UA or PI server is read through a unit in plant.toml"
)
_READ_ONLY = dict.fromkeys(("postgresql", "mysql", "mariadb", "oracle"), "SET TRANSACTION READ ONLY")

registry.register("odbc", "phasewatch.data.connectors.sql.odbc", "OdbcDialect")


class Database:
    def __init__(
        self, url: str, password: str | None = None, folder: Path = Path(), writes: bool = False
    ) -> None:
        """A SQLite file's path counts from `folder`. Nothing is connected to yet."""
        self.name = shown(url)
        self.url = self._parsed(url, password)
        self.kind = self.url.get_backend_name()
        self.file = (file := sqlite_file(url)) and folder / file
        self._writes = writes
        self._has_answered = False
        with self.failures("cannot be used"):
            self.engine = self._engine()

    def close(self) -> None:
        self.engine.dispose()

    def tables(self) -> list[str]:
        with self.connect() as sql, suppress(NotImplementedError, exc.SQLAlchemyError):
            return sorted([*inspect(sql).get_table_names(), *inspect(sql).get_view_names()])
        return []

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        """Whatever is not committed is rolled back."""
        with self.failures("no connection", connecting=True):
            connection = self.engine.connect()
        self._has_answered = True
        with connection:
            if not self._writes and self.kind in _READ_ONLY:
                with self.failures("no connection"):
                    connection.exec_driver_sql(_READ_ONLY[self.kind])
            yield connection

    @contextmanager
    def failures(self, what: str, connecting: bool = False) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except ImportError as error:
            raise InputError(
                f"{self.name}: its driver cannot be loaded: {error}; install that package"
            ) from None
        except Exception as error:  # drivers have no common base
            cause = self._in_words(error)
            kind: type[InputError] = InputError
            if (
                _BUSY.search(cause)
                or _CUT_OFF.search(cause)
                or getattr(error, "connection_invalidated", False)
            ):
                kind = Passing if self._has_answered or _BUSY.search(cause) else Unreachable
            elif connecting:
                kind = Passing if self._has_answered else Unreachable
            raise kind(f"{self.name}: {what}: {cause}") from None

    def _in_words(self, error: Exception) -> str:
        text = str(getattr(error, "orig", None) or error).strip() or type(error).__name__
        options = (
            value
            for name, value in self.url.query.items()
            if re.search("(?i)pass|pwd|secret|token|odbc_c", name)
        )
        for secret in filter(None, (self.url.password, *options)):
            text = re.sub(rf"(?<!\w){re.escape(str(secret))}(?!\w)", "***", text)
        first = re.sub(r"^.*ERROR: +|^connection failed: ", "", text.partition("\n")[0])
        first = " ".join(first.split())[:400]
        return with_advice(first) if self.kind == "postgresql" else first

    def _parsed(self, given: str, password: str | None) -> URL:
        if given.startswith("opc."):
            raise InputError(f"{self.name}: {_NO_DATABASE}")
        try:
            url = make_url(re.sub(r"^postgres(?:ql)?(?:\+\w+)?://", "postgresql+psycopg://", given))
        except exc.ArgumentError, ValueError:
            url = None
        if url is None or "@" in f"{url.host}{'' if sqlite_file(given) else url.database}":
            raise InputError(
                f"{self.name}: this is not a URL like postgresql://user@host:5432/name; "
                "within a name or password, write @ as %40, / as %2F, ? as %3F and # as %23"
            )
        if variable := url.query.get("password_env"):
            if not (password := os.environ.get(str(variable))):
                raise InputError(f"{self.name}: password_env must name an environment variable that is set")
            url = url.difference_update_query(["password_env"])
        return url.set(password=password) if password else url

    def _engine(self) -> Engine:
        if self.kind == "sqlite":
            return create_engine("sqlite://", creator=self._open_file, poolclass=NullPool)
        options: dict[str, Any] = {"pool_pre_ping": self.kind != "odbc", "hide_parameters": True}
        if self.kind == "postgresql":
            require("postgres")
            self.url = self.url.update_query_dict(defaults(self.url))
        try:
            return create_engine(self.url, **options)
        except exc.NoSuchModuleError:
            raise InputError(f"{self.name}: {_NO_DATABASE}") from None

    def _open_file(self) -> sqlite3.Connection:
        if not self.file:
            raise InputError(f"{self.name}: a SQLite URL is sqlite:///relative.db or sqlite:////absolute.db")
        if not (self.file.parent.is_dir() if self._writes else self.file.is_file()):
            raise InputError(f"{self.name}: there is no such {'folder' if self._writes else 'file'}")
        place = f"{self.file.resolve().as_uri()}?mode={'rwc' if self._writes else 'ro'}"
        # The reader fetches ahead in a thread. With autocommit off, sqlite3 would not roll a new table back.
        return sqlite3.connect(
            place, timeout=LOCK_WAIT, isolation_level=None, check_same_thread=False, uri=True
        )

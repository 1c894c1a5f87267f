"""A database for a test, of either kind, and a PostgreSQL server on loopback."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from itertools import count
from pathlib import Path

import psycopg
import pytest
from live.serving import free_port

from phasewatch.live.config import locate

FULL_DISK = """
    CREATE FUNCTION full_disk() RETURNS trigger LANGUAGE plpgsql AS
    $$ BEGIN RAISE disk_full USING MESSAGE = 'database or disk is full'; END $$;
    CREATE TRIGGER full_disk BEFORE INSERT ON samples EXECUTE FUNCTION full_disk();
    CREATE TRIGGER full_disk BEFORE INSERT ON probes EXECUTE FUNCTION full_disk();
"""


class SqliteFile:
    def __init__(self, path):
        self.given, self.location = str(path), path

    def rows(self, query):
        with closing(sqlite3.connect(self.location, isolation_level=None)) as sql:
            return sql.execute(query).fetchall()

    def fill(self, client, full):
        """SQLite takes a limit of one page as the present size."""
        limit = f"PRAGMA max_page_count = {1 if full else 10**6}"
        client.inside(lambda plant: plant.database.write(lambda sql: sql.exec_driver_sql(limit).all()))


class PostgresDatabase:
    def __init__(self, url):
        self.given, self.location = url, locate(url)

    def connect(self, **options):
        return psycopg.connect(self.given, options="-csearch_path=phasewatch", **options)

    def rows(self, query):
        with self.connect(autocommit=True) as sql:
            cursor = sql.execute(query)
            return cursor.fetchall() if cursor.description else []

    def fill(self, client, full):
        self.rows(FULL_DISK if full else "DROP FUNCTION full_disk CASCADE")


class PostgresServer:
    """It refuses to run as root, and Debian keeps its programs off the PATH."""

    def __init__(self):
        folders = [
            os.environ["PATH"],
            *map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)),
        ]
        self._program = shutil.which("pg_ctl", path=os.pathsep.join(folders))
        if not self._program:
            pytest.skip("PostgreSQL is not installed")
        self._user = "postgres" if hasattr(os, "geteuid") and os.geteuid() == 0 else None
        self._folder, self.port, self._numbers = Path(tempfile.mkdtemp()), free_port(), count()
        if self._user:
            shutil.chown(self._folder, self._user)
        self._control("initdb", "-o", "--no-sync --username=plant --auth=trust --encoding=UTF8 --locale=C")
        with (self._folder / "data" / "postgresql.conf").open("a") as settings:
            settings.write(
                f"listen_addresses = '127.0.0.1'\nport = {self.port}\nunix_socket_directories = ''\n"
            )
        self.start()

    def start(self):
        self._control("start", "-l", "log")

    def stop(self, mode="fast"):
        self._control("stop", "-m", mode)

    def remove(self):
        self.stop("immediate")
        shutil.rmtree(self._folder)

    def new_database(self, options=""):
        name, home = f"plant{next(self._numbers)}", f"postgresql://plant@127.0.0.1:{self.port}"
        PostgresDatabase(f"{home}/postgres").rows(f"CREATE DATABASE {name} {options}")
        return PostgresDatabase(f"{home}/{name}")

    def ask_for_password(self, user):
        rules = self._folder / "data" / "pg_hba.conf"
        rules.write_text(f"host all {user} 127.0.0.1/32 scram-sha-256\n{rules.read_text()}")
        self.stop()
        self.start()

    def _control(self, *arguments):
        command = [self._program, "-D", "data", "--silent", "--timeout=120", *arguments]
        subprocess.run(command, cwd=self._folder, user=self._user, check=True)

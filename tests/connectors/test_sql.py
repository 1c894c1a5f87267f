"""A database's URL where a file stands."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from connectors.servers import PASSWORD, write_sqlite
from live.serving import free_port
from plants import faulty, gather, make_batches
from sqlalchemy import make_url

import phasewatch
from phasewatch import InputError
from phasewatch.data.connectors.sql import postgres as bulk
from phasewatch.data.connectors.sql import query
from phasewatch.data.connectors.sql.statement import Statement
from phasewatch.data.connectors.urls import shown
from phasewatch.data.reading import read, read_attributes, read_specs
from phasewatch.data.writing import tidy
from phasewatch.live.config import locate
from phasewatch.live.store.postgres import Postgres
from phasewatch.progress import listening

WITHIN = "SELECT * FROM log WHERE time >= :start AND time < :end"
HOURS = [datetime(2024, 3, 1) + timedelta(hours=n) for n in range(48)]


@pytest.fixture
def lab(tmp_path):
    leaks, labels = faulty("leak", 2, seed=3)
    table = tidy(gather(make_batches(8), leaks))
    script = f"CREATE TABLE log ({', '.join(table.columns)}); CREATE TABLE causes (batch, label, titre)"
    return write_sqlite(
        tmp_path / "plant.db", script, log=table.rows(), causes=[(each, "leak", 4.5) for each in labels]
    )


@pytest.fixture(scope="module")
def pg(postgres):
    db = postgres.new_database()
    db.rows(
        "CREATE TABLE public.log AS SELECT 'B' || n / 24 AS batch, n + 0.5 AS flow, "
        "timestamp '2024-03-01' + n * interval '1 hour' AS time FROM generate_series(0, 47) n"
    )
    return db


def test_data_labels_and_attributes_come_from_queries(lab, tmp_path, run):
    status, out, _ = run(
        "fit",
        lab,
        "--query",
        "log",
        "--labels",
        f"{lab}#SELECT batch, label FROM causes",
        "--out",
        tmp_path / "m.pwm",
        "--json",
    )
    assert (status, json.loads(out)["faults"]) == (0, {"leak": ["leak0", "leak1"]})
    batches = read(f"{lab}#log")
    for spelling in ('"log"', "main.[log]", "\ufeffSELECT * FROM log"):
        assert read(lab, query=spelling).ids == batches.ids
    assert phasewatch.fit(f"{lab}#log", labels=f"{lab}#causes").faults == ("leak",)
    assert read_attributes(f"{lab}#SELECT batch, titre FROM causes", batches).of("leak1") == {"titre": 4.5}
    assert read_specs(f"{lab}#SELECT 'feed' AS name, 1 AS low, 9.5 AS high")["feed"] == (1, 9.5)
    assert run("inspect", lab, "--query", "log", "--out", tmp_path / "plant.db")[0] == 2


def test_a_column_may_begin_empty_and_hold_words_later(tmp_path, monkeypatch):
    monkeypatch.setattr(query, "PAGE_CELLS", 300)
    cells = [None] * 350 + [3] * 100 + [2.5] * 100 + ["Bad", 1.5]
    url = write_sqlite(
        tmp_path / "a b.db",
        "CREATE TABLE log (lot, time, x)",
        log=[("007", *each) for each in enumerate(cells)],
    )
    heard = []
    with listening(lambda *progress: heard.append(progress[1:])):
        batches = read(url, query="log")
    np.testing.assert_array_equal(
        batches["007"].values[:, 0], [np.nan] * 350 + [3] * 100 + [2.5] * 100 + [np.nan, 1.5]
    )
    assert ((100, 0) in heard, batches.set_aside) == (True, ("1 cell read as missing (Bad: 1)",))


def test_postgresql_s_types_read_as_their_export_would(pg):
    columns = (
        "20240301000000000001::numeric AS batch, n * interval '90 s' AS elapsed, 1.234::numeric(6, 3) AS a, "
        '5.1::real AS b, n > 0 AS c, NULLIF(n, 0)::smallint * 7 AS "d %", '
        "gen_random_uuid() AS key, ':end' AS note"
    )
    (batch,) = batches = read(pg.given, query=f"SELECT {columns} FROM generate_series(0, 1) n; -- done")
    assert (batch.id, batch.time.tolist(), batches.tags[:3]) == (
        "20240301000000000001",
        [0, 90],
        ("a", "b", "c"),
    )
    np.testing.assert_array_equal(batch.values, [[1.234, 5.1, 0, np.nan], [1.234, 5.1, 1, 7]])


@pytest.mark.parametrize("kind", ["postgresql", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S", "milliseconds"])
def test_the_range_is_bound_as_the_column_has_its_times(pg, tmp_path, kind):
    url, within = pg.given, WITHIN
    if kind != "postgresql":
        times = [
            1000 * int(each.replace(tzinfo=UTC).timestamp()) if kind[0] == "m" else each.strftime(kind)
            for each in HOURS
        ]
        url = write_sqlite(
            tmp_path / "a.db",
            "CREATE TABLE log (batch, time, flow)",
            log=[("B0", time, n + 0.5) for n, time in enumerate(times)],
        )
        within = (
            WITHIN.replace(":start", ":start_ms").replace(":end", ":end_ms") if kind[0] == "m" else WITHIN
        )
    found = read(url, query=within, start="2024-03-01T03:00", end="2024-03-01 07:00+01:00")
    assert found["B0"].values[:, 0].tolist() == [3.5, 4.5, 5.5]
    if kind[0] != "m":
        found = read(
            url, query=within, start="2024-03-01T03:00", end="2024-03-01T05:00Z", time_zone="Europe/Berlin"
        )
        assert found["B0"].values[:, 0].tolist() == [3.5, 4.5, 5.5]


@pytest.mark.parametrize(
    "text",
    [
        "DELETE FROM log",
        "SELECT * FROM log; DELETE FROM log",
        "/* SELECT */ DROP TABLE log",
        "WITH gone AS (DELETE FROM log RETURNING *) SELECT * FROM gone",
        "WITH some_rows AS (SELECT 1) DELETE FROM log",
        "SELECT wipe()",
    ],
)
def test_a_query_only_reads(pg, lab, text):
    pg.rows(
        "CREATE OR REPLACE FUNCTION public.wipe() RETURNS int LANGUAGE sql AS 'DELETE "
        "FROM public.log; SELECT 1'"
    )
    for url in (pg.given, lab):
        with pytest.raises(InputError):
            read(url, query=text)
        assert len(read(url, query="log")) > 1


def test_only_what_is_outside_quotes_and_comments_counts():
    statement = Statement(
        "SELECT ';:start', a::end, \"b;\" /* :start; */ FROM t WHERE x < :end_ms ; -- ;\n", "db"
    )
    assert (
        statement.written(str.upper)
        == "SELECT ';:start', a::end, \"b;\" /* :start; */ FROM t WHERE x < END_MS"
    )


def test_a_read_that_is_cut_off_starts_again_and_one_that_fails_gives_nothing(pg, monkeypatch):
    def cut_off_once(column, _):
        if not cut:
            cut.append(
                pg.rows("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE query LIKE 'COPY%'")
            )
        return column

    cut, rows = (
        [],
        "SELECT n / 1000 AS batch, n % 1000 AS time, repeat('-', 200) AS note, {} AS x "
        "FROM generate_series(0, 99999) n",
    )
    monkeypatch.setattr(bulk, "PAGE_BYTES", 200_000)
    monkeypatch.setattr(bulk, "_converted", cut_off_once)
    assert ([len(batch) for batch in read(pg.given, query=rows.format("sin(n)"))], cut) == (
        [1000] * 100,
        [[(True,)]],
    )
    with pytest.raises(InputError, match=r"plant\d+: the query failed: division by zero$"):
        read(pg.given, query=rows.format("1 / (9000 - n)"))


def test_a_locked_file_is_waited_for(lab, tmp_path, monkeypatch):
    monkeypatch.setattr("phasewatch.data.connectors.sql.database.LOCK_WAIT", 0)
    with closing(sqlite3.connect(tmp_path / "plant.db", isolation_level=None)) as writer:
        writer.execute("BEGIN EXCLUSIVE")
        with pytest.raises(InputError, match=r"database is locked \(tried 4 times\)"):
            read(lab, query="log")
        monkeypatch.setattr("phasewatch.data.connectors.failures.time.sleep", lambda _: writer.rollback())
        assert len(read(lab, query="log")) == 10


def test_each_mistake_gets_one_line_with_no_secret(pg, lab, run, tmp_path, monkeypatch):
    home, closed = pg.given.replace("plant@", f"plant:{PASSWORD}@"), f"127.0.0.1:{free_port()}"
    mistakes = {
        (home, "--query", "SELECT nope FROM log"): 'the query failed: column "nope" does not exist',
        (home, "--query", "SELECT 1 AS a, 2 AS a"): "two columns named 'a'",
        (home, "--query", "SELECT * FROM log WHERE false"): "there are no rows of data",
        (home,): 'say --query "SELECT ..."; it has log',
        (home, "--query", WITHIN): "needs --from or --to",
        (home, "--query", "log", "--from", "30d"): "must use :start and :end",
        (home, "--query", WITHIN, "--from", "01/02/2024"): "--from is '01/02/2024'",
        (f"{home}x", "--query", "log"): 'x" does not exist',
        (home.replace("plant:", "nobody:"), "--query", "log"): 'role "nobody" does not exist',
        (f"{home}?sslmode=verify-full", "--query", "log"): "sslrootcert",
        (f"{pg.given}?password_env=UNSET", "--query", "log"): "password_env must name",
        (f"postgresql://plant@{closed}/x?password={PASSWORD}", "--query", "log"): "Connection refused",
        (f"postgresql://plant:a@{PASSWORD}@{closed}/x", "--query", "log"): "write @ as %40",
        (f"postgresql://plant:{PASSWORD}#a@{closed}/x", "--query", "log"): "write # as %23",
        (f"mssql+pymssql://sa:{PASSWORD}@{closed}/x", "--query", "log"): "No module named 'pymssql'",
        (f"opc.tcp://{closed}", "--query", "log"): "through a unit in plant.toml",
        (f"sqlite:///{tmp_path}/absent.db", "--query", "log"): "absent.db: there is no such file",
        (lab, "--query", "SELECT * FORM log"): "syntax error",
        (tmp_path / "a.csv", "--query", "log"): "are for a database's URL",
    }
    for arguments, words in mistakes.items():
        status, out, message = run("inspect", *arguments)
        assert (status, out, message.count("\n"), words in message, PASSWORD in message) == (
            2,
            "",
            1,
            True,
            False,
        ), message
    assert not (tmp_path / "absent.db").exists()


def test_a_password_comes_from_the_environment_and_reaches_no_output(
    postgres, pg, run, tmp_path, monkeypatch
):
    pg.rows(f"CREATE ROLE reader LOGIN PASSWORD '{PASSWORD}'")
    postgres.ask_for_password("reader")
    url = pg.given.replace("plant@", "reader@")
    rows = (
        "SELECT b AS batch, t AS time, sin(t / 9.0) + random() AS x FROM "
        "generate_series(1, 6) b, generate_series(1, 40) t"
    )
    monkeypatch.setenv("SECRET", "wrong")
    assert (
        "password authentication failed" in run("inspect", f"{url}?password_env=SECRET", "--query", rows)[2]
    )
    monkeypatch.setenv("SECRET", PASSWORD)
    for given in (f"{url}?password_env=SECRET", url.replace("reader@", f"reader:{PASSWORD}@")):
        batches = read(given, query=rows)
        assert (len(batches), PASSWORD in repr(batches)) == (6, False)


@pytest.mark.parametrize(
    ("url", "checked"),
    [
        ("//db.example/x", True),
        ("///x?host=db.example", True),
        ("//db.example/x?sslmode=disable", False),
        ("//127.0.0.1/x", False),
        ("///x", False),
    ],
)
def test_another_machine_s_certificate_is_checked_unless_the_url_says_otherwise(url, checked):
    assert (bulk.defaults(make_url(f"postgresql:{url}")).get("sslmode") == "verify-full") == checked
    assert (Postgres(locate(f"postgresql:{url}")).settings.get("sslmode") == "verify-full") == checked


@pytest.mark.parametrize(
    "password", ["hush", "hush@hush", "hush/hush", "hush#hush", "hush?hush", "12/hush#hush", "hush:1/hush?"]
)
def test_a_url_is_shown_without_its_password_however_that_is_written(password):
    for url in (
        f"postgresql://me:{password}@db/x",
        f"odbc://db?PWD={password}",
        f"mssql://me:{password}@db/x?a=b#log",
    ):
        assert "hush" not in shown(url)
    assert shown("postgresql://me@db:5432/x#SELECT 'a@b'") == "postgresql://db:5432/x"

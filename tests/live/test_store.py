"""Opening, migrating, moving and reading the database."""

import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest
from live.databases import SqliteFile
from live.serving import batch_path, command, in_thread, replayed
from sqlalchemy import inspect

from phasewatch.errors import InputError
from phasewatch.live.config import locate
from phasewatch.live.store import migrations, published
from phasewatch.live.store.database import Database, opened
from phasewatch.live.store.moving import move
from phasewatch.live.store.views import VIEWS

VERDICT = ("time", "phase", "score", "alarm", "tag", "fault", "confidence", "status")


@pytest.fixture
def version_1(tmp_path):
    """version-1.db never changes: it is what a plant that ran the first release has."""
    return SqliteFile(Path(shutil.copy(Path(__file__).with_name("version-1.db"), tmp_path)))


def shape(db):
    with opened(db.location) as backend, backend.engine.connect() as sql:
        found = inspect(sql)
        return {
            name: (
                {each["name"] for each in found.get_columns(name)},
                {each["name"] for each in found.get_indexes(name)},
            )
            for name in (*found.get_table_names(), *found.get_view_names())
        }


def test_batches_of_version_1_gain_their_own_start_and_end(version_1):
    version_1.rows("UPDATE samples SET time = strftime('%Y-%m-%dT%H:%M:%SZ', position, 'unixepoch')")
    ends = version_1.rows(
        "SELECT min(position), max(position) FROM samples GROUP BY batch_id ORDER BY batch_id"
    )
    shape(version_1)
    found = version_1.rows("SELECT first_at, last_at, zoned FROM batches ORDER BY id")
    assert found == [(*ends[0], True), (ends[1][0], None, True)]


def test_a_database_of_version_1_opens_whole_and_its_batch_resumes(version_1, db, penicillin_model_file):
    stored = version_1.rows(f"SELECT {', '.join(VERDICT)} FROM samples ORDER BY batch_id, position")
    if isinstance(db, SqliteFile):
        assert shape(version_1) == shape(db)
        db = version_1
    else:
        before = version_1.location.read_bytes()
        assert move(version_1.location, db.location)["samples"] == 30
        assert version_1.location.read_bytes() == before
    with in_thread(penicillin_model_file, db) as client:
        batches = [(each["batch"], each["label"], each["onset"]) for each in client.read("/api/batches")]
        assert batches == [("running", None, None), ("done", "leak", 12)]
        assert [entry["event"] for entry in client.journal("process")] == [
            "raised",
            "acknowledged",
            "cleared",
        ]
        steady, upset = ({"level": 11.0, "pressure": pressure} for pressure in (2.0, 9.0))
        later = [{"time": 10, "values": steady}, *({"time": at, "values": upset} for at in range(11, 19))]
        first, *_, last = client.add("running", later)
        assert (first["alarm"], last["alarm"]) == (False, True)
        kept = client.verdicts("done") + client.verdicts("running")[:10]
        assert [tuple(verdict[column] for column in VERDICT) for verdict in kept] == stored
        assert client.journal("process")[3]["id"] == 4
        assert "score" in client.read(f"{batch_path('done')}/charts")["charts"]
        assert len(client.get("/api/units/default/export/batches.csv").text.splitlines()) == 21


def test_an_active_alarm_and_held_values_of_version_1_go_on(version_1, penicillin_model_file):
    version_1.rows(
        "INSERT INTO alarms VALUES (2, 'default', 'running', 'process', 'acknowledged', 1, 5, 'Old.', NULL)"
    )
    version_1.rows("""INSERT INTO feeds VALUES ('default', '{"time": 5}')""")
    version_1.rows("UPDATE samples SET readings = '[5.0,9.0]' WHERE batch_id = 2 AND position > 2")
    with in_thread(penicillin_model_file, version_1) as client:
        client.add("running", [{"time": 10, "values": {"level": 5.0, "pressure": 9.0}}])
        assert [(alarm["id"], alarm["state"]) for alarm in client.alarms("process")] == [(2, "acknowledged")]
        assert client.inside(lambda plant: plant.unit("default").unit.memos) == {"feed": '{"time": 5}'}


def test_a_migration_that_fails_leaves_the_database_as_it_was(version_1, monkeypatch):
    before = version_1.rows("SELECT sql FROM sqlite_master"), version_1.rows("SELECT * FROM samples")
    monkeypatch.setattr(migrations, "_add_what_is_declared", lambda sql: sql.exec_driver_sql("nonsense"))
    with pytest.raises(InputError, match="cannot be used as the database"):
        Database(version_1.location)
    assert (
        version_1.rows("SELECT sql FROM sqlite_master"),
        version_1.rows("SELECT * FROM samples"),
    ) == before


def test_a_later_version_adds_what_it_declares_and_shuts_out_the_earlier_one(db, monkeypatch):
    whole = shape(db)
    for statement in (
        "DROP TABLE probes",
        "DROP INDEX unit_batches",
        "ALTER TABLE alarms DROP COLUMN causes",
    ):
        db.rows(statement)
    with monkeypatch.context() as patch:
        patch.setattr(migrations, "VERSION", migrations.VERSION + 1)
        assert shape(db) == whole
    with pytest.raises(InputError, match="upgrade phasewatch"):
        Database(db.location)


def test_a_file_that_is_not_ours_to_use_is_left_alone(tmp_path):
    with (
        closing(Database(tmp_path / "used.db")),
        pytest.raises(InputError, match="another phasewatch service"),
    ):
        Database(tmp_path / "used.db")
    with closing(sqlite3.connect(tmp_path / "other.db")) as other:
        other.execute("CREATE TABLE recipes (name)")
    (tmp_path / "text.db").write_text("batch,time\n" * 100)
    for name, words in {"other": "another program's", "text": "not a database"}.items():
        before = (path := tmp_path / f"{name}.db").read_bytes()
        with pytest.raises(InputError, match=words):
            Database(path)
        assert path.read_bytes() == before
    with pytest.raises(InputError, match="cannot be used as the database"):
        Database(tmp_path / "no such folder" / "x.db")


def test_a_postgres_database_that_cannot_be_used_is_named_without_its_password(postgres):
    foreign, latin = postgres.new_database(), postgres.new_database("ENCODING 'LATIN1' TEMPLATE template0")
    foreign.rows("CREATE SCHEMA phasewatch; CREATE TABLE recipes (name text)")
    for url, words in {
        foreign.given: "another program's tables",
        latin.given: "its encoding is LATIN1",
        f"{foreign.given}x": "does not exist",
        f"{foreign.given}?pasword=hush": "cannot read this URL",
    }.items():
        with pytest.raises(InputError, match=words) as refusal:
            Database(locate(url.replace("plant@", "plant:hush@")))
        assert "hush" not in str(refusal.value)


def test_a_commit_is_an_fsync(db):
    if is_file := isinstance(db, SqliteFile):
        query, expected = "PRAGMA synchronous", 2
    else:
        query, expected = "SHOW synchronous_commit", "on"
    if not is_file:
        db.rows(f"ALTER DATABASE {db.given.rpartition('/')[2]} SET synchronous_commit = off")
    with opened(db.location) as backend, backend.engine.connect() as sql:
        assert sql.exec_driver_sql(query).scalar() == expected


def test_one_command_moves_a_running_plant_to_postgres(
    tmp_path, postgres, penicillin_model, penicillin_model_file, faulty
):
    def seen(client):
        (batch,) = client.read("/api/batches")
        del batch["now"]["age"]  # of its latest sample
        return [batch, *map(client.read, ("/api/alarms", "/api/journal", f"{batch_path('B')}/verdicts"))]

    old, new = SqliteFile(tmp_path / "plant.db"), postgres.new_database()
    with in_thread(penicillin_model_file, old) as client:
        client.add("B", faulty[:350])
        before = seen(client)
        with pytest.raises(InputError, match="another phasewatch service"):
            move(old.location, new.location)
    done = command("move-db", old.given, new.given)
    assert done.stdout.startswith("Copied 1 batches, 350 samples"), done.stderr
    assert new.rows("SELECT id, secret FROM service") == old.rows("SELECT id, secret FROM service")
    with pytest.raises(InputError, match="has batches, alarms or an audit trail already"):
        move(old.location, new.location)
    with in_thread(penicillin_model_file, new) as client:
        assert seen(client) == before
        assert client.add("B", faulty) == replayed(penicillin_model, "B", faulty)
        with pytest.raises(InputError, match="service is using this database"):
            move(old.location, new.location)


def test_the_views_are_as_the_manual_says(serve, db, penicillin_model_file, faulty):
    def moment(cell):
        return datetime.fromisoformat(cell) if isinstance(cell, str) else cell

    client = serve(f"units.default.model = '{penicillin_model_file}'")
    verdicts = client.add("B", faulty)
    client.add("C", [faulty[0] | {"time": "2024-03-01T15:20:00.25+01:00"}])
    client.post(f"{batch_path('B')}/end")
    rows = db.rows(
        "SELECT position, score, alarm, fault FROM report_verdicts WHERE batch = 'B' ORDER BY position"
    )
    assert rows == [(each["time"], each["score"], each["alarm"], each["fault"]) for each in verdicts]
    ((at,),) = db.rows("SELECT at FROM report_verdicts WHERE batch = 'C'")
    assert moment(at) == datetime(2024, 3, 1, 14, 20, 0, 250_000, UTC)
    ((ended, samples),) = db.rows("SELECT ended, samples FROM report_batches WHERE batch = 'B'")
    assert (moment(ended).timestamp(), samples) == (
        pytest.approx(client.read("/api/batches")[1]["ended"], abs=0.01),
        400,
    )
    assert db.rows("SELECT kind, state FROM report_alarms") == [("process", "returned")]
    assert db.rows("SELECT event FROM report_journal ORDER BY entry_id")[-1] == ("cleared",)
    manual = (Path(__file__).parents[2] / "docs" / "database.md").read_text().splitlines()
    for name, view in VIEWS.items():
        (line,) = (line for line in manual if line.startswith(f"| `{name}`"))
        assert ", ".join(f"`{column}`" for column in view.selected_columns.keys()) in line  # noqa: SIM118


def test_a_new_outlet_of_verdicts_is_due_the_running_batches_and_all_later_ones(
    serve, penicillin_model_file, good
):
    def write(change, *more):
        client.inside(lambda plant: plant.database.write(change, plant.database.backend, "out", *more))

    def behind():
        found = client.inside(lambda plant: plant.database.read(published.behind, "out"))
        return [(record.batch, last) for record, last in found]

    client = serve(f"units.default.model = '{penicillin_model_file}'")
    for batch in ("ended", "running"):
        client.add(batch, good[:3])
    client.post(f"{batch_path('ended')}/end")
    write(published.open_outlet)
    client.add("later", good[:3])
    assert behind() == [("running", published.NONE_YET), ("later", published.NONE_YET)]
    write(published.note, {2: (good[2]["time"], 0), 3: (good[1]["time"], 0)})
    assert behind() == [("later", (good[1]["time"], 0))]

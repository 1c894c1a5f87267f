import asyncio
import csv
import hashlib
import io
import json
from contextlib import ExitStack
from datetime import datetime

import pytest
from live.databases import SqliteFile
from live.people import FIRST_PASSWORD, PASSWORD, add, gateway, person, sign_in, stranger, trail
from live.serving import TOKEN, batch_path, eventually, free_port, in_thread, one_database

from phasewatch.errors import InputError
from phasewatch.live.app import accounts, passwords
from phasewatch.live.app.passwords import COST
from phasewatch.live.app.workbench.placing import Placing
from phasewatch.live.domain.accounts import Directory, Session
from phasewatch.live.domain.refusals import TooMany
from phasewatch.live.domain.throttle import WINDOW, Attempt, PasswordThrottle, TokenThrottle
from phasewatch.live.store import audit
from phasewatch.live.store.moving import move
from phasewatch.live.web import audit_routes


@pytest.fixture
def config(plant_file, penicillin_model_file):
    return plant_file(f"units.default.model = '{penicillin_model_file}'")


def status(client):
    return client.get("/api/status").status_code


def copy_of(client):
    other = stranger(client)
    other.cookies.update(client.cookies)
    return other


def test_a_session_outlasts_a_restart_and_ends_on_signing_out(config, db, monkeypatch):
    port = free_port()
    with ExitStack() as stack:
        with in_thread(config, db, port) as service:
            anna = stack.enter_context(person(service, "Anna", "operator"))
            typed, stolen = stack.enter_context(stranger(service)), stack.enter_context(copy_of(anna))
            assert sign_in(typed, "night shift", TOKEN).status_code == 303
        with in_thread(config, db, port):
            assert [each.read("/api/me")["via"] for each in (anna, stolen, typed)] == [
                "account",
                "account",
                "token",
            ]
            anna.post("/sign-out")
            assert status(stolen) == 401
            assert sign_in(anna, " ANNA ").status_code == 303
        monkeypatch.setenv("PHASEWATCH_TOKEN", "another")
        with in_thread(config, db, port):
            assert [status(each) for each in (anna, stolen, typed)] == [200, 401, 401]
        stored = str([db.rows(f"SELECT * FROM {table}") for table in ("accounts", "sessions", "audit")])
        assert not [
            each for each in (PASSWORD, FIRST_PASSWORD, TOKEN, *anna.cookies.values()) if each in stored
        ]


def test_an_administrators_changes_count_at_once_and_are_recorded(service):
    with person(service, "Ben", "viewer", full_name="Ben Ode", reason="new starter") as ben:
        edit = lambda **changes: service.patch("/api/accounts/ben", json=changes)  # noqa: E731
        assert (
            edit(role="engineer", reason="promoted").json()["role"]
            == ben.read("/api/me")["role"]
            == "engineer"
        )
        assert [edit(role="engineer").status_code, edit(role="gateway").status_code] == [409, 422]
        edit(active=False)
        assert (status(ben), sign_in(ben, "Ben").status_code) == (401, 401)
        edit(active=True)
        assert (status(ben), sign_in(ben, "Ben").status_code, status(ben)) == (401, 303, 200)
        service.post("/api/accounts/Ben/reset", json={"password": FIRST_PASSWORD, "reason": "forgotten"})
        assert (status(ben), sign_in(ben, "Ben").status_code) == (401, 401)
        assert "has an account" in sign_in(ben, "ben", TOKEN).text
    changes = [
        [each[key] for key in ("who", "via", "action", "old", "new", "why")]
        for each in trail(service)
        if each["subject"] == "Ben" and each["action"] != "password refused"
    ]
    added = {
        "name": "Ben",
        "full_name": "Ben Ode",
        "role": "viewer",
        "program": False,
        "active": True,
        "temporary": True,
    }
    assert changes[:4] == [
        ["api", "token", "account added", None, added, "new starter"],
        ["Ben", "account", "password changed", None, None, None],
        ["api", "token", "account changed", {"role": "viewer"}, {"role": "engineer"}, "promoted"],
        ["api", "token", "account changed", {"active": True}, {"active": False}, None],
    ]
    assert (changes[-1][2], changes[-1][-1]) == ("password reset", "forgotten")


@one_database
def test_names_and_passwords_that_will_not_do(service):
    add(service, "Zoë Li", "viewer", password=PASSWORD).raise_for_status()
    for taken in ("zoë  li", "Zoe\u0308 Li", "API", "phasewatch"):
        assert add(service, taken, "viewer", password=PASSWORD).status_code == 409
    for name, password in (
        ("", PASSWORD),
        ("a/b", PASSWORD),
        ("..", PASSWORD),
        ("c", "short"),
        ("c", None),
        ("c", "a" * 20),
    ):
        assert add(service, name, "viewer", password=password).status_code == 422


def test_a_gateways_token_sends_until_it_is_revoked_or_replaced(service, good):
    with gateway(service, "PLC 7") as plc:
        send = lambda: plc.offer("by a gateway", good[:2]).status_code  # noqa: E731
        assert (send(), status(plc)) == (200, 403)
        token = plc.headers["Authorization"].split()[1]
        assert sign_in(plc, "PLC 7", token).status_code == 401
        service.patch("/api/accounts/PLC 7", json={"active": False})
        assert (service.patch("/api/accounts/PLC 7", json={"active": True}).status_code, send()) == (422, 401)
        new = service.post("/api/accounts/PLC 7/reset", json={}).json()["token"]
        assert send() == 401
        plc.headers["Authorization"] = f"Bearer {new}"
        assert plc.post(f"{batch_path('by a gateway')}/end").status_code == 200
    reader = {"Authorization": f"Bearer {add(service, 'Prometheus', 'viewer', program=True).json()['token']}"}
    assert [
        service.request(*route, headers=reader).status_code
        for route in (("GET", "/metrics"), ("POST", "/api/samples"))
    ] == [200, 403]
    assert add(service, "root", "administrator", program=True).status_code == 422
    assert "pw_" not in service.get("/api/accounts").text + service.get("/api/audit/trail.csv").text


@one_database
def test_a_plant_with_an_administrator_keeps_one_and_makes_up_no_token(config, db, monkeypatch, capsys):
    monkeypatch.delenv("PHASEWATCH_TOKEN")
    with in_thread(config, db) as service:
        service.headers["Authorization"] = f"Bearer {capsys.readouterr().err.split()[1]}"
        with person(service, "Ada", "administrator") as ada:
            for change in ({"role": "engineer"}, {"active": False}):
                assert "only administrator" in ada.patch("/api/accounts/Ada", json=change).text
    with in_thread(config, db) as service, stranger(service) as client:
        assert "Token" not in capsys.readouterr().err
        assert client.get("/api/status", headers={"Authorization": "Bearer"}).status_code == 401
        assert [sign_in(client, "x", "").status_code, sign_in(client, "Ada").status_code] == [401, 303]


@one_database
def test_guessing_is_throttled_wherever_a_password_is_asked_for(service):
    with person(service, "Cy", "viewer") as cy:
        wrong = {"current": "a wrong guess", "password": FIRST_PASSWORD}
        assert [cy.put("/api/me/password", json=wrong).status_code for _ in range(2)] == [403] * 2
        assert [sign_in(cy, "cy", "a wrong guess").status_code for _ in range(4)] == [401] * 3 + [429]
        assert "try again in" in sign_in(cy, "Cy").text
        assert status(cy) == 200
    assert sum(each["subject"] == "Cy" for each in trail(service, "password refused")) == 5


def test_the_throttle_limits_a_name_an_address_and_both_and_then_forgets():
    def admitted(throttle, attempts):
        count = 0
        for attempt in attempts:
            try:
                throttle.admit(Attempt(*attempt))
                count += 1
            except TooMany:
                pass
        return count

    assert admitted(PasswordThrottle(), [(n, "anna", str(n)) for n in range(99)]) == 20
    assert admitted(PasswordThrottle(), [(n, str(n), "here") for n in range(99)]) == 50
    throttle = PasswordThrottle()
    assert admitted(throttle, [(n, "anna", "here") for n in range(99)]) == 5
    assert admitted(throttle, [(99, "anna", "there"), (99, "ben", "here"), (WINDOW, "anna", "here")]) == 3


def test_a_password_is_salted_and_a_session_grows_old(monkeypatch):
    monkeypatch.setattr(passwords, "COST", COST)
    first, second = (asyncio.run(passwords.hashed("café au lait", "x")) for _ in range(2))
    assert (first != second, first[:17]) == (True, "scrypt$32768$8$3$")
    assert asyncio.run(passwords.matches("cafe\u0301 au lait", first))
    assert [bool(Directory().holder(Session("", "x", None, 10.0), now)) for now in (9, 10)] == [True, False]


def test_changes_are_recorded_with_them_or_not_at_all(config, db, faulty):
    with in_thread(config, db) as service, person(service, "Eve", "engineer") as eve:
        service.add("B", faulty)
        alarm = service.alarms("process")[0]["id"]
        eve.post(f"/api/alarms/{alarm}/acknowledge", json={"comment": "seen"})
        eve.post(f"{batch_path('B')}/end")
        for label, reason in (("leak", None), ("air", "=lab report\0")):
            eve.put(f"{batch_path('B')}/label", json={"label": label, "reason": reason})
        assert eve.put(f"{batch_path('B')}/label", json={"label": "x", "onset": 1e6}).status_code == 422
        own = {each["action"]: each for each in eve.read("/api/audit?unit=default&batch=B")[::-1]}
        told = lambda action, key: [own[action]["old"][key], own[action]["new"][key], own[action]["why"]]  # noqa: E731
        assert told("alarm acknowledged", "state") == ["unacknowledged", "acknowledged", "seen"]
        assert told("label changed", "label") == ["leak", "air", "=lab report\ufffd"]
        assert (own["label changed"]["who"], own["label changed"]["role"]) == ("Eve", "engineer")

        db.rows("ALTER TABLE audit RENAME COLUMN why TO broken")
        assert eve.put(f"{batch_path('B')}/label", json={"label": "unrecorded"}).status_code == 503
        db.rows("ALTER TABLE audit RENAME COLUMN broken TO why")
        assert db.rows("SELECT label FROM batches") == [("air",)]


@one_database
def test_a_replaced_model_file_and_a_start_or_end_by_hand_are_recorded(
    serve, penicillin_model_file, quick_model_file, good
):
    service = serve(f"units.default.model = '{penicillin_model_file}'")
    service.add("sent", good[:2])
    service.post(f"{batch_path('sent')}/end")
    service = serve(f"units.default.model = '{quick_model_file}'")
    with person(service, "Olu", "operator") as olu:
        for step in ("start", "start", "end", "end"):
            olu.post(f"{batch_path('B')}/{step}").raise_for_status()
    digests = [
        hashlib.sha256(each.read_bytes()).hexdigest() for each in (penicillin_model_file, quick_model_file)
    ]
    assert [
        [each[key] for key in ("who", "action", "old", "new")] for each in trail(service) if each["batch"]
    ] == [
        ["phasewatch", "model taken up", *digests],
        ["Olu", "batch started", None, "running"],
        ["Olu", "batch ended", "running", "ended by call"],
    ]


def test_people_sign_in_and_out_while_the_disk_is_full_and_it_is_recorded_afterwards(config, db, good):
    with in_thread(config, db) as service, person(service, "Ida", "viewer") as ida, copy_of(ida) as old:
        db.fill(service, True)
        assert 503 in [service.offer(f"B{n}", good).status_code for n in range(3)]
        ida.post("/sign-out")
        assert (status(old), sign_in(ida, "Ida").status_code, status(ida)) == (401, 303, 200)
        assert add(service, "PLC", "gateway").status_code == 503
        db.fill(service, False)
        eventually(lambda: [each["action"] for each in trail(service)[-2:]] == ["signed out", "signed in"])
        assert (status(old), status(ida)) == (401, 200)
        for odd in ("search=%00", "unit=%00", "since=nan", "until=inf", "search=%5C"):
            assert ida.get(f"/api/audit?{odd}").status_code == 200


@one_database
def test_a_simulated_batch_is_recorded(config, db, monkeypatch):
    monkeypatch.setattr(Placing, "is_for_trials", lambda *_: asyncio.sleep(0, True))
    with in_thread(config, db) as service:
        service.post("/api/workbench/units/default/trial", json={"faulty": True}).raise_for_status()
        assert [(each["unit"], each["new"]) for each in trail(service, "simulated")] == [
            ("default", {"faulty": True})
        ]
        eventually(lambda: service.read("/api/batches"))


def test_the_export_can_be_checked_on_its_own_and_an_edit_in_the_database_shows(config, db, monkeypatch):
    monkeypatch.setattr(audit_routes, "BLOCK", 2)
    with in_thread(config, db) as service:
        for name in ("=1+1", "'@b", "Ünal", 'c,"d"', "-5"):
            add(service, name, "gateway", reason=f"{name}\nmore")
        add(service, "e", "gateway", reason="")
        rows, previous = list(csv.DictReader(io.StringIO(service.get("/api/audit/trail.csv").text))), ""
        assert "'=1+1" in [row["subject"] for row in rows]
        for row in rows:  # as the manual describes it
            cells = [
                text[1:] if text[:1] == "'" and text.lstrip("' ")[:1] in tuple("=+-@") else text
                for text in row.values()
            ]
            line = json.dumps([previous, *cells[:-1]], separators=(",", ":"))
            previous = row["digest"]
            assert hashlib.sha256(line.encode()).hexdigest() == previous
        check = lambda: service.inside(lambda plant: plant.database.read(audit.check))  # noqa: E731
        assert check() == {"entries": len(rows), "digest": previous, "broken_at": None}
        assert [each["subject"] for each in trail(service, "C,")] == ['c,"d"']
        assert trail(service, "%") == service.read(f"/api/audit?since={datetime.now().timestamp() + 9}") == []
        db.rows("UPDATE audit SET who = 'someone' WHERE id = 4")
        assert check()["broken_at"] == 4
        db.rows("DELETE FROM audit WHERE id = 2")
        assert check()["broken_at"] == 2


def test_accounts_move_to_postgres_and_a_standby_follows_them(config, postgres, tmp_path, monkeypatch):
    monkeypatch.setattr(accounts, "LOOK_EVERY", 0.05)
    file, db, port = SqliteFile(tmp_path / "plant.db"), postgres.new_database(), free_port()
    with ExitStack() as stack, ExitStack() as first:
        with in_thread(config, file, port) as service:
            anna = stack.enter_context(person(service, "Anna", "operator"))
            before = trail(service)
        move(file.location, db.location)
        active = first.enter_context(in_thread(config, db, port))
        standby = stack.enter_context(in_thread(config, db))
        there = stack.enter_context(stranger(standby))
        there.cookies.update(anna.cookies)
        assert (trail(anna), status(there), add(standby, "x", "gateway").status_code) == (before, 200, 503)
        anna.post("/sign-out")
        eventually(lambda: status(there) == 401)
        assert (sign_in(there, "Anna").status_code, status(there)) == (303, 200)
        assert trail(active)[-1]["action"] == "signed out"
        first.close()
        eventually(lambda: standby.get("/health").is_success and trail(there)[-1]["action"] == "signed in")
        assert standby.inside(lambda plant: plant.database.read(audit.check))["broken_at"] is None


def test_a_database_with_an_audit_trail_is_not_moved_into(config, postgres, tmp_path):
    file, db = SqliteFile(tmp_path / "plant.db"), postgres.new_database()
    for each in (file, db):
        with in_thread(config, each) as service:
            add(service, "PLC", "gateway")
    with pytest.raises(InputError, match="an audit trail already"):
        move(file.location, db.location)


def test_guesses_at_the_services_token_are_limited_and_shut_no_program_out(serve, penicillin_model_file):
    def status(token):
        return client.get("/api/status", headers={"Authorization": f"Bearer {token}"}).status_code

    client = serve(f"units.R1.model = '{penicillin_model_file}'")
    own = add(client, "screen", "viewer", program=True).json()["token"]
    assert ({status("outdated") for _ in range(60)}, status(TOKEN)) == ({401}, 200)
    assert [status(f"guess-{n}") for n in range(50)] == [401] * 49 + [429]
    assert (status(TOKEN), status(own), client.get("/health", headers={"Authorization": ""}).status_code) == (
        429,
        200,
        200,
    )


def test_wrong_tokens_count_for_their_own_address_and_for_five_minutes():
    throttle = TokenThrottle()
    for second in range(50):
        throttle.count("here", str(second), second)
    throttle.admit("elsewhere", 50)
    with pytest.raises(TooMany):
        throttle.admit("here", WINDOW - 1)
    throttle.admit("here", WINDOW)

"""Two instances on one PostgreSQL, under load."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import httpx
import pytest
from live.plant_floor import webhook_receiver
from live.serving import as_process, eventually, in_thread, replayed

UNITS = [f"U{number}" for number in range(6)]
STORY = ("event", "state", "message")


def is_active(client):
    with suppress(httpx.TransportError):
        return client.get("/health", timeout=1).is_success


class Load:
    """Each unit sends its samples singly, to whichever instance takes them. The last ones are held back."""

    def __init__(self, clients, samples):
        self.clients, self.samples = clients, samples
        self.acknowledged = {unit: [] for unit in UNITS}
        self.may_finish, self.stopped = threading.Event(), threading.Event()

    @property
    def count(self):
        return min(map(len, self.acknowledged.values()))

    def send(self, unit):
        verdicts, turn = self.acknowledged[unit], 0
        while len(verdicts) < len(self.samples) and not self.stopped.is_set():
            if len(verdicts) == len(self.samples) - 20:
                self.may_finish.wait()
            with suppress(httpx.TransportError):
                body = self.samples[len(verdicts) :][:1]
                answer = self.clients[turn].post(f"/api/units/{unit}/batches/B/samples", json=body, timeout=2)
                if answer.status_code != 503:
                    verdicts += answer.raise_for_status().json()
                    continue
            turn = (turn + 1) % len(self.clients)
            time.sleep(0.05)

    @contextmanager
    def running(self):
        with ThreadPoolExecutor(len(UNITS)) as pool:
            senders = [pool.submit(self.send, unit) for unit in UNITS]
            try:
                yield self
                self.may_finish.set()
                for sender in senders:
                    sender.result(120)
            finally:
                self.stopped.set()
                self.may_finish.set()


@pytest.fixture
def pair(postgres, plant_file, penicillin_model_file):
    """The database, the active instance, the standby, and the receiver of their notices."""
    with ExitStack() as stack:
        db, receiver = postgres.new_database(), stack.enter_context(webhook_receiver())
        units = "".join(f"units.{unit}.model = '{penicillin_model_file}'\n" for unit in (*UNITS, "unbroken"))
        config = plant_file(f"{units}webhooks.pager.url = '{receiver.url}'")
        yield db, *(stack.enter_context(as_process(config, db)) for _ in range(2)), receiver


def assert_as_if_unbroken(client, load, model, receiver=None):
    expected = replayed(model, "B", load.samples)
    client.add("B", load.samples, "unbroken")
    journal = client.journal("process")
    stories = {unit: [] for unit in (*UNITS, "unbroken")}
    for entry in journal:
        stories[entry["unit"]].append([entry[key] for key in STORY])
    for unit in UNITS:
        assert load.acknowledged[unit] == client.verdicts("B", unit) == expected
        assert stories[unit] == stories["unbroken"] != []
    if receiver:
        ids = {entry["id"] for entry in journal}
        eventually(lambda: ids <= {int(notice["id"].split("-")[1]) for *_, notice in receiver.calls})


def first_alarm(model, samples):
    return next(at for at, verdict in enumerate(replayed(model, "B", samples)) if verdict["alarm"])


def test_the_standby_takes_over_from_an_instance_that_is_killed(pair, penicillin_model, faulty):
    _, active, standby, receiver = pair
    assert (standby.get("/health").json(), standby.offer("B", faulty, "U0").status_code) == (
        {"status": "standby"},
        503,
    )
    assert "is the standby" in standby.read("/api/status")["troubles"][0]
    alarmed = first_alarm(penicillin_model, faulty)
    with Load([active, standby], faulty).running() as load:
        eventually(lambda: load.count > alarmed, 120)
        active.process.kill()
        eventually(lambda: is_active(standby), 15)
    assert_as_if_unbroken(standby, load, penicillin_model, receiver)


def test_an_instance_that_is_frozen_is_replaced_and_cannot_write_when_it_thaws(
    pair, penicillin_model, faulty
):
    db, active, standby, receiver = pair
    alarmed = first_alarm(penicillin_model, faulty)
    waiting = "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"
    with Load([active, standby], faulty).running() as load:
        eventually(lambda: load.count > alarmed - 3, 120)
        with (
            db.connect() as sql
        ):  # the worst moment: it freezes within a transaction, and holds the lease's row
            sql.execute("LOCK TABLE samples IN SHARE MODE")
            eventually(lambda: db.rows(waiting))
            active.process.send_signal(signal.SIGSTOP)
        eventually(lambda: is_active(standby), 15)
        with ThreadPoolExecutor(1) as pool:
            stray = pool.submit(active.offer, "stray", faulty[:1], "U0")
            active.process.send_signal(signal.SIGCONT)
            assert stray.result().status_code == 503
        eventually(lambda: active.get("/health").json() == {"status": "standby"})
    assert standby.verdicts("stray", "U0") == []
    assert_as_if_unbroken(standby, load, penicillin_model, receiver)

    standby.process.terminate()
    eventually(lambda: is_active(active), 15)
    assert active.add("B", faulty, "U0") == load.acknowledged["U0"]
    assert "Traceback" not in active.log() + standby.log()


def test_a_writer_whose_epoch_has_passed_stores_nothing(postgres, penicillin_model_file, good):
    db = postgres.new_database()
    with in_thread(penicillin_model_file, db) as client:
        client.add("B", good[:5])
        db.rows("UPDATE service SET epoch = epoch + 1")  # as a takeover does, but leaving its session alone
        assert client.offer("B", good[5:9]).status_code == 503
        assert db.rows("SELECT count(*) FROM samples") == [(5,)]


@pytest.mark.parametrize("mode", ["fast", "immediate"])
def test_the_service_outlasts_a_restart_of_postgres(
    mode, postgres, plant_file, penicillin_model, penicillin_model_file, faulty
):
    config = plant_file(
        "".join(f"units.{unit}.model = '{penicillin_model_file}'\n" for unit in (*UNITS, "unbroken"))
    )
    with in_thread(config, postgres.new_database()) as client:
        with Load([client], faulty[:300]).running() as load:
            eventually(lambda: load.count > 50, 120)
            postgres.stop(mode)
            try:
                eventually(lambda: client.get("/health").json() == {"status": "cannot store"})
                assert client.get("/api/batches").status_code == 503
            finally:
                postgres.start()
        assert_as_if_unbroken(client, load, penicillin_model)

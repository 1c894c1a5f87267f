"""Running the service for tests, on loopback: in a thread, or as a process that can be killed."""

import asyncio
import inspect
import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from urllib.parse import quote

import httpx
import pytest

from phasewatch.live import service

TOKEN = "a token for tests"
one_database = pytest.mark.parametrize("new_db", ["sqlite"], indirect=True)  # for slow tests of other things


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as spare:
        return spare.getsockname()[1]


def eventually(look, seconds=30):
    """The first true thing that `look` returns. The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.03)
    return found


def command(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "phasewatch", *map(str, arguments)], capture_output=True, text=True
    )


def listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


def samples_of(batches, batch):
    rows = zip(batches[batch].time.tolist(), batches[batch].values.tolist(), strict=True)
    return [{"time": time, "values": dict(zip(batches.tags, row, strict=True))} for time, row in rows]


def replayed(model, batch, samples):
    """As the first batch of a unit."""
    run = model.start(batch, baseline=model.baseline)
    return [run.update(sample["values"], sample["time"]).to_dict() for sample in samples]


def batch_path(batch, unit="default"):
    return f"/api/units/{unit}/batches/{quote(batch, safe='')}"


class Client(httpx.Client):
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}"
        headers = {"Authorization": f"Bearer {TOKEN}"}
        super().__init__(base_url=self.url, headers=headers, trust_env=False, verify=False, timeout=60)

    def read(self, path):
        return self.get(path).raise_for_status().json()

    def offer(self, batch, samples, unit="default"):
        return self.post(f"{batch_path(batch, unit)}/samples", json=samples)

    def add(self, batch, samples, unit="default"):
        return self.offer(batch, samples, unit).raise_for_status().json()

    def verdicts(self, batch, unit="default"):
        answer = self.get(f"{batch_path(batch, unit)}/verdicts")
        return [] if answer.status_code == 404 else answer.json()

    def alarms(self, kind, state=None):
        listed = self.read("/api/alarms")
        return [alarm for alarm in listed if alarm["kind"] == kind and state in (None, alarm["state"])]

    def journal(self, kind):
        """The oldest first."""
        return [entry for entry in self.read("/api/journal?limit=1000")[::-1] if entry["kind"] == kind]

    def rejects(self):
        return [reject["reason"] for reject in self.read("/api/rejects")]

    def entry(self, unit):
        return next(entry for entry in self.read("/api/overview")["entries"] if entry["unit"] == unit)


@contextmanager
def in_thread(path, db, port=None):
    """Yield a client. Its `inside(function)` calls `function(plant)` in the service's own thread."""
    port, seen = port or free_port(), {}

    async def look_in(plant):
        seen.update(plant=plant, loop=asyncio.get_running_loop(), stop=asyncio.Event())
        await seen["stop"].wait()

    def inside(function):
        async def call():
            result = function(seen["plant"])
            return await result if inspect.iscoroutine(result) else result

        return asyncio.run_coroutine_threadsafe(call(), seen["loop"]).result(30)

    thread = threading.Thread(
        target=lambda: asyncio.run(service.run(path, port, db.location, look_in)), daemon=True
    )
    thread.start()
    eventually(lambda: "stop" in seen or not thread.is_alive(), 120)
    try:
        with Client(port) as client:
            client.inside = inside
            yield client
    finally:
        seen["loop"].call_soon_threadsafe(seen["stop"].set)
        thread.join(30)


@contextmanager
def as_process(path, db, port=None, token=TOKEN):
    """Yield a client with the `process`, which is killed at the end. Its `log` is beside `path`."""
    port = port or free_port()
    log_file = path.with_name(f"{port}.log")
    line = [sys.executable, "-m", "phasewatch", "serve", path, "--port", str(port), "--db", db.given]
    with (
        log_file.open("a") as log,
        subprocess.Popen(line, env=os.environ | {"PHASEWATCH_TOKEN": token}, stderr=log) as process,
        Client(port) as client,
    ):
        try:
            eventually(lambda: listening(port) or process.poll() is not None, 120)
            client.process, client.log = process, log_file.read_text
            yield client
        finally:
            process.kill()

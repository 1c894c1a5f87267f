"""The service under load: `python benchmarks/service.py`.

Every sender, a unit or a gateway, has its own connection and a fixed schedule.
A sample's delay runs from when it was due until its verdict is back, so a service that falls behind cannot
hide it. At the end the service is killed, and the samples in its database are counted.
With `--postgres URL`, each load is also run on a new database of that server, which is dropped afterwards.
`--pages` times the page of a very long batch, a very long list of batches, and the furthest correction.
"""

import argparse
import asyncio
import json
import os
import re
import secrets
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import numpy as np
import psycopg
from sqlalchemy import func, insert, select
from uvicorn.loops.auto import auto_loop_factory

import phasewatch
from phasewatch.live.config import locate
from phasewatch.live.domain.ledger import HORIZON
from phasewatch.live.store import history, tables
from phasewatch.live.store.database import opened
from phasewatch.simulate import FAULTS, draw_faults, penicillin

TOKEN = "benchmark"
WATCHED = "/api/units/watched/batches/long"
COUNTS = "SELECT count(nullif(unit, 'watched')), count(*) FROM {}report_verdicts"
RAMP = 2.0  # seconds over which the units start; their delays count too
LONG = 100_000  # samples of the batch that viewers watch, and batches in the list
GOOD = 72  # batches of the load, before its faulty ones
LOOKING = 10.0  # seconds at the overview before a batch is opened
GRACE = 1.0  # seconds; what a unit has not sent by then counts against the rate


class Load(NamedTuple):
    rate: int  # samples a second, in all
    name: str
    units: int  # in one request
    samples: int  # of each unit in one request
    length: float  # its share of --seconds
    viewers: int = 0  # of the charts of one long batch, which goes on
    crowded: bool = False  # all batches are of one unit, which also gets 20 requests a second that it refuses


LOADS = [
    Load(2500, "1 sample", 1, 1, 0.25),
    Load(2500, "1 sample; 6 viewers", 1, 1, 0.25, 6),
    Load(2500, "1 sample; one unit, refusals", 1, 1, 0.25, crowded=True),
    Load(5000, "1 sample", 1, 1, 0.5),
    Load(5000, "1 sample of 20 units", 20, 1, 1),
    Load(5000, "5 samples", 1, 5, 1),
    Load(10_000, "10 samples", 1, 10, 0.25),
]


class Client:
    """The least HTTP that works, as the load shares the machine with the service."""

    def __init__(self, reader, writer):
        self.reader, self.writer = reader, writer

    async def ask(self, method, path, body=b"", status=b"200"):
        head = f"{method} {path} HTTP/1.1\r\nHost: plant\r\nAuthorization: Bearer {TOKEN}\r\n"
        head += "Content-Type: application/json\r\n" * (method == "PUT")
        self.writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
        head = await self.reader.readuntil(b"\r\n\r\n")
        answer = await self.reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
        if not head.startswith(b"HTTP/1.1 " + status):
            raise RuntimeError(f"{path}: {answer.decode()}")
        return answer


def wait_for(service, port):
    for _ in range(1200):
        with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
            return
        if service.poll() is not None:
            break
        time.sleep(0.1)
    raise RuntimeError("the service did not start")


def requests(units, batches, load):
    """One sender's requests, as paths and bodies. A batch is a list of samples as JSON."""
    for number in count():
        samples = [batches[(unit + number) % len(batches)] for unit in units]
        paths = [f"/api/units/U{unit}/batches/B{number}" for unit in units]
        if load.crowded:
            paths = [f"/api/units/U0/batches/B{number}-{unit}" for unit in units]
        for at in range(0, len(samples[0]), load.samples):
            if load.units == 1:
                yield f"{paths[0]}/samples", f"[{','.join(samples[0][at : at + load.samples])}]"
            else:
                pairs = zip(units, samples, strict=True)
                rows = (f'{{"unit":"U{unit}","batch":"B{number}",{own[at][1:]}' for unit, own in pairs)
                yield "/api/samples", f"[{','.join(rows)}]"
        yield from ((f"{path}/end", "") for path in paths)


async def run_sender(client, requests, due, every, end, delays):
    for path, body in requests:
        if not body:
            await client.ask("POST", path)
            continue
        if due > end - every / 2 or time.perf_counter() > end + GRACE:
            return
        await asyncio.sleep(due - time.perf_counter())
        await client.ask("POST", path, body.encode())
        delays.append(time.perf_counter() - due)
        due += every


async def watch_dashboard(client, end):
    while time.perf_counter() < end:
        await client.ask("GET", "/api/status")
        await client.ask("GET", "/api/overview")
        await asyncio.sleep(1)


async def begin_long_batch(client, samples):
    """The samples of one batch, each many times over. Return the rest of them."""
    values = [json.loads(sample)["values"] for sample in samples]
    scale = len(samples) / (LONG + 100)
    rows = (json.dumps({"time": at * scale, "values": values[int(at * scale)]}) for at in count())
    for _ in range(LONG // 5000):
        await client.ask("POST", f"{WATCHED}/samples", f"[{','.join(islice(rows, 5000))}]".encode())
    await client.ask("GET", f"{WATCHED}/charts")
    return rows


async def watch_charts(port, viewers, rows, end):
    sender, *screens = [await connect(port) for _ in range(viewers + 1)]
    while viewers and time.perf_counter() < end:
        await sender.ask("POST", f"{WATCHED}/samples", f"[{next(rows)}]".encode())
        await asyncio.gather(asyncio.sleep(1), *(each.ask("GET", f"{WATCHED}/charts") for each in screens))


async def send_refused(port, crowded, end):
    client, twice = await connect(port), [{"time": 0, "values": {"pH": value}} for value in (5, 6)]
    while crowded and time.perf_counter() < end:
        await client.ask("POST", "/api/units/U0/batches/refused/samples", json.dumps(twice).encode(), b"409")
        await asyncio.sleep(1 / 20)


async def connect(port):
    return Client(*await asyncio.open_connection("127.0.0.1", port))


async def usage(client):
    """The service's processor seconds and resident bytes, which it can report on Linux only."""
    text = (await client.ask("GET", "/metrics")).decode()
    names = ("cpu_seconds_total", "resident_memory_bytes")
    found = [re.search(rf"^process_{name} (\S+)", text, re.MULTILINE) for name in names]
    return [float(match[1]) if match else np.nan for match in found]


async def drive(port, units, batches, load, seconds):
    groups = [range(first, first + load.units) for first in range(0, units, load.units)]
    screen, *clients = [await connect(port) for _ in range(len(groups) + 1)]
    rows = await begin_long_batch(screen, batches[0]) if load.viewers else None
    before, _ = await usage(screen)
    start, every, delays = time.perf_counter() + 0.1, units * load.samples / load.rate, []
    firsts = start + np.random.default_rng(0).uniform(0, RAMP, len(groups))
    senders = [
        run_sender(client, requests(group, batches, load), first, every, first + seconds, delays)
        for client, group, first in zip(clients, groups, firsts.tolist(), strict=True)
    ]
    watchers = (
        watch_dashboard(screen, start + seconds),
        watch_charts(port, load.viewers, rows, start + seconds),
        send_refused(port, load.crowded, start + seconds),
    )
    await asyncio.wait_for(asyncio.gather(*senders, *watchers), seconds + 60)
    after, memory = await usage(screen)
    return np.array(delays), after - before, memory


def as_json(batch, tags):
    rows = zip(batch.time.tolist(), batch.values.tolist(), strict=True)
    return [json.dumps({"time": at, "values": dict(zip(tags, row, strict=True))}) for at, row in rows]


@contextmanager
def sqlite_file(folder):
    """Yield what `--db` takes, and a function that counts the load's samples and the bytes of each."""

    def stored():
        with closing(sqlite3.connect(path)) as sql:
            own, every = sql.execute(COUNTS.format("")).fetchone()
        return own, path.stat().st_size / every

    yield (path := folder / f"{secrets.token_hex(4)}.db"), stored


@contextmanager
def postgres_database(server):
    def stored():
        with psycopg.connect(url) as sql:
            own, every = sql.execute(COUNTS.format("phasewatch.")).fetchone()
            (size,) = sql.execute("SELECT pg_total_relation_size('phasewatch.samples')").fetchone()
        return own, size / every

    name = f"benchmark_{secrets.token_hex(4)}"
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        try:
            yield (url := urlsplit(server)._replace(path=f"/{name}").geturl()), stored
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def serving(db, folder):
    """Yield a function that runs a coroutine, and the port. The service is killed at the end."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    command = [
        sys.executable,
        "-m",
        "phasewatch",
        "serve",
        folder / "plant.toml",
        f"--port={port}",
        f"--db={db}",
    ]
    with (
        subprocess.Popen(command, env=os.environ | {"PHASEWATCH_TOKEN": TOKEN}) as service,
        asyncio.Runner(loop_factory=auto_loop_factory()) as runner,
    ):
        try:
            wait_for(service, port)
            yield runner.run, port
        finally:
            service.kill()


async def timed(client, *paths):
    began = time.perf_counter()
    for path in paths:
        await client.ask("GET", path)
    return time.perf_counter() - began


async def fill(port, batches):
    """A long batch, and on another unit as many ended ones as a correction reaches."""
    client = await connect(port)
    await begin_long_batch(client, batches[0])
    for number in range(HORIZON):
        path = f"/api/units/U0/batches/B{number}"
        await client.ask("POST", f"{path}/samples", f"[{','.join(batches[number % GOOD])}]".encode())
        await client.ask("POST", f"{path}/end")


def add_past_batches(db):
    """Copies of one batch's record, under other names and on ten units."""
    with opened(locate(str(db))) as backend, backend.engine.begin() as sql:
        backend.begin(sql)
        record = dict(
            sql.execute(select(tables.batches).where(tables.batches.c.ended > 0)).mappings().first()
        )
        first = history.last_id(sql, tables.batches) + 1
        own = ({"id": at, "unit": f"U{1 + at % 10}", "batch": f"P{at}"} for at in range(first, first + LONG))
        sql.execute(insert(tables.batches), [record | {"place": None} | each for each in own])


async def time_pages(port):
    """Seconds for the requests that a page makes, in a service that has just started."""
    client, page = await connect(port), (f"{WATCHED}/summary", f"{WATCHED}/charts")
    await client.ask("GET", "/")
    await asyncio.sleep(LOOKING)
    times = {"A batch's page, at the first look": await timed(client, *page)}
    await client.ask("POST", f"{WATCHED}/samples", json.dumps([{"time": 400, "values": {"pH": 5}}]).encode())
    times["The same, after a new sample"] = await timed(client, *page)
    times["The same, for another tag"] = await timed(client, page[0], f"{page[1]}?tag=volume")
    for name, query in (
        ("The list of batches", ""),
        ("Its oldest page, for one unit", "&unit=U1&before=2000"),
        ("A search that matches none", "&search=absent&since=2020-01-01T00:00"),
        ("An outcome that none has", "&outcome=unscored"),
    ):
        times[name] = await timed(client, "/api/units", f"/api/batches?limit=101{query}")
    began = time.perf_counter()
    await client.ask("PUT", "/api/units/U0/batches/B0/label", b'{"label": "leak"}')
    while json.loads(await client.ask("GET", "/api/units/U0/baseline"))["backlog"]:
        await asyncio.sleep(0.1)
    return times | {f"A correction, {HORIZON} batches back": time.perf_counter() - began}


def measure_pages(db, folder, batches):
    with serving(db, folder) as (run, port):
        run(fill(port, batches))
    with opened(locate(str(db))) as backend, backend.engine.connect() as sql:
        size = sql.scalar(select(func.sum(func.length(tables.baselines.c.content)))) / HORIZON
    print(f"The baselines take {size / 1000:.0f} kB for each batch.")
    add_past_batches(db)
    with serving(db, folder) as (run, port):
        return run(time_pages(port))


def measure(db, count_stored, folder, units, batches, load, seconds):
    with serving(db, folder) as (run, port):
        delays, cpu, memory = run(drive(port, units, batches, load, seconds))
    stored, size = count_stored()
    sent = load.units * load.samples * len(delays)
    figures = [f"{1000 * delay:.1f}" for delay in np.percentile(delays, [50, 99, 100])]
    costs = [f"{1e6 * cpu / sent:.0f}", f"{memory / 2**20:.0f}", f"{size:.0f}"]
    return [
        f"{load.rate:,}",
        load.name,
        f"{sent / seconds:,.0f}",
        *figures,
        f"{stored:,} of {sent:,}",
        *costs,
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--units", type=int, default=500, help="a multiple of 20")
    parser.add_argument("--seconds", type=float, default=44, help="of the longer loads")
    parser.add_argument("--folder", help="on the disk to measure; by default the temporary folder")
    parser.add_argument("--postgres", metavar="URL", help="of a user who may create databases")
    parser.add_argument("--load", type=int, action="append", help="only this one, counted from 0")
    parser.add_argument("--pages", action="store_true", help="time the largest pages in place of the loads")
    options = parser.parse_args()
    past = penicillin(40, draw_faults(FAULTS, 3, seed=1, onset=(60, 250)), seed=1)
    batches = penicillin(GOOD, draw_faults(FAULTS, 1, seed=2, onset=(60, 250)), seed=2).batches
    texts = [as_json(batch, batches.tags) for batch in batches]
    with tempfile.TemporaryDirectory(dir=options.folder) as name:
        folder = Path(name)
        model = phasewatch.fit(past.batches, past.labels, {"titre": (1.3, None)}, quality=past.quality)
        model.save(folder / "model.pwm")
        names = ["watched", *(f"U{unit}" for unit in range(options.units))]
        units = (f'[units.{unit}]\nmodel = "model.pwm"\n' for unit in names)
        (folder / "plant.toml").write_text("".join(units))
        databases, rows = {"SQLite": partial(sqlite_file, folder)}, []
        if options.postgres:
            databases["PostgreSQL"] = partial(postgres_database, options.postgres)
        for kind, new_database in databases.items() if options.pages else ():
            with new_database() as (db, _):
                for page, seconds in measure_pages(db, folder, texts).items():
                    print(f"| {kind} | {page} | {seconds:.3f} s |")
        if options.pages:
            return
        for load in (LOADS[number] for number in options.load or range(len(LOADS))):
            for kind, new_database in databases.items():
                with new_database() as database:
                    seconds = load.length * options.seconds
                    rows.append([kind, *measure(*database, folder, options.units, texts, load, seconds)])
    header = [
        "Database",
        "Offered/s",
        "Per request",
        "Judged/s",
        "Median ms",
        "p99 ms",
        "Longest ms",
        "Stored after a kill",
    ]
    header += ["CPU µs/sample", "Memory MiB", "Bytes/sample"]
    for row in (header, ["---:"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()

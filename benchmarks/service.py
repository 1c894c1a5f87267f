"""The service under load: `python benchmarks/service.py`.

Every unit has its own connection and sends samples on a fixed schedule. A sample's delay runs from when it
was due until its verdict is back, so a service that falls behind cannot hide it. At the end the service is
killed, and the samples in its database are counted.
"""

import argparse
import asyncio
import json
import os
import re
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from itertools import count
from pathlib import Path

import numpy as np
from uvicorn.loops.auto import auto_loop_factory

import phasewatch
from phasewatch.simulate import FAULTS, draw_faults, penicillin

TOKEN = "benchmark"
RAMP = 2.0  # seconds over which the units start; their delays count too
LOADS = [(1000, 1), (5000, 1), (20_000, 10)]  # samples a second in all, and samples a request


class Client:
    """The least HTTP that works, as the load shares the machine with the service."""

    def __init__(self, reader, writer):
        self.reader, self.writer = reader, writer

    async def ask(self, method, path, body=b""):
        head = f"{method} {path} HTTP/1.1\r\nHost: plant\r\nAuthorization: Bearer {TOKEN}\r\n"
        self.writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
        head = await self.reader.readuntil(b"\r\n\r\n")
        answer = await self.reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
        if not head.startswith(b"HTTP/1.1 200"):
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


async def run_unit(client, unit, bodies, first, every, end, delays):
    due = first
    for number in count():
        batch = f"/api/units/U{unit}/batches/B{number}"
        for body in bodies[(unit + number) % len(bodies)]:
            if due >= end:
                return
            await asyncio.sleep(due - time.perf_counter())
            await client.ask("POST", f"{batch}/samples", body)
            delays.append(time.perf_counter() - due)
            due += every
        await client.ask("POST", f"{batch}/end")


async def watch_dashboard(client, end):
    while time.perf_counter() < end:
        await client.ask("GET", "/api/status")
        await client.ask("GET", "/api/overview")
        await asyncio.sleep(1)


async def usage(client):
    """The service's processor seconds and resident bytes, which it can report on Linux only."""
    text = (await client.ask("GET", "/metrics")).decode()
    names = ("cpu_seconds_total", "resident_memory_bytes")
    found = [re.search(rf"^process_{name} (\S+)", text, re.MULTILINE) for name in names]
    return [float(match[1]) if match else np.nan for match in found]


async def load(port, units, bodies, every, seconds):
    screen, *clients = [Client(*await asyncio.open_connection("127.0.0.1", port)) for _ in range(units + 1)]
    before, _ = await usage(screen)
    start, delays = time.perf_counter() + 0.1, []
    firsts = start + np.random.default_rng(0).uniform(0, RAMP, units)
    senders = [
        run_unit(client, unit, bodies, first, every, first + seconds, delays)
        for unit, (client, first) in enumerate(zip(clients, firsts.tolist(), strict=True))
    ]
    await asyncio.wait_for(
        asyncio.gather(*senders, watch_dashboard(screen, start + seconds)), 3 * seconds + 10
    )
    after, memory = await usage(screen)
    return np.array(delays), after - before, memory


def measure(folder, units, batches, rate, block, seconds):
    def body(batch, rows):
        pairs = zip(batch.time[rows].tolist(), batch.values[rows].tolist(), strict=True)
        return json.dumps(
            [{"time": at, "values": dict(zip(batches.tags, row, strict=True))} for at, row in pairs]
        ).encode()

    bodies = [[body(batch, slice(at, at + block)) for at in range(0, len(batch), block)] for batch in batches]
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    db = folder / f"{rate}.db"
    command = [
        sys.executable,
        "-m",
        "phasewatch",
        "serve",
        folder / "plant.toml",
        f"--port={port}",
        f"--db={db}",
    ]
    with subprocess.Popen(command, env=os.environ | {"PHASEWATCH_TOKEN": TOKEN}) as service:
        try:
            wait_for(service, port)
            with asyncio.Runner(loop_factory=auto_loop_factory()) as runner:
                delays, cpu, memory = runner.run(load(port, units, bodies, units * block / rate, seconds))
        finally:
            service.kill()
    with closing(sqlite3.connect(db)) as sql:
        (stored,) = sql.execute("SELECT count(*) FROM samples").fetchone()
    sent = block * len(delays)
    figures = [f"{1000 * delay:.1f}" for delay in np.percentile(delays, [50, 99, 100])]
    costs = [f"{1e6 * cpu / sent:.0f}", f"{memory / 2**20:.0f}", f"{db.stat().st_size / stored:.0f}"]
    return [f"{rate:,}", str(block), *figures, f"{stored:,} of {sent:,}", *costs]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--units", type=int, default=500)
    parser.add_argument(
        "--seconds", type=float, default=45, help="of the 5,000 load; the others take a third"
    )
    parser.add_argument("--folder", help="on the disk to measure; by default the temporary folder")
    options = parser.parse_args()
    history = penicillin(40, draw_faults(FAULTS, 3, seed=1, onset=(60, 250)), seed=1)
    batches = penicillin(72, draw_faults(FAULTS, 1, seed=2, onset=(60, 250)), seed=2).batches
    with tempfile.TemporaryDirectory(dir=options.folder) as name:
        folder = Path(name)
        phasewatch.fit(history.batches, history.labels).save(folder / "model.pwm")
        units = (f'[units.U{unit}]\nmodel = "model.pwm"\n' for unit in range(options.units))
        (folder / "plant.toml").write_text("".join(units))
        rows = [
            measure(folder, options.units, batches, rate, block, options.seconds / (1 if rate == 5000 else 3))
            for rate, block in LOADS
        ]
    header = ["Samples/s", "Per request", "Median ms", "p99 ms", "Longest ms", "Stored after a kill"]
    header += ["CPU µs/sample", "Memory MiB", "Bytes/sample"]
    for row in (header, ["---:"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()

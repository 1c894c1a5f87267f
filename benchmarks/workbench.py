"""What the workbench costs the samples that arrive meanwhile: `python benchmarks/workbench.py`.

Another process sends one unit's samples on a fixed schedule, and a delay runs from when its sample was due.
A second service, whose workbench is not used, gets the same samples: it shows what the machine itself adds.
"""

import argparse
import multiprocessing
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import httpx
import numpy as np

import phasewatch
from phasewatch.data.writing import tidy, write_table
from phasewatch.simulate import FAULTS, draw_faults, penicillin

TOKEN = "benchmark"
RATE = 20  # samples a second
PART = 512 << 10  # bytes, as the browser sends them


def client_of(port):
    headers = {"Authorization": f"Bearer {TOKEN}"}
    return httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=headers, trust_env=False, timeout=600)


def send(port, tags, rows, stop, results):
    delays, begun = [], time.time()
    with client_of(port) as client:
        for number in count():
            if (due := begun + number / RATE) > stop.value:
                return results.put(delays)
            time.sleep(max(0, due - time.time()))
            batch, row = divmod(number, len(rows))
            sample = {"time": row + 1, "values": dict(zip(tags, rows[row], strict=True))}
            client.post(f"/api/units/default/batches/{batch}/samples", json=[sample]).raise_for_status()
            delays.append((due, time.time() - due))
            if row == len(rows) - 1:
                client.post(f"/api/units/default/batches/{batch}/end").raise_for_status()


@contextmanager
def serving(folder, db):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    line = [sys.executable, "-m", "phasewatch", "serve", "model.pwm", "--port", str(port), "--db", db]
    with subprocess.Popen(line, cwd=folder, env=os.environ | {"PHASEWATCH_TOKEN": TOKEN}) as service:
        try:
            while service.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            yield port
        finally:
            service.terminate()


def steps(client, folder):
    """Each yields its name once it is done."""

    def call(method, path="", **options):
        return client.request(method, f"/api/workbench{path}", **options).raise_for_status().json()

    def job(path, **body):
        started = call("POST", path, json=body)["id"]
        while (now := call("GET", "/jobs")["jobs"][-1])["state"] in ("waiting", "running"):
            time.sleep(0.2)
        assert (now["id"], now["state"]) == (started, "done"), now

    time.sleep(10)
    yield "Nothing"
    dataset = call("POST", "/datasets", json={"name": "History"})["id"]
    for name, holds in (("batches.csv", "data"), ("labels.csv", "labels")):
        content = (folder / name).read_bytes()
        for start in range(0, len(content), PART):
            query = {"name": name, "holds": holds, "size": len(content), "start": start}
            call("PUT", f"/datasets/{dataset}/files", params=query, content=content[start : start + PART])
    yield f"Uploading {(folder / 'batches.csv').stat().st_size / 1e6:.0f} MB"
    job(f"/datasets/{dataset}/read")
    yield "Reading"
    job(f"/datasets/{dataset}/explore")
    yield "Exploring"
    job("/candidates", dataset=dataset, name="New", recipe={"unit": "default"})
    yield "Fitting and testing"
    bench = call("GET")
    change = {"model": bench["candidates"][0]["digest"], "seen": bench["units"][0]["model"]["digest"]}
    call("PUT", "/units/default/model", json=change)
    time.sleep(5)
    yield "Putting it on the unit, and 5 s more"
    call("DELETE", f"/datasets/{dataset}")
    time.sleep(5)
    yield "Deleting the data set, and 5 s more"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, default=500)
    history = penicillin(parser.parse_args().batches, draw_faults(FAULTS, 2), seed=1)
    past, context = penicillin(40, seed=2).batches, multiprocessing.get_context("spawn")
    stop, queues, spans = context.Value("d", np.inf), [context.Queue(), context.Queue()], []
    with tempfile.TemporaryDirectory() as scratch:
        write_table(tidy(history.batches), (folder := Path(scratch)) / "batches.csv")
        rows = (f"{batch},{label.name},{label.onset or ''}\n" for batch, label in history.labels.items())
        (folder / "labels.csv").write_text("batch,label,onset\n" + "".join(rows))
        phasewatch.fit(past).save(folder / "model.pwm")
        with serving(folder, "a.db") as port, serving(folder, "b.db") as other, client_of(port) as client:
            readings = past.items[0].values.tolist()
            for each, results in zip((port, other), queues, strict=True):
                context.Process(
                    target=send, args=(each, past.tags, readings, stop, results), daemon=True
                ).start()
            time.sleep(5)
            begun = time.time()
            for name in steps(client, folder):
                spans.append((name, begun, begun := time.time()))
            stop.value = time.time()
            measured = [np.array(results.get(timeout=120)).T for results in queues]
    print("| Meanwhile | Seconds | Median | Longest | Second service: median | Longest |")
    print("|---" * 6 + "|")
    for name, start, end in spans:
        own = (1000 * delays[(start <= due) & (due < end)] for due, delays in measured)
        figures = [figure for delays in own for figure in np.percentile(delays, [50, 100])]
        print(f"| {name} | {end - start:.0f} | {' | '.join(f'{each:.0f}' for each in figures)} |")


if __name__ == "__main__":
    main()

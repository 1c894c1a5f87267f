"""A real Dask scheduler and two workers on loopback."""

import os
import subprocess
import sys
from dataclasses import replace

import pytest
from plants import faulty, gather, make_batches
from polars.testing import assert_frame_equal

import phasewatch
from phasewatch import parallel
from phasewatch.parallel import on_cluster, run_tasks
from phasewatch.progress import listening

distributed = pytest.importorskip("distributed")

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": None, "processes": False}


@pytest.fixture
def cluster(tmp_path):
    with distributed.LocalCluster(n_workers=0, protocol="tcp://", **LOOPBACK) as scheduler:
        line = [sys.executable, "-m", "dask", "worker", scheduler.scheduler_address, "--host", "127.0.0.1"]
        line += ["--nthreads", "1", "--no-nanny", "--no-dashboard", "--local-directory", str(tmp_path)]
        workers = [subprocess.Popen(line, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            with distributed.Client(scheduler) as client:
                client.wait_for_workers(2, timeout=120)
            yield scheduler.scheduler_address, workers
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def test_losing_a_worker_changes_no_result(cluster):
    address, workers = cluster
    leaks, labels = faulty("leak", 5, 1)
    history, new = gather(make_batches(20), leaks), gather(make_batches(6, 2, "N"), faulty("leak", 2, 3)[0])
    on_units = (replace(batch, campaign=f"R{index % 4}") for index, batch in enumerate(new))
    new = gather(on_units, campaign_column="unit")

    def job():
        verdicts = phasewatch.fit(history, labels).monitor(new).verdicts
        explored = phasewatch.explore(history, labels)
        return verdicts, (phasewatch.evaluate(history, labels, folds=2).summary(), repr(explored))

    def kill_one_midway(doing, done, total):
        if done == 1:
            workers[0].kill()

    with on_cluster(address):
        assert os.getpid() not in run_tasks(lambda _: os.getpid(), range(4), "Asking")
        with listening(kill_one_midway):
            verdicts, figures = job()
    assert workers[0].poll() is not None
    expected = job()
    assert_frame_equal(verdicts, expected[0], rel_tol=1e-9)
    assert figures == expected[1]


def test_a_scheduler_with_no_workers_is_named(monkeypatch):
    monkeypatch.setattr(parallel, "WORKER_SECONDS", 0.2)
    with (
        distributed.LocalCluster(n_workers=0, protocol="tcp://", **LOOPBACK) as scheduler,
        pytest.raises(phasewatch.InputError, match="has no workers"),
        on_cluster(scheduler.scheduler_address),
    ):
        pass

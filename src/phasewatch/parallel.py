"""Independent tasks, run on the local cores or on a Dask cluster."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import TypeVar

from phasewatch.errors import InputError
from phasewatch.extras import require
from phasewatch.progress import listening, track

Task = TypeVar("Task")
Answer = TypeVar("Answer")

CONNECT_SECONDS = 10

_inside_task = ContextVar("inside_task", default=False)
_clustered = ContextVar("clustered", default=False)


def run_tasks(work: Callable[[Task], Answer], tasks: Sequence[Task], doing: str) -> list[Answer]:
    """`work` applied to each task, in order. It must be picklable, and free of side effects.

    Local tasks run on threads: kernels release the GIL, and the data need not be copied.
    """
    if _inside_task.get() or (not _clustered.get() and (len(tasks) < 2 or os.cpu_count() == 1)):
        return [work(task) for task in track(tasks, doing, len(tasks))]
    from joblib import Parallel, delayed

    answers = Parallel(-1, prefer="threads", return_as="generator")(map(delayed(partial(_run, work)), tasks))
    return list(track(answers, doing, len(tasks)))


@contextmanager
def on_cluster(address: str | None) -> Iterator[None]:
    """Send the tasks begun in this block to the Dask scheduler at `address`; None keeps them local."""
    if address is None:
        yield
        return
    require("dask")
    from distributed import Client
    from joblib import parallel_config

    try:
        client = Client(address, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(f"{address}: cannot reach a Dask scheduler there: {error}") from error
    token = _clustered.set(True)
    try:
        with client, parallel_config("dask"):
            yield
    finally:
        _clustered.reset(token)


def _run(work: Callable[[Task], Answer], task: Task) -> Answer:
    token = _inside_task.set(True)
    try:
        with listening(None):
            return work(task)
    finally:
        _inside_task.reset(token)

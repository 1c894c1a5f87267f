"""Independent tasks, run on the local cores or on a Dask cluster."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, lru_cache, partial
from itertools import chain

from threadpoolctl import ThreadpoolController
lazy from distributed import Client
lazy from joblib import Parallel, cpu_count, delayed, parallel_config

from phasewatch.errors import InputError
from phasewatch.extras import require
from phasewatch.progress import listening, track

BRIEF_ROUNDS = 4
CONNECT_SECONDS = 10
WORKER_SECONDS = 30  # for a cluster that is still starting

_inside_task = ContextVar("inside_task", default=False)
_clustered = ContextVar("clustered", default=False)


def run_tasks[Task, Answer](
    work: Callable[[Task], Answer], tasks: Sequence[Task], doing: str, threads: bool = True
) -> list[Answer]:
    """`work` applied to each task, in order. It must be picklable, and free of side effects.

    Local tasks run on threads: kernels release the GIL, and the data need not be copied. Work that mostly
    holds the GIL is faster without `threads`; a cluster still takes it.
    """
    if _inside_task.get():
        return [work(task) for task in track(tasks, doing, len(tasks))]
    with one_blas_thread():
        if not (_clustered.get() or (threads and len(tasks) > 1 and cores() > 1)):
            return [work(task) for task in track(tasks, doing, len(tasks))]
        scheduler = Parallel(-1, prefer="threads", return_as="generator")
        return list(track(scheduler(map(delayed(partial(_run, work)), tasks)), doing, len(tasks)))


def run_brief_tasks[Task, Answer](
    work: Callable[[Task], Answer], tasks: Sequence[Task], doing: str
) -> list[Answer]:
    """The same, for tasks of some milliseconds each. A few of them end before joblib would look."""
    if _inside_task.get() or _clustered.get() or not 1 < len(tasks) <= BRIEF_ROUNDS * cores():
        return run_tasks(work, tasks, doing)
    with one_blas_thread():
        return share_out(work, tasks)


def share_out[Task, Answer](work: Callable[[Task], Answer], tasks: Sequence[Task]) -> list[Answer]:
    """`work` applied to each task, dealt evenly to this thread and to others that stand ready."""
    threads = min(free_cores(), len(tasks))
    if threads < 2:
        return list(map(work, tasks))

    def run_share(share: slice) -> list[Answer]:
        return [_run(work, task) for task in tasks[share]]

    own, *others = even_slices(len(tasks), threads)
    helped = _standing_threads(os.getpid()).map(run_share, others)
    return [*run_share(own), *chain.from_iterable(helped)]


def even_slices(count: int, parts: int) -> list[slice]:
    return [slice(count * part // parts, count * (part + 1) // parts) for part in range(parts)]


def free_cores() -> int:
    return 1 if _inside_task.get() else cores()


@cache
def cores() -> int:
    return cpu_count()


@contextmanager
def on_cluster(address: str | None) -> Iterator[None]:
    """Send the tasks begun in this block to the Dask scheduler at `address`; None keeps them local."""
    if address is None:
        yield
        return
    require("dask")
    try:
        client = Client(address, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(f"{address}: cannot reach a Dask scheduler there: {error}") from error
    token = _clustered.set(True)
    try:
        with client, parallel_config("dask"):
            try:
                client.wait_for_workers(1, WORKER_SECONDS)
            except TimeoutError:
                raise InputError(
                    f"{address}: the Dask scheduler has no workers; start one with `dask worker {address}`"
                ) from None
            yield
    finally:
        _clustered.reset(token)


def _run[Task, Answer](work: Callable[[Task], Answer], task: Task) -> Answer:
    token = _inside_task.set(True)
    try:
        with listening(None):
            return work(task)
    finally:
        _inside_task.reset(token)


@cache
def _standing_threads(process: int) -> ThreadPoolExecutor:
    """One pool for each process, because threads do not survive a fork."""
    return ThreadPoolExecutor(cores() - 1, "phasewatch")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Its threads spin while they wait, so on a busy machine they make small matrices many times slower."""
    with _libraries(len(sys.modules)).limit(limits=1, user_api="blas"):
        yield


@lru_cache(1)
def _libraries(modules: int) -> ThreadpoolController:
    """They are looked for again after any import, since SciPy brings a BLAS of its own."""
    return ThreadpoolController()

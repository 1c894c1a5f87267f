"""Heavy work, such as charts and exports, in a process of lower priority, where it delays no sample."""

import asyncio
import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from functools import cache
from typing import Any

from phasewatch.live.config import Location
from phasewatch.live.domain.refusals import Unavailable
from phasewatch.live.store.database import backend_at, failures

_backend = cache(backend_at)


class Jobs:
    """One at a time, which also bounds their memory. The process starts with the first."""

    def __init__(self, location: Location) -> None:
        self._location = location
        self._process: ProcessPoolExecutor | None = None
        self._under_way: dict[tuple[Any, ...], asyncio.Future[Any]] = {}

    async def run[Result](self, job: Callable[..., Result], *arguments: Any) -> Result:
        """`job(connection, *arguments)`, which may only read. Callers that ask for the same share one run."""
        key = (job, *arguments)
        if key not in self._under_way:
            self._under_way[key] = asyncio.ensure_future(self._run(job, arguments))
            self._under_way[key].add_done_callback(lambda _: self._under_way.pop(key))
        return await asyncio.shield(self._under_way[key])

    def prepare(self, job: Callable[..., object]) -> None:
        """Start the process with this job, unless it runs already, so that the first chart need not wait."""
        if not self._process:
            self._started().submit(_work, self._location, job, ())

    def close(self) -> None:
        if self._process:
            self._process.shutdown(wait=False, cancel_futures=True)
            self._process = None

    def _started(self) -> ProcessPoolExecutor:
        self._process = self._process or ProcessPoolExecutor(
            1, multiprocessing.get_context("spawn"), stand_back
        )
        return self._process

    async def _run[Result](self, job: Callable[..., Result], arguments: tuple[Any, ...]) -> Result:
        process = self._started()
        try:
            return await asyncio.wrap_future(process.submit(_work, self._location, job, arguments))
        except BrokenExecutor:
            if process is self._process:
                self.close()
            raise Unavailable("the process for charts and exports has ended; ask again") from None


def stand_back(niceness: int = 5) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the service, which then ends this
    gc.set_threshold(50_000)  # or the rows of a long batch set off one full collection after another
    if hasattr(os, "nice"):
        os.nice(niceness)
    threading.Thread(target=_end_with_the_service, daemon=True).start()


def _end_with_the_service() -> None:
    if service := multiprocessing.parent_process():
        service.join()
        os._exit(0)


def _work[Result](location: Location, job: Callable[..., Result], arguments: tuple[Any, ...]) -> Result:
    with failures(backend := _backend(location)), backend.engine.connect() as sql:
        return job(sql, *arguments)

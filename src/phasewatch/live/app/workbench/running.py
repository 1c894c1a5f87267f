"""Long jobs, one at a time, in a process that is ended to cancel one."""

import asyncio
import logging
import multiprocessing
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NoReturn

from phasewatch.errors import InputError
from phasewatch.live.app.workbench.shelf import Shelf
from phasewatch.live.app.workbench.work.process import Failure, Progress, work_for
from phasewatch.live.config import Location
from phasewatch.live.domain.callers import Caller
from phasewatch.live.domain.refusals import Conflict, NotFound, TooMany, Unavailable
from phasewatch.live.domain.workbench import MOST_JOBS, new_id

IDLE = 300.0  # seconds without a job, after which the process gives its memory back
REMEMBERED = 50  # jobs that have ended

log = logging.getLogger(__name__)


class State(StrEnum):
    WAITING = "waiting"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"


@dataclass
class Job:
    id: str
    kind: str  # read, explore or fit
    dataset: str
    title: str
    started_by: str
    started: float
    state: State = State.WAITING
    progress: Progress = field(default=Progress("Starting"))
    error: str | None = None
    result: str | None = None  # the id of a candidate that it made

    @property
    def is_over(self) -> bool:
        return self.state not in (State.WAITING, State.RUNNING)


class Call:
    """What a job's steps use to reach the process."""

    def __init__(self, job: Job, folder: Path, process: _Process) -> None:
        self.job = job
        self.out = folder / "out"  # where work leaves the files to keep
        self._folder = folder
        self._process = process
        self.out.mkdir()

    async def __call__[Result](self, work: Callable[..., Result], *arguments: Any) -> Result:
        """`work(desk, *arguments)`. It can only read the database."""
        result: Result = await self._process.call(self.job, self._folder, work, arguments)
        self.job.progress = Progress("Storing")
        return result


Steps = Callable[[Call], Awaitable[str | None]]


class Runner:
    def __init__(self, shelf: Shelf) -> None:
        self.jobs: dict[str, Job] = {}  # the oldest first
        self._shelf = shelf
        self._process = _Process(shelf.database.location)
        self._queue: deque[tuple[Job, Steps]] = deque()
        self._queued = asyncio.Event()
        self._running: asyncio.Task[Any] | None = None

    def start(self, kind: str, dataset: str, title: str, by: Caller, steps: Steps) -> Job:
        self.require_idle(dataset)
        if sum(not job.is_over for job in self.jobs.values()) >= MOST_JOBS:
            raise TooMany(f"{MOST_JOBS} jobs are waiting already; let one end, or cancel one")
        for old in [job for job in self.jobs.values() if job.is_over][:-REMEMBERED]:
            del self.jobs[old.id]
        job = Job(new_id(), kind, dataset, title, by.name, time.time())
        self.jobs[job.id] = job
        self._queue.append((job, steps))
        self._queued.set()
        return job

    def require_idle(self, dataset: str) -> None:
        for job in self.jobs.values():
            if job.dataset == dataset and not job.is_over:
                raise Conflict(f"a job is using this data set ({job.title}); let it end, or cancel it")

    async def cancel(self, job_id: str) -> Job:
        if not (job := self.jobs.get(job_id)):
            raise NotFound("there is no such job")
        async with self._shelf.turn:  # a job whose result is being written is past cancelling
            if job.state == State.RUNNING and self._running:
                self._running.cancel()
            elif job.state == State.WAITING:
                job.state = State.CANCELLED
        return job

    async def run(self) -> NoReturn:
        try:
            while True:
                while not self._queue:
                    self._queued.clear()
                    try:
                        await asyncio.wait_for(self._queued.wait(), IDLE)
                    except TimeoutError:
                        self._process.end()
                job, steps = self._queue.popleft()
                if job.state == State.WAITING:
                    job.state, self._running = State.RUNNING, asyncio.create_task(self._do(job, steps))
                    await asyncio.wait([self._running])
                    job.state = job.state if job.is_over else State.CANCELLED
        finally:
            self.jobs.clear()
            self._queue.clear()
            if self._running:
                self._running.cancel()
            self._process.end()

    async def _do(self, job: Job, steps: Steps) -> None:
        scratch = TemporaryDirectory(prefix="phasewatch-", ignore_cleanup_errors=True)
        try:
            job.result = await steps(Call(job, Path(scratch.name), self._process))
            job.state = State.DONE
        except (InputError, Unavailable, OSError) as error:
            job.state, job.error = State.FAILED, str(error)
        except Exception:
            log.exception("%s failed", job.title)
            job.state, job.error = State.FAILED, "phasewatch itself failed; the service's log has the details"
        finally:
            await asyncio.to_thread(scratch.cleanup)


class _Process:
    """It stays between jobs, as loading the library takes seconds."""

    def __init__(self, location: Location) -> None:
        self._location = location.resolve() if isinstance(location, Path) else location
        self._process: Any = None
        self._pipe: Any = None

    async def call(self, job: Job, folder: Path, work: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        if not (self._process and self._process.is_alive()):
            self._begin()
        try:
            answer = await asyncio.to_thread(_converse, self._pipe, job, (folder, work, arguments))
        except BaseException as error:
            self.end()
            if isinstance(error, EOFError | OSError):
                raise Unavailable("the job's process ended, most likely for lack of memory") from None
            raise
        if isinstance(answer, Failure):
            raise (InputError if answer.expected else RuntimeError)(answer.message)
        return answer

    def end(self) -> None:
        if process := self._process:
            self._process = self._pipe = None
            with suppress(OSError):
                process.kill()

    def _begin(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=work_for, args=(theirs, self._location), daemon=True)
        with theirs:
            self._process.start()


def _converse(pipe: Any, job: Job, request: tuple[Any, ...]) -> Any:
    pipe.send(request)
    while isinstance(answer := pipe.recv(), Progress):
        job.progress = answer
    return answer

"""The process that does long jobs, as seen from inside."""

import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import to_json
from sqlalchemy import Connection

from phasewatch.errors import InputError
from phasewatch.live.app.jobs import stand_back
from phasewatch.live.config import Location
from phasewatch.live.domain.refusals import Unavailable
from phasewatch.live.store.backend import Backend
from phasewatch.live.store.database import backend_at, failures
from phasewatch.live.store.workbench import blobs
from phasewatch.progress import listening

TELL_EVERY = 0.2  # seconds


class Progress(NamedTuple):
    stage: str
    doing: str = ""  # within it, as the library says
    done: int = 0
    total: int = 0  # 0 if unknown


class Failure(NamedTuple):
    message: str
    expected: bool


class Desk:
    """What a piece of work has. It runs in a scratch folder, so that messages name files as users do."""

    def __init__(self, backend: Backend, folder: Path, tell: Callable[[Progress], None]) -> None:
        self.out = folder / "out"
        self._backend = backend
        self._tell = tell
        self._stage, self._told = "", 0.0

    @contextmanager
    def connected(self) -> Iterator[Connection]:
        with failures(self._backend), self._backend.engine.connect() as sql:
            yield sql

    def fetch(self, blob: str, path: Path) -> Path:
        """Where letter case does not count, two files may have one name: neither may replace the other."""
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file, self.connected() as sql:
            file.writelines(blobs.pieces(sql, blob))
        return path

    def keep_json(self, name: str, content: Any) -> None:
        (self.out / name).write_bytes(to_json(content, inf_nan_mode="null"))

    def begin(self, stage: str) -> None:
        self._stage = stage
        self._tell(Progress(stage))

    def listen(self, doing: str, done: int, total: int) -> None:
        if (now := time.monotonic()) - self._told >= TELL_EVERY:
            self._told = now
            self._tell(Progress(self._stage, doing, done, total))


def work_for(pipe: Any, location: Location) -> None:
    stand_back(10)
    with suppress(OSError):  # if memory runs out, Linux is to end this process and not the service
        Path("/proc/self/oom_score_adj").write_text("1000")
    backend = backend_at(location)
    with suppress(EOFError, BrokenPipeError):
        while True:
            folder, work, arguments = pipe.recv()
            pipe.send(_answer(Desk(backend, folder, pipe.send), folder, work, arguments))


def _answer(desk: Desk, folder: Path, work: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    try:
        (files := folder / "upload").mkdir(exist_ok=True)
        with chdir(files), listening(desk.listen):
            return work(desk, *arguments)
    except (InputError, Unavailable, OSError) as error:
        return Failure(str(error), expected=True)
    except MemoryError:
        return Failure("the service's machine has too little memory for this job", expected=True)
    except Exception:
        return Failure(traceback.format_exc(), expected=False)

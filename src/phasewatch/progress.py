"""Progress of long work. The library is silent unless a caller, such as the command line, listens."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")
Listener = Callable[[str, int, int], None]  # what is being done, steps done, steps in all

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def track(items: Iterable[Item], doing: str, total: int) -> Iterator[Item]:
    report = _listener.get() or (lambda *_: None)
    report(doing, 0, total)
    for done, item in enumerate(items, 1):
        yield item
        report(doing, done, total)

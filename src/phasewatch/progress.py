"""Progress of long work. The library is silent unless a caller, such as the command line, listens."""

from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[str, int, int], None]  # what is being done, steps done, steps in all or 0 if unknown

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def track[Item](items: Iterable[Item], doing: str, total: int) -> Iterator[Item]:
    report = _listener.get() or (lambda *_: None)
    report(doing, 0, total)
    for done, item in enumerate(items, 1):
        yield item
        report(doing, done, total)


def count_rows[Page: Sized](pages: Iterable[Page], doing: str) -> Iterator[Page]:
    """For work whose size is known only at its end."""
    report, rows = _listener.get() or (lambda *_: None), 0
    for page in pages:
        report(doing, rows := rows + len(page), 0)
        yield page
    report(doing, rows + 1, rows + 1)

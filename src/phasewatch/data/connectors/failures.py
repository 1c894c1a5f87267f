"""Failures that pass, and trying again."""

import time
from collections.abc import Callable

from phasewatch.errors import InputError
from phasewatch.progress import track

WAITS = (0.5, 2.0, 5.0, 15.0, 30.0)  # seconds before each further attempt


class Unreachable(InputError):
    """There is no connection. If there never was one, the address is probably wrong."""


class Passing(Unreachable):
    """A system that has answered is busy, or has gone away. The same request may succeed later."""


def persisting[Result](attempt: Callable[[], Result]) -> Result:
    """The last failure is no longer `Passing`, so that nothing around this call starts again as well."""
    waits, has_answered = iter(WAITS), False
    while True:
        try:
            return attempt()
        except Unreachable as error:
            if not (has_answered := has_answered or isinstance(error, Passing)):
                raise
            if (wait := next(waits, None)) is None:
                raise Unreachable(f"{error} (tried {len(WAITS) + 1} times)") from None
        for pause in track([wait], "Waiting to try again", 1):
            time.sleep(pause)

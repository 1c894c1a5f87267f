"""Limits on guessing passwords and the service's token."""

import math
from collections import Counter, deque
from typing import NamedTuple

from phasewatch.live.domain.refusals import TooMany

WINDOW = 300.0  # seconds
# The first is the tightest, so that guesses from elsewhere do not at once shut an operator out.
MOST_FOR_BOTH, MOST_FOR_NAME, MOST_FOR_ADDRESS = 5, 20, 50


class Attempt(NamedTuple):
    at: float
    name: str
    address: str


class PasswordThrottle:
    def __init__(self) -> None:
        self._failed: deque[Attempt] = deque()

    def admit(self, attempt: Attempt) -> None:
        """It counts as failed until it is forgiven, so that many at once gain nothing."""
        if wait := self.wait(attempt):
            raise TooMany(f"there were too many wrong attempts; try again in {math.ceil(wait)} s")
        self._failed.append(attempt)

    def forgive(self, attempt: Attempt) -> None:
        self._failed = deque(each for each in self._failed if each[1:] != attempt[1:])

    def wait(self, attempt: Attempt) -> float:
        while self._failed and self._failed[0].at <= attempt.at - WINDOW:
            self._failed.popleft()
        named = [each for each in self._failed if each.name == attempt.name]
        limits = (
            ([each for each in named if each.address == attempt.address], MOST_FOR_BOTH),
            (named, MOST_FOR_NAME),
            ([each for each in self._failed if each.address == attempt.address], MOST_FOR_ADDRESS),
        )
        waits = (some[-most].at + WINDOW - attempt.at for some, most in limits if len(some) >= most)
        return max(waits, default=0.0)


class TokenThrottle:
    """A wrong token counts once, so that a sender with an outdated one does not shut its neighbours out."""

    def __init__(self) -> None:
        self._wrong: dict[tuple[str, str], float] = {}  # when each address first gave each, the oldest first
        self._counts = Counter[str]()

    def admit(self, address: str, now: float) -> None:
        while self._wrong and self._wrong[oldest := next(iter(self._wrong))] <= now - WINDOW:
            del self._wrong[oldest]
            self._counts[oldest[0]] -= 1
            if not self._counts[oldest[0]]:
                del self._counts[oldest[0]]
        if self._counts[address] >= MOST_FOR_ADDRESS:
            raise TooMany("too many wrong tokens came from this address; try again in a few minutes")

    def count(self, address: str, digest: str, now: float) -> None:
        if (address, digest) not in self._wrong:
            self._wrong[address, digest] = now
            self._counts[address] += 1

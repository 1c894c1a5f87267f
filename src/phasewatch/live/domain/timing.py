"""Which times can be believed. One sample from a wrong clock would make all the later ones late."""

from phasewatch.live.domain.refusals import Conflict
from phasewatch.live.domain.samples import Sample

DAY = 86400.0
CLOCK_SKEW = 300.0  # seconds that a sender's clock may be ahead
DOUBTFUL, IMPOSSIBLE = 5, 100  # usual intervals that a sample from the future has skipped


def longest_gap(step: float, day: float | None = DAY) -> float:
    """The longest pause that a real batch might have, given its usual interval and the length of a day."""
    return min(100_000 * step, max(30 * day, 1000 * step)) if day else 100_000 * step


class LeapGuard:
    """Refuses a sample that leaps far past the one before it, until a second one confirms the leap."""

    def __init__(self, batch: str) -> None:
        self._batch = batch
        self._doubted: float | None = None

    def check(
        self, samples: list[Sample], since: float | None, step: float | None, day: float | None, now: float
    ) -> None:
        """`samples` are new and in order. `since` is the batch's latest time, plus the wait since it came."""
        if samples[-1].stamped and samples[-1].position > now + 366 * DAY:
            raise self._refusal(samples[-1], "is in the future")
        for sample in samples:
            leap = 0.0 if since is None else sample.position - since
            if step and leap > DOUBTFUL * step:
                ahead = sample.position - now if sample.stamped else 0.0
                if ahead > DAY and leap > IMPOSSIBLE * step:
                    raise self._refusal(sample, "is in the future")
                if leap > (CLOCK_SKEW if ahead > CLOCK_SKEW else longest_gap(step, day)):
                    self._confirm(sample, samples[-1], longest_gap(step, day))
            since, step = sample.position, step or (leap if leap > 0 else None)
        self._doubted = None

    def _confirm(self, sample: Sample, last: Sample, within: float) -> None:
        doubted, self._doubted = self._doubted, sample.position
        follows = doubted is not None and 0 < sample.position - doubted <= within
        if not follows and last.position == sample.position:
            raise self._refusal(sample, "is too far past the sample before it")

    def _refusal(self, sample: Sample, why: str) -> Conflict:
        return Conflict(f"batch {self._batch}: time {sample.time} {why}; check the sender's clock")

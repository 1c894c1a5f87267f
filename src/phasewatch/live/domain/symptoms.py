"""What a batch's alarmed verdicts show, once it has lasted. It depends on the verdicts alone."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from phasewatch.model.verdicts import Verdict

STEADY = 5  # samples that a diagnosis, an abnormal tag or a higher score must last
SUDDEN = 3.0  # times the limit; a tag that is this far by the time it is steady did not creep there


class Symptoms(NamedTuple):
    faults: tuple[str, ...]  # the diagnosis that has lasted: no taught fault, one, or two at once
    abnormal: list[str]  # tags that would pass the limit by themselves
    causes: list[str]  # those of them that lead, or have just jumped
    crept: list[str]  # those that have just become abnormal, with no taught fault to explain them
    renamed: bool  # whether `faults` has just changed
    level: float  # the score has been this high throughout the latest samples
    peak: float


class SymptomWatch:
    def __init__(self) -> None:
        self._faults: tuple[str, ...] = ()
        self._seen: set[str] = set()  # tags that have been abnormal in this alarm
        self._recent: deque[tuple[float, tuple[str, ...], str | None, dict[str, float]]] = deque(
            maxlen=STEADY
        )

    def step(self, verdict: Verdict) -> Symptoms | None:
        """None unless the sample is both alarmed and scored."""
        if not verdict.alarm:
            self._recent.clear()
        if not verdict.alarm or (score := verdict.score) is None:
            return None
        parts = _abnormal_parts(verdict, score)
        self._recent.append((score, verdict.faults, verdict.tag, parts))
        if len(self._recent) == 1:
            self._faults, self._seen = verdict.faults, set(parts)
            return Symptoms(self._faults, sorted(parts), sorted(parts), [], False, score, score)
        scores, diagnoses, leaders, each_parts = zip(*self._recent, strict=True)
        if len(scores) < STEADY:
            return Symptoms(self._faults, [], [], [], False, 0.0, max(scores))
        steady = sorted(set(parts).intersection(*each_parts))
        fresh = [tag for tag in steady if tag not in self._seen]
        self._seen.update(fresh)
        causes = [
            tag for tag in steady if leaders.count(tag) == STEADY or (tag in fresh and parts[tag] >= SUDDEN)
        ]
        before, self._faults = self._faults, _lasting(diagnoses, self._faults)
        crept, renamed = [] if self._faults else fresh, self._faults != before
        return Symptoms(self._faults, steady, causes, crept, renamed, min(scores), max(scores))


def second_fault(verdict: Verdict | None) -> str | None:
    return next(iter(verdict.faults[1:]), None) if verdict else None


def _lasting(diagnoses: Sequence[tuple[str, ...]], before: tuple[str, ...]) -> tuple[str, ...]:
    """A second fault that comes and goes does not keep a new first one from being told."""
    if len(set(diagnoses)) == 1:
        return diagnoses[0]
    first, *others = {each[:1] for each in diagnoses}
    return before if others or first == before[:1] else first


def _abnormal_parts(verdict: Verdict, score: float) -> dict[str, float]:
    """Tags that would pass the limit by themselves, scaled so that the leading one's part is the score."""
    parts = verdict.contributions
    scale = score / (max(map(abs, parts.values())) or 1.0)
    return {tag: size for tag, part in parts.items() if (size := abs(part) * scale) >= 1}

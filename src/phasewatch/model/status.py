"""Why a sample was scored in part or not at all."""

import numpy as np
from numpy.typing import NDArray

from phasewatch.arrays import Flags, Floats, Ints
from phasewatch.compiled import kernel
from phasewatch.data.samples import NOT_GIVEN, UNFAMILIAR, Samples
from phasewatch.detect.protocol import Timing
from phasewatch.model.schema import Schema

UNFAMILIAR_CAMPAIGN = "unfamiliar campaign"
LOST_AFTER = 10  # readings in a row that did not come
TIMING_WORDS = {
    Timing.PAST_HISTORY: "longer than any good batch",
    Timing.OVERLONG: "overlong",
    Timing.STALLED: "stalled",
    Timing.EARLY: "ahead of schedule",
    Timing.UNFAMILIAR_STEP: "unfamiliar recipe step",
}
_MISSING, _LOST = 1, 2
_REASONS = int(Timing.OVERLONG)


class Status(str):
    """The facts about one sample. As a string it is their words, such as `ok` or `missing: pH`."""

    scored: bool
    timing: Timing
    missing: tuple[str, ...]  # tags, or the step column, with no reading where one was due
    lost: tuple[str, ...]  # the same, for about ten readings in a row
    unfamiliar_campaign: bool

    @classmethod
    def of(
        cls,
        scored: bool = True,
        timing: Timing = Timing.ON_TIME,
        missing: tuple[str, ...] = (),
        lost: tuple[str, ...] = (),
        unfamiliar_campaign: bool = False,
    ) -> "Status":
        parts = [TIMING_WORDS[timing]] if timing else []
        parts += [
            f"{word}: {', '.join(tags)}" for word, tags in (("lost", lost), ("missing", missing)) if tags
        ]
        parts += [UNFAMILIAR_CAMPAIGN] * unfamiliar_campaign
        status = cls("; ".join(parts) or "ok" if scored else "not scored: no readings")
        status.scored, status.timing, status.missing, status.lost = scored, timing, missing, lost
        status.unfamiliar_campaign = unfamiliar_campaign
        return status


OK = Status.of()
NOT_SCORED = Status.of(scored=False)


class StatusWatch:
    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._patience = LOST_AFTER / schema.presence  # a lab value comes seldom even in good batches
        self._absent_for = np.zeros(len(schema.tags))

    def step(self, samples: Samples, timing: Ints, alarm: Flags) -> list[Status]:
        rows, tags = samples.values.shape
        codes = np.empty((rows, tags + 2), np.uint8)
        needs_step = bool(self._schema.steps)
        flawed = _mark(
            samples.values, samples.step, needs_step, timing, alarm, self._patience, self._absent_for, codes
        )
        if not flawed and samples.campaign != UNFAMILIAR:
            return [OK] * rows
        patterns = codes.view(f"V{tags + 2}").ravel().tolist()
        words = {pattern: self._status(pattern, samples.campaign) for pattern in set(patterns)}
        return [words[pattern] for pattern in patterns]

    def _status(self, pattern: bytes, campaign: int) -> Status:
        *columns, timing = pattern
        names = (*self._schema.tags, self._schema.step_column or "")
        missing, lost = (
            tuple(name for name, state in zip(names, columns, strict=True) if state == code)
            for code in (_MISSING, _LOST)
        )
        return Status.of(not all(columns[:-1]), Timing(timing), missing, lost, campaign == UNFAMILIAR)


@kernel
def _mark(
    values: Floats,
    step: Ints,
    needs_step: bool,
    timing: Ints,
    alarm: Flags,
    patience: Floats,
    absent_for: Floats,
    codes: NDArray[np.uint8],
) -> bool:
    """Fill in a code for each tag, the step and the timing. Say whether any is not 0."""
    rows, tags = values.shape
    total = 0
    for row in range(rows):
        for tag in range(tags):
            absent_for[tag] = absent_for[tag] + 1 if np.isnan(values[row, tag]) else 0
            codes[row, tag] = _LOST if absent_for[tag] >= patience[tag] else _MISSING * (absent_for[tag] > 0)
            total += codes[row, tag]
        codes[row, tags] = _MISSING * (needs_step and step[row] == NOT_GIVEN)
        codes[row, tags + 1] = timing[row] if alarm[row] or timing[row] < _REASONS else 0
        total += codes[row, tags] + codes[row, tags + 1]
    return total > 0

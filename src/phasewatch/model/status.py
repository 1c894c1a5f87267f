"""What there is to know about a sample besides its score: what was not seen, not judged or out of spec."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from phasewatch.arrays import Flags, Floats, Ints
from phasewatch.compiled import kernel
from phasewatch.data.samples import NOT_GIVEN, UNFAMILIAR, Samples
from phasewatch.detect.protocol import Detection, Timing
from phasewatch.model.holds import Pause
from phasewatch.model.schema import Schema

TIMING_WORDS = {
    Timing.PAST_HISTORY: "longer than any good batch",
    Timing.OVERLONG: "overlong",
    Timing.STALLED: "stalled",
    Timing.EARLY: "ahead of schedule",
    Timing.UNFAMILIAR_STEP: "unfamiliar recipe step",
}
PAUSE_WORDS = {Pause.HELD: "on hold", Pause.SETTLING: "settling after a hold"}
START_NOT_SEEN, UNFAMILIAR_CAMPAIGN = "start not seen", "unfamiliar campaign"
UNFAMILIAR_CONDITIONS = "unfamiliar conditions"

_MISSING, _LOST, _WILD, _OUT_OF_SPEC = range(1, 5)
_REASONS = int(Timing.OVERLONG)
_FLAGS = 6  # codes of a sample after those of its tags


class Facts(NamedTuple):
    scored: bool = True
    timing: Timing = Timing.ON_TIME
    missing: tuple[str, ...] = ()  # tags, or the step column, with no reading where one was due
    lost: tuple[str, ...] = ()  # the same, for about ten readings in a row
    wild: tuple[str, ...] = ()  # tags whose reading was set aside, as the like was in the history
    out_of_spec: tuple[str, ...] = ()
    pause: Pause = Pause.NONE
    after_gap: bool = False  # no sample came for a long time before this one
    start_not_seen: bool = False
    unfamiliar_campaign: bool = False
    unfamiliar_conditions: tuple[str, ...] = ()  # those with which it starts outside all experience

    def words(self) -> str:
        parts = [f"out of spec: {', '.join(self.out_of_spec)}"] if self.out_of_spec else []
        if self.pause or not self.scored:
            return "; ".join([*parts, PAUSE_WORDS[self.pause] if self.pause else "not scored: no readings"])
        parts += [TIMING_WORDS[self.timing]] if self.timing else []
        named = (("lost", self.lost), ("missing", self.missing), ("wild reading", self.wild))
        parts += [f"{word}: {', '.join(tags)}" for word, tags in named if tags]
        flags = (("after a gap", self.after_gap), (START_NOT_SEEN, self.start_not_seen))
        parts += [word for word, flag in (*flags, (UNFAMILIAR_CAMPAIGN, self.unfamiliar_campaign)) if flag]
        if self.unfamiliar_conditions:
            parts.append(f"{UNFAMILIAR_CONDITIONS}: {', '.join(self.unfamiliar_conditions)}")
        return "; ".join(parts) or "ok"


class Status(str):
    """A sample's `Facts`, as attributes. As a string it is their words, such as `ok` or `missing: pH`."""

    facts: Facts

    @classmethod
    def of(cls, *facts: Any, **named: Any) -> Self:
        status = cls((given := Facts(*facts, **named)).words())
        status.facts = given
        return status

    def __getattr__(self, name: str) -> Any:
        if name not in Facts._fields:
            raise AttributeError(name)
        return getattr(self.facts, name)


OK = Status.of()


class StatusWatch:
    def __init__(self, schema: Schema, muted: Flags) -> None:
        self.unfamiliar_conditions: tuple[str, ...] = ()
        self._schema = schema
        self._patience = np.where(muted, np.inf, schema.patience)
        # When each tag was last read, and then the step, and then when the last sample came.
        self._read_at = np.full(len(schema.tags) + 2, np.nan)

    def step(
        self, samples: Samples, found: Detection, alarm: Flags, pause: Ints, out_of_spec: Flags, late: bool
    ) -> list[Status]:
        """`late` says that the batch is known to have begun before its first sample."""
        schema, (rows, tags) = self._schema, samples.values.shape
        codes = np.empty((rows, tags + _FLAGS), np.uint8)
        known = (self._patience, schema.period, schema.longest_interval, bool(schema.steps), self._read_at)
        seen = (found.score, found.timing, found.wild, found.joined, alarm, pause, out_of_spec)
        unusual = samples.campaign == UNFAMILIAR or late or self.unfamiliar_conditions
        if not _mark(*known, *samples[:3], *seen, codes) and not unusual:
            return [OK] * rows
        patterns = codes.view(f"V{tags + _FLAGS}").ravel().tolist()
        statuses = {pattern: self._status(pattern, samples.campaign, late) for pattern in set(patterns)}
        return [statuses[pattern] for pattern in patterns]

    def _status(self, pattern: bytes, campaign: int, late: bool) -> Status:
        *columns, unscored, timing, pause, gap, joined = pattern
        names = (*self._schema.tags, self._schema.step_column or "")
        named = (
            tuple(name for name, state in zip(names, columns, strict=True) if state == code)
            if code in columns
            else ()
            for code in (_MISSING, _LOST, _WILD, _OUT_OF_SPEC)
        )
        flags = (bool(gap), late or bool(joined), campaign == UNFAMILIAR, self.unfamiliar_conditions)
        return Status.of(not unscored, Timing(timing), *named, Pause(pause), *flags)


@kernel
def _mark(
    patience: Floats,
    period: float,
    longest_interval: float,
    needs_step: bool,
    read_at: Floats,
    elapsed: Floats,
    values: Floats,
    step: Ints,
    score: Floats,
    timing: Ints,
    wild: Flags,
    joined: Flags,
    alarm: Flags,
    pause: Ints,
    out_of_spec: Flags,
    codes: NDArray[np.uint8],
) -> bool:
    """Fill in a code for each tag and for the step, and then the flags. Say whether any is not 0."""
    rows, tags = values.shape
    total = 0
    for row in range(rows):
        now = elapsed[row]
        if np.isnan(read_at[-1]):
            for column in range(len(read_at)):
                read_at[column] = now - period
        for tag in range(tags):
            read_at[tag] = read_at[tag] if np.isnan(values[row, tag]) else now
            absent = now - read_at[tag]
            code = _LOST if absent >= patience[1, tag] else _MISSING * (absent > patience[0, tag])
            code = (
                _OUT_OF_SPEC
                if len(out_of_spec) and out_of_spec[row, tag]
                else _WILD
                if wild[row, tag]
                else code
            )
            codes[row, tag] = code
        codes[row, tags] = _MISSING * (needs_step and step[row] == NOT_GIVEN)
        codes[row, tags + 1] = np.isnan(score[row])
        codes[row, tags + 2] = timing[row] if alarm[row] or timing[row] < _REASONS else 0
        codes[row, tags + 3] = pause[row]
        codes[row, tags + 4] = now - read_at[-1] > longest_interval
        codes[row, tags + 5] = joined[row]
        read_at[-1] = now
        for column in range(tags + _FLAGS):
            total += codes[row, column]
    return total > 0

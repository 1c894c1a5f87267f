"""One running batch, and the one step that replay, evaluation and live use share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from phasewatch.data.cells import as_name, as_reading
from phasewatch.data.labels import UNKNOWN
from phasewatch.data.samples import NOT_GIVEN, Samples
from phasewatch.detect.alarm import Latch
from phasewatch.detect.protocol import Detector
from phasewatch.diagnose.protocol import Diagnoser
from phasewatch.errors import InputError
from phasewatch.model.clock import Clock, Time, as_number
from phasewatch.model.schema import Schema
from phasewatch.model.status import StatusWatch
from phasewatch.model.verdicts import Names, Trace, Verdict

Values = Mapping[str, object]


@dataclass(frozen=True, eq=False)
class Judge:
    """The parts of a model that the step needs."""

    schema: Schema
    detector: Detector
    limit: float
    diagnoser: Diagnoser | None

    @cached_property
    def names(self) -> Names:
        faults, examples = (self.diagnoser.faults, self.diagnoser.batches) if self.diagnoser else ((), ())
        return Names(self.schema.tags, (*faults, UNKNOWN), examples)


class Run:
    """A batch in progress. Its state does not grow. Use it from one thread at a time."""

    def __init__(self, judge: Judge, batch: str, campaign: str | None = None) -> None:
        self.batch = batch
        self._judge = judge
        self._detecting = judge.detector.start()
        self._diagnosing = judge.diagnoser.start() if judge.diagnoser else None
        self._latch = Latch()
        self._status = StatusWatch(judge.schema)
        self._campaign = judge.schema.campaign_code(as_name(campaign))
        self._clock: Clock | None = None
        self._last: tuple[float, bool] | None = None  # the latest time, and whether it is a timestamp

    def step(self, samples: Samples) -> Trace:
        """Judge the next samples. There is no I/O, clock or randomness here."""
        judge = self._judge
        detection = judge.detector.step(self._detecting, samples)
        score, contributions, statistics = detection.score, detection.contributions, detection.statistics
        score /= judge.limit
        contributions /= judge.limit
        if statistics.size:
            statistics /= judge.limit
        alarm = self._latch.step(score)
        diagnosis = (
            judge.diagnoser.step(self._diagnosing, samples, detection, alarm) if judge.diagnoser else None
        )
        status = self._status.step(samples, detection.timing, alarm)
        return Trace(self.batch, judge.names, samples, detection, alarm, diagnosis, status)

    def update(self, values: Values, time: Time | None = None) -> Verdict:
        """Judge one sample: readings by tag name, with the recipe step under its column's name.

        A tag that is left out, None or not a number is missing. Without a time, the sample comes one
        usual period after the last.
        """
        if time is None:
            time = self._last[0] + self._judge.schema.period if self._last else 0.0
        return self.extend([values], [time])[0]

    def extend(self, rows: Sequence[Values], times: list[Time]) -> list[Verdict]:
        """Judge several samples at once. If one is refused, the run is left as it was."""
        if not rows:
            return []
        schema = self._judge.schema
        values = np.array([[as_reading(row.get(tag)) for tag in schema.tags] for row in rows])
        column = schema.step_column
        steps = [schema.step_code(as_name(row.get(column))) if column else NOT_GIVEN for row in rows]
        numbers, stamped = self._advance_to(times)
        if self._campaign == NOT_GIVEN and schema.campaign_column and self._clock is None:
            self._campaign = schema.campaign_code(as_name(rows[0].get(schema.campaign_column)))
        if self._clock is None:
            self._clock = schema.clock("s" if stamped else None, stamped)
        samples = Samples(self._clock.elapsed(np.array(numbers)), values, np.array(steps), self._campaign)
        return self.step(samples).verdicts(times)

    def _advance_to(self, times: list[Time]) -> tuple[list[float], bool]:
        last, numbers = self._last, []
        for time in times:
            number, stamped = as_number(time)
            if last and stamped != last[1]:
                raise InputError(f"batch {self.batch}: time {time} mixes numbers and timestamps")
            if last and number < last[0]:
                raise InputError(f"batch {self.batch}: time {time} is earlier than the sample before it")
            last = (number, stamped)
            numbers.append(number)
        self._last = last
        return numbers, stamped

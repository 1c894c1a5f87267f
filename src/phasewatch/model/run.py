"""One running batch, and the one step that replay, evaluation and live use share."""

import math
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from datetime import timedelta
from functools import partial
from numbers import Real

import numpy as np

from phasewatch.arrays import Floats
from phasewatch.data.batches import SECONDS
from phasewatch.data.cells import as_name, as_readings
from phasewatch.data.samples import NOT_GIVEN, Samples
from phasewatch.detect.alarm import Latch
from phasewatch.detect.following.standing import Standing
from phasewatch.detect.following.watch import Watch
from phasewatch.detect.protocol import Detection
from phasewatch.errors import InputError
from phasewatch.forecast.answers import DURATION, Course, Reason
from phasewatch.forecast.ledger import Ledger
from phasewatch.forecast.outlook import Outlook
from phasewatch.model.clock import Clock, Time, as_number
from phasewatch.model.explaining import courses, reasons
from phasewatch.model.holds import Stopwatch
from phasewatch.model.judge import Judge
from phasewatch.model.status import StatusWatch
from phasewatch.model.verdicts import Trace, Verdict

Values = Mapping[str, object]

USUAL_STEP_COLUMN = "step"  # where holds are looked for, if the history had no steps
_NO_SPECS = np.zeros((0, 0), np.bool_)


class Run:
    """A batch in progress. Its state is bounded. Use it from one thread at a time."""

    def __init__(
        self,
        judge: Judge,
        batch: str,
        campaign: str | None = None,
        elapsed: float | timedelta | None = None,
        standing: Standing | None = None,
        frozen: bool = False,
        conditions: Floats | None = None,
        ledger: Ledger | None = None,
        experience: Floats | None = None,
    ) -> None:
        """`standing`, `ledger` and `experience` are its baseline's. `conditions` replace its samples'."""
        self.batch = batch
        self.judge = judge
        self.watch = Watch(standing, frozen) if standing else None
        self._following = None if frozen else self.watch
        self.outlook = Outlook(judge.forecaster, ledger if ledger and not frozen else judge.forecaster.ledger)
        self.conditions = conditions
        self._experience = judge.schema.conditions.experience if frozen or experience is None else experience
        self.samples = 0  # judged so far
        self.alarmed = False  # at any of them
        self.broke_spec = False
        self._detect: Callable[[Samples], Detection] = (
            self.watch.step if self.watch else partial(judge.detector.step, judge.detector.start())
        )
        self._diagnosing = judge.diagnoser.start(None if frozen else standing) if judge.diagnoser else None
        self._latch = Latch(judge.hysteresis, judge.schema.period)
        self._stopwatch = Stopwatch(judge.holds)
        self._status = StatusWatch(judge.schema, judge.muted)
        self._campaign = judge.schema.campaign_code(as_name(campaign))
        self._unseen = None if elapsed is None else self._stated(elapsed)  # the time before its first sample
        self._clock: Clock | None = None
        self._last: tuple[float, bool] | None = None  # the latest time, and whether it is a timestamp

    def step(self, samples: Samples) -> Trace:
        """Judge the next samples. There is no I/O, clock or randomness here."""
        judge = self.judge
        if judge.schema.conditions.columns:
            samples = self._with_conditions(samples)
        if self._unseen is None:
            self._unseen = samples.unseen if samples.unseen and self._began_earlier(samples) else 0.0
        if self._unseen:
            samples = samples._replace(elapsed=samples.elapsed + self._unseen)
        seen, pause = self._stopwatch.step(samples)
        detection, out_of_spec = self._detect(seen), _NO_SPECS
        if judge.diagnoser:
            judge.diagnoser.search(self._diagnosing, seen, detection)
        if judge.hard_limits:
            out_of_spec = judge.hard_limits.enforce(samples.values, detection)
            self.broke_spec |= bool(out_of_spec.any())
        alarm = self._latch.step(samples.elapsed, detection.score)
        diagnosis = (
            judge.diagnoser.step(self._diagnosing, seen, detection, alarm) if judge.diagnoser else None
        )
        late = self._unseen > judge.schema.period
        status = self._status.step(samples, detection, alarm, pause, out_of_spec, late)
        self.samples += len(alarm)
        if not self.alarmed and np.count_nonzero(alarm):
            self.alarmed = True
            if self._following and judge.diagnoser:  # a taught fault must not move the baseline either
                self._following.note_alarm(float(detection.progress[alarm.argmax()]))
        forecasts = self.outlook.step(seen, samples.elapsed, detection)
        return Trace(self.batch, judge.names, samples, detection, alarm, diagnosis, status, forecasts)

    def update(self, values: Values, time: Time | None = None) -> Verdict:
        """Judge one sample: readings by tag name, with the recipe step under its column's name.

        A tag that is left out, None or not a number is missing. Without a time, the sample comes one
        usual period after the last.

        Args:
            values: The readings, in the units of the history.
            time: A number, a `datetime` or ISO 8601 text. It may repeat, but not go back.

        Returns:
            The sample's `Verdict`.

        Example:
            >>> verdict = run.update({"pH": 5.01, "temperature": 298.1}, time=12.0)
            >>> verdict.score, verdict.alarm, verdict.tag
        """
        if time is None:
            time = self._last[0] + self.judge.schema.period if self._last else 0.0
        return self.extend([values], [time])[0]

    def extend(self, rows: Sequence[Values], times: Sequence[Time]) -> list[Verdict]:
        """Judge several samples at once. If one is refused, the run is left as it was.

        Args:
            rows, times: One of each for every sample, as for `update`.

        Returns:
            A `Verdict` for each, the same as `update` would have given.

        Example:
            >>> verdicts = run.extend([{"pH": 5.01}, {"pH": 5.02}], [12.0, 13.0])
        """
        if len(rows) != len(times):
            raise InputError(f"batch {self.batch}: there are {len(rows)} samples, but {len(times)} times")
        if not rows:
            return []
        schema = self.judge.schema
        values = np.array([as_readings([*map(row.get, schema.tags)]) for row in rows], float)
        column = schema.step_column or (schema.holds and USUAL_STEP_COLUMN)
        steps = [schema.step_code(as_name(row.get(column))) if column else NOT_GIVEN for row in rows]
        numbers, stamped = self._numbers(times)
        clock, unseen = self._clock or schema.clock("s" if stamped else None, stamped), 0.0
        if self._clock is None and not stamped:
            unseen = schema.unseen(numbers[0], clock)
        clock = copy(clock) if len(clock.rates) > 1 else clock
        try:
            elapsed = clock.elapsed(np.array(numbers))
        except InputError as error:
            raise InputError(f"batch {self.batch}: {error}") from None
        if self._clock is None and self._campaign == NOT_GIVEN and schema.campaign_column:
            self._campaign = schema.campaign_code(as_name(rows[0].get(schema.campaign_column)))
        self._clock, self._last = clock, (numbers[-1], stamped)
        return self.step(Samples(elapsed, values, np.array(steps), self._campaign, unseen)).verdicts(times)

    def reasons(self, target: str = DURATION) -> list[Reason]:
        """What pushes the latest forecast of a target away from the usual, the strongest first.

        Args:
            target: `duration` or a quality attribute.

        Returns:
            Tags by phase, conditions and the lab's recent results. It is empty before the first sample.

        Example:
            >>> kind, name, effect, phase, value, usual, unit = run.reasons("titre")[0]
        """
        return reasons(self.outlook, self.judge.schema, target)

    def course(self) -> dict[str, Course]:
        """Each tag's expected readings from the latest sample to the batch's end, with a 90% band.

        Example:
            >>> elapsed, expected, low, high = run.course()["pH"]
        """
        return courses(self.outlook, self.judge.schema)

    def _with_conditions(self, samples: Samples) -> Samples:
        coding = self.judge.schema.conditions
        if self.conditions is None:
            self.conditions = samples.conditions if len(samples.conditions) else coding.encode(None)
        if not self.samples:
            self._status.unfamiliar_conditions = coding.unfamiliar(self.conditions, self._experience)
            self.outlook.strange = bool(self._status.unfamiliar_conditions)
        return Samples(*samples[:5], self.conditions)

    def _numbers(self, times: Sequence[Time]) -> tuple[list[float], bool]:
        last, numbers = self._last, []
        for time in times:
            number, stamped = as_number(time)
            if last and stamped != last[1]:
                raise InputError(f"batch {self.batch}: time {time} mixes numbers and timestamps")
            if last and number < last[0]:
                raise InputError(f"batch {self.batch}: time {time} is earlier than the sample before it")
            last = (number, stamped)
            numbers.append(number)
        return numbers, stamped

    def _stated(self, elapsed: float | timedelta) -> float:
        unit = self.judge.schema.time_unit
        if isinstance(elapsed, timedelta):
            if not unit:
                raise InputError(
                    f"batch {self.batch}: the model has no unit of time, so give elapsed as a number"
                )
            elapsed = elapsed.total_seconds() / SECONDS[unit]
        if not isinstance(elapsed, Real) or not 0 <= elapsed < math.inf:
            raise InputError(f"batch {self.batch}: elapsed is {elapsed!r}, but must be a time from 0 up")
        return float(elapsed)

    def _began_earlier(self, samples: Samples) -> bool:
        """Its clock says so, and is believed unless the first readings plainly look like a start."""
        detector, first = self.judge.detector, samples.rows(slice(1))
        fresh, later = (
            detector.step(detector.start(), first._replace(elapsed=first.elapsed + unseen))
            for unseen in (0.0, samples.unseen)
        )
        strays = [
            np.nansum(np.abs(first.values - each.expected) > 4 * each.spread) for each in (fresh, later)
        ]
        return bool(fresh.joined[0] or strays[1] <= strays[0])

"""One batch, judged against its unit's baseline, with the fitted model as a second opinion.

A batch that departs from the baseline may only be back where the history was, as after a cleaning. So when
it first does, the fitted model is asked. If that has seen nothing wrong so far, and has fitted the batch
about as well, it judges the batch for as long as it sees nothing wrong.
"""

import numpy as np

from phasewatch.arrays import Flags, Floats
from phasewatch.data.samples import Samples
from phasewatch.detect.following.record import Record
from phasewatch.detect.following.standing import Standing
from phasewatch.detect.following.state import Ended
from phasewatch.detect.protocol import Detection
from phasewatch.detect.trajectory.detector import State

MOST_PENDING = 64  # blocks that the fitted model has not yet seen
WHOLE = 0.8  # of a usual batch


class Watch:
    """With `frozen`, the fitted model gives every verdict, and the baseline only looks on."""

    def __init__(self, standing: Standing, frozen: bool) -> None:
        self._standing, self._followed, self._fitted = standing, standing.detector, standing.fitted
        self._state = self._followed.start()
        self._second: State | None = None  # the fitted model's
        self._record = Record.new(*self._followed.tracker.profile.mean.shape[1:])
        self._frozen = frozen
        # One array a block, since many small ones for each of many running batches are slow to keep.
        self._pending: list[Floats] = []
        self._refuted = False  # the fitted model is no longer asked
        self._lead = self._compared = 0.0  # of the baseline's log-likelihood, and over how many samples
        self._samples = self._beyond = 0  # so far, and of those, over the baseline's limit
        self._last = (0, 0, 0.0, 0.0)  # campaign, its name, position and progress
        self.alarmed_at: float | None = None  # the progress at which it was first found abnormal

    def step(self, samples: Samples) -> Detection:
        placed = self._followed.place(self._state, samples)
        found = self._followed.judge(self._state, placed, samples.step)
        self._record.add(self._followed.tracker.profile.mean, placed, found.expected, found.spread)
        self._last = (placed.campaign[-1], samples.campaign, placed.position[-1], found.progress[-1])
        departed, beyond = self._beyond > 0, int(np.count_nonzero(found.score > 1))
        self._samples, self._beyond = self._samples + len(found.score), self._beyond + beyond
        second = self._second_opinion(samples) if self._frozen else None
        if not self._refuted and (self._frozen or self._beyond):
            self._catch_up(samples, found)
            if not self._refuted:
                found = self._consult(samples, found, second or self._second_opinion(samples), departed)
        elif not self._refuted:
            columns = (samples.elapsed[:, None], samples.step[:, None], found.progress[:, None])
            self._pending.append(np.concatenate((*columns, samples.values, found.expected, found.spread), 1))
            if len(self._pending) >= MOST_PENDING:
                self._catch_up(samples, found)
        if beyond and self.alarmed_at is None and np.count_nonzero(over := found.score > 1):
            self.alarmed_at = float(found.progress[over.argmax()])
        return second or found

    def note_alarm(self, progress: float) -> None:
        """One that something else raised."""
        self.alarmed_at = progress if self.alarmed_at is None else min(progress, self.alarmed_at)

    def ended(self) -> Ended:
        (campaign, named, position, progress), state = self._last, self._state
        whole = progress >= WHOLE and not state.tracking.place["doubt"][0]
        key, laps = self._standing.state.campaigns[campaign].key, self._followed.schedule.laps(state.schedule)
        return Ended(
            key,
            named,
            self._record,
            state.evidence.peaks.reshape(self._followed.charts.weight.shape),
            laps,
            position,
            whole,
            self._beyond / max(self._samples, 1),
            self.alarmed_at is not None,
        )

    def _second_opinion(self, samples: Samples) -> Detection:
        self._second = self._second or self._fitted.start()
        return self._fitted.step(self._second, samples)

    def _catch_up(self, latest: Samples, found: Detection) -> None:
        """Most batches never depart, so the fitted model is run only when it may be needed."""
        if self._pending:
            table, self._pending = np.concatenate(self._pending), []
            elapsed, step, progress = table[:, :3].T.copy()
            values, expected, spread = np.hsplit(table[:, 3:], 3)
            samples = latest._replace(elapsed=elapsed, values=values.copy(), step=step.astype(np.int64))
            followed = found._replace(score=0 * progress, progress=progress, expected=expected, spread=spread)
            self._consult(samples, followed, self._second_opinion(samples), departed=False)

    def _consult(self, samples: Samples, followed: Detection, fitted: Detection, departed: bool) -> Detection:
        """The fitted model speaks from the first departure until it alarms itself."""
        rows, first = len(followed.score), 0 if departed else _first(followed.score > 1)
        committed = first and self._commits(samples.values[:first], followed, fitted)
        end = 0 if committed else _first(fitted.score > 1)
        self._refuted = end < rows
        if end <= first:
            return followed
        if end - first == rows:
            return fitted
        pairs = zip(followed, fitted, strict=True)
        return Detection._make(
            np.concatenate([own[:first], other[first:end], own[end:]]) for own, other in pairs
        )

    def _commits(self, values: Floats, followed: Detection, fitted: Detection) -> bool:
        """Whether the baseline has at some point fitted the batch so far clearly better."""
        p, gain = self._standing.follower.parameters, _misfit(values, fitted) - _misfit(values, followed)
        gain[np.isnan(gain) | self._fitted.muted] = 0
        lead, compared = self._lead + gain.sum(axis=1).cumsum(), self._compared + 1 + np.arange(len(gain))
        self._lead, self._compared = lead[-1], compared[-1]
        far_enough = followed.progress[: len(gain)] >= p.commitment_progress
        return bool((far_enough & (lead > p.commitment * compared)).any())


def _first(flags: Flags) -> int:
    """The length, if none is set."""
    first = int(flags.argmax())
    return first if flags[first] else len(flags)


def _misfit(values: Floats, found: Detection) -> Floats:
    """Minus the log-likelihood under Student's t with 4 degrees of freedom."""
    spread = found.spread[: len(values)]
    return np.log(spread) + 2.5 * np.log1p(
        np.minimum(np.abs(values - found.expected[: len(values)]) / spread, 10) ** 2 / 4
    )

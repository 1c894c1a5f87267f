"""Columns that count rows, time or a lifetime's use. Each new batch would be abnormal in them.

A total that starts again with each batch, a stage's number and a measurement that rises are tags.
"""

import re
from collections.abc import Collection, Hashable, Mapping, Sequence

import numpy as np

from phasewatch.arrays import Floats
from phasewatch.data.batches import SECONDS, Batch
from phasewatch.data.reading.vocabulary import has_role, hints_at, time_unit

EXAMINED_BATCHES = 60
FEWEST_STEPS = 20  # that show a count, unless it runs on from batch to batch or its name says so
MOSTLY = 0.8  # of the batches; a meter may be reset or replaced now and then
# Units and names that no total has.
_STATE_UNIT = re.compile(r"(?i)°.*|deg.*|[ckf%]|.*(bar[ag]?|pa|torr|psi[ag]?|rpm|/.+)|ph")
_STATE_NAME = re.compile(r"(?i)temp|press|\bph\b|level|set ?point|(\b|_)sp\b")


def counters_in(
    batches: Sequence[Batch],
    tags: Sequence[str],
    units: Mapping[str, str],
    clock: str | None,
    dated: bool,
    keep: Collection[str],
) -> dict[str, str]:
    """Why each is no tag. `clock` is the unit of the batches' time, and `dated` says that they share it."""
    if dated:
        batches = sorted(batches, key=lambda batch: batch.time[0])
    falls = np.zeros(len(tags))
    for batch in batches:  # a few rows rule nearly all tags out
        falls += (np.diff(batch.values[:: len(batch) // 40 + 1], axis=0) < 0).any(axis=0)
    reasons = {}
    for n in np.flatnonzero(falls <= (1 - MOSTLY) * len(batches) + 1e-9).tolist():
        column = _Column(batches, n, tags[n], units.get(tags[n], ""))
        if tags[n] not in keep and (why := column.why_no_tag(clock, dated)):
            reasons[tags[n]] = why
    others = [n for n, tag in enumerate(tags) if tag not in reasons]
    measured = reasons and any(not np.isnan(batch.values[:, others]).all() for batch in batches)
    return reasons if measured else {}  # or else these are what was measured


class _Column:
    def __init__(self, batches: Sequence[Batch], n: int, name: str, unit: str) -> None:
        self.unit = re.sub(r"(?i)^(no\.?|nr\.?|#|-|1)$", "", unit)
        self.timely = (
            hints_at(name, "time") or has_role(name, ("time",)) or bool(unit != "m" and time_unit("", unit))
        )
        self.named = self.timely or hints_at(name, "total")
        self.is_state = _STATE_UNIT.fullmatch(unit) or (_STATE_NAME.search(name) and not self.named)
        given = [(batch, ~np.isnan(batch.values[:, n])) for batch in batches]
        self.series = [
            (batch, batch.time[rows], batch.values[rows, n]) for batch, rows in given if rows.any()
        ]

    def why_no_tag(self, clock: str | None, dated: bool) -> str:
        if self.is_state or len({values[n] for *_, values in self.series for n in (0, -1)}) < 2:
            return ""
        rising = [(time, values) for _, time, values in self.series if (np.diff(values) >= 0).all()]
        if len(rising) < MOSTLY * len(self.series):
            return ""
        steps, runs_on = np.concatenate([np.diff(values) for _, values in rising]), self._runs_on(dated)
        whole = np.concatenate([values for _, values in rising])
        counts = (
            len(steps) > 4
            and not self.unit
            and not self.timely
            and (whole % 1 == 0).all()
            and whole.min() >= 0
        )
        shared = len(rising) > 1 and len(np.unique(whole)) == len(whole) > np.ptp(whole) / 2  # as vessels do
        # A ramp of one a minute begins where the process does, not at nothing or in the thousands.
        start = np.median([values[0] for _, values in rising])
        clear = runs_on or self.timely or start >= 1000
        shown = (
            len(steps) > 4
            if clear
            else len(steps) >= max(FEWEST_STEPS, 7 * len(rising)) and 0 <= start <= steps.max()
        )
        if counts and (shared or (shown and (steps == 1).mean() > 0.95)):
            return "a row count"
        if shown and (self.timely or not self.unit) and self._keeps_time(rising, clock):
            return "another time"
        moves = np.mean([values[-1] > values[0] for _, values in rising]) > 0.5
        fewest = (2 if self.named else 3) if moves else 8
        return "a lifetime total" if runs_on and len(self.series) >= fewest else ""

    def _runs_on(self, dated: bool) -> bool:
        """Whether it takes up in each batch from where it was in the last, or the last on the same unit."""
        ends = [(values[0], values[-1]) for *_, values in self.series]
        in_turn = [units for units in (1, 2, 3, 4) if units == 1 or len(ends) > 4 * units]
        owners: list[Sequence[Hashable]] = [[n % units for n in range(len(ends))] for units in in_turn]
        owners.append([(batch.campaign, batch.id.partition("/")[2]) for batch, *_ in self.series])
        # With no dates, the ids may say nothing of the order.
        shuffled = not dated and len(ends) > 4 and all(last > first for first, last in ends)
        if shuffled and _share_following(sorted(ends), owners[0]) > 0.95:
            return True
        return any(_share_following(ends, each) >= MOSTLY for each in owners)

    def _keeps_time(self, rising: list[tuple[Floats, Floats]], clock: str | None) -> bool:
        """Whether it is the batch's time in some unit, as closely as its digits allow."""
        elapsed = np.concatenate([time - time[0] for time, _ in rising])
        counted = np.concatenate([values - values[0] for _, values in rising])
        if not elapsed.max() or not counted.max():
            return False
        rates = [SECONDS[clock] / length for length in SECONDS.values()] if clock else [1.0]
        rates += [counted.sum() / elapsed.sum()] * (self.timely and len(elapsed) > FEWEST_STEPS)
        return min(np.quantile(abs(counted - rate * elapsed), 0.95) for rate in rates) <= 0.01 * counted.max()


def _share_following(ends: list[tuple[float, float]], owners: Sequence[Hashable]) -> float:
    latest: dict[Hashable, tuple[float, float]] = {}
    follow = []
    for (first, last), owner in zip(ends, owners, strict=True):
        if owner in latest:
            follow.append(first >= latest[owner][1] and first > latest[owner][0])
        latest[owner] = first, last
    return sum(follow) / max(len(follow), len(ends) / 2)

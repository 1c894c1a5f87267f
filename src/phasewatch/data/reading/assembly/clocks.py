"""Wall clocks that jump: when summer time starts or ends, and at midnight if no date is given.

Only the order of the rows can tell the two passes through a repeated hour apart, so it is used here.
"""

from datetime import UTC, datetime, timedelta
from functools import cache

import numpy as np

from phasewatch.arrays import Flags, Floats, Ints
from phasewatch.data.reading.parsing.stamps import DAY, HOUR, to_utc
from phasewatch.errors import InputError, Option

# Between them, these change their clocks on the nights and at the hours that nearly all plants do.
USUAL_ZONES = ("Europe/Berlin", "Europe/London", "Europe/Athens", "America/New_York", "Australia/Sydney")


def steady(time: Floats, series: Ints | None, zone: str | None, place: str) -> tuple[Floats, bool]:
    """A batch's local times, in the file's order, on a clock that does not jump; and whether it did.

    With a zone that clock is UTC. Without, it is the wall clock as the batch began, and a change is believed
    only where the samples show it. `series` gives each row's tag, if there is a row per reading.
    """
    first, last = time.min(), time.max()
    result = to_utc(time, zone) if zone else time
    if np.isnan(result).any():
        skipped = _as_datetime(time[np.isnan(result)][0])
        raise InputError(
            t"{place}: there was no {skipped:%Y-%m-%d %H:%M} in {zone}; check {Option('time_zone')}"
        )
    jumped = False
    for hour, back in _changes_between(first, last, zone):
        inside, after = (time >= hour) & (time < hour + HOUR), time >= hour + HOUR
        if back and (second := _second_pass(time, inside, series, place)).any():
            result, jumped = result + HOUR * (second if zone else second | after), True
        elif back and zone and first >= hour and after.any():  # begun in the second pass
            result = result + HOUR * inside
        elif not back and not zone and not inside.any() and _skips(time, after):
            result, jumped = result - HOUR * after, True
    return result, jumped


def repeated_hour_at(moment: float, zone: str | None) -> float | None:
    """The local start of the hour that a moment lies within, if the clocks may have passed it twice."""
    return next(
        (hour for hour, back in _changes_between(moment, moment, zone) if back and hour < moment), None
    )


def passes_twice(hour: float, time: Floats, series: Ints | None, place: str) -> bool:
    """Whether rows in the file's order go through that hour twice."""
    return bool(_second_pass(time, (time >= hour) & (time < hour + HOUR), series, place).any())


def unwrapped(time: Floats, period: float) -> Floats:
    """Times of day run on past 24 hours, where rows in time order go back by most of a day. So does mm:ss."""
    steps = np.diff(time)
    wraps = steps < -period * (0.5 if period == DAY else 0.95)
    if time.max() >= period or not wraps.any() or ((steps < 0) & ~wraps).any() or (steps > period / 2).any():
        return time
    return time + period * np.concatenate([[0], np.cumsum(wraps)])


def _changes_between(first: float, last: float, zone: str | None) -> list[tuple[float, bool]]:
    if zone is None and not _includes_sunday(first, last):
        return []
    years = {_as_datetime(first).year, _as_datetime(last).year}
    zones = [zone] if zone else USUAL_ZONES
    changes = {change for year in years for each in zones for change in _changes(each, year)}
    return sorted((hour, back) for hour, back in changes if first < hour + HOUR and last >= hour)


def _includes_sunday(first: float, last: float) -> bool:
    days_to_sunday = 6 - _as_datetime(first).weekday()
    return last // DAY >= first // DAY + days_to_sunday


@cache
def _changes(zone: str, year: int) -> list[tuple[float, bool]]:
    """The local start of each hour that was repeated or skipped, and whether it was repeated."""
    hours = datetime(year, 1, 1, tzinfo=UTC).timestamp() + HOUR * np.arange(366 * 24)
    early, late = to_utc(hours, zone, "earliest"), to_utc(hours, zone, "latest")
    return [(float(hours[n]), bool(late[n] > early[n])) for n in np.flatnonzero(early != late)]


def _skips(time: Floats, after: Flags) -> bool:
    """Whether taking an hour out of the gap leaves a usual one."""
    if after.all() or not after.any():
        return False
    gaps = np.diff(np.unique(time))
    gap, usual = time[after].min() - time[~after].max(), np.median(gaps)
    return bool(len(gaps) > 2 and gap > HOUR and abs(gap - HOUR - usual) < min(abs(gap - usual), 2 * usual))


def _second_pass(time: Floats, inside: Flags, series: Ints | None, place: str) -> Flags:
    """Which of the rows `inside` the repeated hour were written after the clocks went back."""
    second = np.zeros(len(time), bool)
    rows = np.flatnonzero(inside)
    if (np.diff(time) < 0).sum() > (np.diff(time) > 0).sum():  # newest first
        rows = rows[::-1]
    groups = [rows]
    if series is not None and (np.diff(time[rows]) < 0).sum() != 1:
        groups = [rows[series[rows] == tag] for tag in np.unique(series[rows])]
    ordered = True
    for group in groups:
        backs = np.flatnonzero(np.diff(time[group]) < 0)
        if len(backs) == 1:
            second[group[backs[0] + 1 :]] = True
        else:
            second[np.delete(group, np.unique(time[group], return_index=True)[1])] = True
            ordered &= not len(backs)
    if not second.any() or not _joins_up(time, inside, second, series):
        return np.zeros(len(time), bool)
    if not ordered:
        raise InputError(
            f"{place}: the clocks went back on {_as_datetime(time[rows[0]]):%Y-%m-%d}, "
            "and the rows of the repeated hour are out of order; "
            "export them in time order, or with their offset from UTC"
        )
    return second


def _joins_up(time: Floats, inside: Flags, second: Flags, series: Ints | None) -> bool:
    """Whether the second pass follows on from the first, as stray or repeated rows would not."""
    outside = (time if series is None else np.column_stack([time, series]))[~inside]
    if len(outside) > 1.5 * len(np.unique(outside, axis=0)):  # times repeat all along
        return False
    gaps = np.diff(np.unique(time))
    gap = time[second].min() + HOUR - time[inside & ~second].max()
    return bool(len(gaps) and gap <= 1.5 * np.quantile(gaps, 0.99, method="higher"))


def _as_datetime(seconds: float) -> datetime:
    return datetime(1970, 1, 1) + timedelta(seconds=seconds)

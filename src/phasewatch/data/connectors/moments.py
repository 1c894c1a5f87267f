"""The ends of a range of time, as people type them."""

import re
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

from phasewatch.data.batches import SECONDS
from phasewatch.errors import InputError

Moment = datetime | date | str


def as_moment(given: Moment, flag: str, zone: str | None) -> datetime:
    """With no zone of its own it is in `zone`, or else in UTC. `30d` is thirty days ago."""
    text = given.strip() if isinstance(given, str) else str(given)
    try:
        if ago := re.fullmatch(r"(\d+(?:\.\d+)?) ?(s|min|h|d)|now", text):
            moment = datetime.now(UTC) - timedelta(seconds=float(ago[1]) * SECONDS[ago[2]] if ago[1] else 0)
        else:
            moment = datetime.fromisoformat(text)
        if 1970 <= moment.year < 3000:
            return moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(zone) if zone else UTC)
    except ValueError, OverflowError:
        pass
    raise InputError(
        f"{flag} is {text[:40]!r}, but must be a time since 1970, like 2024-03-01, 2024-03-01T06:00 or 30d"
    )


def time_range(
    start: Moment | None, end: Moment | None, zone: str | None
) -> tuple[datetime, datetime] | None:
    """With no end it reaches the present, and with no start back to 1970."""
    if start is None and end is None:
        return None
    first = datetime(1970, 1, 2, tzinfo=UTC) if start is None else as_moment(start, "--from", zone)
    last = as_moment("now" if end is None else end, "--to", zone)
    if first >= last:
        raise InputError(f"--from must be before {'now' if end is None else '--to'}")
    return first, last


def as_datetime(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def in_words(seconds: float) -> str:
    return f"{as_datetime(seconds):%Y-%m-%d %H:%M:%S} UTC"

"""What every system with a history offers: readings by tag and time, in one form."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

import polars as pl

# A reading may have both a number and text, as a digital state does. A bad one has neither.
READINGS = pl.Schema(
    {"time": pl.Float64, "tag": pl.String, "value": pl.Float64, "text": pl.String, "good": pl.Boolean}
)


class Span(NamedTuple):
    """A batch's time. Like all times here, it is in seconds since 1970."""

    name: str
    start: float
    end: float  # infinite while it runs


class History:
    """Tags are the system's own addresses. It connects when it is first asked, by one thread at a time."""

    name = ""
    restarted: float | None = None  # when the system last began to record, if it says so
    writers: frozenset[str] = frozenset()  # that may yet add older readings than the last `pages` had
    rows_are_samples = False  # these two are known once there has been a reading
    batch_in_rows = False  # the batch tag is a column, so a batch ends with its last row

    def refusals(self, tags: Collection[str]) -> dict[str, str]:
        """Why each of these has no history, where the system can tell."""
        return {}

    def pages(self, tags: Collection[str] | None, start: float, end: float) -> Iterator[pl.DataFrame]:
        """Every reading from `start` until just before `end`. None stands for all that a query gives."""
        raise NotImplementedError

    def before(self, tags: Collection[str], at: float) -> pl.DataFrame:
        """Each tag's last reading before this time, if it has one."""
        raise NotImplementedError

    def spans(self, start: float, end: float) -> list[Span]:
        """At least the batches that overlap this time, where they are listed and not told by a tag."""
        raise NotImplementedError

    def units(self) -> Mapping[str, str]:
        """Of measure, for the tags that have been asked about."""
        return {}

    def close(self) -> None:
        """It connects again if it is asked again."""


def readings_of(tag: str, times: Iterable[float] | pl.Series, cells: Iterable[object]) -> pl.DataFrame:
    """A cell is a number, text, a pair of the two, or None if it is bad."""
    pairs = [
        (None, cell) if isinstance(cell, str) else cell if isinstance(cell, tuple) else (cell, None)
        for cell in map(_plain, cells)
    ]
    frame = pl.DataFrame(pairs, {"value": pl.Float64, "text": pl.String}, orient="row")
    good = pl.any_horizontal(pl.all().is_not_null())
    time = pl.Series(times, dtype=pl.Float64)
    return frame.with_columns(time=time, tag=pl.lit(tag), good=good).select(READINGS.names())


def _plain(cell: object) -> object:
    """A switch or a whole number may name a batch, and then must read as it does live."""
    return (float(cell), str(cell)) if isinstance(cell, int) else cell


def together(pages: Iterable[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat([READINGS.to_frame(), *pages]).sort("time", maintain_order=True)


def latest(readings: pl.DataFrame) -> pl.DataFrame:
    """Each tag's last."""
    return together([readings]).unique("tag", keep="last", maintain_order=True)


def cells_of(readings: pl.DataFrame, named: Collection[str]) -> list[object]:
    """As a live source gives them. The `named` tags hold steps or campaigns, so their text counts first."""
    rows = zip(*(readings[column].to_list() for column in ("tag", "value", "text")), strict=True)
    return [
        text if text is not None and (value is None or tag in named) else value for tag, value, text in rows
    ]

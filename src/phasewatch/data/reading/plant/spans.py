"""When a unit's batches begin and end, whether a tag tells or a list does."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from phasewatch.data.cells import as_batch_id
from phasewatch.data.connectors.history import Span
from phasewatch.data.connectors.moments import in_words
from phasewatch.data.reading.assembly.cutting import JUST_BEFORE
from phasewatch.data.reading.lists.batch_times import BatchTimes
from phasewatch.data.reading.parsing.numbers import NO_READING
from phasewatch.data.reading.parsing.stamps import DAY, any_order, to_utc
from phasewatch.errors import InputError

JUST_AFTER = 2 * JUST_BEFORE  # a batch's last moment, for the change that ends it
LONGEST_BACK = 30 * DAY  # that a query is searched for a held value, or any history for a batch's start


class Change(NamedTuple):
    time: float
    batch: str  # that runs from then on; empty if none does


def stretches_back(at: float) -> Iterator[tuple[float, float]]:
    """Ever longer ones, since most of what is sought is recent."""
    near, far = 0.0, 60.0
    while near < LONGEST_BACK:
        yield max(at - far, DAY), max(at - near, DAY)
        near, far = far, min(4 * far, LONGEST_BACK)


def ids_in(readings: pl.DataFrame, idle: Collection[str], in_rows: bool) -> pl.DataFrame:
    """The time and `batch` of a batch tag's readings, in order. A bad one starts nothing and ends nothing."""

    def batch(cell: str) -> str | None:
        is_word = cell.lower() not in map(str.lower, idle) and not any(map(str.isdigit, cell))
        return None if is_word and cell and NO_READING.fullmatch(cell) else as_batch_id(cell, idle)

    cell = pl.coalesce("text", pl.col("value").fill_nan(None).cast(pl.String), pl.lit(""))
    cells = readings.filter("good").select("time", batch=cell)
    ids = {each: batch(each) for each in cells["batch"].unique()}
    named = cells.with_columns(
        pl.col("batch").replace_strict(ids, default=None, return_dtype=pl.String)
    ).drop_nulls()
    order = ["time", pl.col("batch") != ""] if in_rows else ["time"]  # rows of other things may have no batch
    return named.sort(order, maintain_order=True).unique("time", keep="last", maintain_order=True)


def changes_of(ids: pl.DataFrame, in_rows: bool) -> list[Change]:
    """The first of `ids` counts as one. Where each row names its batch, a batch ends with its last row."""
    before = ids.with_columns(since=pl.col("time").shift(), earlier=pl.col("batch").shift())
    changes = []
    for time, batch, since, earlier in before.filter(pl.col("batch").ne_missing(pl.col("earlier"))).rows():
        if has_ended := in_rows and earlier and since + JUST_AFTER < time:
            changes.append(Change(since + JUST_AFTER, ""))
        if batch or not has_ended:
            changes.append(Change(time, batch))
    return changes


def changes_between(spans: Iterable[Span], start: float, source: str) -> list[Change]:
    """From the one in force at `start`. Both ends of a span belong to it, unless the next begins there."""
    ordered = sorted(set(spans), key=lambda span: (span.start, span.end, span.name))
    changes = []
    for span, following in pairwise([*ordered, Span("", math.inf, math.inf)]):
        if span.end < start or following.start < start:
            continue
        if (
            following.start - span.start < (span.end - span.start) / 2 < math.inf
            or following.start == span.start
        ):
            raise InputError(
                f"{source}: {span.name!r} and {following.name!r} both run at {in_words(following.start)}; "
                "choose only this unit's batches, and not their steps"
            )
        changes.append(Change(span.start, span.name))
        if span.end + JUST_AFTER < following.start:
            changes.append(Change(span.end + JUST_AFTER, ""))
    return changes if changes and changes[0].time <= start else [Change(start, ""), *changes]


def spans_of(changes: list[Change]) -> list[Span]:
    """A name that comes back is numbered, as the service numbers it."""
    counts, spans = Counter[str](), []
    for (start, batch), (end, _) in pairwise([*changes, Change(math.inf, "")]):
        if batch:
            counts[batch] += 1
            name = f"{batch}~{counts[batch]}" if counts[batch] > 1 else batch
            spans.append(Span(name, start, max(start, end - JUST_BEFORE)))
    return spans


def as_spans(times: BatchTimes, zone: str | None) -> list[Span]:
    starts, ends = any_order(times.start), any_order(times.end)
    if not all(np.array_equal(each, starts, equal_nan=True) for each in times.start.values()):
        raise InputError(
            f"{times.source}: its dates may have the day or the month first; give them as ISO 8601"
        )
    if not times.timestamps:
        raise InputError(f"{times.source}: start and end must be timestamps")
    if not times.zoned:
        if not zone:
            raise InputError(
                f"{times.source}: its timestamps have no zone; give it as time_zone, such as UTC"
            )
        starts, ends = to_utc(starts, zone), to_utc(ends, zone, "latest")
    rows = zip(times.ids, starts.tolist(), np.where(np.isnan(ends), np.inf, ends).tolist(), strict=True)
    spans = [Span(name, start, end) for name, start, end in rows if name and not math.isnan(start)]
    if backwards := [span.name for span in spans if span.end < span.start]:
        raise InputError(f"{times.source}: batch {backwards[0]!r} ends before it starts")
    return spans

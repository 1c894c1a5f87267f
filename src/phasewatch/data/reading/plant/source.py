"""A unit with a range of time, as a log and the batch times that cut it."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from phasewatch.data.connectors.config import read_unit
from phasewatch.data.connectors.failures import persisting
from phasewatch.data.connectors.history import Span
from phasewatch.data.connectors.moments import in_words, time_range
from phasewatch.data.names import listed
from phasewatch.data.reading.lists.batch_times import given_batch_times
from phasewatch.data.reading.options import NO_COLUMN, ReadOptions
from phasewatch.data.reading.plant.spans import JUST_AFTER, as_spans, changes_between, spans_of
from phasewatch.data.reading.plant.unit import UnitHistory
from phasewatch.data.reading.tables.frames import FrameStream
from phasewatch.data.reading.vocabulary import is_sure
from phasewatch.data.writing import time_column
from phasewatch.errors import InputError, Option
from phasewatch.progress import count_rows

_OF_FILES = ("batch", "time", "tag", "value", "quality", "quality_codes", "query")
_OF_ROWS = frozenset({"tag", "value", "quality", "quality_codes", "time_format", "decimal"})


@contextmanager
def unit_log(
    path: Path, options: ReadOptions, known: dict[str, str]
) -> Iterator[tuple[FrameStream, ReadOptions]]:
    """The log, and the options to read it with. `known` names a model's step and campaign, by role."""
    name, config, system = read_unit(path, options.unit)
    source = f"{path}, unit {name}"
    if misplaced := [option for option in _OF_FILES if options.given(option)]:
        raise InputError(
            f"{source}: plant.toml says how a unit is read, so leave out the option for its {misplaced[0]}"
        )
    if options.start is None:
        date, ago = (Option("start", each, example=True) for each in ("2024-03-01", "90d"))
        raise InputError(t"{source}: say from when, as in {date} or {ago}")
    within = time_range(options.start, options.end, options.time_zone or getattr(system, "time_zone", None))
    assert within
    roles = {role: own for role in ("step", "campaign") if (own := getattr(options, role) or known.get(role))}
    try:
        unit = UnitHistory(config, system)
        with closing(unit.history):
            log = _Log(source, unit, set(roles.values()))
            spans, notes = persisting(
                partial(log.find_batches, within[0].timestamp(), within[1].timestamp(), options)
            )
            period = options.period or config.period
            if not (period or persisting(log.has_whole_rows)):
                raise InputError(
                    "period: is needed, in seconds, so that history is sampled as live values are"
                )
            own = replace(options, time="time", tag="tag", value="value", batch=NO_COLUMN, decimal=".")
            own = replace(
                own,
                period=period,
                batch_times=FrameStream(log.cut_by, lambda: [_table(spans)]),
                complete=True,
                notes=notes,
            )
            yield FrameStream(source, log.pages, f"the history in {unit.history.name}"), own
    except InputError as error:
        if str(error).startswith(source):
            raise
        of_rows = not _OF_ROWS.isdisjoint(error.options)
        where = " (for a unit, set that under `reading` in plant.toml)" if of_rows else ""
        raise type(error)(t"{source}: {error}{where}") from None


class _Log:
    def __init__(self, source: str, unit: UnitHistory, named: set[str]) -> None:
        self._source, self._unit, self._history, self._named = source, unit, unit.history, named
        self._start = self._end = 0.0
        self.cut_by = unit.signals.batch_tag or ("batch_query" if unit.signals.query else "event frames")

    def find_batches(
        self, start: float, end: float, options: ReadOptions
    ) -> tuple[list[Span], tuple[str, ...]]:
        """With what was left out."""
        unit, signals = self._unit, self._unit.signals
        if not (unit.tags or signals.query):
            raise InputError("tags: must give the address of each tag")
        if refusals := self._history.refusals([*unit.tags.values(), *filter(None, [signals.batch_tag])]):
            raise InputError("; ".join(list(refusals.values())[:5]))
        if times := given_batch_times(options):
            self.cut_by = times.source
            changes = changes_between(as_spans(times, options.time_zone), start, times.source)
            spans = [span for span in spans_of(changes) if start <= span.start < end]
        elif signals.knows_batches:
            spans = unit.batches(start, end)
        else:
            raise InputError(
                t"nothing says when its batches ran; give it a batch_tag, or say {Option('batch_times')}"
            )
        now, notes = time.time(), list[str]()
        if spans and spans[-1].end > now and options.running:
            spans[-1] = spans[-1]._replace(end=now)
        elif spans and spans[-1].end > now:
            notes.append(f"batch {spans.pop().name!r} (still running)")
        if not spans:
            told = f", by {signals.batch_tag!r}" if signals.batch_tag and not times else ""
            but = f" but {notes[0]}" if notes else ""
            raise InputError(f"no batch began between {in_words(start)} and {in_words(end)}{told}{but}")
        self._start, self._end = spans[0].start, spans[-1].end + JUST_AFTER
        return spans, tuple(notes)

    def has_whole_rows(self) -> bool:
        if self._unit.signals.query and not self._history.rows_are_samples:
            next(self._history.pages(None, self._start, self._end), None)
        return self._history.rows_are_samples

    def pages(self) -> Iterator[pl.DataFrame]:
        for readings in count_rows(self._readings(), f"Reading {self._source}"):
            yield from self._as_rows(readings)

    def _readings(self) -> Iterator[pl.DataFrame]:
        """Then the values held from before, which may be all that a steady tag has."""
        history, wanted, seen = self._history, list(dict.fromkeys(self._unit.tags.values())), set[str]()
        for page in history.pages(wanted or None, self._start, self._end):
            page = page if wanted else page.filter(pl.col("tag").ne_missing(self._unit.signals.batch_tag))
            seen.update(page["tag"].drop_nulls().unique())
            yield page
        if not history.rows_are_samples:
            yield (held := history.before(wanted or seen, self._start))
            seen.update(held["tag"])
        if absent := [tag for tag in wanted if tag not in seen]:
            raise InputError(f"{history.name} has no reading of {listed(absent)} up to {in_words(self._end)}")

    def _as_rows(self, readings: pl.DataFrame) -> Iterator[pl.DataFrame]:
        """Numbers and text apart, since the reader takes a column of numbers far quicker."""
        units, tags = (
            self._history.units(),
            self._unit.tags or {tag: tag for tag in readings["tag"].drop_nulls().unique()},
        )
        names = pl.DataFrame(
            [(address, *self._named_as(name, units.get(address))) for name, address in tags.items()],
            {"tag": pl.String, "name": pl.String, "is_name": pl.Boolean},
            orient="row",
        )
        rows = readings.join(names, "tag", maintain_order="left")
        rows = rows.with_columns(time_column(rows["time"].to_numpy(), True, "UTC"), tag="name")
        is_text = pl.col("text").is_not_null() & (pl.col("is_name") | pl.col("value").is_null())
        yield rows.filter(~is_text, "good").select("time", "tag", "value")
        yield rows.filter(is_text | ~pl.col("good")).select(
            "time", "tag", value=pl.col("text").fill_null("Bad")
        )

    def _named_as(self, name: str, unit: str | None) -> tuple[str, bool]:
        """A tag's name as the reader takes it, and whether it holds a step or campaign."""
        is_name = name in self._named or is_sure(name, "step") or is_sure(name, "campaign")
        return f"{name} [{unit}]" if unit and not is_name else name, is_name


def _table(spans: list[Span]) -> pl.DataFrame:
    names, *times = zip(*spans, strict=True)
    start, end = (time_column(np.array(each), True, "UTC") for each in times)
    return pl.DataFrame({"batch": names, "start": start, "end": end})

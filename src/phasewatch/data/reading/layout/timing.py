"""Which columns give the time: one for all tags, or one for each."""

import re
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import pairwise
from string.templatelib import Template

import numpy as np
import polars as pl

from phasewatch.arrays import Floats
from phasewatch.data.batches import SECONDS
from phasewatch.data.names import listed
from phasewatch.data.reading.layout.columns import Columns
from phasewatch.data.reading.options import NO_COLUMN, ReadOptions
from phasewatch.data.reading.parsing.stamps import any_order, has_date
from phasewatch.data.reading.parsing.times import DATED, NUMERIC, Kind, clock_kind, kind_of, parsed_times
from phasewatch.data.reading.tables.heading import TIME
from phasewatch.data.reading.tables.table import NoTable
from phasewatch.data.reading.vocabulary import PARTS, has_role, hints_at, parts_named, split_unit, time_unit
from phasewatch.errors import InputError, Option

NUMBER_ROWS = t"{Option('time', NO_COLUMN)} to number the rows"

_PROMISES_DATES = re.compile("(?i)stamp|dat[eu]|stempel")
_PERHAPS_TEMPERATURE = re.compile(r"T([\W_]?[a-zA-Z]|\d+)?")
_FRACTION_OF_DAY = re.compile(r"0([.,]\d+)?")
_SINCE_1970 = re.compile(r"[12]\d{9}(?P<finer>(\d{3}){0,3})([.,]\d+)?")
_HIGHEST = dict(zip(PARTS, (2200, 12, 366, 24, 60, 60, 1000), strict=True))
_TIME_WORD = re.compile(
    r"(?i)[\s_.:-]*(date|time|stamp|zeit|datum|\bx)+[\s_.:\d-]*$|^(date|time|stamp)+[\s_.:-]+"
)
_VALUE_WORD = re.compile(r"(?i)[\s_.:-]*(valuey?|wert|\by)$|^value[\s_.:-]+(?=\D)")


@dataclass(frozen=True, eq=False)
class Clock:
    """The columns that give a row's time. With none, the rows are numbered."""

    columns: dict[str, int]  # by part: "time", "date", or those of PARTS
    kinds: dict[str, Kind]
    unit: str | None = None  # unless the times are timestamps
    scale: float = 1.0  # turns the cells' numbers into that unit
    form: str | None = None  # for `strptime`

    @property
    def timestamps(self) -> bool:
        return bool({"date", "year"} & set(self.kinds)) or self.kinds.get("time") in DATED

    @cached_property
    def wraps_at(self) -> float | None:
        """A time of day starts again at midnight."""
        of_day = (
            not self.timestamps
            and "day" not in self.kinds
            and ("hour" in self.kinds or self.kinds.get("time") == "clock")
        )
        return SECONDS["d"] if of_day else SECONDS["h"] if self.kinds == {"time": "minutes"} else None

    @property
    def numeric(self) -> list[int]:
        return [self.columns[part] for part, kind in self.kinds.items() if kind in NUMERIC]

    def in_unit(self, unit: str | None) -> Clock:
        if not unit or not self.unit or unit == self.unit:
            return self
        return replace(self, unit=unit, scale=self.scale * SECONDS[self.unit] / SECONDS[unit])


class Timing:
    """Takes the columns of time from `columns`."""

    def __init__(self, columns: Columns, options: ReadOptions) -> None:
        self.columns, self.table, self.options = columns, columns.table, options
        self.kind, self.head = cache(self._kind), cache(self._head)
        self.holds_times = cache(self._holds_times)

    def one_clock(self) -> Clock:
        if self.options.time == NO_COLUMN:
            return Clock({}, {}, self.options.time_unit)
        parts = self._given() or self._in_parts() or self._by_name() or self._by_values()
        self.columns.remove(list(parts.values()))
        return self._clock(parts)

    def own_clocks(self) -> dict[int, Clock]:
        """If the table has several, the clock of each column of values: the one before it, or else after."""
        header, head, given = self.table.header, self.table.head, self.options.time
        if given and len(self.columns.named(given)) < 2:
            return {}
        if len(axes := self._stamp_axes() or self._number_axes()) < 2:
            return {}
        taken, starts = {n for axis in axes for n in axis.values()}, [min(axis.values()) for axis in axes]
        values = [n for n in self.columns.free if n not in taken and (header[n] or head[n] or n - 1 in taken)]
        after = bool(values) and values[0] < starts[0] and values[-1] < starts[-1]
        owners = np.clip(np.searchsorted(starts, values) - (not after), 0, None).tolist()
        if len(set(owners)) < 2 or any(b == a + 1 for a, b in pairwise(starts[:2])):
            return {}
        self.columns.remove([n for owner in set(owners) for n in axes[owner].values()])
        clocks = {owner: self._clock(axes[owner]) for owner in set(owners)}
        return {n: clocks[owner] for n, owner in zip(values, owners, strict=True)}

    def _holds_times(self, n: int) -> bool:
        return any(map(TIME.match, self.table.head[n][:3])) and self.kind(n) in ("stamp", "clock")

    def is_paired(self, n: int) -> bool:
        """Whether a column looks like the values of a tag that has times of its own."""
        axes = self._stamp_axes() if n and self.holds_times(n - 1) else []
        return {"time": n + 1} in axes or {"time": n - 3} in axes

    def _kind(self, n: int) -> Kind | None:
        if form := self._form(n):
            return "stamp" if has_date(form) else "minutes" if form.startswith("%M:%S") else "clock"
        dated = bool(_PROMISES_DATES.search(self.table.names[n]))
        kind = kind_of(self.table.head[n], dated)
        return "number" if kind == "serial" and not dated and self._unit(n) else kind

    def _unit(self, n: int) -> str | None:
        name, unit = split_unit(self.table.header[n])
        typed = "".join(re.findall("[a-z]+$", "".join(self.table.head[n][:1])))
        return time_unit(name, unit or self.table.units[n] or typed)

    def _form(self, n: int) -> str | None:
        """The format that was given, if it reads the column."""
        form = self.options.time_format
        return form if form and not np.isnan(self._parsed(n, "stamp", form)).all() else None

    def _parsed(self, n: int, kind: Kind, form: str | None = None) -> Floats:
        cells = pl.Series(self.table.head[n], dtype=pl.String)
        if kind not in NUMERIC:
            return any_order(parsed_times(cells, kind, None, form).orders)
        figures = cells.str.extract(r"([-\d.,eE+]+)").str.replace(",", ".")
        return figures.cast(pl.Float64, strict=False).to_numpy()

    def _head(self, n: int) -> Floats:
        """A column's first times or numbers."""
        return self._parsed(n, kind, self._form(n)) if (kind := self.kind(n)) else np.empty(0)

    def _advances(self, n: int, mostly: bool = False) -> bool:
        """Forwards, unless timestamps come newest first. Times may repeat, or start again with a batch."""
        steps = np.diff(self.head(n))
        forward, back = int((steps > 0).sum()), int((steps < 0).sum())
        if self.kind(n) == "stamp" and back > forward:
            forward, back = back, forward
        return forward > 3 * back and (not mostly or 2 * forward >= len(steps))

    def _given(self) -> dict[str, int]:
        columns, names = self.columns, self.columns.parts(self.options.time) if self.options.time else []
        for name in (name for name in names if not columns.named(name)):
            raise columns.absent("time", name)
        given = [columns.named(name)[0] for name in names]
        if len(given) < 2:
            return dict(zip(["time"], given, strict=False))
        if set((by_name := self._in_parts()).values()) == set(given):
            return by_name
        date = ["date"] if self.kind(given[0]) != "number" else list(PARTS)[:3] if len(given) > 3 else []
        is_last = len(given) == len(date) + 1
        return dict(zip([*date, *(["time"] if is_last else list(PARTS)[3:])], given, strict=False))

    def _in_parts(self) -> dict[str, int]:
        """A column each for year, month and so on: by their names, or in that order by their ranges."""

        def fits(n: int, part: str) -> bool:
            numbers = self.head(n) if self.kind(n) == "number" else np.array([-1])
            whole = "second" in part or not (numbers > np.floor(numbers)).any()
            return whole and not ((numbers < 0) | (numbers > _HIGHEST[part])).any()

        columns, parts = self.columns, dict[str, int]()
        for n in columns.open:
            named = [
                part for part in parts_named(self.table.header[n]) if part not in parts and fits(n, part)
            ]
            parts.update(zip(named, [n], strict=False))
        for n in columns.open[:-5] if len(parts) < 3 else ():
            if re.fullmatch(r"(19|20)\d\d", "".join(self.table.head[n][:1])) and np.ptp(self.head(n)) < 2:
                unnamed = dict(zip(PARTS, range(n, n + 6), strict=False))
                parts = unnamed if all(fits(each, part) for part, each in unnamed.items()) else parts
        if not {"year", "month", "day"} <= set(parts):  # then a day is one of the batch, or of the year
            parts = {part: n for part, n in parts.items() if part not in ("year", "month")}
        if not any(pair <= set(parts) for pair in ({"year"}, {"day", "hour"}, {"hour", "minute"})):
            return {}
        times = columns.surely("time")
        if clocks := [
            n for n in times if self.kind(n) == "clock" and "year" in parts and "hour" not in parts
        ]:
            return parts | {"time": clocks[0]}
        if any(self.kind(n) == "stamp" or (self.kind(n) and "year" not in parts) for n in times):
            return {}
        dates = [] if "day" in parts else columns.candidates("date", lambda n: self.kind(n) in DATED)
        return (parts | {"date": dates[0]} if dates else parts) if "hour" in parts or not times else {}

    def _by_name(self) -> dict[str, int]:
        if not (times := self.columns.candidates("time", self._is_time)):
            return {}
        time, parts = times[0], {"time": times[0]}
        for date in self.columns.candidates("date", lambda n: self.kind(n) in DATED)[:1]:
            in_days = all(map(_FRACTION_OF_DAY.fullmatch, self.table.head[time]))
            if self.kind(time) == "clock" and self._advances(date, True) and (self.head(date) % 86400).any():
                return {"time": date}  # the other is a duration, or says the same
            if self.kind(time) == "clock" or (in_days and self.kind(date) == "serial"):
                parts = {"date": date, "time": time}
            elif (
                self.kind(date) == "stamp"
                and self.kind(time) == "number"
                and self._in_step(self.head(date), time)
            ):
                return {"time": date}  # which says the same, and when
        return parts

    def _is_time(self, n: int) -> bool:
        """T and Ts may be temperatures, and stay tags unless their cells or unit say otherwise."""
        if self.kind(n) == "number" and _PERHAPS_TEMPERATURE.fullmatch(self.table.names[n]):
            return time_unit("", self.table.units[n]) is not None
        return self.kind(n) is not None

    def _by_values(self) -> dict[str, int]:
        """No name says time. Timestamps under any name come first, and a count of days or samples last."""
        columns, table = self.columns, self.table
        dates = columns.candidates("date", self.kind)
        stamps = [n for n in dates + columns.open if self.kind(n) == "stamp"]
        for date in stamps:
            if date + 1 in columns.free and self.kind(date + 1) == "clock" and ":" not in table.head[date][0]:
                return {"date": date, "time": date + 1}
        rising = [n for n in columns.open if self.kind(n) and self._advances(n)]
        spans = [n for n in rising if table.units[n] not in ("", "m") and self._unit(n)]
        timely = [n for n in rising if hints_at(table.names[n], "time") or n in spans]
        timely.sort(key=lambda n: "step" in table.names[n].lower())
        found = [n for n in stamps if n in rising]
        found += [n for n in rising if self._since_1970(n) or self.kind(n) in ("clock", "minutes")]
        found += [n for n in timely if self._advances(n, mostly=True)]
        found += [*stamps, *dates, *filter(self.kind, columns.surely("counter"))]
        if found:
            return {"time": found[0]}
        for n in columns.surely("time") + columns.surely("date"):
            raise NoTable(self._no_times(n))
        advice = t"say {NUMBER_ROWS}, or name the column with that option"
        if (
            rising
            and (first := columns.open[0]) == rising[0]
            and table.header[first] != f"column {first + 1}"
        ):
            advice = t"say {Option('time', columns.name(first))} if that is it, or {NUMBER_ROWS}"
        raise NoTable(t"{table.source}: no time column among {columns.listing()}; {advice}")

    def _stamp_axes(self) -> list[dict[str, int]]:
        """Columns of timestamps or times of day that advance, each with the date before it if it has one."""
        header, head, free = self.table.header, self.table.head, self.columns.free
        if len(timed := list(filter(self.holds_times, free))) < 2:
            return []
        dated = [n for n in timed if self.kind(n) == "clock" and n - 1 in timed and ":" not in head[n - 1][0]]
        if dated:
            return [{"date": n - 1, "time": n} for n in dated]
        first = next(filter(self._advances, timed), timed[0])

        def is_axis(n: int) -> bool:
            if not head[n]:  # a tag may have no readings
                named = header[n] == header[first] or hints_at(header[n], "time")
                return bool(n + 1 in free and header[n] and not head[n + 1] and (named or not header[n + 1]))
            if n not in timed or self.kind(n) != self.kind(first):
                return False
            if header[n] == header[first] or len(head[n]) < 3:
                return True
            ours, theirs = self.head(first), self.head(n)
            shift = ours - theirs if len(ours) == len(theirs) else ours
            in_another_zone = np.ptp(shift) == 0 and shift[0] != 0 and shift[0] % 900 == 0
            restarts = (
                (np.diff(theirs) < 0).any() and (np.diff(theirs) > 0).any() and (np.diff(ours) > 0).all()
            )
            return self._advances(n, mostly=True) and not in_another_zone and not restarts

        return [{"time": n} for n in free if is_axis(n)]

    def _number_axes(self) -> list[dict[str, int]]:
        """Columns of rising numbers, from the first on, whose names show that they are of one kind."""
        header, free = self.table.header, self.columns.free

        def stem(n: int) -> str:
            return re.sub(r"[\W\d_]", "", split_unit(header[n])[0])

        def is_named_so(n: int) -> bool:
            if (header[n] == header[free[0]] and header.count(header[n]) > 1) or not header[n + 1]:
                return bool(header[n]) or n == free[0]
            if n in self.columns.kept or not (hints_at(header[n], "time") or stem(n) in ("t", "min", "s")):
                return False
            tag, beside = tag_beside(header[n], ""), tag_beside("", header[n + 1])
            return stem(n) == stem(free[0]) or bool(
                tag and (not beside or beside.split()[0] == tag.split()[0])
            )

        if len(free) < 4 or len(axes := list(filter(is_named_so, free[:-1]))) < 2:
            return []
        axes = [
            n for n in axes if not self.table.head[n][1:] or (self.kind(n) == "number" and self._advances(n))
        ]
        apart = all(b > a + 1 for a, b in pairwise(axes))
        return [{"time": n} for n in axes if apart and free[0] in axes]

    def _in_step(self, seconds: Floats, n: int) -> bool:
        """Whether a column that says its unit of time advances as these `seconds` do."""
        unit = "s" if self.kind(n) == "stamp" else self._unit(n)
        if not unit or len(self.head(n)) != len(seconds) or not (np.diff(seconds) > 0).any():
            return False
        return bool(np.isclose(np.diff(self.head(n)) * SECONDS[unit], np.diff(seconds), 0.05).mean() > 0.8)

    def _since_1970(self, n: int) -> int:
        """How many of its counts make a second, if it is such a count."""
        matches = [_SINCE_1970.fullmatch(cell) for cell in self.table.head[n]]
        return 10 ** len(matches[0]["finer"]) if matches and matches[0] and all(matches) else 0

    def _clock(self, parts: dict[str, int]) -> Clock:
        kinds: dict[str, Kind] = {}
        for part, n in parts.items():
            if (kind := self.kind(n)) is None and self.table.head[n]:
                raise InputError(self._no_times(n))
            kinds[part] = kind or "empty"
        clock = Clock(parts, kinds, form=self._form(next(iter(parts.values()))))
        if clock.timestamps:
            return clock
        if list(kinds.values()) == ["clock"] and not clock.form:
            kinds["time"] = self._hours_or_minutes(parts["time"])
        if kinds.get("time") not in ("number", "empty"):
            return Clock(parts, kinds, "s", form=clock.form)
        named = self.options.time_unit or self._unit(parts["time"])
        if not named and (counts := self._since_1970(parts["time"])):
            return Clock(parts, kinds, "ms") if counts == 1000 else Clock(parts, kinds, "s", 1 / counts)
        return Clock(parts, kinds, named)

    def _hours_or_minutes(self, n: int) -> Kind:
        """Whether 09:30 is nine and a half hours or minutes."""
        table = self.table
        unit = self.options.time_unit or self.options.clock_unit
        if kind := clock_kind(table.head[n], f"{table.header[n]} {table.units[n]}", unit):
            return kind
        readings: tuple[Kind, ...] = ("minutes", "clock")
        for kind in readings:
            if any(self._in_step(self._parsed(n, kind), other) for other in self.columns.free if other != n):
                return kind
        if SECONDS["h"] <= self.head(n)[0] and np.nanmax(self.head(n)) <= SECONDS["d"]:
            return "clock"  # a time of day: it neither counts from zero nor goes past 24
        raise InputError(
            t"{table.source}: times such as {table.head[n][-1]!r} in {table.names[n]!r} may be minutes and "
            t"seconds, or hours and minutes; say {Option('time_unit', 's')} for mm:ss, "
            t"or {Option('time_unit', 'h')} for hh:mm"
        )

    def _no_times(self, n: int) -> Template:
        cells = self.table.head[n]
        why = f"{self.table.source}: the column {self.columns.name(n)!r} holds no times that can be read"
        if not re.search(r"\d", "".join(cells[:1])):
            return t"{why}: {listed(cells, 2) or 'it is empty'}; say {NUMBER_ROWS}"
        figures = re.findall(r"\d+", cells[0])
        fields = iter([*("Ymd" if len(figures[0]) == 4 else "dmY"), *"HMSf"] if len(figures) > 4 else "HMSf")
        form = re.sub(r"\d+", lambda _: "%" + next(fields, "f"), cells[0].replace("%", "%%"))
        form = "%d/%m/%Y %H:%M" if np.isnan(self._parsed(n, "stamp", form)).any() else form
        example = Option("time_format", form, example=True)
        return t"{why}, such as {cells[0]!r}; give their format, as in {example}"


def tag_beside(above_times: str, above_values: str) -> str:
    """The name of a tag with times of its own, as in `Flow Time` beside `Flow ValueY`."""
    times, values = (split_unit(name)[0] for name in (above_times, above_values))
    timed = _TIME_WORD.sub("", times)
    if timed not in (times, "") and re.match(rf"{re.escape(timed)}(?![^\W_])", values):
        return timed
    return _VALUE_WORD.sub("", values) or ("" if has_role(timed) else timed)

"""Batches as they were read."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from phasewatch.arrays import Floats
from phasewatch.errors import InputError

SECONDS = {"ms": 0.001, "s": 1.0, "min": 60.0, "h": 3600.0, "d": 86400.0}
LONGEST = 300  # a span of more seconds than this reads better in minutes, and of more minutes in hours
EARLIEST = 1e8  # seconds; a smaller number is an elapsed time, and no count since 1970
_UNIT_NAME = re.compile(
    r"(?i)unit|rea[ck]tor|tool|chamber|vessel|equipment|machine|ferment|tank|line|asset|anlage"
)
_MILLI_OR_MEGA = re.compile(r"\b([mM])(?i:wh?|pa|j|va?|hz|n|ohm|Ω)\b")


@dataclass(frozen=True, eq=False)
class Batch:
    """One production run, with its samples in time order."""

    id: str
    time: Floats  # (samples,) as given; timestamps are seconds since 1970
    values: Floats  # (samples, tags), NaN where missing
    steps: tuple[str | None, ...] | None = None  # each sample's recipe step
    campaign: str | None = None  # its campaign, grade or unit

    def __len__(self) -> int:
        return len(self.time)


@dataclass(frozen=True, eq=False)
class Batches:
    """Batches that share their tags. Iterate over them, or index by id."""

    tags: tuple[str, ...]
    items: tuple[Batch, ...]
    units: Mapping[str, str] = field(default_factory=dict)  # of measure, by tag
    time_unit: str | None = None  # a key of SECONDS; "s" for timestamps
    timestamps: bool = False
    time_zone: str | None = None  # of the timestamps; None for local time with no zone given
    step_column: str | None = None
    campaign_column: str | None = None
    source: str = "the data"  # names the files in messages
    set_aside: tuple[str, ...] = ()  # a short phrase for each thing that reading did not use
    read_as: Mapping[str, str] = field(default_factory=dict)  # the format, layout and columns that were found
    form: Mapping[str, Any] = field(default_factory=dict)  # as JSON; `read` takes it to read more such files

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Batch]:
        return iter(self.items)

    def __getitem__(self, batch_id: str) -> Batch:
        if batch_id not in self._by_id:
            raise InputError(f"{self.source}: there is no batch {batch_id!r}")
        return self._by_id[batch_id]

    @cached_property
    def _by_id(self) -> dict[str, Batch]:
        return {batch.id: batch for batch in self.items}

    @property
    def ids(self) -> list[str]:
        return list(self._by_id)

    @cached_property
    def dated(self) -> bool:
        """Whether their times tell which batch came first: they are timestamps, or count from 1970."""
        return self.timestamps or all(batch.time[0] >= EARLIEST for batch in self.items)

    @property
    def names_units(self) -> bool:
        """Whether the campaign column names units that run side by side, rather than campaigns or grades."""
        return bool(_UNIT_NAME.search(self.campaign_column or ""))

    def select(self, ids: Iterable[str]) -> Batches:
        """Some of these batches.

        Args:
            ids: Their names, in the order wanted.

        Returns:
            `Batches` that share their readings with these.

        Example:
            >>> recent = batches.select(batches.ids[-20:])
        """
        return replace(self, items=tuple(self[batch_id] for batch_id in ids))


def natural_order(name: str) -> tuple[list[str], str]:
    """A sort key that puts B9 before B10."""
    return [part.zfill(24) if part.isdigit() else part for part in re.split(r"(\d+)", name)], name


def same_unit(a: str, b: str) -> bool:
    """Whether two units of measure differ only in spelling, as °C and degC do, but not mW and MW."""

    def plain(unit: str) -> str:
        unit = unicodedata.normalize("NFKC", unit.replace("º", "°")).lower()
        return "".join(filter(str.isalnum, unit)).removeprefix("deg")

    prefixes = [_MILLI_OR_MEGA.findall(unit) for unit in (a, b)]
    return plain(a) == plain(b) and (not all(prefixes) or prefixes[0] == prefixes[1])


def readable_unit(span: float, unit: str | None, timestamps: bool) -> tuple[str | None, float]:
    """The unit to show a span of elapsed time in, and its length. A unit that the user chose is kept."""
    if not timestamps:
        return unit, 1.0
    unit = next((name for name in ("s", "min") if span <= LONGEST * SECONDS[name]), "h")
    return unit, SECONDS[unit]

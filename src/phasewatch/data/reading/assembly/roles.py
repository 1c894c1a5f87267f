"""Whether what is named like a batch id, step or campaign behaves like one; and the tags that are left."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from phasewatch.arrays import Floats, Ints
from phasewatch.data.batches import natural_order
from phasewatch.data.cells import as_reading
from phasewatch.data.names import listed
from phasewatch.data.reading.assembly.pieces import Pieces, joined
from phasewatch.data.reading.blocks.archive import Archive
from phasewatch.data.reading.blocks.block import NONE, Block, Span
from phasewatch.data.reading.blocks.values import role_of_tag
from phasewatch.data.reading.options import NO_COLUMN
from phasewatch.data.reading.parsing.numbers import NO_READING
from phasewatch.data.reading.vocabulary import rank
from phasewatch.errors import InputError, Option

EXAMINED_BATCHES = 50  # for how a step moves


@dataclass(frozen=True)
class RoleSource:
    """The column, or with a row per reading the tag, that gives a step or campaign."""

    role: str
    name: str
    tag: int | None = None

    def codes(self, pieces: Pieces) -> Ints:
        if self.tag is None:
            return pieces.codes(self.role)
        return np.where(pieces.codes("tag") == self.tag, pieces.codes("name"), NONE)


class Roles:
    """A campaign stays the same through a batch, and a step for a while. Otherwise the name misled."""

    def __init__(self, archive: Archive, batches: dict[str, Pieces]) -> None:
        self._archive, self._batches = archive, batches
        self.numbers: Floats = np.array([*map(as_reading, archive.tally.names), np.nan])  # by code
        self.measurements: list[RoleSource] = []  # columns that become tags
        self.unused: dict[str, str] = {}
        self.step = next(filter(self._is_step, self._candidates("step")), None)
        self.campaign = next(filter(self._is_campaign, self._candidates("campaign")), None)

    @property
    def sources(self) -> list[RoleSource]:
        return [source for source in (self.step, self.campaign) if source]

    def _candidates(self, role: str) -> Iterator[RoleSource]:
        archive = self._archive
        if role in archive.columns:
            yield RoleSource(role, archive.columns[role])
        else:
            yield from (RoleSource(role, tag, archive.tally.tags[tag]) for tag in _tags_named(role, archive))

    def _is_step(self, step: RoleSource) -> bool:
        if self._archive.options.step is None and self._is_numeric(step) and self._is_restless(step):
            self._demote(step)
            return False
        return True

    def _is_campaign(self, campaign: RoleSource) -> bool:
        given = self._archive.options.given("campaign")
        most = max(map(_count_distinct, map(campaign.codes, self._batches.values())), default=0)
        if campaign.tag is not None:  # it may be set just after a batch starts, and again as it ends
            return most <= 3 or self._archive.options.campaign is not None or not self._is_numeric(campaign)
        if most <= 1:
            return True
        if given:
            raise InputError(
                t"{self._archive.source}: the campaign {campaign.name!r} changes within a batch; "
                t"say {Option('campaign', NO_COLUMN)}"
            )
        self._demote(campaign)
        return False

    def _demote(self, source: RoleSource) -> None:
        if source.tag is not None:  # its readings are among the values already
            return
        if self._is_numeric(source) and not self._archive.layout.by_reading:
            self.measurements.append(source)
        else:
            self.unused[source.name] = "changes within a batch"

    def _is_numeric(self, source: RoleSource) -> bool:
        used = np.zeros(len(self.numbers), bool)
        for pieces in self._batches.values():
            used[source.codes(pieces)] = True
        used[NONE] = False
        return bool(used.any() and np.isnan(self.numbers[used]).mean() < 0.5)

    def _is_restless(self, step: RoleSource) -> bool:
        """Whether it often goes back, as a measurement does."""
        back = samples = 0
        for batch in islice(sorted(self._batches, key=natural_order), EXAMINED_BATCHES):
            pieces = self._batches[batch]
            time, number = pieces.time(), self.numbers[step.codes(pieces)]
            samples += len(np.unique(time))
            given = ~np.isnan(number)
            moves = np.diff(number[given][np.lexsort((number[given], time[given]))])
            back += int((moves < 0).sum())
        return back > max(2, samples / 5)


def id_tags(archive: Archive) -> list[str]:
    """The tags that hold batch ids, the surest first."""
    tags = _tags_named("batch", archive)
    return [
        tag
        for tag in tags
        if archive.options.role_given_to(tag) or not _changes_like_a_measurement(tag, archive)
    ]


def _tags_named(role: str, archive: Archive) -> list[str]:
    """The best first. If an option names a tag or says `none`, there is no other choice."""
    options, given = archive.options, getattr(archive.options, role)
    if (
        not archive.layout.by_reading
        or given == NO_COLUMN
        or (role == "batch" and archive.layout.batch and "batch" not in archive.columns)
    ):
        return []
    tags = [tag for tag in archive.tally.tags if role_of_tag(tag, archive.tally, options) == role]
    if given is None or role in archive.columns:
        return sorted(tags, key=lambda tag: (rank(tag, role) or 0, tag))
    if not (tags := [tag for tag in tags if options.role_given_to(tag)]) and options.given(role):
        raise InputError(f"{archive.source}: there is no {role} column or tag {given!r}")
    return tags


def _changes_like_a_measurement(tag: str, archive: Archive) -> bool:
    """Whether it has a new number at most samples, as no batch id does."""
    ids: set[int] = set()
    readings = np.zeros(len(archive.tally.tags), np.int64)
    for block in archive.blocks:
        tags = block.codes["tag"][:]
        readings += np.bincount(tags[tags != NONE], minlength=len(readings))
        if "name" in block.codes:
            ids.update(block.codes["name"][tags == archive.tally.tags[tag]].tolist())
    return tag in archive.tally.numbered and len(ids) > max(5, readings.max() / 2)


def _count_distinct(codes: Ints) -> int:
    return len(np.unique(codes[codes != NONE]))


class Tags:
    def __init__(self, archive: Archive, roles: Roles, ids: Collection[str]) -> None:
        """`ids` are the tags that hold batch ids."""
        self._archive, self._roles = archive, roles
        taken = {*ids, *(source.name for source in roles.sources if source.tag is not None)}
        candidates = [tag for tag in archive.tally.tags if tag not in taken]
        self.text = dict.fromkeys(filter(self._is_text, candidates), "text")
        measured = [tag for tag in candidates if tag not in self.text]
        if archive.layout.by_reading:
            measured.sort(key=natural_order)
        self.names = (*measured, *(source.name for source in roles.measurements))
        if not self.names:
            text = listed([*archive.unused, *roles.unused, *self.text])
            why = f"the text columns are {text}" if text else "every tag is ignored or has another role"
            raise InputError(f"{archive.source}: no column holds numbers; {why}")
        self._columns = {tag: n for n, tag in enumerate(self.names)}
        self._columns_by_code = np.array(
            [*(self._columns.get(tag, NONE) for tag in archive.tally.tags), NONE]
        )
        self.alphabetical = [self._columns[tag] for tag in sorted(self.names)]

    def columns(self, pieces: Pieces) -> Ints:
        """With a row per reading, each row's column, or NONE."""
        return self._columns_by_code[pieces.codes("tag")]

    def values(self, pieces: Pieces) -> Floats:
        """With a column per tag, (rows, tags). A view of the block where possible."""
        return joined([self._values(block, span) for block, span in pieces])

    def _values(self, block: Block, span: Span) -> Floats:
        own = block.values[span]
        if block.tags == self.names:
            return own
        values = np.full((len(own), len(self.names)), np.nan)
        kept = [n for n, tag in enumerate(block.tags) if tag in self._columns]
        values[:, [self._columns[block.tags[n]] for n in kept]] = own[:, kept]
        for source in self._roles.measurements:
            if source.role in block.codes:
                values[:, self._columns[source.name]] = self._roles.numbers[block.codes[source.role][span]]
        return values

    def _is_text(self, tag: str) -> bool:
        """A column of words is text, unless they are a dead sensor's. So is one with few numbers."""
        archive = self._archive
        words = archive.tally.words[tag]
        odd = [count for word, count in words.items() if not NO_READING.fullmatch(word)]
        if tag not in archive.tally.numbered:
            return bool(odd)
        if len(odd) < 2 or archive.layout.by_reading:
            return False
        columns = (block.values[:, block.tags.index(tag)] for block in archive.blocks if tag in block.tags)
        return sum(odd) > sum(np.isfinite(column).sum() for column in columns)

"""Whether each batch is one series. If not, some column tells vessels, cycles or tags apart: its key."""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from phasewatch.arrays import Flags, Floats, Ints
from phasewatch.data.holding import SLACK
from phasewatch.data.reading.assembly.cutting import Cut
from phasewatch.data.reading.assembly.pieces import Pieces, joined
from phasewatch.data.reading.blocks.archive import Archive
from phasewatch.data.reading.blocks.block import KEY, NONE, Block, Span, length
from phasewatch.data.reading.options import NO_COLUMN, SHEET, Revision
from phasewatch.data.reading.vocabulary import has_role, hints_at, rank
from phasewatch.errors import InputError, Option, either
lazy from phasewatch.data.reading.assembly.logs import cut_by_vessel

EXAMINED_BATCHES = 4
EXAMINED_TAGS = 12
ENOUGH_SIGNS = 3  # of several series; a switch that toggles, with a tag that follows it, gives two
_NO_CYCLE_NUMBER = re.compile("(?i)step|phase|stage|duty|state|half|time|recyc")


class Key(NamedTuple):
    name: str
    codes: Ints  # of each row, from 0; or NONE
    is_text: bool
    is_switch: bool = False

    @property
    def names_vessels(self) -> bool:
        return hints_at(self.name, "vessel", last=not self.is_text)

    @property
    def names_tags(self) -> bool:
        return hints_at(self.name, "channel", last=not self.is_text) or has_role(self.name, ("tag",))

    @property
    def is_named(self) -> bool:
        return self.names_vessels or self.names_tags


def check_batches(archive: Archive, cut: Cut) -> None:
    """Start again with the key if there is one, or ask what it means."""
    if not (batches := sorted(cut.pieces.values(), key=lambda pieces: pieces.rows, reverse=True)):
        return
    examined = [_Batch(archive, pieces) for pieces in batches[:: len(batches) // EXAMINED_BATCHES + 1]]
    options, name = archive.options, archive.columns.get("batch")
    if name and options.batch is None and not _lasts(name, batches, examined):
        why = t"{archive.source}: {name!r} holds no batch ids; say {Option('batch', NO_COLUMN)}"
        raise Revision(why, not_batch=(*options.not_batch, name))
    if archive.layout.tag and options.is_open("tag") and len(archive.tally.tags) == 1:
        for key in (key for key in examined[0].keys if key.is_text and has_role(key.name, ("tag",))):
            raise _revision(archive, "tag", key.name, f"{archive.columns['tag']!r} never changes")
    for batch in examined if options.is_open("batch") or options.is_open("tag") else ():
        if keys := [key for key in batch.keys if batch.signs_of_series(key) >= ENOUGH_SIGNS]:
            best = max(keys, key=lambda k: (k.names_vessels, k.is_named, k.is_text, _in_runs(k.codes)))
            if cut.windows:
                cut_by_vessel(archive, best.name)
            _give_role(archive, best, bool(cut.windows))
    if not (name or cut.windows or options.batch or archive.has_known_form):
        elsewhere = {key.name for batch in examined[1:] for key in batch.keys}  # then it counts stages
        for key in filter(examined[0].are_cycles, examined[0].keys):
            if key.name not in elsewhere or hints_at(key.name, "cycle"):
                raise _revision(archive, "batch", f"{SHEET}+{key.name}", f"{key.name!r} counts cycles")


def _lasts(name: str, batches: list[Pieces], examined: list[_Batch]) -> bool:
    """Whether a column with a weak name holds batches. Cycle may count scans, Run say on or off."""
    if (rank(name, "batch") or 0) < 3 or len(batches) < 2:
        return True
    usual, times = batches[len(batches) // 2], [pieces.time() for pieces in batches[:300]]
    if len(batches) > 2 and (np.ptp(usual.time()) == 0 or all(batch.is_one_scan for batch in examined)):
        return False
    if len(batches) > 10 and usual.rows < (8 if "charge" in name.lower() else 3):
        return len(np.unique(np.concatenate(times))) < sum(map(len, times)) / 2 or _pause(times)
    # On one clock, a switch or a counter that wraps round comes back all through the data.
    whole = np.concatenate(times)
    comes_back = np.ptp(usual.time()) > np.ptp(whole) / 2 and len(np.unique(whole)) > 0.9 * len(whole)
    ids = {batch for block, _ in chain(*batches[:2]) for batch in block.spans}
    return not (comes_back and (ids == {"0", "1"} or (len(batches) > 50 and "cycle" in name.lower())))


def _pause(times: list[Floats]) -> bool:
    """Whether some time passes between one batch and the next."""
    ends = np.array(sorted((time.min(), time.max()) for time in times))
    return bool(
        np.median(ends[1:, 0] - ends[:-1, 1]) > 3 * _usual(np.concatenate([*map(np.diff, times)])) > 0
    )


def _give_role(archive: Archive, key: Key, was_cut: bool) -> None:
    options, layout, columns = archive.options, archive.layout, archive.columns
    values = [tag for tag in archive.tally.numbered if tag != key.name]
    one_value = bool(layout.tag) or len(values) == 1
    ways = {}
    if options.is_open("batch") and not was_cut:  # its values may come again in another batch or file
        ways["batch"] = f"{columns.get('batch', SHEET)}+{key.name}"
    if options.is_open("tag") and not layout.own_clocks and not key.names_vessels:
        ways["tag"] = (
            f"{columns['tag']}+{key.name}" if layout.tag and len(archive.tally.tags) > 1 else key.name
        )
    restarts = _in_runs(key.codes) and not layout.clock.timestamps
    if key.names_vessels or hints_at(key.name, "cycle"):
        role = "batch"
    elif key.names_tags:  # a channel of a cycler is a cell, and of a reader a sensor
        role = "tag" if one_value or "batch" in options.found else ""
    elif one_value and key.is_text:
        role = "tag" if not layout.tag and has_role(values[0], ("value",)) else ""
    else:
        role = "batch" if key.is_text or restarts else ""
    why = f"the rows are several series, which {key.name!r} tells apart"
    if role in ways:
        raise _revision(archive, role, ways[role], why)
    if "batch" in ways and "batch" not in columns and archive.tables == 1:
        ways["batch"] = key.name
    if was_cut and not ways and key.names_vessels and not options.given("batch"):
        raise InputError(
            f"{archive.source}: {why}, so it cannot be cut as one log; give batch times with a column "
            f"{key.name!r} that says where each batch ran, or export each vessel on its own"
        )
    if ways:
        apart = [t"{Option(role, way)} if each is a {role}" for role, way in ways.items()]
        batch, tag = (Option(role, columns.get(role, NO_COLUMN)) for role in ("batch", "tag"))
        raise InputError(t"{archive.source}: {why}; say {either(apart)}, or {batch} {tag} if they are one")


def _revision(archive: Archive, role: str, value: str, why: str) -> Revision:
    options, message = archive.options, t"{archive.source}: {why}; say {Option(role, value)}"
    short_ids = options.short_ids or role == "batch"
    return Revision(message, **{role: value}, found=options.found | {role}, short_ids=short_ids)


class _Batch:
    """One batch's rows, in the files' order."""

    def __init__(self, archive: Archive, pieces: Pieces) -> None:
        self._archive, self._pieces = archive, pieces

    @cached_property
    def time(self) -> Floats:
        return self._pieces.time()

    @cached_property
    def tag(self) -> Ints:
        return self._pieces.codes("tag")

    @cached_property
    def order(self) -> Ints:
        return np.lexsort((self.time, self.tag))

    @cached_property
    def keys(self) -> list[Key]:
        """The columns of names or whole numbers that change within the batch."""
        archive, (block, _) = self._archive, self._pieces.parts[0]
        found = {key.removeprefix(KEY): self._pieces.codes(key) for key in block.codes if key.startswith(KEY)}
        if "campaign" in block.codes and (archive.options.campaign is None or self._pieces.window):
            found[archive.columns["campaign"]] = self._pieces.codes("campaign")
        texts = {name for name in found if not archive.examples.get(name, "").isdigit()}
        measured = {*archive.tally.units, *archive.options.keep, *archive.options.not_batch}
        for tag in self._whole_numbers(block.tags) if block.tags else ():
            if tag not in measured and tag not in found:
                found[tag] = np.nan_to_num(self._column(tag), nan=NONE)
        keys = []
        for name, cells in found.items():
            of_tag = np.zeros(len(archive.tally.tags) + 1)  # one that only follows the tag tells nothing new
            of_tag[self.tag] = cells
            if (cells != of_tag[self.tag]).any() and (cells == NONE).mean() < 0.1:
                distinct = np.unique(cells[np.diff(cells, prepend=np.nan) != 0])
                codes = np.searchsorted(distinct, cells)
                is_switch = name not in texts and distinct.tolist() == [0, 1]
                keys.append(Key(name, codes - int(distinct[0] == NONE), name in texts, is_switch))
        return [key for key in keys if key.codes.max() > 0]

    def _whole_numbers(self, tags: tuple[str, ...]) -> Iterator[str]:
        """Those that some pairs of rows show to lie in runs, or to go round a few values. Most do neither."""
        parts = [(block, span) for block, span in self._pieces if block.tags == tags]
        stride = sum(length(span) for _, span in parts) // 300 + 1
        pairs = [
            (rows[:-1:stride].copy(), rows[1::stride].copy())
            for rows in (block.values[span] for block, span in parts)
        ]
        some, following = (np.concatenate(each) for each in zip(*pairs, strict=True))
        for n in np.flatnonzero((some == np.rint(some)).all(axis=0) & (len(some) > 0)).tolist():
            distinct, codes = np.unique(some[:, n], return_inverse=True)
            turns = (some[:, n] != following[:, n]).mean() > 0.05
            few = 2 * len(distinct) < len(some) or hints_at(tags[n], "vessel", last=True)
            if (turns and few) or _in_runs(codes):
                yield tags[n]

    @property
    def is_one_scan(self) -> bool:
        """Whether each tag or well is read just once, a moment after the last."""
        if self._archive.layout.by_reading and len(set(self.tag)) == len(self.tag):
            return True
        return any(key.is_named and key.codes.max() + 1 == len(key.codes) for key in self.keys)

    def signs_of_series(self, key: Key) -> int:
        """How much speaks for each of the key's values having a series of its own, in the same hours."""
        if (
            np.count_nonzero(np.diff(key.codes)) < len(key.codes) / 1000
            and (np.diff(self.time) > -SLACK).all()
        ):
            return 0
        codes, tag, count = key.codes[self.order], self.tag[self.order], key.codes.max() + 1
        follows, gaps = np.diff(tag) == 0, np.diff(self.time[self.order])
        turns = follows & (np.diff(codes) != 0)
        if turns.sum() < max(5, 2 * count - 2, 0.1 * follows.sum()) or len(codes) < 3 * count:
            return 0
        apart = self.order[np.lexsort((codes, tag))]
        own = (np.diff(key.codes[apart]) == 0) & (np.diff(self.tag[apart]) == 0)
        own_gaps = np.diff(self.time[apart])[own]
        period = _usual(own_gaps)
        at_once = (gaps[turns] == 0).mean() > 0.4 and (own_gaps == 0).mean() < 0.1
        moves = [(_travel(x[apart], own), _travel(x[self.order], follows)) for x in self._series(key)]
        ratios = [within / across for within, across in moves if across]
        smoother = bool(ratios) and np.median(ratios) < 0.5
        if period <= _usual(gaps[follows]) and not (at_once or (key.is_named and smoother)):
            return 0  # it holds for a while, as a state does
        every_row = turns.sum() > 0.9 * follows.sum()
        rotates = len(np.unique(codes[:-1][turns] * count + codes[1:][turns])) <= 1.1 * count
        regular = (np.abs(own_gaps - period) < 0.2 * period).sum() > 0.8 * (own_gaps > 0).sum() or (
            rotates and key.is_named
        )
        together = at_once or (regular and np.quantile(gaps[turns], 0.4) < 0.5 * period / count)
        stacked = _in_runs(key.codes[np.argsort(self.tag, kind="stable")], len(np.unique(tag)))
        in_turn = regular and every_row and (key.is_named or (smoother and count > 2))
        strong = (together and (smoother or not key.is_switch), stacked)
        return 2 * sum(map(int, strong)) + sum(
            map(int, (regular, smoother, in_turn, key.is_text, key.is_named))
        )

    def are_cycles(self, key: Key) -> bool:
        """Whether the key's values follow each other, and the tags go through the same course with each."""
        by_time = np.argsort(self.time, kind="stable")
        codes = key.codes[by_time]
        if not _in_runs(codes) or len(np.unique(self.time)) < 4 * (codes.max() + 1):
            return False
        if not (key.is_text or key.name in self._archive.examples or (np.diff(codes) >= 0).all()):
            return False
        if re.search("(?i)cyc|zykl|ciclo", key.name) and not _NO_CYCLE_NUMBER.search(key.name):
            return any(map(str.isdigit, self._archive.examples.get(key.name, "0")))
        tags = np.split(self.order, np.flatnonzero(np.diff(self.tag[self.order])) + 1)[:EXAMINED_TAGS]
        votes = [_repeats(values[rows], key.codes[rows]) for values in self._series(key) for rows in tags]
        alike = votes.count(True) >= max(1, votes.count(False))
        runs = np.split(self.time[by_time], np.flatnonzero(np.diff(codes)) + 1)
        return alike and (len(runs) > 2 or _pause([np.unique(run) for run in runs]))

    def _series(self, key: Key) -> Iterator[Floats]:
        if self._archive.layout.by_reading:
            yield joined([block.values[span][:, 0] for block, span in self._pieces])
        else:
            tags = [tag for tag in self._pieces.parts[0][0].tags if tag != key.name]
            yield from map(self._column, tags[:: len(tags) // EXAMINED_TAGS + 1])

    def _column(self, tag: str) -> Floats:
        def of(block: Block, span: Span) -> Floats:
            absent = tag not in block.tags
            return np.full(length(span), np.nan) if absent else block.values[span, block.tags.index(tag)]

        return joined([of(block, span) for block, span in self._pieces])


def _usual(gaps: Floats) -> float:
    return float(np.median(gaps[gaps > 0])) if (gaps > 0).any() else 0.0


def _travel(values: Floats, steps: Flags) -> float:
    return float(np.nansum(np.abs(np.diff(values))[steps]))


def _repeats(values: Floats, codes: Ints) -> bool | None:
    """Whether a tag takes much the same course with each code. Counters and clocks have no say."""
    values, codes = values[~np.isnan(values)], codes[~np.isnan(values)]
    runs = np.split(values, np.flatnonzero(np.diff(codes)) + 1)[:100]
    if len(runs) < 2 or not (np.diff(values) < 0).any():
        return None
    courses = np.array([run[np.linspace(0, len(run) - 1, 12).round().astype(int)] for run in runs])
    unlike = ((courses - np.median(courses, axis=0)) ** 2).mean(axis=1)
    return bool(np.median(unlike) < 0.25 * courses.var(axis=1).mean())


def _in_runs(codes: Ints, passes: int = 1) -> bool:
    """Whether each value's rows lie together, in each of some passes through them."""
    return np.count_nonzero(np.diff(codes)) < passes * (codes.max() + 1 + (codes == NONE).any())

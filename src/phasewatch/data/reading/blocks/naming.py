"""What several tables are to each other: batches, or the parts of one.

Tables with the same tags are batches. Those with other tags, side by side in a file or folder, are one batch.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path

from phasewatch.data.reading.options import FILE, FOLDER, SHEET, Naming, ReadOptions
from phasewatch.data.reading.tables.finding import shortest_names
from phasewatch.data.reading.tables.heading import TIME
from phasewatch.data.reading.tables.table import Origin
from phasewatch.data.reading.vocabulary import has_role, hints_at
from phasewatch.errors import InputError, Option

_WORD = re.compile(r"[^\s_/.]+")
_LIKE_AN_ID = re.compile(
    r"(?i)([a-z]?|sheet|tabelle|feuil|hoja|test|exp|data|log|sample|wafer)[\W_]*\d[\d\W_]*"
)
_VESSEL = re.compile(r"[^.:/\\]+[.:/\\](?=\D)|[^\W\d_]+ ?\d+[\s_-]+|")  # at the start of a tag's name

Namings = dict[str, Naming | None]


@dataclass
class Outline:
    """What the first pass showed of a table."""

    source: str
    origin: Origin
    titles: list[str]
    tags: dict[str, str]  # by the name that the table has, the one that it should have
    unit: str  # of its first tag
    rows: int
    span: tuple[float, float]  # of its times
    clock: tuple[bool, bool]  # whether they are timestamps, and have a zone
    ids: set[str]  # of its batches, if it has a column of them
    by_column: bool
    batch: str

    @property
    def kind(self) -> frozenset[str]:
        return frozenset(self.tags.values())

    @property
    def renamed(self) -> dict[str, str]:
        return {old: new for old, new in self.tags.items() if old != new}


def namings_of(tables: list[Outline], options: ReadOptions, one_log: bool) -> tuple[Namings, bool]:
    """For the tables that need one; and whether a batch is joined from tables with other tags and times."""
    tables = [table for table in tables if table.origin.path]
    namings: Namings = {table.source: None for table in _summaries(tables)}
    tables = [table for table in tables if table.source not in namings]
    unnamed = [table for table in tables if not table.ids and not one_log]
    _name_vessels([table for table in unnamed if table.by_column], set(options.keep))
    for group in _grouped(tables, lambda table: (table.origin.path, table.origin.sheet)):
        if group[0].origin.section and group[0].batch == group[0].origin.name and not _are_parts(group):
            _name_sections(group)
    _name_lone_tags([table for table in tables if table.by_column and len(table.tags) == 1], options, one_log)
    if not options.given("batch"):
        _join_parts(unnamed)
    namings |= {t.source: Naming(t.batch, t.renamed) for t in tables if t.renamed or t.batch != t.origin.name}
    joined = [table for table in tables if table.renamed or not table.ids]
    batches = _grouped(joined, lambda table: "" if one_log or table.ids else _place(table, options))
    return namings, any(_are_distinct(each) and len({(t.rows, t.span) for t in each}) > 1 for each in batches)


def _place(table: Outline, options: ReadOptions) -> Hashable:
    path = table.origin.path
    return {FOLDER: path and path.parent, FILE: path}.get(options.batch or "", table.batch)


def _summaries(tables: list[Outline]) -> list[Outline]:
    """A row about a batch, or a short list on another kind of clock, beside the real data."""
    if len(tables) < 2:
        return []
    main = max(tables, key=lambda table: table.rows)
    minor = [
        t
        for t in tables
        if (t.rows == 1 < main.rows - 2) or (t.clock != main.clock and 2 * t.rows < main.rows)
    ]
    sources = {table.source for table in minor}
    measured = {tag for table in tables if table.source not in sources for tag in table.tags}
    return [table for table in minor if not table.kind & measured]


def _name_sections(tables: list[Outline]) -> None:
    """By the line of their titles that differs. With none, tables that follow on in time are pages of one."""
    for depth in range(1, 9):
        lines = [table.titles[-depth] if len(table.titles) >= depth else "" for table in tables]
        names = [re.sub(r"^[^\t:=]*[\t:=]+", "", line).strip("[]#=*- ").replace("\t", " ") for line in lines]
        paged = any(map(TIME.match, names)) or re.search(r"(?i)\b(page|seite)\b|\d:\d\d", " ".join(lines))
        if all(names) and len(set(names)) > 1 and not paged:
            break
    else:
        if not any(map(_overlap, _by_kind(tables))):
            return
        names = [f"{table.origin.name}/{number}" for number, table in enumerate(tables, 1)]
    for table, name in zip(tables, names, strict=True):
        table.batch = name


def _name_lone_tags(tables: list[Outline], options: ReadOptions, one_log: bool) -> None:
    """A sheet or file for each tag calls its column `Value`, and is itself named after the tag."""
    gathered = options.batch in (FOLDER, FILE)
    tables = [table for table in tables if gathered or has_role(*table.tags, ("value",))]
    labels = [table.batch.rpartition("/")[2] for table in tables]
    words = [
        " ".join(word for word in _WORD.findall(label) if not re.search(r"\d", word)) for label in labels
    ]
    if 1 < len(set(words)) < len(set(labels)) and all(words):  # as in B1_temp, B1_flow, B2_temp, B2_flow
        labels = words
    if len(set(labels)) < 2:
        return
    like_ids, units = all(map(_is_like_a_batch, labels)), {table.unit for table in tables}
    if gathered:
        are_tags = not like_ids and len(_by_kind(tables)) == 1
    elif tables[0].ids or tables[0].clock[0] or one_log:
        are_tags = _overlap(tables) and (one_log or bool(tables[0].ids) or not (like_ids or options.batch))
    else:  # elapsed times are the same for tags and for batches
        in_files = len({table.origin.path for table in tables}) == len(tables)
        worded = len({re.sub(r"\d", "", label) for label in labels}) > 1 and not in_files
        are_tags = not options.batch and (len(units) > 1 or not like_ids)
        if are_tags and not (len(units) > 1 or worded or len(set(labels)) < len(labels)):
            each, whole = (FILE, FOLDER) if in_files else (SHEET, FILE)
            raise InputError(
                t"{tables[0].source} and {tables[1].source} each have one column of values; say "
                t"{Option('batch', whole)} if they are tags, or {Option('batch', each)} if each is a batch"
            )
    for table, label in zip(tables, labels, strict=True) if are_tags else ():
        table.tags = dict.fromkeys(table.tags, label)


def _is_like_a_batch(label: str) -> bool:
    named = hints_at(label, "cycle") or hints_at(label, "vessel")
    return bool(_LIKE_AN_ID.fullmatch(label) or (named and re.search(r"\d|\b[A-Z]$", label)))


def _name_vessels(tables: list[Outline], known: set[str]) -> None:
    """Tags that differ only by a vessel's name or number, as `Pot 1.T1` and `Pot 2.T2` do, are one."""
    kinds = [group for group in _by_kind(tables) if 2 * len(group[0].kind & known) <= len(group[0].kind)]
    found = [(group, *_vessel_in(list(group[0].tags))) for group in kinds] if known or kinds[1:] else []
    vessels = defaultdict(set)  # that might have each name
    for _, start, number, ways in found:
        for name in chain(*ways.values()):
            vessels[name].add(start + number)
    for group, start, _, ways in found:
        new = {
            tag: max(own, key=lambda name: (name in known, len(vessels[name]))) for tag, own in ways.items()
        }
        shared = {name for name in new.values() if name in known or len(vessels[name]) > 1}
        for table in group if len(set(new.values())) == len(new) < 2 * len(shared) else ():
            table.tags |= new
            table.batch = start.rstrip(".:/\\_- ") if start and table.origin.section else table.batch


def _vessel_in(tags: list[str]) -> tuple[str, str, dict[str, tuple[str, str]]]:
    """The start and the number that most tags have; and the rest of each, with that number and without."""
    [(start, count)] = Counter(_VESSEL.findall(tag)[0] for tag in tags).most_common(1) or [("", 0)]
    start = start if 2 * count > len(tags) else ""
    counts = Counter(number for tag in tags for number in set(re.findall(r"\d+", tag)))
    numbers = re.findall(r"\d+", start) or [number for number in counts if counts[number] == len(tags) > 1]
    if not start and not numbers:
        return "", "", {}
    number = "".join(numbers[-1:])
    rests = {tag: tag.removeprefix(start) for tag in tags if tag.startswith(start)}
    last = re.compile(rf"(.*){number}(?!\d)")
    return start, number, {tag: (rest, last.sub(r"\1", rest, 1).strip("_- ")) for tag, rest in rests.items()}


def _join_parts(tables: list[Outline]) -> None:
    files = []
    for group in _grouped(tables, lambda table: table.origin.path):
        if len(group) == 1:
            files += group
        elif _are_parts(group):
            _join(group, group[0].origin.file)
        elif len(tables) > len(group):  # names from within one file may be those of another
            for table in (t for t in group if t.origin.section and not t.batch.startswith(t.origin.name)):
                table.batch = f"{table.origin.name}/{table.batch}"
    if not _are_distinct(files):
        return
    # There is a folder for each batch; or the files' names say both batch and instrument; or all are one.
    words = {table.source: _WORD.findall(table.batch) for table in files}
    everywhere = set.intersection(*map(set, words.values()))
    rests: dict[str, str] = {}
    for group in _by_kind(files):
        own = set.intersection(*(set(words[table.source]) for table in group)) - everywhere
        rests |= {t.source: "_".join(word for word in words[t.source] if word not in own) for t in group}
    folders = [_by_folder(files, depth) for depth in range(3)]
    for names in [*(each for each in folders if len(set(each.values())) > 1), rests, *folders]:
        groups = _grouped(files, lambda table: names[table.source])  # noqa: B023
        if all(names.values()) and 2 * sum(map(_are_parts, groups)) > len(groups):
            for group in groups:
                _join(group, names[group[0].source])
            return


def _by_folder(files: list[Outline], depth: int) -> dict[str, str]:
    folders = {table.source: Path(*Path(table.origin.path or "").parts[: -1 - depth]) for table in files}
    names = shortest_names({folder: folder.parts for folder in folders.values()})
    return {source: names[folder] for source, folder in folders.items()}


def _join(tables: list[Outline], batch: str) -> None:
    """A tag that two instruments both have is told apart by their names."""
    counts = Counter(tag for kind in {table.kind for table in tables} for tag in kind)
    for table in tables:
        if table.by_column and not table.origin.section:
            own = table.origin.sheet or table.batch.rpartition("/")[2].removeprefix(batch).strip("_- ")
            table.tags |= {old: f"{own} {new}" for old, new in table.tags.items() if counts[new] > 1}
        table.batch = batch


def _are_distinct(tables: list[Outline]) -> bool:
    """Whether there are several kinds of table, each with mostly tags of its own."""
    kinds = {table.kind for table in tables}
    counts = Counter(chain(*kinds))
    return len(kinds) > 1 and all(2 * sum(counts[tag] == 1 for tag in kind) >= len(kind) for kind in kinds)


def _are_parts(tables: list[Outline]) -> bool:
    """Whether they are distinct, and of the same hours. Those of one kind must follow on without a pause."""
    for group in _by_kind(tables):
        for earlier, later in pairwise(sorted(group, key=lambda table: table.span)):
            (start, end), following = earlier.span, later.span[0]
            if not 0 <= following - end <= 5 * (end - start) / earlier.rows:
                return False
    return _are_distinct(tables) and (not tables[0].clock[0] or _overlap(tables))


def _overlap(tables: list[Outline]) -> bool:
    if any(table.ids for table in tables):
        return sum(len(table.ids) for table in tables) > len(set().union(*(table.ids for table in tables)))
    return any(b[0] < a[1] or b == a for a, b in pairwise(sorted(table.span for table in tables)))


def _by_kind(tables: list[Outline]) -> list[list[Outline]]:
    return _grouped(tables, lambda table: table.kind)


def _grouped(tables: Iterable[Outline], key: Callable[[Outline], Hashable]) -> list[list[Outline]]:
    groups = defaultdict(list)
    for table in tables:
        groups[key(table)].append(table)
    return list(groups.values())

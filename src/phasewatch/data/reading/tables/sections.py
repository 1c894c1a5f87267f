"""Where the tables are among a file's or sheet's rows. The data is found first, and then its header."""

import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice, pairwise, zip_longest
from typing import NamedTuple

from phasewatch.data.reading import limits
from phasewatch.data.reading.options import ReadOptions
from phasewatch.data.reading.tables.heading import (
    DATA,
    TIME,
    Heading,
    Rows,
    Stack,
    cell,
    extent,
    header_by_names,
    is_broad,
    padded,
)
from phasewatch.data.reading.tables.table import HEAD_ROWS, Chunk, NoTable, Origin, Table, plain_name
from phasewatch.data.reading.vocabulary import has_role, is_sure, names_time
from phasewatch.errors import InputError, Option

FIRST_ROWS = HEAD_ROWS + 50  # that are looked at, if they show one table
Record = tuple[list[str], int]  # a row's cells, and the number of lines up to its end


class Section(NamedTuple):
    header: list[str]
    units: list[str]
    head: list[list[str]]
    titles: list[str]  # the rows above the header that are not empty
    start: int  # lines before the data
    stop: int | None  # None if the data runs to the end
    spare: list[int]  # columns that the header does not name, and that must stay empty


class _Body(NamedTuple):
    start: int
    stop: int
    columns: list[int]  # that hold numbers or times
    anchor: int  # the one that every row fills


def rows_to_inspect(options: ReadOptions) -> int:
    return (options.header_row or 0) + FIRST_ROWS


def sections_of(
    records: Iterable[Record], options: ReadOptions, source: str, complete: bool
) -> list[Section]:
    """Unless the records are `complete`, there are none if they do not show just one table of some length."""
    rows, lines = _thinned(records, options)
    if not any(rows):
        raise NoTable(f"{source}: it is empty")
    skipped = (options.header_row or 1) - 1
    if options.header_row and not any(rows[skipped : skipped + 1]):
        raise InputError(t"{source}: {Option('header_row')} is {options.header_row}, but no header is there")
    if options.plain_list:
        top = header_by_names(rows)
        heading = Heading([plain_name(name) for name in rows[top]], [], top)
        bodies = [_Body(top + 1, len(rows), [], 0)] if any(rows[top + 1 :]) else []
    else:
        bodies = _bodies(rows, skipped, options, complete)
    if not bodies and complete:
        limits.require_within(max(map(extent, rows)), limits.COLUMNS, "columns", source)
        raise NoTable(f"{source}: there are no rows of data below the header")
    sections: list[Section] = []
    for before, body in pairwise([_Body(0, skipped, [], 0), *bodies]):
        above = rows[before.stop : body.start]
        if options.header_row == 0:
            heading = Heading([], [], len(above))
        elif not options.plain_list:
            given = 0 if options.header_row and not sections else None
            heading = Stack(above, body.columns, body.anchor, options).heading(given)
        titles = rows[before.stop if sections else 0 : before.stop + heading.top]
        footed = complete and not options.plain_list and any(map(_is_words, rows[body.stop : body.stop + 3]))
        stop = lines[body.stop] if body is not bodies[-1] or footed else None
        section = _section(heading, rows[body.start : body.stop], titles, lines[body.start], stop, source)
        if sections and _goes_on(sections[-1], section):
            section = sections.pop()._replace(stop=stop)
        sections.append(section)
    return sections if complete or options.plain_list or _is_one_long_table(sections, bodies, rows) else []


def as_tables(
    sections: list[Section],
    source: str,
    origin: Origin,
    chunks: Callable[..., Iterator[Chunk]],
    form: str,
    seen: str,
    separator: str | None = None,
) -> list[Table]:
    """`chunks` takes a section and its place, and then what `Chunks` does."""
    tables = []
    for number, each in enumerate(sections, 1):
        place = f"{source}, table {number}" if len(sections) > 1 else source
        own = origin._replace(section=number) if len(sections) > 1 else origin
        rows = partial(chunks, each, place)
        tables.append(
            Table(place, own, each.header, each.units, each.head, rows, form, separator, each.titles, seen)
        )
    return tables


def is_header(row: list[str], following: list[str], options: ReadOptions) -> bool:
    """Whether it is all words, or has a time's name above a time, since names may be numbers."""
    for n, text in enumerate(row):
        if DATA.match(text):
            return False
        if text and names_time(text, options) and DATA.match(cell(following, n)):
            is_step = has_role(text, ("start",)) or (n > 0 and row[0] == following[0] != "")
            return _is_words(row) or not (is_step or any(map(TIME.match, row)))
    return _is_words(row)


def _is_words(row: list[str]) -> bool:
    return _first_data(row) is None and sum(map(bool, row)) > 1


def _first_data(row: list[str]) -> int | None:
    for n, text in enumerate(row):
        if DATA.match(text):
            return n
    return None


def _thinned(records: Iterable[Record], options: ReadOptions) -> tuple[list[list[str]], list[int]]:
    """The rows, but only the ends of a long run of like ones; and the lines before each, and in all."""
    records, most = iter(records), rows_to_inspect(options)
    top = list(islice(records, most))
    starts = [0, *(end for _, end in top)]
    kept = [(row if any(row) else [], start) for (row, _), start in zip(top, starts, strict=False)]
    ends: deque[tuple[list[str], int]] = deque(maxlen=3)
    line, run, last = starts[-1], 0, None
    for row, next_line in records:
        first = _first_data(row)
        shape = None if first is None else (first, len(row))
        run, last = run + 1 if shape and shape == last else 0, shape
        if run < HEAD_ROWS:
            kept += [*ends, (row if any(row) else [], line)]
            ends.clear()
        else:
            ends.append((row, line))
        line = next_line
    kept += ends
    return [row for row, _ in kept], [*(start for _, start in kept), line]


def _bodies(rows: Rows, skipped: int, options: ReadOptions, complete: bool) -> list[_Body]:
    bodies: list[_Body] = []
    passed_over = []
    stretches = list(_stretches(rows, skipped, options))
    for above, stretch in stretches:
        names = rows[above] if above is not None else []
        if not (body := _body(rows, names, stretch, options)):
            continue
        timed = any(names_time(cell(names, n), options) for n in body.columns)
        if bodies and above is not None and not timed and _is_remark(rows, above, body, bodies[-1]):
            bodies[-1] = bodies[-1]._replace(stop=body.stop)
        elif timed or not _are_settings([rows[n] for n in stretch], stretch is stretches[-1][1]):
            bodies.append(body)
        else:
            passed_over.append(body)
    return bodies or (passed_over[-1:] if complete or options.header_row is not None else [])


def _stretches(rows: Rows, skipped: int, options: ReadOptions) -> Iterator[tuple[int | None, list[int]]]:
    """The rows with some data that lie between headers, each time with the header before them."""
    filled = [n for n in range(skipped, len(rows)) if rows[n]]
    narrow = all(extent(rows[n]) == 1 for n in filled)
    above, stretch = None, list[int]()
    for n, following in pairwise([*filled, filled[-1]]):
        first = _first_data(rows[n])
        if n + 1 == options.header_row or (first != 0 and is_header(rows[n], rows[following], options)):
            if stretch:
                yield above, stretch
            above, stretch = n, []
        elif first is not None and (narrow or extent(rows[n]) > 1):
            stretch.append(n)
    if stretch:
        yield above, stretch


def _body(rows: Rows, names: list[str], stretch: list[int], options: ReadOptions) -> _Body | None:
    """Without the rows at either end that only have some numbers, as settings and counts do."""
    usual = [n for n in stretch if DATA.match(rows[n][0])]
    usual = usual if len(usual) > 1 else stretch
    sample = [rows[n] for n in usual[len(usual) // 3 :: len(usual) // 8 + 1]]
    counts = Counter(n for row in sample for n, text in enumerate(row) if DATA.match(text))
    columns = sorted(counts)
    steady = [n for n in columns if 2 * counts[n] > len(sample)] or columns
    named = [n for n in steady if names_time(cell(names, n), options)]
    sure = named or [n for n in steady if all(TIME.match(cell(row, n) or "0:00") for row in sample)]
    anchor, headed, width = (sure or steady)[0], is_broad(names, columns), extent(sample[-1])

    def is_data(n: int, first: bool = True) -> bool:
        row, own = rows[n], cell(rows[n], anchor)
        if DATA.match(own):
            is_setting = (
                extent(row) <= min(2, width - 1) and not DATA.match(row[0]) and row[:1] != rows[n - 1][:1]
            )
            return (first and headed) or not is_setting
        mostly = 2 * sum(bool(DATA.match(cell(row, each))) for each in columns) > len(columns)
        return headed and mostly and not (sure and re.fullmatch(r"(?i)(?!na[nt]?$|null$)\D+", own))

    if (start := next(filter(is_data, stretch), None)) is None:
        return None
    counting = [str(n) for n in range(width)]  # pandas names columns so, if nobody else has
    if not names and width > 2 and rows[start][:width] == counting and stretch[1:]:
        start = stretch[1]
    kind = TIME if TIME.match(cell(rows[start], anchor)) else DATA  # the next title may be a number
    ends = (n for n in reversed(stretch) if is_data(n, False) and kind.match(cell(rows[n], anchor) or "0:00"))
    return _Body(start, next(ends, start) + 1, columns, anchor)


def _are_settings(rows: Rows, last: bool) -> bool:
    """Each has a name of its own before its values. A row or two with more to come are no table either."""
    if sum(any(map(TIME.match, row)) for row in rows[:5]) >= min(5, max(3, len(rows))):
        return False
    keys = {row[0] for row in rows if not DATA.match(row[0])}
    return (len(rows) < 3 and not last) or (2 * len(keys) > len(rows) and "" not in keys)


def _is_remark(rows: Rows, words: int, body: _Body, before: _Body) -> bool:
    """Whether a row of words only interrupts a table: the same kind of rows go on, and it renames nothing."""
    corner = cell(rows[words], before.anchor)
    renames = any(cell(row, before.anchor) == corner for row in rows[max(0, before.start - 4) : before.start])
    apart = words > before.stop and not _is_words(rows[words - 1])
    heads = is_broad(rows[words], body.columns) and (
        renames or apart or len(rows[words]) != len(rows[before.start])
    )
    return body.anchor == before.anchor and not heads and len(rows[body.start]) == len(rows[before.start])


def _section(
    heading: Heading, body: Rows, titles: Rows, start: int, stop: int | None, source: str
) -> Section:
    body = body[:HEAD_ROWS]
    width = max(extent(heading.header), *map(len, body))
    limits.require_within(max(extent(heading.header), extent(body[0])), limits.COLUMNS, "columns", source)
    head = [list(filter(None, cells)) for cells in zip_longest([""] * width, *body)]
    used = max((n + 1 for n in range(width) if head[n]), default=0)
    header, units = heading.header or [f"column {n + 1}" for n in range(used)], heading.units
    empty = [n for n in range(used) if not head[n]]
    spare = []
    if len(empty) == used - extent(header) > 0 and len(head[used - 1]) * 2 > len(body):
        spare = empty  # with these out of the way, the names and the cells agree
        for n in spare:
            header, units = [*header[:n], "", *header[n:]], [*units[:n], "", *units[n:]]
    named = extent(header)
    if named > 2 and all(header[:named:2]) and not any(header[1::2]):  # each name stands over two columns
        named += 1
    texts = ["\t".join(filter(None, row)) for row in titles if row]
    return Section(padded(header, width), units, head, texts, start, stop, [*spare, *range(named, width)])


def _goes_on(before: Section, section: Section) -> bool:
    """Under a repeated header, as on a new page, rows that name their batch need no table of their own."""
    return section.header == before.header and any(is_sure(name, "batch") for name in section.header)


def _is_one_long_table(sections: list[Section], bodies: list[_Body], rows: Rows) -> bool:
    return len(sections) == 1 and bodies[-1].stop - bodies[0].start > min(HEAD_ROWS / 2, len(rows) / 2)

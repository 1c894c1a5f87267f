"""The reader's options as a form, and its doubts as questions about that form's fields."""

import re
import shlex
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic import ConfigDict, create_model

from phasewatch.data.batches import SECONDS
from phasewatch.data.quality import SYSTEMS
from phasewatch.live.domain.workbench import Origin

Choices = tuple[tuple[Any, str], ...]  # each value with its words


class Option(NamedTuple):
    name: str  # the keyword of `read`
    flag: str  # by which the reader's messages know it
    title: str
    hint: str = ""
    kind: str = "text"  # or column, columns, number or count
    choices: Choices = ()


def _column(name: str, title: str, hint: str) -> Option:
    return Option(name, f"--{name}-column", title, hint, "column")


_DATES: Choices = ((True, "Day first: 01/02 is 1 February"), (False, "Month first: 01/02 is 2 January"))
_DECIMALS: Choices = (("point", "point, as in 1,234.5"), ("comma", "comma, as in 1.234,5"))
_SEPARATORS: Choices = tuple((word, word) for word in ("comma", "semicolon", "tab", "space", "|"))

OPTIONS = (
    Option("start", "--from", "From", "A date such as 2024-03-01, or 90d for 90 days ago"),
    Option("end", "--to", "Until", "Empty means now"),
    _column("batch", "Batch column", "Or file, folder or none. A+B joins two."),
    _column("time", "Time column", "Or none, to number the rows. DATE+TIME joins two."),
    _column("step", "Recipe step column", "Or none"),
    _column("campaign", "Campaign column", "Campaigns, grades or units; or none"),
    _column("tag", "Tag name column", "If each row is one reading; or none"),
    _column("value", "Value column", "If each row is one reading"),
    _column("quality", "Quality code column", "Or none"),
    Option("quality_codes", "--quality-codes", "Quality codes", choices=tuple((n, n) for n in SYSTEMS)),
    Option("ignore", "--ignore", "Leave out", "Columns or tags, one to a line", "columns"),
    Option("keep", "--keep", "Keep as tags", "Though they look like counters or ids", "columns"),
    Option("period", "--period", "Sample every", "In seconds, for timestamps", "number"),
    Option("day_first", "--day-first", "Dates", choices=_DATES),
    Option("time_zone", "--time-zone", "Time zone", "Of local timestamps, such as Europe/Berlin"),
    Option("time_unit", "--time-unit", "Unit of time", choices=tuple((n, n) for n in SECONDS)),
    Option("time_format", "--time-format", "Time format", "Such as %d/%m/%Y %H:%M"),
    Option("decimal", "--decimal", "Decimal mark", choices=_DECIMALS),
    Option("separator", "--separator", "Separator", choices=_SEPARATORS),
    Option("header_row", "--header-row", "Header row", "From 1; 0 if there is none", "count"),
    Option("sheet", "--sheet", "Sheet", "Read only this one of a workbook"),
)
_OF_SOURCES = ("start", "end", "step", "campaign", "ignore", "keep", "period", "time_zone")
_TYPES = {"columns": list[str], "number": float, "count": int}
_FIELDS: dict[str, Any] = {
    each.name: ((bool if each.choices is _DATES else _TYPES.get(each.kind, str)) | None, None)
    for each in OPTIONS
}
Answers = create_model("Answers", __config__=ConfigDict(extra="forbid", str_max_length=1000), **_FIELDS)

_BY_FLAG = {each.flag: each for each in OPTIONS}
_BARE = {"--day-first": True, "--month-first": False}
# A word after a flag is its value, unless the sentence only goes on.
_MENTION = re.compile(
    r"(?<![\w'-])(--[a-z]+(?:-[a-z]+)*)"
    r"(?: (?!(?:is|or|and|if|to|for|are)\b)((?:'[^']*'|\"'\")+|[\w@%+=:./-]*\w))?"
)


def options_for(origin: Origin) -> list[Option]:
    if origin == Origin.REVIEWED:
        return []
    if origin == Origin.SOURCE:
        return [each for each in OPTIONS if each.name in _OF_SOURCES]
    return [each for each in OPTIONS if each.name not in ("start", "end")]


def question(message: str) -> dict[str, Any]:
    """The message in the form's words, the fields that it names, and the answers that it offers."""
    asked: dict[str, None] = {}
    offers: list[dict[str, Any]] = []

    def reworded(mention: re.Match[str]) -> str:
        flag, word = mention.groups()
        if flag == "--batch-times":
            return "a file of batch times"
        if not (option := _BY_FLAG.get("--day-first" if flag in _BARE else flag)):
            return mention[0]
        asked[option.name] = None
        value: Any = _BARE.get(flag)
        with suppress(ValueError):
            value = shlex.split(word)[0] if word else value
        if value in (None, "NAME"):
            return f"\u201c{option.title}\u201d"
        words = dict(option.choices).get(value, value)
        text = words if option.choices is _DATES else f"{option.title}: {words}"
        if option.kind != "columns" and "as in " not in message[: mention.start()]:  # that is only an example
            offers.append({"name": option.name, "value": value, "text": text})
        return f"\u201c{text}\u201d"

    return {"message": _MENTION.sub(reworded, message), "fields": list(asked), "offers": offers}

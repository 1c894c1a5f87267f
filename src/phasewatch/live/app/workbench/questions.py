"""The reader's options as a form, and its doubts as questions about that form's fields."""

from typing import Any, NamedTuple

from pydantic import ConfigDict, create_model

from phasewatch.data.batches import SECONDS
from phasewatch.data.quality import SYSTEMS
from phasewatch.errors import InputError, Option
from phasewatch.live.domain.workbench import Origin

Choices = tuple[tuple[Any, str], ...]  # each value with its words


class Field(NamedTuple):
    name: str  # the keyword of `read`
    title: str
    hint: str = ""
    kind: str = "text"  # or column, columns, number or count
    choices: Choices = ()


_DATES: Choices = ((True, "Day first: 01/02 is 1 February"), (False, "Month first: 01/02 is 2 January"))
_DECIMALS: Choices = (("point", "point, as in 1,234.5"), ("comma", "comma, as in 1.234,5"))
_SEPARATORS: Choices = tuple((word, word) for word in ("comma", "semicolon", "tab", "space", "|"))

FIELDS = (
    Field("start", "From", "A date such as 2024-03-01, or 90d for 90 days ago"),
    Field("end", "Until", "Empty means now"),
    Field("batch", "Batch column", "Or file, folder or none. A+B joins two.", "column"),
    Field("time", "Time column", "Or none, to number the rows. DATE+TIME joins two.", "column"),
    Field("step", "Recipe step column", "Or none", "column"),
    Field("campaign", "Campaign column", "Campaigns, grades or units; or none", "column"),
    Field("tag", "Tag name column", "If each row is one reading; or none", "column"),
    Field("value", "Value column", "If each row is one reading", "column"),
    Field("quality", "Quality code column", "Or none", "column"),
    Field("quality_codes", "Quality codes", choices=tuple((n, n) for n in SYSTEMS)),
    Field("ignore", "Leave out", "Columns or tags, one to a line", "columns"),
    Field("keep", "Keep as tags", "Though they look like counters or ids", "columns"),
    Field("period", "Sample every", "In seconds, for timestamps", "number"),
    Field("day_first", "Dates", choices=_DATES),
    Field("time_zone", "Time zone", "Of local timestamps, such as Europe/Berlin"),
    Field("time_unit", "Unit of time", choices=tuple((n, n) for n in SECONDS)),
    Field("time_format", "Time format", "Such as %d/%m/%Y %H:%M"),
    Field("decimal", "Decimal mark", choices=_DECIMALS),
    Field("separator", "Separator", choices=_SEPARATORS),
    Field("header_row", "Header row", "From 1; 0 if there is none", "count"),
    Field("sheet", "Sheet", "Read only this one of a workbook"),
)
_OF_SOURCES = ("start", "end", "step", "campaign", "ignore", "keep", "period", "time_zone")
_TYPES = {"columns": list[str], "number": float, "count": int}
_ANSWERS: dict[str, Any] = {
    each.name: ((bool if each.choices is _DATES else _TYPES.get(each.kind, str)) | None, None)
    for each in FIELDS
}
Answers = create_model("Answers", __config__=ConfigDict(extra="forbid", str_max_length=1000), **_ANSWERS)

_BY_NAME = {each.name: each for each in FIELDS}


def fields_for(origin: Origin) -> list[Field]:
    if origin == Origin.REVIEWED:
        return []
    if origin == Origin.SOURCE:
        return [each for each in FIELDS if each.name in _OF_SOURCES]
    return [each for each in FIELDS if each.name not in ("start", "end")]


def question(error: InputError) -> dict[str, Any]:
    """The message in the form's words, the fields that it names, and the answers that it offers."""
    offers = [
        {"name": part.name, "value": part.value, "text": _words(part)}
        for part in dict.fromkeys(error.parts)
        if isinstance(part, Option) and _is_answer(part)
    ]
    fields = [name for name in error.options if name in _BY_NAME]
    return {"message": error.worded(_mention), "fields": fields, "offers": offers}


def _is_answer(option: Option) -> bool:
    """One name is no answer to a field that lists several."""
    field = _BY_NAME.get(option.name)
    return bool(field and field.kind != "columns" and option.value is not None and not option.example)


def _mention(option: Option) -> str:
    if option.name == "batch_times":
        return "a file of batch times"
    return f"\u201c{_words(option)}\u201d" if option.name in _BY_NAME else str(option)


def _words(option: Option) -> str:
    field = _BY_NAME[option.name]
    if option.value is None:
        return field.title
    words = dict(field.choices).get(option.value, str(option.value))
    return words if field.choices is _DATES else f"{field.title}: {words}"

"""The text of a user's query: that it only reads, and where its parameters are."""

import re
from collections.abc import Callable

from phasewatch.errors import InputError

_PART = re.compile(
    r"""(?P<quoted>(?<!\w)[eE]'(?:[^'\\]|\\.|'')*'|'[^']*'|"[^"]*"|`[^`]*`|(?P<mark>\$[a-zA-Z_]*\$).*?(?P=mark))
    |(?P<comment>--[^\n]*|/\*.*?\*/)
    |(?<![:\w]):(?P<parameter>(?:start|end)(?:_s|_ms)?)\b""",
    re.VERBOSE | re.DOTALL,
)
TABLE_NAME = re.compile(r"(?:([^\W\d]\w*)\.)?([^\W\d]\w*)")
_NAME = r'(?:[^\W\d]\w*|"[^"]+"|\[[^\]]+\]|`[^`]+`)'
_ANY_TABLE = re.compile(rf"{_NAME}(?:\.{_NAME}){{0,2}}")


class Statement:
    def __init__(self, given: str, source: str) -> None:
        """`given` is one SELECT, or the name of a table or view."""
        text = given.removeprefix("\ufeff").strip()  # as SQL Server's editor saves a query
        if _ANY_TABLE.fullmatch(text):
            text = f"SELECT * FROM {text}"
        # What is left once quotes and comments are blanked out, with everything still in its place.
        code = _PART.sub(lambda part: (" " if part["comment"] else "_") * len(part[0]), text).rstrip(
            "; \t\r\n"
        )
        if ";" in code or not re.match(r"(?i)[\s(]*(select|with|values)\b", code):
            raise InputError(
                f"{source}: the query must be one SELECT, or the name of a table: {text[:60]!r} is not"
            )
        self.text = text[: len(code)]
        self.parameters = {part["parameter"] for part in _PART.finditer(self.text)} - {None}

    def written(self, parameter: Callable[[str], str], rest: Callable[[str], str] = str) -> str:
        """With each parameter, and the text between them, as a driver wants it."""
        pieces, done = [], 0
        for part in _PART.finditer(self.text):
            if part["parameter"]:
                pieces += [rest(self.text[done : part.start()]), parameter(part["parameter"])]
                done = part.end()
        return "".join([*pieces, rest(self.text[done:])])

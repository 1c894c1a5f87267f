"""The errors that users are meant to read."""

import shlex
from collections.abc import Callable, Iterable, Iterator
from string.templatelib import Template, convert
from typing import NamedTuple

_COLUMNS = ("batch", "time", "step", "campaign", "tag", "value", "quality")
_FLAGS = frozendict({name: f"--{name}-column" for name in _COLUMNS}, start="--from", end="--to")


class Option(NamedTuple):
    """A reading option as a message names it. As text, it is what would be typed."""

    name: str  # the keyword of `read`
    value: str | bool | None = None
    example: bool = False  # the value only shows what one looks like, and is no answer

    def __str__(self) -> str:
        if self == Option("day_first", False):
            return "--month-first"
        flag = _FLAGS.get(self.name) or f"--{self.name.replace('_', '-')}"
        return f"{flag} {shlex.quote(self.value)}" if isinstance(self.value, str) else flag


class InputError(ValueError):
    """Bad input. The message names the file, the place and the cause; commands exit with status 2.

    In a t-string, each `Option` stays a value among the message's `parts`, and so do those of any error or
    t-string within it: `InputError(t"{source}: {error}")` loses none.
    """

    def __init__(self, message: object = "") -> None:
        self.parts: tuple[str | Option, ...] = tuple(_parts(message))
        super().__init__(self.worded(str))

    @property
    def options(self) -> tuple[str, ...]:
        """The keywords of `read` that would settle the refusal."""
        return tuple(dict.fromkeys(part.name for part in self.parts if isinstance(part, Option)))

    def worded(self, say: Callable[[Option], str]) -> str:
        """The message for a place where options are not flags, such as a form."""
        return "".join(say(part) if isinstance(part, Option) else part for part in self.parts)


def either(ways: Iterable[Template]) -> Template:
    """Ways to settle a refusal, as one phrase."""
    first, *others = ways
    return sum((t", or {way}" for way in others), first)


def _parts(message: object, spec: str = "") -> Iterator[str | Option]:
    match message:
        case Option():
            yield message
        case InputError():
            yield from message.parts
        case Template():
            for part in message:
                if isinstance(part, str):
                    yield part
                else:
                    yield from _parts(convert(part.value, part.conversion), part.format_spec)
        case _:
            yield format(message, spec)

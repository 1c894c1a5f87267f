"""What the quality codes of plant systems mean, for files and live sources alike.

A source that knows its system calls `is_good(code, system)`. For a column, `decode` infers the system.
"""

import re
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

_GOOD = re.compile(r"good.*|g|ok|gut|bon(ne)?|bu[eo]n[oa]|goed|valid|normal|raw|interpolated")
_BAD = re.compile(r"[bu]|.*(bad|uncertain|doubt|question|suspect|invalid|stale|err|fail|schlecht|mauvais).*")
_WORDS = {"true": 1, "yes": 1, "wahr": 1, "vrai": 1, "false": 0, "no": 0, "falsch": 0, "faux": 0}


class System(NamedTuple):
    good: Callable[[int], bool]
    writes: Callable[[int], bool]  # whether the code is one of its own


def _is_opc_da(code: int) -> bool:
    """The low byte decides. Above it are a vendor's byte, and a flag or two of OPC HDA."""
    low, vendor, flags = code & 0xFF, code >> 8 & 0xFF, code >> 16
    if code == 500 or flags >= 0x200 or flags.bit_count() > 2:  # 500 is Ignition's "stale"
        return False
    return low >= 0xC0 or (vendor not in (1, 2, 3, 4) and (low == 0 or 4 <= low < 36 or 64 <= low < 96))


def _is_opc_ua(code: int) -> bool:
    subcode, flags = code >> 16, code & 0x3FFF
    return (subcode == 0 or subcode >= 0x2D) and (flags == 0 or flags >> 10 == 1)


SYSTEMS = {
    "opc-da": System(lambda code: code & 0xC0 == 0xC0, _is_opc_da),
    "opc-ua": System(lambda code: code >> 30 == 0, _is_opc_ua),
    "wonderware": System(lambda code: code in (0, 133), lambda code: code in (0, 1, 16, 17, 133)),
    "ip21": System(lambda code: code == 0, lambda code: code < 4),
    "wincc": System(lambda code: code & 0x80 != 0, lambda code: _is_opc_da(code) or 0x80 <= code < 0xC0),
    # Sparkplug B has Ignition's codes.
    "ignition": System(
        lambda code: code >> 30 == 0 and code & 0xFFFF in (192, 200, 201, 202, 203),
        lambda code: code in (0, 192) or (200 <= code & 0xFFFFFF <= 900 and code != 448),
    ),
    "percent": System(lambda code: code == 100, lambda code: code in (0, 25, 50, 75, 100)),
    "true-is-good": System(lambda code: code == 1, lambda code: code < 2),
    "true-is-bad": System(lambda code: code == 0, lambda code: False),  # only a name or an option says so
}
_BY_NAME = {
    "wincc": re.compile("opc(da)?quality|qualitydetail"),  # as OPC DA, but the range 128-191 is good too
    "true-is-good": re.compile("(is)?(good|valid|validity)"),
    "true-is-bad": re.compile("(is)?(questionable|bad|invalid|uncertain|suspect)"),
}


def is_good(code: object, system: str | None = None) -> bool | None:
    """Whether a reading with this quality may be used. An uncertain one may not; one with no quality may.

    `code` is a number, a boolean, or text such as `Good` or `0xC0`. `system` is a key of `SYSTEMS`.
    None means that the code does not tell: it is an unknown word, or systems disagree and none was given.
    """
    number = as_code(code)
    if number is None:
        word = _plain(code)
        return True if not word or _GOOD.fullmatch(word) else False if _BAD.fullmatch(word) else None
    if system is None and _plain(code) in _WORDS:
        return bool(number)
    return _agreed(number, [system] if system else systems_of([number]))


def decode(codes: Collection[object], system: str | None = None) -> list[bool | None]:
    """`is_good` for all the distinct codes of a column, which together may show their system."""
    numbers = [None if _plain(code) in _WORDS else as_code(code) for code in codes]
    systems = [] if system else systems_of(number for number in numbers if number is not None)
    return [
        _agreed(number, systems) if systems and number is not None else is_good(code, system)
        for code, number in zip(codes, numbers, strict=True)
    ]


def systems_of(codes: Iterable[int]) -> list[str]:
    """Those that could have written them all."""
    distinct = set(codes)
    return [name for name, system in SYSTEMS.items() if all(map(system.writes, distinct))]


def system_named(column: str) -> str | None:
    """The system that a column's name implies, as `Questionable` and `OPCQuality` do."""
    plain = re.sub(r"[\W_]", "", column.lower())
    return next((system for system, names in _BY_NAME.items() if names.fullmatch(plain)), None)


def as_code(code: object) -> int | None:
    """As 32 unsigned bits, or None if it is a word."""
    text = _plain(code)
    if match := re.fullmatch(r"(?:0x|16#)([\da-f]{1,8})|(-?\d{1,10})(?:[.,]0*)?", text):
        return (int(match[1], 16) if match[1] else int(match[2])) & 0xFFFFFFFF
    return _WORDS.get(text)


def _plain(code: object) -> str:
    return "" if code is None or code != code else str(code).strip(" \t\0").lower()


def _agreed(code: int, systems: list[str]) -> bool | None:
    verdicts = {SYSTEMS[system].good(code) for system in systems}
    return verdicts.pop() if len(verdicts) == 1 else None

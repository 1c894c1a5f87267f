"""Names as people type them, and counts and lists of them worded for messages."""

from collections.abc import Sequence


def folded(name: str) -> str:
    """Names that differ only in letter case or spacing are one."""
    return " ".join(name.casefold().split())


def plural(thing: str, count: int) -> str:
    if count == 1:
        return thing
    return thing + ("es" if thing.endswith("ch") else "s")


def counted(count: int, thing: str) -> str:
    return f"{count:,} {plural(thing, count)}"


def listed(names: Sequence[str], most: int = 5) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(repr(name[:60]) for name in names[:most]) + more


def some(names: Sequence[str], most: int = 12) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")

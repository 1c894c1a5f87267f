"""What commands print: results on standard output, progress and asides on standard error."""

import json
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from phasewatch.progress import listening

PATIENCE = 1.0  # seconds; quicker work shows no progress
BAR_WIDTH = 24


def say(line: str = "") -> None:
    print(_printable(line))


def aside(line: str) -> None:
    print(_printable(line), file=sys.stderr)


def say_json(document: Any) -> None:
    print(json.dumps(document, indent=2, default=lambda stamp: stamp.isoformat()))


def say_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    lines = [list(header), *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        say("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


@contextmanager
def showing_progress() -> Iterator[None]:
    """A bar on a terminal; in a log, a line for each long piece of work."""
    begun, announced = time.monotonic(), set()

    def show(doing: str, done: int, total: int) -> None:
        if time.monotonic() - begun < PATIENCE:
            return
        if sys.stderr.isatty() and not total:
            print(
                f"\r{f'{_printable(doing)[:58]}: {done:,} rows':<78}\r", end="", file=sys.stderr, flush=True
            )
        elif sys.stderr.isatty():
            bar = f"{doing} [{'#' * (BAR_WIDTH * done // max(total, 1)):.<{BAR_WIDTH}}] {done}/{total}"
            print(f"\r{bar if done < total else '':<78}\r", end="", file=sys.stderr, flush=True)
        elif doing not in announced and done != total:
            announced.add(doing)
            aside(f"{doing}...")

    with listening(show):
        yield


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.3g}" if abs(value) < 100 else f"{value:.1f}".removesuffix(".0")
    return "" if value is None else str(value)


def _printable(line: str) -> str:
    """Names come from users' files: keep their control characters away from the terminal."""
    text = "".join(char if char.isprintable() or char == "\n" else " " for char in line)
    return text.encode(sys.stdout.encoding or "utf-8", "replace").decode(sys.stdout.encoding or "utf-8")

"""What a single cell means."""

import math
import re
from collections.abc import Collection, Sequence
from typing import Any

OVERFLOW = 1e29  # historians write 1E+30 and the like for "out of range"
_SWITCHES = ("off/on", "false/true", "no/yes", "closed/open", "aus/ein", "falsch/wahr", "faux/vrai")
SWITCH_WORDS = {word: float(state) for pair in _SWITCHES for state, word in enumerate(pair.split("/"))}
FORMULA = r"'*\s*[=+\-@]"  # writing puts an apostrophe before such text, and reading takes it off again
IDLE = ("", "0", "idle", "none", "-")  # what a batch tag reads between batches


def as_reading(cell: object) -> float:
    """A cell as a number, or NaN where it holds none."""
    try:
        number = float(cell)  # type: ignore[arg-type]
    except TypeError, ValueError, OverflowError:
        return SWITCH_WORDS.get(str(cell).strip().lower(), math.nan)
    return number if abs(number) < OVERFLOW else math.nan


def as_readings(cells: Sequence[Any]) -> Sequence[float]:
    """The same for a row of cells. Plain numbers, as nearly all are, are checked all at once."""
    try:
        if math.hypot(*cells) < OVERFLOW:
            return cells
    except TypeError, ValueError, OverflowError:
        pass
    return [as_reading(cell) for cell in cells]


def as_name(cell: object) -> str | None:
    """A recipe step or campaign as text, so that 4, 4.0 and "4" are one step."""
    text = "" if cell is None else " ".join(str(cell).split())
    try:
        number = float(text)
    except ValueError:
        return text or None
    return f"{number:.15g}" if math.isfinite(number) else None


def as_batch_id(cell: object, idle: Collection[str] = IDLE) -> str | None:
    """What a batch tag's value says: an id, "" between batches, or None if it is no reading.

    A false boolean is always idle. Controllers pad a name with NULs, and may leave an older one behind them.
    """
    if cell is None or (isinstance(cell, float) and not math.isfinite(cell)):
        return None
    text = cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)
    text = re.sub(r"^(\d+)[.,]0+$", r"\1", text.partition("\0")[0].strip())
    return "" if text.lower() in ("", "false", *map(str.lower, idle)) else text

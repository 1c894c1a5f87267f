"""What a single cell means."""

import math

OVERFLOW = 1e29  # historians write 1E+30 and the like for "out of range"
_SWITCHES = ("off/on", "false/true", "no/yes", "closed/open", "aus/ein", "falsch/wahr", "faux/vrai")
SWITCH_WORDS = {word: float(state) for pair in _SWITCHES for state, word in enumerate(pair.split("/"))}


def as_reading(cell: object) -> float:
    """A cell as a number, or NaN where it holds none."""
    try:
        number = float(cell)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        return SWITCH_WORDS.get(str(cell).strip().lower(), math.nan)
    return number if abs(number) < OVERFLOW else math.nan


def as_name(cell: object) -> str | None:
    """A recipe step or campaign as text, so that 4, 4.0 and "4" are one step."""
    text = "" if cell is None else " ".join(str(cell).split())
    try:
        number = float(text)
    except ValueError:
        return text or None
    return f"{number:.15g}" if math.isfinite(number) else None

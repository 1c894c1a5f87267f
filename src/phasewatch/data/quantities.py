"""Numbers, worded for sentences."""

import math

NO_TRUE_ZERO = {"c", "f", "k", "°c", "°f", "degc", "degf", "ph", "%"}  # a percentage of these misleads


def quantity(value: float, unit: str | None = "", scale: float | None = None) -> str:
    """A number to three digits or, given a `scale`, to the second digit of that."""
    size, digits = (abs(value), 2) if scale is None else (scale, 1)
    decimals = digits - math.floor(math.log10(size)) if 0 < size < math.inf else 0
    if decimals > 8 or abs(value) >= 1e12:
        shown = (
            min(max(3, decimals + 1 + math.floor(math.log10(abs(value)))), 10)
            if 0 < abs(value) < math.inf
            else 3
        )
        return f"{value:.{shown}g} {unit or ''}".rstrip()
    text = f"{round(value, max(decimals, 0)) + 0.0:,.{max(decimals, 0)}f}"
    return f"{text.rstrip('0').rstrip('.') if '.' in text else text} {unit or ''}".rstrip()


def percent(share: float) -> str:
    """With a decimal near either end, so that nearly all does not read as all."""
    return f"{100 * share:.{0 if 0.1 <= share <= 0.99 else 1}f}".removesuffix(".0") + "%"

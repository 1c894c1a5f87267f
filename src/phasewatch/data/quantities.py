"""Numbers, worded for sentences."""

import math

_NO_TRUE_ZERO = frozenset({"c", "f", "k", "°c", "°f", "degc", "degf", "ph", "%"})


def has_true_zero(tag: str, unit: str) -> bool:
    """Or else a percentage of it would mislead, as it would of a temperature."""
    return _NO_TRUE_ZERO.isdisjoint({tag.lower(), unit.lower()})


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


def titled(name: str, unit: str | None) -> str:
    """For an axis or a column: `Flow (kg/h)`."""
    return f"{name} ({unit})" if unit else name


def percent(share: float) -> str:
    """With a decimal near either end, so that nearly all does not read as all."""
    return f"{100 * share:.{0 if 0.1 <= share <= 0.99 else 1}f}".removesuffix(".0") + "%"

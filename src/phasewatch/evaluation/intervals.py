"""Figures with their 95% intervals, from one value per batch: its samples are not independent."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
lazy from scipy.special import stdtrit

TAIL = 0.025
Z = 1.959964


class Estimate(NamedTuple):
    """None stands for what the batches cannot tell."""

    value: float | None = None
    low: float | None = None
    high: float | None = None

    def named(self, name: str) -> dict[str, float | None]:
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}


def share(values: Sequence[float]) -> Estimate:
    """The mean of values from 0 to 1, with Wilson's interval. For fractions it errs on the wide side."""
    if not (count := len(values)):
        return Estimate()
    seen, pull = sum(values) / count, Z**2 / count
    centre = (seen + pull / 2) / (1 + pull)
    reach = math.sqrt(pull * seen * (1 - seen) + pull**2 / 4) / (1 + pull)
    return Estimate(seen, centre - reach if seen > 0 else 0.0, centre + reach if seen < 1 else 1.0)


def mean(values: Sequence[float], most: float) -> Estimate:
    """The mean of values from 0 to `most`, with Student's interval."""
    if (count := len(values)) < 2:
        return Estimate(*values)
    centre = float(np.mean(values))
    reach = float(stdtrit(count - 1, 1 - TAIL) * np.std(values, ddof=1) / math.sqrt(count))
    return Estimate(centre, max(0.0, centre - reach), min(most, centre + reach))


def median(values: Sequence[float]) -> Estimate:
    """The least value that half do not exceed, with its interval by rank. Infinity becomes None."""
    if not (count := len(values)):
        return Estimate()
    ordered = [value if math.isfinite(value) else None for value in sorted(values)]
    chances = np.cumsum([math.comb(count, below) / 2**count for below in range(count)])
    rank = int((chances <= TAIL).sum())
    ends = (ordered[rank - 1], ordered[-rank]) if rank else ()
    return Estimate(ordered[(count - 1) // 2], *ends)

"""Hard limits on tags, which alarm whatever the statistics say."""

from typing import NamedTuple, Self

import numpy as np

from phasewatch.arrays import Flags, Floats
from phasewatch.detect.protocol import Detection
from phasewatch.model.schema import Schema


class HardLimits(NamedTuple):
    low: Floats  # (tags,)
    high: Floats

    @classmethod
    def of(cls, schema: Schema) -> Self | None:
        """None if no tag has a spec."""
        bounds = np.array([schema.specs.get(tag, (None, None)) for tag in schema.tags], float)
        return None if np.isnan(bounds).all() else cls(*bounds.T)

    def enforce(self, values: Floats, found: Detection) -> Flags:
        """Which readings are out of spec. Each then leads its sample's score, and takes it past 1."""
        beyond = np.fmax(values - self.high, self.low - values)
        out = beyond > 0
        if out.any():
            rows, tags = np.nonzero(out)
            leading = np.maximum(np.abs(found.contributions[rows]).max(axis=1), np.fmax(found.score[rows], 1))
            part = leading * 1.01 + 0.01 * np.log1p(beyond[out] / found.spread[out])
            found.contributions[out] = np.where(values[out] > self.high[tags], part, -part)
            np.fmax.at(found.score, rows, part)
        return out

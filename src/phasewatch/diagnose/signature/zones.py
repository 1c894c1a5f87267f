"""A batch in brief: a few statistics of each tag in each zone of its progress."""

from typing import Any, NamedTuple

import numpy as np

from phasewatch.arrays import Floats, Ints
from phasewatch.compiled import kernel, record, subroutine
from phasewatch.diagnose.signature.parameters import Parameters

# Of the deviation: its mean, standard deviation, least and greatest value. Of the reading, none of which
# moves with the baseline: its standard deviation, its reach below and above its mean, and its mean change.
FEATURES = 8

_LARGEST = 1e100  # reading, so that its square is finite
_SUMS = record([(name, "f8") for name in ("count", "mean", "squares", "least", "most", "change", "last")])
_PLACE = record([("zone", "i8"), ("began", "f8")])


class ZoneState(NamedTuple):
    place: np.ndarray  # (1,) of _PLACE: the zone under way, and the time at which it began
    sums: np.ndarray  # (2, tags) of _SUMS, for the deviations and the readings in that zone
    features: Floats  # (zones, tags + 1, FEATURES) NaN where unknown; the last row has only the duration

    @classmethod
    def new(cls, zones: int, tags: int) -> ZoneState:
        features = np.full((zones, tags + 1, FEATURES), np.nan)
        return cls(np.array([(0, np.nan)], _PLACE), np.zeros((2, tags), _SUMS), features)

    def step(
        self,
        p: Parameters,
        finish: float,
        elapsed: Floats,
        values: Floats,
        deviations: Floats,
        progress: Floats,
    ) -> Ints:
        """The number of zones that have ended by each sample. The last ends at the progress `finish`."""
        ended = np.empty(len(elapsed), np.int64)
        _summarise(p.knee, finish, *self, elapsed, values, deviations, progress, ended)
        return ended


@kernel
def _summarise(
    knee: float,
    finish: float,
    places: np.ndarray,
    sums: np.ndarray,
    features: Floats,
    elapsed: Floats,
    values: Floats,
    deviations: Floats,
    progress: Floats,
    ended: Ints,
) -> None:
    place, zones, tags = places[0], len(features), sums.shape[1]
    for row in range(len(elapsed)):
        place.began = elapsed[row] if np.isnan(place.began) else place.began
        for tag in range(tags if place.zone < zones else 0):
            if not np.isnan(deviations[row, tag]):
                _add(sums[0, tag], knee * np.arcsinh(deviations[row, tag] / knee))
                _add(sums[1, tag], min(max(values[row, tag], -_LARGEST), _LARGEST))
        while place.zone < zones and progress[row] >= finish * (place.zone + 1) / zones:
            table = features[place.zone]
            table[tags, 0] = elapsed[row] - place.began
            for tag in range(tags):
                spreads, readings = sums[0, tag], sums[1, tag]
                if spreads.count:
                    table[tag, 0], table[tag, 1], table[tag, 2] = spreads.mean, spreads.least, spreads.most
                if spreads.count > 1:
                    table[tag, 3] = np.sqrt(spreads.squares / spreads.count)
                    table[tag, 4] = np.sqrt(readings.squares / readings.count)
                    table[tag, 5], table[tag, 6] = (
                        readings.mean - readings.least,
                        readings.most - readings.mean,
                    )
                    table[tag, 7] = readings.change / (readings.count - 1)
                spreads.count = readings.count = 0
            place.zone, place.began = place.zone + 1, elapsed[row]
        ended[row] = place.zone


@subroutine
def _add(sums: Any, value: float) -> None:
    if not sums.count:
        sums.mean = sums.least = sums.most = sums.last = value
        sums.squares = sums.change = 0
    sums.count += 1
    gap = value - sums.mean
    sums.mean += gap / sums.count
    sums.squares += gap * (value - sums.mean)
    sums.least, sums.most = min(sums.least, value), max(sums.most, value)
    sums.change += abs(value - sums.last)
    sums.last = value

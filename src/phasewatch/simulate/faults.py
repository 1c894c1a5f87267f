"""The faults of the penicillin fermenter."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from phasewatch.errors import InputError
from phasewatch.simulate.simulation import require_counts

# The size usual in the literature, and one small enough to tell detectors apart.
_SIZES = {
    "aeration_step": (-0.10, -0.01),
    "agitator_step": (-0.10, -0.03),
    "feed_step": (-0.15, -0.04),
    "aeration_ramp": (-0.10, -0.02),
    "agitator_ramp": (-0.10, -0.04),
    "feed_ramp": (-0.10, -0.05),
    "ph_control": (1.0, 0.66),
    "temperature_control": (0.3, 0.3),
}
FAULTS = tuple(_SIZES)
USUAL_ONSET = 100.0
VARIED_ONSETS = (60.0, 250.0)


@dataclass(frozen=True)
class Fault:
    """A fault that lasts from `onset`, in hours, to the end of the batch.

    A step changes its input by the share `size`, and a ramp by that much every 100 h. A failed controller
    stops acting, and its valves lose the share `size` of their flow.
    """

    name: str
    onset: float
    size: float

    def __post_init__(self) -> None:
        _require_known(self.name)
        if not 0 <= self.onset < math.inf:
            raise InputError(f"{self.name}: onset is {self.onset!r}, but must be a time in hours from 0 up")
        least = 0 if self.name.endswith("control") else -1
        if not least <= self.size <= 1:
            raise InputError(f"{self.name}: size is {self.size!r}, but must be a share from {least} to 1")


def draw_faults(
    names: Sequence[str] = FAULTS,
    each: int = 1,
    seed: int = 0,
    small: bool = False,
    onset: float | tuple[float, float] | None = None,
) -> list[Fault]:
    """`each` faults of every name, in that order, at one onset or at random ones within a range.

    They have the literature's sizes and begin at 100 h. Small faults are 0.5 to 1.5 times a much smaller
    size, and begin between 60 and 250 h.
    """
    require_counts(each=each, seed=seed)
    if onset is None:
        onset = VARIED_ONSETS if small else USUAL_ONSET
    earliest, latest = np.broadcast_to(onset, 2)
    random = np.random.default_rng(seed)
    faults = []
    for name in names:
        _require_known(name)
        usual, slight = _SIZES[name]
        for _ in range(each):
            size = slight * random.uniform(0.5, 1.5) if small else usual
            faults.append(Fault(name, round(random.uniform(earliest, latest), 2), size))
    return faults


def _require_known(name: str) -> None:
    if name not in _SIZES:
        raise InputError(f"there is no fault {name!r}; the faults are {', '.join(FAULTS)}")

"""How far each channel goes in good batches, zone by zone, so that all can share one limit."""

import numpy as np

from phasewatch.arrays import Floats, Ints, Singles
from phasewatch.compiled import kernel

P = dict(reach=2, k=6.0, q=0.25, floor=2.5, pool=1.0)


@kernel
def note_peaks(evidence: Singles, zone: Ints, peaks: Singles) -> None:
    """Raise `peaks` (zones, channels, tags) to one batch's largest evidence."""
    for row in range(len(evidence)):
        for channel in range(evidence.shape[1]):
            for tag in range(evidence.shape[2]):
                size = abs(evidence[row, channel, tag])
                if size > peaks[zone[row], channel, tag]:
                    peaks[zone[row], channel, tag] = size


def thresholds_from(peaks: Singles) -> Floats:
    """`peaks` is (batches, zones, channels, tags), from held-out batches; 0 where there was no reading."""
    near = peaks.copy()
    for shift in range(1, P["reach"] + 1):
        np.maximum(near[:, shift:], peaks[:, :-shift], out=near[:, shift:])
        np.maximum(near[:, :-shift], peaks[:, shift:], out=near[:, :-shift])
    top = max(3, round(P["q"] * len(peaks)))
    ordered = np.sort(near, axis=0)[-top - 1 :]
    base = ordered[0]
    excess = (ordered[1:] - base).mean(axis=0)
    excess = np.maximum(excess, P["pool"] * base * np.median(excess / np.maximum(base, 1e-6), axis=0))
    return np.maximum(base + P["k"] * excess, P["floor"]).astype(float)

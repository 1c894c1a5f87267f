"""Traces made to order, for tests of what is made from them."""

import numpy as np

from phasewatch.data.samples import Samples
from phasewatch.detect.protocol import Detection
from phasewatch.diagnose.protocol import Diagnosis
from phasewatch.model.status import OK
from phasewatch.model.verdicts import Names, Trace

FAULTS = ("leak", "fouling", "unknown")


def made_trace(alarm, named=None, values=None, expected=100.0, spread=1.0, batch="B-1"):
    """An hourly batch of the one tag `feed rate`. `named` holds each sample's index into FAULTS."""
    alarm = np.array(alarm, bool)
    rows = len(alarm)
    zeros, column = np.zeros(rows, np.int64), np.ones((rows, 1))
    values = expected * column if values is None else np.array(values, float)[:, None]
    score = np.where(np.isnan(values[:, 0]), np.nan, np.where(alarm, 2.0, 0.5))
    detection = Detection(
        score,
        zeros + 2,
        np.linspace(0, 1, rows),
        zeros.copy(),
        column,
        expected * column,
        spread * column,
        column[:, :0],
        column < 0,
        zeros > 0,
    )
    diagnosis = None
    if named is not None:
        confidence = 0.03 + 0.91 * np.eye(len(FAULTS))[named]
        diagnosis = Diagnosis(confidence, column, zeros, np.zeros((rows, 2)), zeros - 1)
    names = Names(("feed rate",), FAULTS if diagnosis else FAULTS[-1:], ("B-0",))
    samples = Samples(np.arange(rows, dtype=float), values, zeros)
    return Trace(batch, names, samples, detection, alarm, diagnosis, [OK] * rows)

"""From a history as it was given to a calibrated detector, without its wild readings and gross outliers."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from phasewatch.data.samples import History
from phasewatch.detect.calibration import Calibration, HeldOut, calibrated, hold_out
from phasewatch.detect.following.follower import Follower
from phasewatch.detect.methods import DETECTORS
from phasewatch.detect.outliers import earlier_campaign, far_from_median, lastingly_abnormal
from phasewatch.detect.protocol import Detection, Detector, Learner
from phasewatch.detect.screening import screen
from phasewatch.detect.trajectory.detector import Trajectory
from phasewatch.detect.trajectory.learner import TrajectoryLearner
from phasewatch.settings import Settings

UNHARMED = 100  # batches; among so many, a few that only the detector tells apart do not move the limit


class Fitted(NamedTuple):
    detector: Detector
    calibration: Calibration
    follower: Follower | None  # None for a method that does not follow the plant
    outliers: dict[str, Detection]  # as the detector sees them
    wild: dict[int, Counter[float]]


def fit_detector(history: History, settings: Settings) -> Fitted:
    method = DETECTORS[settings.detector].learner
    if settings.limit != "batch":  # as published
        learner = method.of(history, settings)
        return Fitted(*calibrated(*hold_out(learner, list(history.batches)), asked=None), None, {}, {})

    history, wild = screen(history)
    learner, suspects, tried = _without_outliers(method, history, settings)
    history = replace(history, eras=learner.history.eras)
    while True:
        ids = list(learner.history.batches)
        promise = (settings.false_alarms, len(suspects))
        detector, held_out = tried or hold_out(learner, ids)
        detector, calibration = calibrated(detector, held_out, *promise)
        seen = {
            batch: detector.step(detector.start(), each)
            for batch, each in history.batches.items()
            if batch in suspects
        }
        # A batch that would not alarm is no gross outlier, and goes back in.
        alarming = {batch for batch, found in seen.items() if np.fmax.reduce(found.score) > 1}
        if alarming == suspects:
            break
        learner, suspects, tried = method.of(history.without(alarming), settings), alarming, None
    follower = None
    if isinstance(learner, TrajectoryLearner) and isinstance(detector, Trajectory):
        follower = Follower.fit(learner, detector, *promise)
    return Fitted(detector, calibration, follower, seen, wild)


def _without_outliers(
    method: type[Learner], history: History, settings: Settings
) -> tuple[Learner, set[str], tuple[Detector, HeldOut] | None]:
    learner = method.of(history, settings)
    suspects = far_from_median(learner)
    if suspects:
        earlier = earlier_campaign(learner, suspects)
        history = replace(history, eras=history.eras | dict.fromkeys(earlier, -1))
        suspects = suspects - set(earlier)
        learner = method.of(history.without(suspects), settings)
    detector, held_out = hold_out(learner, list(learner.history.batches))
    if len(held_out.batches) >= UNHARMED or not (found := lastingly_abnormal(held_out)):
        return learner, suspects, (detector, held_out)
    return method.of(history.without(suspects | found), settings), suspects | found, None

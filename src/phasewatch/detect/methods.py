"""The table of detectors."""

from typing import NamedTuple

from phasewatch.detect.mpca import Mpca, MpcaLearner
from phasewatch.detect.protocol import Detector, Learner
from phasewatch.detect.subperiod import Subperiod, SubperiodLearner
from phasewatch.detect.trajectory.detector import Trajectory
from phasewatch.detect.trajectory.learner import TrajectoryLearner


class Method(NamedTuple):
    learner: type[Learner]
    detector: type[Detector]


DETECTORS = {
    "trajectory": Method(TrajectoryLearner, Trajectory),
    "subperiod": Method(SubperiodLearner, Subperiod),
    "mpca": Method(MpcaLearner, Mpca),
}

"""The table of detectors."""

from phasewatch.detect.mpca import Mpca
from phasewatch.detect.protocol import Detector
from phasewatch.detect.subperiod import Subperiod
from phasewatch.detect.trajectory import Trajectory

DETECTORS: dict[str, type[Detector]] = {"trajectory": Trajectory, "subperiod": Subperiod, "mpca": Mpca}

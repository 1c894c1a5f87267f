"""The default detector: deviations from the usual course, at several time scales."""

from phasewatch.detect.trajectory.detector import Trajectory

__all__ = ["Trajectory"]

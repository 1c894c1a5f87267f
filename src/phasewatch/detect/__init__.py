"""The detectors, and the calibration that they share."""

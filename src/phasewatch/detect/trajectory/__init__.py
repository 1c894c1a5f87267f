"""The default detector: deviations from the usual course, at several time scales."""

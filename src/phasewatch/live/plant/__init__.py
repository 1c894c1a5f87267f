"""The plant as the service knows it: units, their running batches and their alarms."""

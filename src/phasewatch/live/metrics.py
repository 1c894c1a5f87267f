"""What the service counts, for Prometheus."""

from prometheus_client import Counter, Gauge, Histogram

SAMPLES = Counter("phasewatch_samples", "Samples judged and committed.", ["unit"])
REJECTS = Counter("phasewatch_rejects", "Messages from a source that were refused.", ["unit"])
LATE_READINGS = Counter("phasewatch_late_readings", "Readings that came after their sample.", ["unit"])
COMMIT_SECONDS = Histogram("phasewatch_commit_seconds", "Time to commit one group of writes.")
STORING = Gauge("phasewatch_storing", "1 while the database accepts writes.")
ACTIVE = Gauge("phasewatch_active", "1 on the active instance, and 0 on a standby.")
OPEN_BATCHES = Gauge("phasewatch_open_batches", "Batches that are running.")
ALARMS = Gauge("phasewatch_alarms", "Listed alarms.", ["state"])
SCORE = Gauge("phasewatch_score", "The highest latest score among a unit's running batches.", ["unit"])
DRIFT = Gauge(
    "phasewatch_drift", "The distance of a unit's baseline from its model; 1 is the limit.", ["unit"]
)
ALARM_SHARE = Gauge("phasewatch_alarm_share", "The share of a unit's latest batches that alarmed.", ["unit"])
SUDDEN_CHANGE = Gauge("phasewatch_sudden_change", "1 while a unit shows a sudden change.", ["unit"])
BACKLOG = Gauge("phasewatch_baseline_backlog", "Batches that a unit's baseline has yet to take in.", ["unit"])
SILENT = Gauge("phasewatch_silent", "1 while a unit's source is silent.", ["unit"])
UNSENT = Gauge("phasewatch_unsent_notices", "Alarm notices that wait for delivery.", ["outlet"])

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
FORECASTS = {
    part: Gauge(f"phasewatch_{name}", f"{words}, for a unit's latest running batch.", ["unit", "target"])
    for part, name, words in (
        ("forecast", "forecast", "The forecast"),
        ("low", "forecast_low", "The low end of the 90% interval"),
        ("high", "forecast_high", "The high end of the 90% interval"),
        ("in_spec", "in_spec", "The probability of meeting the spec"),
    )
}
OFF_SPEC = Gauge("phasewatch_off_spec", "1 while a spec is likely to be missed.", ["unit", "target"])
TIME_LEFT = Gauge("phasewatch_time_left", "The time left, in the model's unit of time.", ["unit"])
SILENT = Gauge("phasewatch_silent", "1 while a unit's source is silent.", ["unit"])
UNSENT = Gauge("phasewatch_unsent_notices", "Alarm notices that wait for delivery.", ["outlet"])

# A series of these ends with its batch, unit or outlet, or its last value would pass for the present one.
PASSING = (
    SCORE,
    SILENT,
    DRIFT,
    ALARM_SHARE,
    SUDDEN_CHANGE,
    BACKLOG,
    *FORECASTS.values(),
    OFF_SPEC,
    TIME_LEFT,
    UNSENT,
)

"""A batch in full, with the report's own charts and words. It is a job, and remembers recent batches."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from itertools import islice
from zoneinfo import ZoneInfo

from pydantic_core import to_json
from sqlalchemy import Connection

from phasewatch.live.app import stored
from phasewatch.live.app.stored import Replayed
from phasewatch.live.domain.outlook import outlook
from phasewatch.live.domain.refusals import NotFound
from phasewatch.live.domain.samples import Record
from phasewatch.live.domain.symptoms import second_fault
from phasewatch.live.store import history, tables
from phasewatch.model.summary import NOTABLE
from phasewatch.report import wording
from phasewatch.report.batch_charts import TITLES, batch_charts, tags_chart
from phasewatch.report.course_chart import course_chart
from phasewatch.report.forecast_charts import forecast_chart
from phasewatch.report.style import Chart
from phasewatch.report.timeline import Timeline

KEPT_READINGS = 20_000_000  # numbers, of all the batches that are kept
KEPT_BATCHES = KEPT_TAGS = 32
MOST_REASONS = 10
_TITLES = {"forecasts": "Forecasts", "course": "Its course from here, with a 90% band"} | TITLES


@dataclass
class _Watched:
    readings: stored.Readings
    replayed: Replayed | None = None
    views: dict[tuple[str | None, str], bytes] = field(default_factory=dict)  # by tag and zone

    @property
    def size(self) -> int:
        """Its trace has three more numbers for each reading."""
        return 4 * self.replayed.trace.samples.values.size if self.replayed else 0


_watched: dict[int, _Watched] = {}  # the most recently asked for last


def batch_view(sql: Connection, unit: str, name: str, tag: str | None, zone: str = "UTC") -> bytes:
    """As JSON; null if it has no samples. Given a `tag`, the envelope is that tag's alone.

    Clock times are in the reader's `zone`, or in UTC if that is not known here, and name which.
    """
    if not ((watched := _watch(sql, unit, name)) and watched.replayed and watched.readings.first):
        return b"null"
    tag = tag if tag in watched.replayed.model.tags else None
    if (tag, zone) not in watched.views:
        view = _view(watched.replayed, str(watched.readings.first.time), tag, _known(zone))
        watched.views[tag, zone] = to_json(view, inf_nan_mode="null")
    return watched.views[tag, zone]


def outlook_view(sql: Connection, unit: str, name: str, tag: str | None) -> Record | None:
    """The latest forecasts with their reasons and, given a `tag`, its course from here."""
    if not ((watched := _watch(sql, unit, name)) and (replayed := watched.replayed)):
        return None
    if tag and tag not in replayed.model.tags:
        raise NotFound(f"the model of batch {name} has no tag {tag[:100]!r}")
    course = replayed.run.course()[tag]._asdict() if tag else {}
    return _outlook(replayed) | {"course": {part: each.tolist() for part, each in course.items()} or None}


def forecast_rows(sql: Connection, unit: str, name: str, skip: int) -> bytes:
    """As JSON, after so many samples."""
    if not ((watched := _watch(sql, unit, name)) and (replayed := watched.replayed)):
        return b"[]"
    table = replayed.forecasts.slice(min(skip, replayed.run.samples) * len(replayed.model.targets))
    return table.write_json().encode()


def warm_up(sql: Connection) -> None:
    """Load this module, and the latest batch's model with its kernels."""
    for record in history.batches_by_id(sql, [history.last_id(sql, tables.batches)]):
        stored.edition(sql, record.model)


def _watch(sql: Connection, unit: str, name: str) -> _Watched | None:
    record = history.known_batch(sql, unit, name)
    if record.stamped is None or record.purged:
        return None
    schema = stored.edition(sql, record.model).model.schema
    watched = _watched[record.id] = _watched.pop(record.id, _Watched(stored.Readings(record, schema)))
    watched.readings.update(sql)
    if not (old := watched.replayed) or (old.record, old.last) != (record, watched.readings.last):
        watched.replayed, watched.views = Replayed.of(sql, record, watched.readings), {}
    if len(watched.views) > KEPT_TAGS:
        watched.views = {}
    while len(_watched) > 1 and (
        len(_watched) > KEPT_BATCHES or sum(each.size for each in _watched.values()) > KEPT_READINGS
    ):
        del _watched[next(iter(_watched))]
    return watched


def _outlook(replayed: Replayed) -> Record:
    trace, run = replayed.trace, replayed.run
    told = outlook(trace.row(run.samples - 1).verdicts([0.0])[0], replayed.model.schema)
    for target, forecast in told["forecasts"].items():
        forecast["reasons"] = [reason._asdict() for reason in run.reasons(target)[:MOST_REASONS]]
    return told


def _known(zone: str) -> tzinfo:
    try:
        return ZoneInfo(zone)
    except KeyError, ValueError, OSError:
        return UTC


def _charts(replayed: Replayed, timeline: Timeline, tag: str | None) -> dict[str, Chart]:
    trace, schema = replayed.trace, replayed.model.schema
    own = batch_charts(trace, replayed.model.judge, timeline)
    forecasts = trace.forecasts and forecast_chart(trace.forecasts, schema, timeline)
    course = None
    if tag:
        own["tags"] = tags_chart(trace, schema, timeline, [at := schema.tags.index(tag)])
        course = (
            None if replayed.record.ended else course_chart(trace, schema, at, replayed.run.course()[tag])
        )
    # Each stands beside the chart that it goes on from.
    charts = (
        {"score": own["score"], "forecasts": forecasts}
        | dict(islice(own.items(), 3))
        | {"course": course}
        | own
    )
    return {key: chart | {"title": _TITLES[key]} for key, chart in charts.items() if chart}


def _view(replayed: Replayed, first_time: str, tag: str | None, zone: tzinfo) -> Record:
    model, trace, batches = replayed.model, replayed.trace, replayed.batches
    schema, times = model.schema, batches.items[0].time
    start = datetime.fromisoformat(first_time) if batches.timestamps else None
    if start:
        timeline = Timeline.since_start(
            trace.samples.elapsed, schema, start.astimezone(zone) if start.tzinfo else start
        )
    else:
        timeline = Timeline(times, batches.time_unit)
    charts = _charts(replayed, timeline, tag)
    last = len(times) - 1
    verdict = trace.row(last).verdicts([0.0])[0]
    units = dict(zip(schema.tags, schema.units, strict=True))
    summary, specs = replayed.summary, {name: spec._asdict() for name, spec in schema.specs.items()}
    notable = summary["alarm"] or summary["unseen"] >= NOTABLE
    return {
        "time": timeline.words(last),
        "timestamps": batches.timestamps,
        "zoned": bool(start and start.tzinfo),
        "alarm": verdict.alarm,
        "finding": wording.finding(trace, schema, timeline) if notable else None,
        "status": summary["status"] if replayed.record.ended else None,
        "unseen": summary["unseen"],
        "evidence": wording.evidence(trace, schema, timeline),
        "ranking": verdict.ranking[:4],
        "second_fault": second_fault(verdict),
        "drivers": verdict.drivers,
        "readings": [
            each._asdict()
            | {"unit": units[each.tag], "muted": each.tag in model.settings.mute, "spec": specs.get(each.tag)}
            for each in verdict.readings
        ],
        **_outlook(replayed),
        "charts": charts,
    }

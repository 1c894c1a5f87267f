"""A batch in full, with the report's own charts and words. It is a job, and remembers recent batches."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from itertools import islice
from zoneinfo import ZoneInfo

from pydantic_core import to_json
from sqlalchemy import Connection

from phasewatch.live.app.stored import Replay
from phasewatch.live.domain.outlook import outlook
from phasewatch.live.domain.refusals import NotFound
from phasewatch.live.domain.samples import Record
from phasewatch.live.domain.symptoms import second_fault
from phasewatch.live.store import history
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
    replay: Replay
    views: dict[tuple[str | None, str], bytes] = field(default_factory=dict)  # by tag and zone

    @property
    def size(self) -> int:
        """Its trace has three more numbers for each reading."""
        return 4 * self.replay.trace.samples.values.size


_watched: dict[int, _Watched] = {}  # the most recently asked for last


def batch_view(sql: Connection, unit: str, name: str, tag: str | None, zone: str = "UTC") -> bytes:
    """As JSON; null if it has no samples. Given a `tag`, the envelope is that tag's alone.

    Clock times are in the reader's `zone`, or in UTC if that is not known here, and name which.
    """
    if not (watched := _watch(sql, unit, name)):
        return b"null"
    tag = tag if tag in watched.replay.model.tags else None
    if (tag, zone) not in watched.views:
        view = _view(watched.replay, tag, _known(zone))
        watched.views[tag, zone] = to_json(view, inf_nan_mode="null")
    return watched.views[tag, zone]


def outlook_view(sql: Connection, unit: str, name: str, tag: str | None) -> Record | None:
    """The latest forecasts with their reasons and, given a `tag`, its course from here."""
    if not (watched := _watch(sql, unit, name)):
        return None
    replay = watched.replay
    if tag and tag not in replay.model.tags:
        raise NotFound(f"the model of batch {name} has no tag {tag[:100]!r}")
    course = replay.run.course()[tag]._asdict() if tag else {}
    return _outlook(replay) | {"course": {part: each.tolist() for part, each in course.items()} or None}


def forecast_rows(sql: Connection, unit: str, name: str, skip: int) -> bytes:
    """As JSON, after so many samples."""
    if not (watched := _watch(sql, unit, name)):
        return b"[]"
    replay = watched.replay
    table = replay.forecasts.slice(min(skip, replay.run.samples) * len(replay.model.targets))
    return table.write_json().encode()


def warm_up(sql: Connection) -> None:
    """Load this module, a model and the kernels of its charts, by drawing the newest batch."""
    for record in history.batches_by_id(sql, [history.newest_with_samples(sql)]):
        batch_view(sql, record.unit, record.batch, None)


def _watch(sql: Connection, unit: str, name: str) -> _Watched | None:
    """None if the batch has no samples. One that fails halfway is forgotten."""
    record = history.known_batch(sql, unit, name)
    watched = _watched.pop(record.id, None)
    if record.stamped is None or record.purged:
        return None
    if not (watched and watched.replay.fits(record)):
        watched = _Watched(Replay(sql, record))
    if watched.replay.update(sql) or watched.replay.record != record or len(watched.views) > KEPT_TAGS:
        watched.replay.record, watched.views = record, {}
    if not watched.replay.run.samples:
        return None
    _watched[record.id] = watched
    while len(_watched) > 1 and (
        len(_watched) > KEPT_BATCHES or sum(each.size for each in _watched.values()) > KEPT_READINGS
    ):
        del _watched[next(iter(_watched))]
    return watched


def _outlook(replay: Replay) -> Record:
    trace, run = replay.trace, replay.run
    told = outlook(trace.row(run.samples - 1).verdicts([0.0])[0], replay.model.schema)
    for target, forecast in told["forecasts"].items():
        forecast["reasons"] = [reason._asdict() for reason in run.reasons(target)[:MOST_REASONS]]
    return told


def _known(zone: str) -> tzinfo:
    try:
        return ZoneInfo(zone)
    except KeyError, ValueError, OSError:
        return UTC


def _charts(replay: Replay, timeline: Timeline, tag: str | None) -> dict[str, Chart]:
    trace, schema = replay.trace, replay.model.schema
    own = batch_charts(trace, replay.model.judge, timeline)
    forecasts = trace.forecasts and forecast_chart(trace.forecasts, schema, timeline)
    course = None
    if tag:
        own["tags"] = tags_chart(trace, schema, timeline, [at := schema.tags.index(tag)])
        course = None if replay.record.ended else course_chart(trace, schema, at, replay.run.course()[tag])
    # Each stands beside the chart that it goes on from.
    charts = (
        {"score": own["score"], "forecasts": forecasts}
        | dict(islice(own.items(), 3))
        | {"course": course}
        | own
    )
    return {key: chart | {"title": _TITLES[key]} for key, chart in charts.items() if chart}


def _view(replay: Replay, tag: str | None, zone: tzinfo) -> Record:
    model, trace, batches = replay.model, replay.trace, replay.batches
    schema, times = model.schema, batches.items[0].time
    first = replay.readings.first
    start = datetime.fromisoformat(str(first.time)) if first and batches.timestamps else None
    if start:
        timeline = Timeline.since_start(
            trace.samples.elapsed, schema, start.astimezone(zone) if start.tzinfo else start
        )
    else:
        timeline = Timeline(times, batches.time_unit)
    charts = _charts(replay, timeline, tag)
    last = len(times) - 1
    verdict = trace.row(last).verdicts([0.0])[0]
    units = dict(zip(schema.tags, schema.units, strict=True))
    summary, specs = replay.summary, {name: spec._asdict() for name, spec in schema.specs.items()}
    notable = summary["alarm"] or summary["unseen"] >= NOTABLE
    return {
        "time": timeline.words(last),
        "timestamps": batches.timestamps,
        "zoned": bool(start and start.tzinfo),
        "alarm": verdict.alarm,
        "finding": wording.finding(trace, schema, timeline) if notable else None,
        "status": summary["status"] if replay.record.ended else None,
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
        **_outlook(replay),
        "charts": charts,
    }

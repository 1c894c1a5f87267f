"""A batch in full, with the report's own charts and words. It is a job, and remembers recent batches."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo

from pydantic_core import to_json
from sqlalchemy import Connection

from phasewatch.data.batches import Batches
from phasewatch.live.app import stored
from phasewatch.live.domain.samples import Record
from phasewatch.live.store import history
from phasewatch.model.model import Model
from phasewatch.model.verdicts import Trace
from phasewatch.report import wording
from phasewatch.report.batch_charts import TITLES, batch_charts, tags_chart
from phasewatch.report.timeline import Timeline

KEPT_READINGS = 10_000_000  # of all the batches that are kept
KEPT_BATCHES = KEPT_TAGS = 32


@dataclass
class _Watched:
    readings: stored.Readings
    size: int = 0
    views: dict[tuple[str | None, str], bytes] = field(
        default_factory=dict
    )  # by tag and zone, until the next sample


_watched: dict[int, _Watched] = {}  # the most recently asked for last


def batch_view(sql: Connection, unit: str, name: str, tag: str | None, zone: str = "UTC") -> bytes:
    """As JSON; null if it has no samples. Given a `tag`, the envelope is that tag's alone.

    Clock times are in the reader's `zone`, or in UTC if that is not known here, and name which.
    """
    record = history.known_batch(sql, unit, name)
    if record.stamped is None or record.purged:
        return b"null"
    model = stored.edition(sql, record.model).model
    watched = (
        _watched.pop(record.id) if record.id in _watched else _Watched(stored.Readings(record, model.schema))
    )
    _watched[record.id] = watched
    before, tag = watched.readings.last, tag if tag in model.tags else None
    watched.readings.update(sql)
    if watched.readings.last != before or len(watched.views) > KEPT_TAGS:
        watched.views = {}
    if (tag, zone) not in watched.views:
        batches = watched.readings.as_batches()
        watched.size = batches[name].values.size
        trace = stored.start(sql, record).step(model.schema.samples(batches)[name])
        assert watched.readings.first
        view = _view(model, trace, batches, str(watched.readings.first.time), tag, _known(zone))
        watched.views[tag, zone] = to_json(view, inf_nan_mode="null")
    while len(_watched) > 1 and (
        len(_watched) > KEPT_BATCHES or sum(each.size for each in _watched.values()) > KEPT_READINGS
    ):
        del _watched[next(iter(_watched))]
    return watched.views[tag, zone]


def _known(zone: str) -> tzinfo:
    try:
        return ZoneInfo(zone)
    except (KeyError, ValueError, OSError):
        return UTC


def _view(
    model: Model, trace: Trace, batches: Batches, first_time: str, tag: str | None, zone: tzinfo
) -> Record:
    schema, times = model.schema, batches.items[0].time
    start = datetime.fromisoformat(first_time) if batches.timestamps else None
    if start:
        timeline = Timeline.since_start(
            trace.samples.elapsed, schema, start.astimezone(zone) if start.tzinfo else start
        )
    else:
        timeline = Timeline(times, batches.time_unit)
    charts = batch_charts(trace, model.judge, timeline)
    if tag:
        charts["tags"] = tags_chart(trace, schema, timeline, [schema.tags.index(tag)])
    last = len(times) - 1
    verdict = trace.row(last).verdicts([0.0])[0]
    units = dict(zip(schema.tags, schema.units, strict=True))
    return {
        "time": timeline.words(last),
        "timestamps": batches.timestamps,
        "zoned": bool(start and start.tzinfo),
        "alarm": verdict.alarm,
        "finding": wording.finding(trace, schema, timeline) if trace.alarm.any() else None,
        "evidence": wording.evidence(trace, schema, timeline),
        "ranking": verdict.ranking[:4],
        "drivers": verdict.drivers,
        "readings": [each._asdict() | {"unit": units[each.tag]} for each in verdict.readings],
        "charts": {key: chart | {"title": TITLES[key]} for key, chart in charts.items()},
    }

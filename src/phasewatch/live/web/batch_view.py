"""A batch in full, by a replay of its stored samples, with the report's own charts and words."""

from datetime import datetime
from sqlite3 import Connection

from phasewatch.live.plant.models import stored_model
from phasewatch.live.store import history
from phasewatch.live.store.history import Record
from phasewatch.model.run import Run
from phasewatch.report import wording
from phasewatch.report.batch_charts import TITLES, batch_charts, tags_chart
from phasewatch.report.timeline import Timeline


def batch_view(sql: Connection, unit: str, name: str, tag: str | None) -> Record | None:
    """None before the first sample. Given a `tag`, the envelope is that tag's alone."""
    record = history.known_batch(sql, unit, name)
    if not (first := next(history.samples(sql, record), None)):
        return None
    model = stored_model(sql, record["model"])
    schema = model.schema
    batches = history.as_batches(sql, record, schema)
    trace, times = Run(model.judge, name).step(schema.samples(batches)[name]), batches[name].time
    start = datetime.fromisoformat(first[0]) if batches.timestamps else None
    if start:
        timeline = Timeline.since_start(
            trace.samples.elapsed, schema, start.astimezone() if start.tzinfo else start
        )
    else:
        timeline = Timeline(times, batches.time_unit)
    charts = batch_charts(trace, model.judge, timeline)
    if tag in schema.tags:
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

"""What the report of monitored batches says."""

import math
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

from phasewatch.model.results import Results
from phasewatch.model.status import OK
from phasewatch.model.verdicts import Trace
from phasewatch.progress import track
from phasewatch.report.batch_charts import LEADING_TAGS, batch_charts, every_tag
from phasewatch.report.drift_charts import drift_chart
from phasewatch.report.forecast_charts import forecast_chart
from phasewatch.report.forecast_wording import batch_sentences, forecast_findings
from phasewatch.report.plant_wording import plant_findings
from phasewatch.report.style import Chart
from phasewatch.report.timeline import Timeline
from phasewatch.report.wording import evidence, finding

Row = dict[str, Any]

MOST_FINDINGS = 8
LIMIT_BAR = 30  # where the limit lies along a row's bar, in percent
FEWEST_FOR_DRIFT = 5  # batches
MOST_UNITS = 12
MOST_OPEN = 20  # batches whose charts show, and print, without a click


def worst_first(results: Results) -> pl.DataFrame:
    """Alarmed batches, those likely off spec, then those not judged in full, each by peak score."""
    doubtful = ~pl.col("alarm") & (pl.col("status") != OK)
    keys = ["alarm", pl.col("off_spec").is_not_null(), doubtful, pl.col("peak_score").fill_null(math.inf)]
    return results.summary.sort(keys, descending=True, maintain_order=True)


def overview(results: Results, most_rows: int) -> dict[str, Any]:
    summary, kept = worst_first(results), set(results.batches.ids)
    rows = summary.head(most_rows).to_dicts()
    worst = max(3.0, *(row["peak_score"] or 0 for row in rows))
    for number, row in enumerate(rows, 1):
        row |= {"number": number, "bar": _bar(row["peak_score"] or 0, worst)}
    findings = []
    for row in [row for row in rows if row["alarm"] and row["batch"] in kept][:MOST_FINDINGS]:
        trace, timeline = replay(results, row["batch"])
        findings.append((row, finding(trace, results.judge.schema, timeline)))
    quiet = summary.filter(~pl.col("alarm"))
    return {
        "results": results,
        "plant": [*plant_findings(results), *forecast_findings(results), *results.notes],
        "rows": rows,
        "findings": findings,
        "total": len(summary),
        "alarmed": len(summary) - len(quiet),
        "scored": summary["peak_score"].count(),
        "doubtful": (quiet["status"] != OK).sum(),
        "noted": (summary["status"] != OK).any(),
        "limit_bar": LIMIT_BAR,
        "time_unit": None if results.batches.timestamps else _time_unit(results),
    }


def drift_charts(results: Results) -> dict[str, Chart]:
    """`drift`, or `drift: <unit>`, for each unit that has run enough batches to show any."""
    rows = {row[0]: row for row in results.summary.select("batch", "drift", "drift_tag", "alarm").iter_rows()}
    units = [(unit, ids) for unit, ids in results.order.items() if len(ids) >= FEWEST_FOR_DRIFT]
    return {
        f"drift: {unit}" if unit else "drift": drift_chart(*zip(*(rows[batch] for batch in ids), strict=True))
        for unit, ids in (units[:MOST_UNITS] if results.judge.follower else [])
    }


def sections(results: Results, rows: list[Row]) -> Iterator[dict[str, Any]]:
    """The words and charts of each batch that was scored and kept, made as they are asked for."""
    judge, kept = results.judge, set(results.batches.ids)
    charted = [row for row in rows if row["batch"] in kept and row["peak_score"] is not None]
    for found in results.outlooks.values():  # in order, each batch's forecasts build on the last one's
        found.outlook.catch_up()
    for row in track(charted, "Drawing charts", len(charted)):
        trace, timeline = replay(results, row["batch"])
        yield {
            "row": row,
            "finding": finding(trace, judge.schema, timeline),
            "evidence": evidence(trace, judge.schema, timeline),
            "more_tags": len(judge.schema.tags) > LEADING_TAGS
            and partial(every_tag, trace, judge.schema, timeline),
            "charts": charts(results, trace, timeline),
            "forecasts": batch_sentences(
                results, row["batch"], explained=row["number"] <= MOST_OPEN or bool(row["off_spec"])
            ),
            "open": row["number"] <= MOST_OPEN and (row["alarm"] or len(rows) <= MOST_OPEN),
        }


def charts(results: Results, trace: Trace, timeline: Timeline) -> dict[str, Chart]:
    forecasts = forecast_chart(results.outlooks[trace.batch], results.judge.schema, timeline)
    return batch_charts(trace, results.judge, timeline) | ({"forecasts": forecasts} if forecasts else {})


def replay(results: Results, batch: str) -> tuple[Trace, Timeline]:
    trace, batches, time = results.trace(batch), results.batches, results.batches[batch].time
    if not batches.timestamps:
        return trace, Timeline(time, _time_unit(results))
    start = datetime.fromtimestamp(time[0], UTC)
    start = start.astimezone(ZoneInfo(batches.time_zone)) if batches.time_zone else start.replace(tzinfo=None)
    return trace, Timeline.of_seconds(time - time[0], start)


def _time_unit(results: Results) -> str | None:
    schema = results.judge.schema
    return results.batches.time_unit or (None if schema.timestamps else schema.time_unit)


def _bar(score: float, worst: float) -> int:
    """A bar's length in percent: even up to the limit, and logarithmic beyond."""
    return round(LIMIT_BAR * score if score <= 1 else LIMIT_BAR + (100 - LIMIT_BAR) * math.log(score, worst))

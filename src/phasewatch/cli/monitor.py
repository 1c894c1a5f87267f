"""`phasewatch monitor`."""

from contextlib import ExitStack
from typing import Annotated, Any

from typer import Option

import phasewatch
from phasewatch.cli.console import say, say_json, say_table
from phasewatch.cli.options import (
    AsJson,
    Cluster,
    ConditionsFile,
    Data,
    ModelFile,
    Report,
    check_outputs,
    table_option,
)
from phasewatch.cli.reading import mention, reads_data
lazy from phasewatch.data.reading import read_in_parts
lazy from phasewatch.data.writing import table_writer
lazy from phasewatch.model.results import Results
lazy from phasewatch.parallel import on_cluster
lazy from phasewatch.report.forecast_wording import forecast_findings, latest_table
lazy from phasewatch.report.plant_wording import plant_findings

MOST_ROWS = 40
# The diagnosis is that of the last alarm, so its time, phase and tag stand beside it.
SHOWN = {
    "batch": "batch",
    "alarms": "alarms",
    "last began": "last_alarm",
    "phase": "last_phase",
    "tag": "last_tag",
    "peak score": "peak_score",
    "fault": "fault",
    "confidence": "confidence",
    "status": "status",
}


@reads_data
def monitor(
    model: ModelFile,
    data: Data,
    out: Annotated[str | None, table_option("--out", "Write a verdict per sample.")] = None,
    summary: Annotated[str | None, table_option("--summary", "Write a row per batch.")] = None,
    labels: Annotated[
        str | None, table_option("--labels", "What people found, known after each batch.")
    ] = None,
    quality: Annotated[str | None, table_option("--quality", "Lab results, known after each batch.")] = None,
    conditions: ConditionsFile = None,
    forecasts: Annotated[
        str | None, table_option("--forecasts", "Write a forecast per sample and target.")
    ] = None,
    frozen: Annotated[bool, Option("--frozen", help="Judge against the fitted model alone.")] = False,
    report: Report = None,
    as_json: AsJson = False,
    cluster: Cluster = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Judge every sample of finished or running batches."""
    check_outputs([out, summary, forecasts, report], [model, *data, labels, quality, conditions])
    loaded = phasewatch.load(model)
    with ExitStack() as stack:
        stack.enter_context(on_cluster(cluster))
        write, write_forecasts = (
            stack.enter_context(table_writer(path, reading.get("unit"))) if path else None
            for path in (out, forecasts)
        )
        results = loaded.monitor_parts(
            read_in_parts(data, **loaded.reading | reading),
            write,
            labels,
            frozen,
            quality=quality,
            conditions=conditions,
            write_forecasts=write_forecasts,
        )
        if summary:
            stack.enter_context(table_writer(summary, reading.get("unit")))(results.summary)
        if report:
            phasewatch.report.write_report(results, report)
    mention(results.batches.set_aside)
    show_results(results, as_json)


def show_results(results: Results, as_json: bool) -> None:
    summary, findings = (
        results.summary,
        [*plant_findings(results), *forecast_findings(results), *results.notes],
    )
    if as_json:
        return say_json({"alarmed": summary["alarm"].sum(), "batches": summary.to_dicts(), "notes": findings})
    say(f"{summary['alarm'].sum()} of {len(summary)} batches alarmed.")
    notable = summary.filter(summary["alarm"] | (summary["status"] != "ok"))
    if len(notable):
        worst = notable.sort("peak_score", descending=True, maintain_order=True).head(MOST_ROWS)
        say_table(list(SHOWN), worst.select(SHOWN.values()).rows())
    if len(notable) > MOST_ROWS:
        say(f"and {len(notable) - MOST_ROWS} more; --summary writes them all.")
    if (latest := latest_table(results, MOST_ROWS // 2)).rows:
        say(f"\n{latest.title}; --forecasts writes them all.")
        say_table(latest.header, latest.rows)
    for finding in findings:
        say(finding)

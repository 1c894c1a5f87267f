"""`phasewatch evaluate`"""

from typing import Annotated, Any

from typer import Option

import phasewatch
from phasewatch.cli.console import say, say_json, say_table
from phasewatch.cli.options import (
    AsJson,
    Changes,
    Cluster,
    ConditionsFile,
    Data,
    Hold,
    LabelsFile,
    Mute,
    QualityFile,
    Report,
    SpecsFile,
    check_outputs,
)
from phasewatch.cli.reading import read_data, reads_data
from phasewatch.settings import Settings, parse
lazy from phasewatch.parallel import on_cluster
lazy from phasewatch.report import write_report
lazy from phasewatch.report.evaluation_tables import headlines, tables
lazy from phasewatch.report.forecast_wording import skill_words


@reads_data
def evaluate(
    data: Data,
    labels: LabelsFile = None,
    detector: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="trajectory (default), subperiod or mpca. Name several to compare them."),
    ] = None,
    diagnoser: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="signature (default) or unfolded. Name both to compare them."),
    ] = None,
    false_alarms: Annotated[
        float, Option(metavar="SHARE", help="The share of good batches that may ever alarm.")
    ] = Settings.false_alarms,
    phases: Annotated[
        int | None, Option(metavar="N", help="How many phases. Default: from the data.")
    ] = None,
    folds: Annotated[int, Option(metavar="N", help="How many groups of batches to hold out in turn.")] = 5,
    mute: Mute = None,
    hold: Hold = None,
    specs: SpecsFile = None,
    quality: QualityFile = None,
    conditions: ConditionsFile = None,
    change: Changes = None,
    as_json: AsJson = False,
    report: Report = None,
    cluster: Cluster = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Measure false alarms, detection, delay, diagnosis and forecasts on held-out batches."""
    check_outputs([report], [*data, labels, specs, quality, conditions])
    batches = read_data(data, reading)
    chosen = {"false_alarms": false_alarms, "phases": phases, "mute": mute, "hold": hold} | parse(
        change or []
    )
    with on_cluster(cluster):
        evaluation = phasewatch.evaluate(
            batches,
            labels,
            detector,
            diagnoser,
            folds,
            specs,
            quality=quality,
            conditions=conditions,
            **chosen,
        )
    if report:
        write_report(evaluation, report)
    if as_json:
        say_json(evaluation.summary())
    else:
        sentences, forecasts = skill_words(evaluation)
        for note in (*headlines(evaluation), *sentences, *evaluation.notes):
            say(note)
        for table in (*tables(evaluation).values(), *[forecasts] * bool(forecasts.rows)):
            say(f"\n{table.title}")
            say_table(table.header, table.rows)
            if table.note:
                say(table.note)

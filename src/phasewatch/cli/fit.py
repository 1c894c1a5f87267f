"""`phasewatch fit`, and the summary of a model."""

from typing import Annotated, Any

from typer import Option

import phasewatch
from phasewatch import settings
from phasewatch.cli.console import say, say_json
from phasewatch.cli.options import (
    AsJson,
    Changes,
    Cluster,
    ConditionsFile,
    Data,
    Hold,
    LabelsFile,
    ModelOut,
    Mute,
    QualityFile,
    Report,
    SpecsFile,
    check_outputs,
)
from phasewatch.cli.reading import read_data, reads_data
lazy from phasewatch.model.model import Model
lazy from phasewatch.parallel import on_cluster
lazy from phasewatch.report.model_facts import model_facts

USUAL = settings.Settings()


@reads_data
def fit(
    data: Data,
    out: ModelOut,
    labels: LabelsFile = None,
    detector: Annotated[settings.DetectorName, Option(help="How samples are judged.")] = USUAL.detector,
    diagnoser: Annotated[settings.DiagnoserName, Option(help="How faults are named.")] = USUAL.diagnoser,
    false_alarms: Annotated[float, Option(help="Share of good batches that may alarm.")] = USUAL.false_alarms,
    phases: Annotated[int | None, Option(metavar="N", help="By default, chosen from the data.")] = None,
    mute: Mute = None,
    hold: Hold = None,
    specs: SpecsFile = None,
    quality: QualityFile = None,
    conditions: ConditionsFile = None,
    change: Changes = None,
    report: Report = None,
    as_json: AsJson = False,
    cluster: Cluster = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Learn a model from past batches."""
    check_outputs([out, report], [*data, labels, specs, quality, conditions])
    chosen: dict[str, Any] = {"detector": detector, "diagnoser": diagnoser, "false_alarms": false_alarms}
    chosen |= {"phases": phases, "mute": mute, "hold": hold} | settings.parse(change or [])
    with on_cluster(cluster):
        model = phasewatch.fit(
            read_data(data, reading), labels, specs, quality=quality, conditions=conditions, **chosen
        )
    if report:
        phasewatch.report.write_report(model, report)
    model.save(out)
    show_model(model, as_json)


def show_model(model: Model, as_json: bool) -> None:
    if as_json:
        return say_json(model.summary())
    for title, text in model_facts(model):
        say(f"{title:<14}{text}")

"""`phasewatch learn`."""

from typing import Annotated, Any

from typer import Option

import phasewatch
from phasewatch import settings
from phasewatch.cli.fit import show_model
from phasewatch.cli.options import (
    AsJson,
    Changes,
    ConditionsFile,
    Data,
    Hold,
    LabelsFile,
    ModelFile,
    ModelOut,
    Mute,
    QualityFile,
    Report,
    SpecsFile,
    check_outputs,
)
from phasewatch.cli.reading import read_data, reads_data


@reads_data
def learn(
    model: ModelFile,
    data: Data,
    out: ModelOut,
    labels: LabelsFile = None,
    false_alarms: Annotated[
        float | None,
        Option(metavar="SHARE", help="Share of good batches that may alarm. Default: the model's."),
    ] = None,
    mute: Mute = None,
    unmute: Annotated[
        list[str] | None, Option(metavar="TAG", help="Let it alarm again. May be repeated.")
    ] = None,
    hold: Hold = None,
    specs: SpecsFile = None,
    quality: QualityFile = None,
    conditions: ConditionsFile = None,
    change: Changes = None,
    report: Report = None,
    as_json: AsJson = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Make a new model from an old one and newly labelled batches."""
    check_outputs([out, report], [model, *data, labels, specs, quality, conditions])
    old, chosen = phasewatch.load(model), {"mute": mute, "hold": hold} | settings.parse(change or [])
    chosen |= {} if false_alarms is None else {"false_alarms": false_alarms}
    learned = phasewatch.learn(
        old,
        read_data(data, old.reading | reading),
        labels,
        specs,
        unmute or (),
        quality=quality,
        conditions=conditions,
        **chosen,
    )
    if report:
        phasewatch.report.write_report(learned, report)
    learned.save(out)
    show_model(learned, as_json)

"""`phasewatch fit`, and the summary of a model."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from phasewatch import settings
from phasewatch.cli.console import say, say_json, some
from phasewatch.cli.options import AsJson, Cluster, Data, LabelsFile, ModelOut, Report, check_outputs
from phasewatch.cli.reading import read_data, reads_data

if TYPE_CHECKING:
    from phasewatch.model.model import Model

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
    change: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="Any other setting. May be repeated.")
    ] = None,
    report: Report = None,
    as_json: AsJson = False,
    cluster: Cluster = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Learn a model from past batches."""
    import phasewatch
    from phasewatch.parallel import on_cluster

    check_outputs([out, report], [*data, labels])
    chosen = {"detector": detector, "diagnoser": diagnoser, "false_alarms": false_alarms, "phases": phases}
    chosen |= settings.parse(change or [])
    with on_cluster(cluster):
        model = phasewatch.fit(read_data(data, reading), labels, **chosen)
    if report:
        phasewatch.report.write_report(model, report)
    model.save(out)
    show_model(model, as_json)


def show_model(model: "Model", as_json: bool) -> None:
    summary = model.summary()
    if as_json:
        return say_json(summary)
    held_out = summary["held_out"]
    lines = [
        ("Good batches", f"{len(summary['good_batches'])} used"),
        *_left_out(summary["left_out"]),
        ("Tags", f"{len(summary['tags'])}: {some(summary['tags'], 24)}"),
        ("Sampling", f"every {_times([summary['period']], model)}"),
        ("Phases", f"{summary['phases']}, starting at {_times(summary['phase_starts'], model)}"),
        ("Detector", "; ".join([summary["detector"], *(f"{k}: {v}" for k, v in summary["choices"].items())])),
        (
            "False alarms",
            f"{summary['false_alarms'] * 100:g}% of good batches asked; "
            f"{held_out['flagged']} of {held_out['batches']} pass the limit when held out",
        ),
        (
            "Faults",
            some([f"{fault} ({len(ids)})" for fault, ids in summary["faults"].items()]) or "none taught",
        ),
        (
            "Lineage",
            ", then ".join(f"{each['action']} {each['created'][:10]}" for each in summary["lineage"]),
        ),
        *(("Note", note) for note in summary["notes"]),
    ]
    for title, text in lines:
        say(f"{title:<14}{text}")


def _times(times: list[float], model: "Model") -> str:
    from phasewatch.data.batches import readable_unit

    unit, length = readable_unit(max(times), model.schema.time_unit, model.schema.timestamps)
    return ", ".join(f"{float(f'{time / length:.4g}'):.10g}" for time in times) + (f" {unit}" if unit else "")


def _left_out(reasons: dict[str, str]) -> list[tuple[str, str]]:
    groups: dict[str, list[str]] = {}
    for batch, reason in reasons.items():
        groups.setdefault(reason, []).append(batch)
    return [("Left out", f"{some(ids)}: {reason}") for reason, ids in groups.items()] or [
        ("Left out", "none")
    ]

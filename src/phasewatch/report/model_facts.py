"""What a model holds, in words, for the terminal and the page alike."""

from collections.abc import Iterable
from typing import Any

from phasewatch.data.batches import readable_unit
from phasewatch.data.names import some
from phasewatch.model.model import Model
from phasewatch.report.forecast_wording import skill_words

MOST_TAGS = 24


def model_facts(model: Model) -> list[tuple[str, str]]:
    """Titled lines. A title may come more than once."""
    summary, units = model.summary(), dict(zip(model.tags, model.schema.units, strict=True))
    errors = [f"{tag} {size:g} {units[tag]}".rstrip() for tag, size in summary["detectable"].items() if size]
    choices = [f"{name}: {choice}" for name, choice in summary["choices"].items()]
    campaigns = summary["campaigns"] if len(summary["campaigns"]) > 1 else []
    specs = [f"{name} {_range(**spec)}" for name, spec in summary["specs"].items()]
    lines = [
        ("Good batches", f"{len(summary['good_batches'])} used"),
        *(("Left out", f"{some(ids)}: {why}") for why, ids in by_reason(summary["left_out"]).items()),
        ("Left out", "" if summary["left_out"] else "none"),
        *((f"Campaign {number}", f"{len(ids)}: {some(ids)}") for number, ids in enumerate(campaigns, 1)),
        ("Tags", f"{len(model.tags)}: {some(model.tags, MOST_TAGS)}"),
        ("Muted", some(summary["muted"])),
        ("Holds", some(summary["holds"])),
        ("Specs", some(specs)),
        ("Sampling", f"every {times([summary['period']], model)}"),
        ("Phases", f"{summary['phases']}, starting at {times(summary['phase_starts'], model)}"),
        ("Detector", "; ".join([summary["detector"], *choices])),
        ("Wandering", some(summary["wandering"])),
        ("False alarms", false_alarms(summary)),
        ("Catches", f"a lasting error of about: {some(errors, MOST_TAGS)}"),
        (
            "Faults",
            some([f"{fault} ({len(ids)})" for fault, ids in summary["faults"].items()]) or "none taught",
        ),
        ("Conditions", some(summary["conditions"], MOST_TAGS)),
        *(("Forecast", sentence) for sentence in skill_words(model)[0]),
        (
            "Lineage",
            ", then ".join(f"{each['action']} {each['created'][:10]}" for each in summary["lineage"]),
        ),
        *(("Note", note) for note in summary["notes"]),
    ]
    return [(title, text) for title, text in lines if text]


def false_alarms(summary: dict[str, Any]) -> str:
    held_out, (low, high) = summary["held_out"], summary["held_out"]["rate_range"]
    how = "held out and followed in order" if held_out["in_order"] else "held out"
    return (
        f"{summary['false_alarms'] * 100:g}% of good batches asked; "
        f"{held_out['flagged']} of {held_out['batches']} pass the limit when {how}, "
        f"so expect {low:.0%} to {high:.0%}"
    )


def by_reason(reasons: dict[str, str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for batch, reason in reasons.items():
        groups.setdefault(reason, []).append(batch)
    return groups


def times(elapsed: Iterable[float], model: Model) -> str:
    unit, length = readable_unit(max(elapsed), model.schema.time_unit, model.schema.timestamps)
    return ", ".join(f"{float(f'{time / length:.4g}'):.10g}" for time in elapsed) + (
        f" {unit}" if unit else ""
    )


def _range(low: float | None, high: float | None) -> str:
    return f"from {low:g}" if high is None else f"up to {high:g}" if low is None else f"{low:g} to {high:g}"

"""A candidate's test beside the model in use, in words and tables of text."""

from typing import Any

from phasewatch.data.batches import readable_unit
from phasewatch.data.labels import NORMAL
from phasewatch.data.names import counted
from phasewatch.data.quantities import quantity, titled
from phasewatch.evaluation.contest import Contest, Standing
from phasewatch.evaluation.figures import Row, outcome_figures
from phasewatch.evaluation.outcomes import Outcome
from phasewatch.model.schema import Schema
from phasewatch.report.evaluation_tables import mean_delay, out_of, with_interval
from phasewatch.report.table import side_by_side

FEW = 20  # batches, below which a difference is more likely luck than not
_INCUMBENT = {Standing.ITSELF: "The model in use", Standing.REFITTED: "The settings in use"}


def contest_words(contest: Contest, schema: Schema) -> dict[str, Any]:
    """`headlines` and `notes` are sentences. `figures` and `batches` have a cell for each of `sides`."""
    if not contest.challenger:
        return {"headlines": [f"It could not be tested: {contest.obstacle}."], "notes": [], "sides": []}
    sides = {"This model": contest.challenger}
    if contest.incumbent:
        sides[_INCUMBENT[contest.standing]] = contest.incumbent
    unit, length = readable_unit(schema.duration, schema.time_unit, schema.timestamps)
    figures = [outcome_figures(outcomes) for outcomes in sides.values()]
    return {
        "headlines": [
            f"{side} {_flagged_and_caught(row, unit, length)}."
            for side, row in zip(sides, figures, strict=True)
        ],
        "notes": _notes(contest, figures[0]),
        "sides": list(sides),
        "figures": side_by_side([_cells(row, unit, length) for row in figures]),
        "batches": [
            {
                "batch": own[0].batch,
                "label": own[0].label,
                "cells": [_fate(each, unit, length) for each in own],
            }
            for own in zip(*sides.values(), strict=True)
        ],
    }


def _flagged_and_caught(row: Row, unit: str | None, length: float) -> str:
    parts = [f"flagged {row['flagged']} of {counted(row['good'], 'good batch')}"] * bool(row["good"])
    parts += [f"caught {row['caught']} of {counted(row['faulty'], 'faulty batch')}"] * bool(row["faulty"])
    delay = (
        f", with a mean delay of {quantity(row['delay'] / length, unit)}" if row["caught"] and unit else ""
    )
    return " and ".join(parts) + delay or "could score none of the batches"


def _cells(row: Row, unit: str | None, length: float) -> dict[str, str]:
    return {
        "Good batches flagged": out_of(row, "flagged", "good", "false_alarms"),
        "Faults caught": out_of(row, "caught", "faulty", "detection"),
        titled("Mean delay", unit): mean_delay(row, length),
        "Taught faults named rightly at the end": with_interval(row, "final_accuracy"),
    }


def _fate(outcome: Outcome, unit: str | None, length: float) -> dict[str, Any]:
    """What became of a batch, and whether that is wrong."""
    if outcome.peak_score is None:
        return {"text": "Not scored", "wrong": True}
    if outcome.label == NORMAL:
        text = (
            f"Alarm after {quantity((outcome.first_alarm or 0) / length, unit)}" if outcome.alarm else "Quiet"
        )
        return {"text": text, "wrong": outcome.alarm}
    if not outcome.caught:
        return {"text": "Alarmed only before the onset" if outcome.early else "Missed", "wrong": True}
    named = f", as {outcome.named}" if outcome.named else ""
    return {"text": f"Caught after {quantity((outcome.delay or 0) / length, unit)}{named}", "wrong": False}


def _notes(contest: Contest, row: Row) -> list[str]:
    later = len(contest.challenger or ())
    notes = [
        f"The model itself has seen every batch, so the test is of a twin, made alike from the first "
        f"{counted(contest.earlier, 'batch')}. It judged the {later:,} after them in order, as a plant would."
    ]
    if contest.standing == Standing.ITSELF:
        notes.append("The model in use judged the same batches, and was fitted on none of them.")
    elif contest.standing == Standing.REFITTED:
        notes.append(
            "The model in use was fitted on these batches, or on others with the same names, so it cannot be "
            "tested on them. Its settings stand in for it, fitted on the same earlier batches."
        )
    elif contest.obstacle:
        notes.append(f"The model in use cannot judge these batches: {contest.obstacle}.")
    notes.append(
        "Brackets hold 95% intervals. A fault that was missed counts in the delay to its batch's end."
    )
    notes += ["No later batch is labelled faulty, so this says nothing of what it catches."] * (
        not row["faulty"]
    )
    notes += [f"With {counted(later, 'batch')}, a small difference may be luck."] * (later < FEW)
    return notes

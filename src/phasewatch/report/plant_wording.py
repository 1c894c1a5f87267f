"""Drift and sudden changes in plain words."""

from phasewatch.model.baseline import DURATION, Change, Drift, Move
from phasewatch.model.results import Results
from phasewatch.model.schema import Schema
from phasewatch.report.wording import duration, quantity


def plant_findings(results: Results) -> list[str]:
    """A sentence for each sudden change, and for each unit that has drifted past its limit."""
    schema = results.judge.schema
    sentences = [
        f"{change_words(change, schema)} If that is the new normal, label them normal."
        for change in results.changes
    ]
    for unit, baseline in results.baselines.items():
        if baseline.drift and baseline.drift.score > 1:
            sentences.append(
                f"{drift_words(baseline.drift, schema, unit)} If that is as it should be, learn a new model."
            )
    return sentences


def drift_words(drift: Drift, schema: Schema, unit: str | None = None) -> str:
    """How far past its limit, and which tags have moved by how much."""
    moves = "; ".join(_move(move, schema) for move in drift.moves)
    how_far = f"to {drift.score:.1f} times the limit"
    return f"{unit or 'The plant'} has drifted from the fitted model, {how_far}: {moves}."


def change_words(change: Change, schema: Schema) -> str:
    units = dict(zip(schema.tags, schema.units, strict=True))
    shifts = "; ".join(f"{tag} is {_shift(shift, units[tag])}" for tag, shift in change.shifts.items())
    batches = f"{len(change.batches)} batches in a row, {change.batches[0]} to {change.batches[-1]},"
    return f"A sudden change: {batches} alarmed in the same way from their start: {shifts}."


def _move(move: Move, schema: Schema) -> str:
    if move.tag == DURATION and DURATION not in schema.tags:
        return f"batches take {duration(abs(move.shift), schema)} {'longer' if move.shift > 0 else 'less'}"
    if move.by_spread:
        return f"{move.tag} varies {quantity(move.widening, '', move.widening)} times as much"
    return f"{move.tag} runs up to {_shift(move.shift, move.unit)}"


def _shift(shift: float, unit: str) -> str:
    return f"{quantity(abs(shift), unit, abs(shift))} {'higher' if shift > 0 else 'lower'}"

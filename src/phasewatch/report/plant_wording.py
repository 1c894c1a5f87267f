"""Drift and sudden changes in plain words."""

from phasewatch.data.quantities import quantity
from phasewatch.model.baseline import DURATION, Change, Drift, Move
from phasewatch.model.results import Results
from phasewatch.model.schema import Schema
lazy from phasewatch.report.wording import duration, times_limit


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
    levels = [move for move in drift.moves if not move.by_spread and not _is_duration(move, schema)]
    moves = [_move(move, schema) for move in drift.moves if move not in levels]
    if levels:
        shifts = " and ".join(f"{move.tag} about {_shift(move.shift, move.unit)}" for move in levels)
        shifted = f"the baseline now has {shifts}, in the quarter of the batch that has moved most"
        moves.insert(0 if drift.moves[0] in levels else len(moves), shifted)
    origin = f"campaign {drift.campaign} of the fitted model" if drift.campaign else "the fitted model"
    how_far = f"to {times_limit(drift.score)}"
    return f"{unit or 'The plant'} has drifted from {origin}, {how_far}: {'; '.join(moves)}."


def change_words(change: Change, schema: Schema) -> str:
    units = dict(zip(schema.tags, schema.units, strict=True))
    shifts = "; ".join(
        f"{tag} is typically {_shift(shift, units[tag])}" for tag, shift in change.shifts.items()
    )
    batches = f"{len(change.batches)} batches in a row, {change.batches[0]} to {change.batches[-1]},"
    return f"A sudden change: {batches} alarmed in the same way early on. In the last of them, {shifts}."


def _move(move: Move, schema: Schema) -> str:
    """Of the duration, or of a tag's spread."""
    if _is_duration(move, schema):
        return (
            f"batches take about {duration(abs(move.shift), schema)} {'longer' if move.shift > 0 else 'less'}"
        )
    return f"{move.tag} varies {quantity(move.widening, '', move.widening)} times as much"


def _is_duration(move: Move, schema: Schema) -> bool:
    return move.tag == DURATION and DURATION not in schema.tags


def _shift(shift: float, unit: str) -> str:
    return f"{quantity(abs(shift), unit, abs(shift))} {'higher' if shift > 0 else 'lower'}"

"""One tag's raw readings: chosen batches over the range of the good ones. It needs no model."""

from collections.abc import Sequence

import numpy as np

from phasewatch.arrays import Floats
from phasewatch.data.batches import Batch, Batches, readable_unit
from phasewatch.data.labels import NORMAL, Labels
from phasewatch.errors import InputError
from phasewatch.exploration.tables import quantile
from phasewatch.model.sequence import in_order
from phasewatch.report import style
from phasewatch.report.style import Chart, Part
from phasewatch.report.thinning import gaps, line_rows, picked
from phasewatch.report.timeline import Timeline

POINTS = 400  # of the range, and twice as many of a line
MOST_IN_RANGE = 500  # batches
FEWEST_IN_RANGE = 3
NEAREST = 12


def overlay(batches: Batches, tag: str, chosen: Sequence[str], labels: Labels, near: bool = False) -> Chart:
    """The range is of the other batches that are good or have no label, by the time since their start.

    Onsets count from there too. With `near` the range is only of those that ran nearest to the last one
    chosen, so that drift does not widen it.
    """
    if tag not in batches.tags:
        raise InputError(f"there is no tag {tag[:100]!r}")
    column, shown = batches.tags.index(tag), batches.select(chosen)
    usual = [
        batch
        for batch in batches
        if batch.id not in chosen and (batch.id not in labels or labels[batch.id].name == NORMAL)
    ]
    if near and chosen:
        place = {batch.id: index for index, batch in enumerate(in_order(batches))}
        usual = sorted(usual, key=lambda batch: abs(place[batch.id] - place[chosen[-1]]))[:NEAREST]
    usual = usual[:: 1 + len(usual) // MOST_IN_RANGE]
    lengths = sorted(np.ptp(batch.time) for batch in usual)
    reach = lengths[-FEWEST_IN_RANGE] if len(usual) >= FEWEST_IN_RANGE else 0.0
    span = max([reach, *(np.ptp(batch.time) for batch in shown)]) or 1.0
    unit, length = readable_unit(span, batches.time_unit, batches.timestamps)
    data = _range(usual, column, reach, length) if reach else []
    shapes = []
    for index, batch in enumerate(shown):
        colour = style.FAULT_COLOURS[index % len(style.FAULT_COLOURS)]
        data.append(_line(batch, column, length, colour, dashed=index >= len(style.FAULT_COLOURS)))
        if (label := labels.get(batch.id)) and label.onset is not None:
            onset = label.onset / length
            shapes.append(style.band(onset, onset, colour))
    time = Timeline(np.array([0, span / length]), unit).axis(elapsed=True)
    value = style.axis(style.as_text(batches.units.get(tag, ""), 30))
    return style.chart(data, 340, xaxis=time, yaxis=value, shapes=shapes, showlegend=True, uirevision=tag)


def _readings(batch: Batch, column: int) -> tuple[Floats, Floats]:
    read = ~np.isnan(batch.values[:, column])
    return batch.time[read] - batch.time[0], batch.values[read, column]


def _range(usual: list[Batch], column: int, reach: float, length: float) -> list[Part]:
    grid = np.linspace(0, reach, POINTS)
    series = (_readings(batch, column) for batch in usual)
    rows = [np.interp(grid, time, values, np.nan, np.nan) for time, values in series if len(time)]
    if len(rows) < FEWEST_IN_RANGE:
        return []
    table = np.array(rows)
    enough = (~np.isnan(table)).sum(axis=0) >= FEWEST_IN_RANGE
    low, middle, high = (quantile(table[:, enough], share).tolist() for share in (0.05, 0.5, 0.95))
    x = (grid[enough] / length).tolist()
    unseen: Part = {"showlegend": False, "hoverinfo": "skip"}
    shaded: Part = {"fill": "tonexty", "fillcolor": style.ENVELOPE, "hoverinfo": "skip"}
    return [
        style.line(x, low, style.FAINT, 0, **unseen),
        style.line(x, high, style.FAINT, 0, name=f"Middle 90% of {len(rows):,} others", **shaded),
        style.line(x, middle, style.MUTED, 1, **unseen),
    ]


def _line(batch: Batch, column: int, length: float, colour: str, dashed: bool) -> Part:
    """A gap in the readings is a gap in the line."""
    time, values = _readings(batch, column)
    rows = line_rows(values, 2 * POINTS, gaps(time))
    x, y = (
        style.readings(picked(each, rows), np.ptp(each) / 1e5 if len(each) else 0)
        for each in (time / length, values)
    )
    options = {"name": style.as_text(batch.id, 30), "mode": "lines+markers" if len(rows) < 40 else "lines"}
    return style.line(x, y, colour, 1.6, "dash" if dashed else "solid", **options)

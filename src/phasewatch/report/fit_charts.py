"""The charts of a fitted model."""

from collections.abc import Sequence

import numpy as np

from phasewatch.data.batches import readable_unit
from phasewatch.data.samples import Samples
from phasewatch.evaluation.figures import confusion
from phasewatch.evaluation.outcomes import Outcome
from phasewatch.model.model import Model
from phasewatch.report import style
from phasewatch.report.batch_charts import limit_marks, phase_marks, plane_chart, tag_title
from phasewatch.report.evaluation_charts import confusion_chart
from phasewatch.report.style import ALARM, FAINT, Chart, as_text, axis, numbers
from phasewatch.report.thinning import gaps, line_rows, picked
from phasewatch.report.timeline import Timeline

MOST_BATCHES = 30
MOST_TAGS = 54
MOST_POINTS = 200
TAGS_PER_CHART = 18  # so that a chart fits on a printed page
MOST_NAMES = 8


def fit_charts(model: Model, diagnoses: Sequence[Outcome]) -> dict[str, Chart]:
    """`phases` (then `phases 2`... for many tags) and `peaks`; with faults, `plane` and `confusion`.

    `diagnoses` are those of `held_out_diagnoses`.
    """
    cases, good = model.memory.cases(), set(model.provenance.good)
    batches = [case.samples for batch, case in cases.items() if batch in good]
    batches = batches[:: -(-len(batches) // MOST_BATCHES)]
    tags = range(min(len(model.tags), MOST_TAGS))
    count = -(-len(tags) // TAGS_PER_CHART)
    size = 3 * -(-len(tags) // (3 * count))
    charts = {
        f"phases {page + 1}" if page else "phases": phases_chart(model, batches, tags[page * size :][:size])
        for page in range(count)
    }
    charts["peaks"] = peaks_chart(model)
    if model.diagnoser:
        charts["plane"] = plane_chart(model.diagnoser.landmarks(), model.faults)
    if any(each.taught for each in diagnoses):
        charts["confusion"] = confusion_chart(confusion(diagnoses))
    return charts


def phases_chart(model: Model, batches: Sequence[Samples], tags: Sequence[int]) -> Chart:
    """Good batches' trajectories, over the times at which the phases usually begin."""
    schema, end = model.schema, max(samples.elapsed[-1] for samples in batches)
    unit, length = readable_unit(end, schema.time_unit, schema.timestamps)
    starts = np.r_[model.detector.phase_starts, end] / length
    titles = [tag_title(schema, tag) for tag in tags]
    layout = style.panels(titles, min(3, len(tags)), 150, Timeline(starts, unit).axis(elapsed=True))
    data, shapes = [], []
    for panel, tag in enumerate(tags):
        lines = []
        for samples in batches:
            read = np.flatnonzero(~np.isnan(samples.values[:, tag]))
            time, values = samples.elapsed[read] / length, samples.values[read, tag]
            rows = line_rows(values, MOST_POINTS, gaps(time))
            lines += [np.c_[picked(time, rows), picked(values, rows)], np.full((1, 2), np.nan)]
        x, y = np.concatenate(lines).T
        height = np.fmax.reduce(y) - np.fmin.reduce(y)
        trajectories = style.line(
            numbers(x, starts[-1] / 1000), style.readings(y, height / 500), "#52606d", 0.5
        )
        data.append(trajectories | {"hoverinfo": "x+y", "opacity": 0.7} | style.on_panel(panel))
        bands, labels = phase_marks(
            np.r_[: len(starts) - 1, len(starts) - 2], starts, panel, least_room=0.028
        )
        shapes += bands
        if height > 0:  # with room for the phases' numbers
            style.panel_axis(layout, "y", panel)["range"] = (
                np.nanmin(y) + height * np.array([-0.05, 1.2])
            ).tolist()
        layout["annotations"] += [label | {"yanchor": "top"} for label in labels]
    return style.chart(data, shapes=shapes, **layout)


def peaks_chart(model: Model) -> Chart:
    """Each good batch's highest score while it was held out."""
    batches, peaks = model.calibration.batches, model.calibration.peaks
    marker = {"color": np.where(peaks > 1, ALARM, FAINT).tolist(), "size": 7}
    hover = {"text": list(map(as_text, batches)), "hovertemplate": "%{text}: %{y:.2f}<extra></extra>"}
    y_axis, limit, label = limit_marks(peaks, "Highest score")
    names = [
        style.label(
            as_text(batches[index], 24),
            int(index),
            float(np.log10(peaks[index]) if "type" in y_axis else peaks[index]),
        )
        | {"xanchor": "center", "yshift": 4}
        for index in np.argsort(-peaks)[:MOST_NAMES]
        if peaks[index] > 1
    ]
    return style.chart(
        [style.points(list(range(len(peaks))), numbers(peaks, 0.001), marker, **hover)],
        220,
        margin={"l": 56, "r": 44, "t": 12, "b": 30},
        xaxis=axis("Good batches, in order", showticklabels=False, showgrid=False),
        yaxis=y_axis,
        shapes=[limit],
        annotations=[label, *names],
    )

"""Charts of one batch's forecasts, and of how good the forecasts are along a batch."""

import numpy as np

from phasewatch.data.batches import readable_unit
from phasewatch.data.quantities import titled
from phasewatch.forecast.answers import DURATION
from phasewatch.forecast.outlook import Forecasts
from phasewatch.model.model import Model
from phasewatch.model.schema import Schema
from phasewatch.report import style
from phasewatch.report.forecast_wording import held_out
from phasewatch.report.style import ALARM, ENVELOPE, FAINT, INK, Chart, Part, numbers, on_panel
from phasewatch.report.timeline import Timeline
lazy from phasewatch.evaluation import Evaluation

MOST_PANELS = 12
EVEN_POINTS = 40
PITCH = 150
RIVALS = {
    "conditions": ("Conditions alone", "dash"),
    "trend": ("Trend alone", "dot"),
    "mean": ("Mean", "solid"),
}


def forecast_chart(found: Forecasts, schema: Schema, timeline: Timeline) -> Chart | None:
    """A panel for each target that varies, with its 90% interval and its spec. Those off spec come first."""
    model, flags = found.outlook.forecaster, found.off_spec()
    varying = [at for at, own in enumerate(model.regressions) if own]
    if not (shown := sorted(varying, key=lambda at: (not flags[:, at].any(), not at))[:MOST_PANELS]):
        return None
    even = np.linspace(0, len(flags) - 1, EVEN_POINTS).astype(int)
    rows = np.union1d(np.flatnonzero(np.diff(found.stages, prepend=-1)), even)
    table, time = found.table()[rows], timeline.at(rows)
    unit, length = readable_unit(schema.duration, schema.time_unit, schema.timestamps)
    table[:, 0] /= length
    units = (unit, *schema.quality.values())
    titles = [titled(schema.targets[at], units[at]) for at in shown]
    layout = style.panels(titles, min(len(shown), 2), PITCH, timeline.axis())
    data, shapes = [], []
    for panel, at in enumerate(shown):
        resolution = float(np.median(table[:, at, 2] - table[:, at, 1])) / 200
        axes: Part = on_panel(panel)
        centre, low, high = (numbers(table[:, at, column], resolution) for column in range(3))
        lines = [
            style.line(time, low, ENVELOPE, 0, name="low", **axes),
            style.line(time, high, ENVELOPE, 0, name="high", fill="tonexty", fillcolor=ENVELOPE, **axes),
            style.line(time, centre, INK, name="forecast", **axes),
        ]
        if (off := flags[rows, at]).any():
            marked = [value if flag else None for value, flag in zip(centre, off, strict=True)]
            marker: Part = {"mode": "lines+markers", "marker": {"size": 4, "color": ALARM}}
            lines.append(style.line(time, marked, ALARM, 2.5, name="likely off spec", **axes | marker))
        data += [each | {"line": each["line"] | {"shape": "hv"}} for each in lines]
        shapes += [
            {"type": "line", "xref": f"{axes['xaxis']} domain", "yref": axes["yaxis"], "x0": 0, "x1": 1}
            | {"y0": bound, "y1": bound, "line": {"color": ALARM, "width": 1, "dash": "dash"}}
            for bound in model.specs[:, at].tolist()
            if np.isfinite(bound)
        ]
    return style.chart(data, **layout, shapes=shapes)


def skill_charts(subject: Model | Evaluation) -> dict[str, Chart]:
    """`forecasts`: each tested target's held-out Q² along the batch, beside the simpler forecasts'."""
    schema, (targets, _) = subject.schema, held_out(subject)
    tested = [(name, skill["held_out"]) for name, skill in targets.items() if skill["held_out"]]
    if not (tested := sorted(tested, key=lambda each: each[0] == DURATION)[:MOST_PANELS]):
        return {}
    end = max(points[-1]["elapsed"] for _, points in tested)
    timeline = Timeline.since_start(np.array([0, end]), schema)
    _, length = readable_unit(end, schema.time_unit, schema.timestamps)
    layout = style.panels(
        [name for name, _ in tested], min(len(tested), 2), PITCH, timeline.axis(elapsed=True)
    )
    data = []
    for panel, (_, points) in enumerate(tested):
        time = [point["elapsed"] / length for point in points]
        for column, (name, dash) in {**RIVALS, "q2": ("Forecast", "solid")}.items():
            values = numbers(np.array([point[column] for point in points], float), 0.001)
            colour, width = (INK, 2) if column == "q2" else (FAINT, 1.2)
            data.append(style.line(time, values, colour, width, dash, name=name, **on_panel(panel)))
        style.panel_axis(layout, "y", panel)["range"] = [-0.5, 1.05]
    return {"forecasts": style.chart(data, **layout)}

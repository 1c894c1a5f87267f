"""Where one tag of a running batch is expected to go."""

import numpy as np

from phasewatch.forecast.answers import Course
from phasewatch.model.schema import Schema
from phasewatch.model.verdicts import Trace
from phasewatch.report import style
from phasewatch.report.batch_charts import MOST_POINTS, tag_title
from phasewatch.report.style import ENVELOPE, INK, Chart, line, numbers
from phasewatch.report.thinning import telling_rows
from phasewatch.report.timeline import Timeline


def course_chart(trace: Trace, schema: Schema, tag: int, course: Course) -> Chart | None:
    """Its readings so far, and its course from here with the 90% band. None if nothing lies ahead."""
    if not np.isfinite(course.expected).any():
        return None
    values = trace.samples.values[:, tag]
    rows = telling_rows(values, MOST_POINTS)
    timeline = Timeline.since_start(np.r_[trace.samples.elapsed[rows], course.elapsed], schema)
    past, ahead = (timeline.at(part) for part in np.split(np.arange(len(timeline.time)), [len(rows)]))
    resolution = float(np.nanmedian(course.high - course.low)) / 30
    data = [
        line(ahead, numbers(course.low, resolution), ENVELOPE, 0, name="low"),
        line(
            ahead,
            numbers(course.high, resolution),
            ENVELOPE,
            0,
            name="high",
            fill="tonexty",
            fillcolor=ENVELOPE,
        ),
        line(ahead, numbers(course.expected, resolution), INK, 1.4, "dash", name="expected"),
        line(past, numbers(values[rows], resolution), INK, 1.2, name="read"),
    ]
    # It reaches further than the batch's other charts, so it does not zoom with them.
    layout = style.panels([tag_title(schema, tag)], 1, 160, timeline.axis(elapsed=True) | {"uirevision": tag})
    return style.chart(data, hovermode="x unified", **layout)

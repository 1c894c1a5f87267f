"""How a unit has moved over its batches."""

from collections.abc import Sequence

import numpy as np

from phasewatch.model.baseline import RECENT
from phasewatch.report import style
from phasewatch.report.style import ALARM, FAINT, INK, Chart, as_text, axis, numbers
from phasewatch.report.thinning import telling_rows

MOST_POINTS = 600


def drift_chart(
    batches: Sequence[str], drift: Sequence[float | None], tags: Sequence[str | None], alarmed: Sequence[bool]
) -> Chart:
    """One unit's drift after each batch, in order, over the recent share of batches that alarmed."""
    score, total = np.array(drift, float), np.r_[0, np.cumsum(alarmed)]
    ends = np.arange(1, len(batches) + 1)
    share = (total[ends] - total[np.maximum(ends - RECENT, 0)]) / np.minimum(ends, RECENT)
    titles = [
        "Drift from the fitted model; 1 is the limit",
        f"Share of the last {RECENT} batches that alarmed",
    ]
    layout = style.panels(
        titles, 1, 130, axis("Batches, in order", showgrid=False, range=[0.5, len(batches) + 0.5])
    )
    rows = np.union1d(telling_rows(score, MOST_POINTS), telling_rows(share, MOST_POINTS))
    x, names = (rows + 1).tolist(), [as_text(batches[row]) for row in rows.tolist()]
    blamed = [
        f"{name}, led by {as_text(tags[row] or '')}" for name, row in zip(names, rows.tolist(), strict=True)
    ]
    marks = {
        "mode": "lines+markers",
        "marker": {"size": 4, "color": np.where(score[rows] > 1, ALARM, INK).tolist()},
    }
    data = [
        style.line(
            x, numbers(score[rows], 0.01), INK, text=blamed, hovertemplate="%{text}: %{y:.2f}<extra></extra>"
        )
        | marks,
        style.line(
            x, numbers(share[rows], 0.001), INK, text=names, hovertemplate="%{text}: %{y:.0%}<extra></extra>"
        )
        | style.on_panel(1),
    ]
    style.panel_axis(layout, "y", 0)["range"] = [0, 1.1 * max(1.2, float(np.fmax.reduce(score, initial=0)))]
    style.panel_axis(layout, "y", 1).update(range=[-0.03, 1.03], tickformat=".0%")
    limit = {"type": "line", "xref": "x domain", "x0": 0, "x1": 1, "y0": 1, "y1": 1}
    return style.chart(
        data, shapes=[limit | {"line": {"color": FAINT, "width": 1, "dash": "dash"}}], **layout
    )

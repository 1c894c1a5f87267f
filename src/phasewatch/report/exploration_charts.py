"""The charts of an exploration. Ordinary batches are grey, and each problem has its own mark."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from phasewatch.arrays import Floats
from phasewatch.data.labels import NORMAL, UNKNOWN
from phasewatch.data.quantities import titled
from phasewatch.errors import InputError
from phasewatch.exploration import Contrast, Exploration, Problem
from phasewatch.exploration.result import Trajectories
from phasewatch.exploration.tables import quantile
from phasewatch.report import style
from phasewatch.report.style import Chart, Part, as_text

ENVELOPE = (0.05, 0.95)
MOST_OVERLAID = 12  # batches of a problem
MOST_CHARTED = 12  # problems
MOST_PANELS = 6  # leads
MOST_CHANGES = 24  # of campaign that are marked; more, and they take turns
LEVELS = 4000  # that a tag's range is drawn with


def exploration_charts(found: Exploration) -> dict[str, Chart]:
    charts = {"order": order_chart(found), "map": map_chart(found)}
    for index, problem in enumerate(found.problems[:MOST_CHARTED]):
        if problem.tag:
            charts[f"problem: {problem.name}"] = _problem_chart(found, problem, index)
    return charts | {f"leads: {each.outcome}": leads_chart(each) for each in found.contrasts if each.leads}


def order_chart(found: Exploration) -> Chart:
    """Oddness from the first batch to the last, with the changes of campaign."""
    table = found.batches
    highest = 1.5 * max(np.nanmax(table["oddness"].to_numpy()), 1.5)
    table = table.with_columns(shown=pl.col("oddness").fill_null(highest / 1.2).clip(0.1))
    campaign = table["campaign"].to_numpy()
    firsts = np.r_[0, np.flatnonzero(campaign[1:] != campaign[:-1]) + 1].tolist()
    firsts = firsts if 1 < len(firsts) <= MOST_CHANGES else []
    limit = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": 1, "y1": 1}
    return style.chart(
        _marks(found, table, "order", "shown"),
        300,
        xaxis=style.axis("Batches, oldest first", showgrid=False),
        yaxis=style.log_axis("Oddness", 0.8 * min(table["shown"].to_numpy().min(), 0.5), highest),
        shapes=[limit | {"line": {"color": style.INK, "width": 1}}]
        + [style.band(first + 0.5, first + 0.5, style.MUTED) for first in firsts[1:]],
        annotations=[
            style.label(f"Campaign {as_text(campaign[first], 20)}", first + 0.5, 1, **style.atop(0))
            for first in firsts
        ],
    )


def map_chart(found: Exploration) -> Chart:
    """Further out is odder, and batches that depart in the same way lie in one direction."""
    x, y = (
        style.axis(f"Component {number}: mostly {as_text(', '.join(tags), 36)}")
        for number, tags in enumerate(found.map_tags, 1)
    )
    legend = {"x": 1.02, "y": 1, "font": {"size": 11}}
    marks = _marks(found, found.batches, "x", "y")
    limit = {"type": "circle", "x0": -1, "x1": 1, "y0": -1, "y1": 1, "line": {"color": style.INK, "width": 1}}
    return style.chart(marks, 380, xaxis=x, yaxis=y, shapes=[limit], showlegend=True, legend=legend)


def overlay_chart(
    found: Exploration, tag: str, batches: Sequence[str] = (), trajectories: Trajectories | None = None
) -> Chart:
    """Any batches over the range that holds 90% of the ordinary ones of each campaign."""
    time, values = trajectories or found.trajectories(tag)
    table, step = found.batches, resolution(values)
    rows = {batch: row for row, batch in enumerate(table["batch"])}
    if absent := [batch for batch in batches if batch not in rows]:
        raise InputError(f"there is no batch {absent[0]!r}")
    x, data = style.numbers(time, time[-1] / LEVELS), []
    for campaign in (
        table["campaign"].gather([rows[batch] for batch in batches] or list(rows.values())).unique().sort()
    ):
        ordinary = values[((table["campaign"] == campaign) & ~table["odd"]).to_numpy()]
        if np.isnan(ordinary).all():
            continue
        edges = [quantile(ordinary, share) for share in ENVELOPE]
        quiet = {"hoverinfo": "skip", "showlegend": False, "connectgaps": True, "meta": campaign}
        low, high = (style.line(x, style.numbers(each, step), style.FAINT, 0.5, **quiet) for each in edges)
        data += [low, high | {"fill": "tonexty", "fillcolor": style.ENVELOPE}]
    for index, batch in enumerate(batches):
        y = style.numbers(values[rows[batch]], step)
        data.append(
            style.line(x, y, style.fault_marker(index)["color"], 1.2, name=as_text(batch), connectgaps=True)
        )
    when = "Time" if found.aligned.tracking == "clock" else "Time in a usual batch"
    return style.chart(
        data,
        280,
        xaxis=style.axis(titled(when, found.time_unit)),
        yaxis=style.axis(as_text(titled(tag, found.units[tag]), 36)),
    )


def leads_chart(contrast: Contrast) -> Chart:
    """Each lead's feature against the outcome, with a mark for each batch."""
    leads, two_classes = contrast.leads[:MOST_PANELS], contrast.metric == "AUC"
    sides: Part = {"tickvals": [0, 1], "ticktext": ["good", "bad"], "range": [-0.6, 1.6], "showgrid": False}
    x_axis = style.axis(**sides) if two_classes else style.axis(as_text(contrast.outcome, 40))
    titles = [titled(f"{rank}. {lead.feature.name}", lead.unit) for rank, lead in enumerate(leads, 1)]
    data = []
    for index, lead in enumerate(leads):
        x, y = np.array([(contrast.values[batch], value) for batch, value in lead.values.items()]).T
        colours = np.where(x == 1, style.ALARM, style.MUTED).tolist() if two_classes else style.MUTED
        # Within each class, older batches stand further left, so that drift shows.
        for side in (0, 1) if two_classes else ():
            x[x == side] = np.linspace(side - 0.3, side + 0.3, np.count_nonzero(x == side))
        marker = {"color": colours, "size": 6, "opacity": 0.7}
        hover: Part = {
            "text": list(map(as_text, lead.values)),
            "hovertemplate": "%{text}: %{y}<extra></extra>",
        }
        across, up = (style.numbers(each, resolution(each)) for each in (x, y))
        data.append(style.points(across, up, marker, **hover, **style.on_panel(index)))
    layout = style.panels(titles, min(3, len(leads)), 190, x_axis)
    return style.chart(data, **layout)


def resolution(values: Floats) -> float:
    return float(np.nan_to_num(np.fmax.reduce(values, None) - np.fmin.reduce(values, None))) / LEVELS


def _problem_chart(found: Exploration, problem: Problem, index: int) -> Chart:
    members = problem.members[:: 1 + (len(problem.members) - 1) // MOST_OVERLAID]
    chart = overlay_chart(found, problem.tag or "", members)
    for trace in chart["data"][-len(members) :]:
        trace["line"]["color"] = style.fault_marker(index)["color"]
    return chart


def _marks(found: Exploration, table: pl.DataFrame, x: str, y: str) -> Iterator[Part]:
    markers = {
        NORMAL: {"color": style.FAINT, "size": 6},
        UNKNOWN: {"color": style.INK, "size": 8, "symbol": "circle-open"},
    }
    markers |= {
        each.name: style.fault_marker(index) | {"size": 9} for index, each in enumerate(found.problems)
    }
    names = {NORMAL: "ordinary", UNKNOWN: "odd and alone"}
    for index, (group, marker) in enumerate(markers.items()):
        if len(own := table.filter(pl.col("group") == group)):
            across, up = (style.numbers(own[name].to_numpy().astype(float), 0.001) for name in (x, y))
            yield style.points(
                across,
                up,
                marker,
                name=as_text(names.get(group, group), 30),
                showlegend=index < MOST_CHARTED + 2,
                text=list(map(as_text, own["batch"])),
                customdata=own["order"].to_list(),
                hovertemplate="%{text}",
            )

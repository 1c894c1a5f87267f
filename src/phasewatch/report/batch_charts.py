"""The charts of one batch, finished or running."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from phasewatch.arrays import Flags, Floats, Ints
from phasewatch.data.labels import UNKNOWN
from phasewatch.data.quantities import titled
from phasewatch.diagnose.protocol import Diagnosis, Landmarks
from phasewatch.model.judge import Judge
from phasewatch.model.schema import Schema
from phasewatch.model.verdicts import RANGE_WIDTH, Trace
from phasewatch.report import departures, style
from phasewatch.report.style import ALARM, FAINT, INK, MUTED, Chart, Part, as_text, axis, band, line, numbers
from phasewatch.report.thinning import extremes, picked, spells, telling_alarms
from phasewatch.report.timeline import Timeline

MOST_POINTS = 500
MOST_CELLS = 200
LEADING_TAGS = 4
LISTED_TAGS = 10
LISTED_FAULTS = 4
NAMED_FAULTS = 9  # as many as a legend has room for
MOST_LANDMARKS = 160


TITLES = {
    "score": "Score against its limit",
    "contributions": "Contributions by tag: orange above normal, blue below",
    "tags": "Leading tags, and their expected range",
    "diagnosis": "Diagnosis over time",
    "plane": "Path among the taught faults",
}


def batch_charts(trace: Trace, judge: Judge, timeline: Timeline) -> dict[str, Chart]:
    """Every chart that applies, by its key in TITLES. The trace begins at the batch's first sample."""
    leading = leading_tags(trace)
    charts = {
        "score": score_chart(trace, timeline, judge.detector.statistics),
        "contributions": contributions_chart(trace, timeline, leading[:LISTED_TAGS]),
        "tags": tags_chart(trace, judge.schema, timeline, leading[:LEADING_TAGS].tolist()),
    }
    if judge.diagnoser and trace.alarm.any():
        charts["diagnosis"] = diagnosis_chart(trace, timeline)
        charts["plane"] = plane_chart(judge.diagnoser.landmarks(), judge.diagnoser.faults, trace, timeline)
    return charts


def score_chart(trace: Trace, timeline: Timeline, statistics: Sequence[str] = ()) -> Chart:
    """The score against its limit, with phases and alarms. `statistics` names the score's parts."""
    score, time = trace.detection.score, timeline.time
    data = []
    for column, name in enumerate(statistics):
        part = trace.detection.statistics[:, column]
        rows, dash = timeline.rows(part, MOST_POINTS // 2), ("solid", "dot", "dash")[column % 3]
        data.append(
            line(timeline.at(rows), numbers(picked(part, rows), 0.01), FAINT, 1, dash, name=as_text(name))
        )
    rows = timeline.rows(score, MOST_POINTS)
    x, y = timeline.at(rows), numbers(picked(score, rows), 0.001)
    data.append(line(x, y, INK, 1.4, name="score", **_marked_if_sparse(picked(score, rows), INK)))
    data.append(_alarmed_line(x, y, trace.alarm[rows]))

    shapes, labels = phase_marks(trace.detection.phase, time)
    labels.append(style.label("Phase", 0, 1, xref="paper", yref="paper", xanchor="right", xshift=-2))
    alarms = spells(trace.alarm)
    shapes += [band(time[first], time[min(end, len(time) - 1)], style.ALARM_BAND) for first, end in alarms]
    y_axis, limit, limit_label = limit_marks(
        np.c_[score, trace.detection.statistics[:, : len(statistics)]], "Score"
    )
    rises = _rises(trace)
    shapes += [band(time[rise], time[rise], ALARM) for rise in rises]
    for first in rises[np.diff(time[rises], prepend=-np.inf) > 0.2 * timeline.span]:  # room for the word
        side = "right" if time[first] - time[0] > 0.15 * timeline.span else "left"
        flag = {"yref": "paper", "xanchor": side, "yanchor": "top", "font": {"color": ALARM, "size": 11}}
        labels.append(style.label("<b>alarm</b>", float(time[first]), 1, **flag))
    return style.chart(
        data,
        210,
        margin=_aligned(trace),
        xaxis=timeline.axis(),
        yaxis=y_axis,
        shapes=[*shapes, *timeline.blanks(), limit],
        annotations=[*labels, limit_label],
        hovermode="x unified",
        showlegend=bool(statistics),
        legend=style.LEGEND
        | {"x": 1, "xanchor": "right", "y": -0.17, "yanchor": "top", "bgcolor": "rgba(0,0,0,0)"},
    )


def contributions_chart(trace: Trace, timeline: Timeline, tags: Ints) -> Chart:
    """A row per tag, scaled so that each sample's leading tag equals its score: good batches stay pale."""
    starts, cells = extremes(_scaled_contributions(trace)[:, tags], MOST_CELLS)
    top = max(2.0, float(np.abs(cells).max()))
    levels = np.array([0.6, 1, top**0.7, top]) / top
    above, below = ("#f7f8f9", "#f6cfb0", "#e68a45", "#a84400"), ("#f7f8f9", "#bcdcee", "#4fa0cf", "#004f7d")
    stops = np.r_[0.5 - levels[::-1] / 2, 0.5 + levels / 2].tolist()
    names = [trace.names.tags[tag] for tag in tags]
    edges = timeline.edges(starts)
    rows = [
        {
            "type": "heatmap",
            "x": edges,
            "y": [row - 0.46, row + 0.46],
            "z": [numbers(cells[:, row], 0.1)],
            "coloraxis": "coloraxis",
            "hovertemplate": f"{as_text(name)}: %{{z:+.1f}} at %{{x}}<extra></extra>",
        }
        for row, name in enumerate(names)
    ]
    key = {"tickvals": [-0.8 * top, 0.8 * top], "ticktext": ["below", "above"], "tickfont": {"size": 11}}
    key |= {"thickness": 8, "outlinewidth": 0, "x": 1, "xpad": 8, "ypad": 0}
    scale = [list(stop) for stop in zip(stops, (*below[::-1], *above), strict=True)]
    return style.chart(
        rows,
        48 + 17 * max(len(tags), 3),
        margin=_aligned(trace) | {"t": 8},
        xaxis=timeline.axis(),
        yaxis=style.name_axis(names, tickfont={"size": 11}),
        shapes=timeline.blanks(),
        coloraxis={"colorscale": scale, "cmin": -top, "cmax": top, "colorbar": key},
    )


def tags_chart(trace: Trace, schema: Schema, timeline: Timeline, tags: Sequence[int]) -> Chart:
    """Tags in their own units, over their expected range."""
    rises = _rises(trace)
    highest = rises[rises <= np.nan_to_num(trace.detection.score).argmax()].max(initial=0)
    found = trace.detection
    leaders = np.abs(found.contributions[rises]).argmax(axis=1)
    layout = style.panels([tag_title(schema, tag) for tag in tags], min(2, len(tags)), 160, timeline.axis())
    data, shapes = [], []
    for panel, tag in enumerate(tags):
        values, reach = trace.samples.values[:, tag], RANGE_WIDTH * found.spread[:, tag]
        low, high = found.expected[:, tag] - reach, found.expected[:, tag] + reach
        rows = timeline.rows(values, MOST_POINTS)
        resolution = _quantile(reach, 0.05) / 5
        x, y = timeline.at(rows), style.readings(picked(values, rows), resolution)
        outside = trace.alarm & ((values < low) | (values > high))
        parts = [  # plotly fills wrongly between broken lines, so the range is joined, and blanked in gaps
            line(
                x, numbers(picked(low, rows), resolution), FAINT, 0, name="expected, from", connectgaps=True
            ),
            line(x, numbers(picked(high, rows), resolution), FAINT, 0, name="expected, to")
            | {"connectgaps": True, "fill": "tonexty", "fillcolor": style.ENVELOPE},
            line(
                x, y, INK, 1.2, name=as_text(schema.tags[tag]), **_marked_if_sparse(picked(values, rows), INK)
            ),
            _alarmed_line(x, y, outside[rows]),
        ]
        data += [part | style.on_panel(panel) for part in parts]
        shapes += [band(time, time, ALARM, panel) for time in timeline.time[rises]] + timeline.blanks(panel)
        alarm = rises[leaders == tag].min(initial=highest)
        shown = style.panel_axis(layout, "y", panel)["range"] = _telling_range(values, low, high, alarm)
        if ((values < shown[0]) | (values > shown[1])).any():
            corner = {
                "xref": f"{style.on_panel(panel)['xaxis']} domain",
                "xanchor": "right",
                "yanchor": "top",
            }
            layout["annotations"].append(
                style.label("start is off the scale", 1, 1, **style.atop(panel) | corner)
            )
    return style.chart(data, shapes=shapes, hovermode="x unified", **layout)


def every_tag(trace: Trace, schema: Schema, timeline: Timeline) -> dict[str, Chart]:
    """A chart of each tag alone, by its name."""
    return {name: tags_chart(trace, schema, timeline, [tag]) for tag, name in enumerate(schema.tags)}


def diagnosis_chart(trace: Trace, timeline: Timeline) -> Chart:
    """The confidence in the likeliest faults while the batch is alarmed. Needs a diagnosis and an alarm."""
    assert trace.diagnosis is not None
    confidence = np.where(trace.alarm[:, None], trace.diagnosis.confidence, np.nan)
    data: list[Part] = []
    names = style.as_labels(trace.names.faults, 32)
    for fault in _likeliest(trace.diagnosis, trace.alarm)[:LISTED_FAULTS]:
        series = confidence[:, fault]
        if np.nanmax(series) >= 0.05 or not data:
            rows, taught = timeline.rows(series, MOST_POINTS // 2), trace.names.faults[fault] != UNKNOWN
            colour, dash = (style.fault_marker(fault)["color"], "solid") if taught else (MUTED, "dot")
            named = {"name": names[fault]} | _marked_if_sparse(picked(series, rows), colour)
            data.append(
                line(timeline.at(rows), numbers(picked(series, rows), 0.01), colour, 2, dash, **named)
            )
    y_axis = axis("Confidence", range=[-0.03, 1.05], tickformat=".0%")
    return style.chart(data, 280, xaxis=timeline.axis(), yaxis=y_axis, showlegend=True, hovermode="x unified")


def plane_chart(
    landmarks: Landmarks, faults: Sequence[str], trace: Trace | None = None, timeline: Timeline | None = None
) -> Chart:
    """The taught faults in their plane and, given an alarmed batch, its last alarm's path."""
    resolution = float(np.ptp(landmarks.plane, axis=0).max()) / 300
    named = (
        _likeliest(trace.diagnosis, trace.alarm)[:NAMED_FAULTS]
        if trace and trace.diagnosis
        else range(len(faults))
    )
    data, labels = [], style.as_labels(faults, 24)
    for index, fault in enumerate(faults):
        own = landmarks.plane[landmarks.fault == index]
        x, y = numbers(own[:: max(1, len(own) * len(faults) // MOST_LANDMARKS)].T, resolution)
        marker = (style.fault_marker(index) if index in named else {"color": FAINT}) | {
            "size": 8,
            "opacity": 0.7,
        }
        hover = {"hovertemplate": f"{as_text(fault)}<extra></extra>", "showlegend": index in named}
        data.append(style.points(x, y, marker, name=labels[index], **hover))
    if trace and trace.diagnosis and timeline:
        first, end = spells(trace.alarm)[-1]
        rows = np.unique(np.linspace(first, end - 1, 40).astype(int))
        x, y = numbers(trace.diagnosis.plane[rows].T, resolution)
        times: Part = {"text": [timeline.words(row) for row in rows], "hoverinfo": "text"}
        # The path ends on a taught fault, which must show through.
        ring = {"size": 20, "color": "rgba(0,0,0,0)", "line": {"color": INK, "width": 2}}
        data += [
            line(x, y, INK, 1, showlegend=False, **times),
            style.points(x[:1], y[:1], {"color": INK}, name="at the alarm", hoverinfo="name", legendrank=1),
            style.points(x[-1:], y[-1:], ring, name="latest", hoverinfo="name", legendrank=2),
        ]
    bare = {
        "showticklabels": False,
        "showgrid": False,
        "showline": True,
        "mirror": True,
        "linecolor": style.GRID,
    }
    return style.chart(
        data,
        280 if trace else max(360, 90 + 19 * len(faults)),
        margin={"l": 28, "r": 16, "t": 24, "b": 40},
        xaxis=axis(landmarks.axes[0], **bare),
        yaxis=axis(landmarks.axes[1], **bare),
        showlegend=True,
        legend={"font": {"size": 11}},
    )


def leading_tags(trace: Trace) -> Ints:
    """All tags by their part in the alarms, or else in the highest scores. The findings' tags lead."""
    sizes = np.abs(_scaled_contributions(trace))
    if not trace.alarm.any():
        return np.argsort(-sizes.max(axis=0), kind="stable")
    # Each sample has one vote, or the late stage of a growing fault would drown its beginning.
    alarmed = sizes[trace.alarm]
    weight = (alarmed / np.maximum(alarmed.max(axis=1, keepdims=True), 1)).sum(axis=0)
    if lasting := departures.largest(trace, []):
        weight[lasting.tag] = weight.max() + 1
    weight[trace.leading_tag[_rises(trace)]] = np.inf
    return np.argsort(-weight, kind="stable")


def limit_marks(scores: Floats, title: str) -> tuple[Part, Part, Part]:
    """An axis for scores, the limit's line and its label. High scores get a logarithmic axis."""
    scores = scores[scores > 0]
    peak = float(scores.max(initial=1))
    logarithmic = peak > 6
    floor = float(np.clip(np.quantile(scores, 0.05) / 2, 0.01, 0.3)) if logarithmic else 0
    across = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": 1, "y1": 1}
    return (
        style.log_axis(title, floor, 2 * peak) if logarithmic else axis(title, range=[0, 1.2 * peak]),
        across | {"line": {"color": INK, "width": 1, "dash": "4px,3px"}},
        style.label("limit", 1, 0 if logarithmic else 1, xref="paper", yanchor="middle", xshift=4),
    )


def phase_marks(
    phase: Ints, time: Floats, panel: int = 0, least_room: float = 0.015
) -> tuple[list[Part], list[Part]]:
    """A line between phases, and a number over each that takes `least_room` of the time or more."""
    starts = np.flatnonzero(np.diff(np.maximum.accumulate(phase), prepend=-1))
    edges = time[np.r_[starts, -1]].tolist()
    labels = [
        style.label(str(number + 1), (start + end) / 2, 1, xanchor="center", **style.atop(panel))
        for number, (start, end) in zip(phase[starts], pairwise(edges), strict=True)
        if end - start >= least_room * (edges[-1] - edges[0])
    ]
    return [band(edge, edge, FAINT, panel) for edge in edges[1:-1]], labels


def tag_title(schema: Schema, tag: int) -> str:
    return titled(schema.tags[tag], schema.units[tag])


def _rises(trace: Trace) -> Ints:
    """The first row of each alarm that the finding tells."""
    return telling_alarms(trace.alarm, trace.detection.score)[:, 0]


def _likeliest(diagnosis: Diagnosis, alarm: Flags) -> Ints:
    """The latest diagnosis, then the other faults by their mean confidence."""
    confidence = diagnosis.confidence[alarm]
    return np.argsort(-confidence.mean(axis=0) - (confidence[-1] == confidence[-1].max()), kind="stable")


def _aligned(trace: Trace) -> Part:
    """Margins that put the score's time axis over that of the contributions, whose rows are named."""
    longest = min(max(map(len, trace.names.tags)), style.LONGEST_TICK)
    return {"l": max(56, 7 * longest + 8), "r": 64, "t": 24, "b": 44}


def _telling_range(values: Floats, low: Floats, high: Floats, alarm: int) -> list[float]:
    """The whole trajectory, unless a wild start-up would flatten what happened from the row `alarm` on."""

    def extent(first: int) -> Floats:
        envelope = _quantile(low[first:], 0.03), _quantile(high[first:], 0.97)
        shown = np.r_[values[first:], envelope]
        return np.array([np.nanmin(shown), np.nanmax(shown)])

    whole, later = extent(0), extent(max(0, alarm - len(values) // 50))
    ends, margin = (later, 0.25) if np.ptp(later) < 0.3 * np.ptp(whole) else (whole, 0.08)
    return list((ends + margin * np.ptp(ends) * np.array([-1, 1])).tolist())


def _quantile(values: Floats, share: float) -> float:
    """Far quicker than numpy's on a short series, and a report takes thousands."""
    rank = round(share * (len(values) - 1))
    return float(np.partition(values, rank)[rank])


def _scaled_contributions(trace: Trace) -> Floats:
    contributions = trace.detection.contributions
    largest = np.abs(contributions).max(axis=1)
    return contributions * (np.nan_to_num(trace.detection.score) / np.where(largest > 0, largest, 1))[:, None]


def _alarmed_line(x: list[float], y: list[float], alarmed: Flags) -> Part:
    """The alarmed stretches of a line again, in colour."""
    rows = np.flatnonzero(alarmed | np.r_[False, alarmed[:-1]])  # with a gap after each stretch
    x, shown = [x[row] for row in rows], [y[row] if alarmed[row] else None for row in rows]
    dots = _marked_if_sparse(np.array(shown, float), ALARM)
    return line(x, shown, ALARM, 1.6, hoverinfo="skip", showlegend=False, **dots)


def _marked_if_sparse(values: Floats, colour: str) -> Part:
    """A line shows nothing of a reading that has a gap on both sides."""
    lone = (np.diff(spells(~np.isnan(values))) == 1).any()
    return {"mode": "lines+markers", "marker": {"size": 3, "color": colour}} if lone else {}

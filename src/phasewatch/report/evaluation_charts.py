"""The charts of an evaluation."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import polars as pl

from phasewatch.data.batches import natural_order
from phasewatch.data.labels import NORMAL, UNKNOWN
from phasewatch.data.quantities import percent, titled
from phasewatch.evaluation.figures import Evaluation, Row
from phasewatch.report import style
from phasewatch.report.evaluation_tables import delay_unit, method_name, with_interval
from phasewatch.report.style import ALARM, FAINT, INK, MUTED, Chart, Part, as_text, axis, name_axis

GREYS = (INK, "#6b7885", "#a7b1bc")
ONE_OFF, SILENT = "(one-off faults)", "(no alarm)"


def evaluation_charts(evaluation: Evaluation) -> dict[str, Chart]:
    """`methods`; with faulty batches `delays`, and `confusion: <method>` for each that named a fault."""
    charts = {"methods": methods_chart(evaluation)}
    if len(evaluation.faults):
        charts["delays"] = delays_chart(evaluation)
    for rows in (part.to_dicts() for part in evaluation.confusion.partition_by("detector", "diagnoser")):
        if any(row["taught"] for row in rows):
            charts[f"confusion: {method_name(rows[0])}"] = confusion_chart(rows)
    return charts


def methods_chart(evaluation: Evaluation) -> Chart:
    """The main figures side by side, each with its interval."""
    rows = evaluation.methods.to_dicts()
    titles = {
        "false_alarms": "Good batches flagged",
        "detection": "Faults caught",
        "accuracy": "Named rightly",
    }
    figures = [name for name in titles if any(row[name] is not None for row in rows)]
    x_axis = axis(tickformat=".0%", range=[-0.04, 1.04], nticks=5, tickangle=0)
    layout = style.panels([titles[name] for name in figures], len(figures), 56 + 28 * len(rows), x_axis)
    data = []
    for panel, name in enumerate(figures):
        value, low, high = (evaluation.methods[name + end].to_numpy() for end in ("", "_low", "_high"))
        above, below = style.numbers(np.array([high - value, value - low]), 0.001)
        whiskers = {"array": above, "arrayminus": below, "color": MUTED, "thickness": 1.5, "width": 4}
        hover = {"text": [as_text(with_interval(row, name)) for row in rows], "hoverinfo": "text"}
        dots = style.points(style.numbers(value, 0.001), list(range(len(rows))), {"color": INK, "size": 9})
        axes = style.on_panel(panel)
        data.append(dots | {"error_x": whiskers} | hover | axes)
        style.panel_axis(layout, "x", panel).pop("matches", None)
        names = name_axis([method_name(row) for row in rows], showticklabels=not panel)
        names["range"] = [len(rows) - 0.5, -1]
        style.panel_axis(layout, "y", panel).update(names)
    asked = evaluation.settings.false_alarms
    highest = max(asked, *evaluation.methods["false_alarms_high"].drop_nulls())
    layout["xaxis"]["range"] = [-0.04 * highest, min(1.04, 1.2 * highest)]
    mark = style.label(f"{as_text(percent(asked))} asked", asked, 1, yref="y domain", yanchor="top", xshift=2)
    layout["annotations"].append(mark)
    return style.chart(data, shapes=[style.band(asked, asked, INK)], **layout)


def delays_chart(evaluation: Evaluation) -> Chart:
    """A mark for each faulty batch, at its delay. One that was missed stands at its batch's end."""
    unit, length = delay_unit(evaluation)
    faulty = evaluation.batches.filter(pl.col("label") != NORMAL).unique(
        ["detector", "batch"], keep="first", maintain_order=True
    )
    faults = sorted(set(faulty["label"]), key=natural_order)
    detectors = faulty.partition_by("detector")
    data: list[Part] = []
    for index, own in enumerate(detectors):
        detector, offset = own["detector"][0], 0.7 * (index - (len(detectors) - 1) / 2) / len(detectors)
        for caught in (True, False):
            shown = own.filter(pl.col("caught") == caught)
            symbol = style.SYMBOLS[index] + ("" if caught else "-open")
            marker = {
                "color": GREYS[index % 3] if caught else ALARM,
                "symbol": symbol,
                "size": 8,
                "opacity": 0.85,
            }
            y = [faults.index(label) + offset for label in shown["label"]]
            hover = {"text": list(map(as_text, shown["batch"])), "hovertemplate": "%{text}: %{x:.3~r}"}
            name = detector if caught else f"{detector}, missed"
            data.append(style.points((shown["delay"] / length).to_list(), y, marker, name=name, **hover))
    longest = max(faulty["delay"]) / length or 1
    lane = 10 + 12 * len(detectors)
    stripes = {"type": "rect", "xref": "paper", "x0": 0, "x1": 1, "layer": "below", "line": {"width": 0}}
    return style.chart(
        data,
        80 + lane * max(2, len(faults)),
        xaxis=axis(titled("Delay", unit), range=[-0.015 * longest, 1.03 * longest]),
        yaxis=name_axis(faults),
        shapes=[
            stripes | {"y0": row - 0.5, "y1": row + 0.5, "fillcolor": style.PHASE_BAND}
            for row in range(0, len(faults), 2)
        ],
        showlegend=True,
    )


def confusion_chart(confusion: Sequence[Row]) -> Chart:
    """Batches by true fault and last diagnosis: grey where that is right, and coloured where it is wrong.

    Faults with one batch share a row. Held out, they are never taught, so `unknown` is right for them.
    """
    seen: Counter[str] = Counter()
    for row in confusion:
        seen[row["fault"]] += row["batches"]
    named = {row["named"] or SILENT for row in confusion}
    faults = {fault for fault, count in seen.items() if count > 1}
    rows = sorted(faults, key=natural_order) + [ONE_OFF] * (1 in seen.values())
    others = sorted(named - faults - {UNKNOWN, SILENT}, key=natural_order)
    columns = [*rows[: len(faults)], *others, UNKNOWN, *({SILENT} & named)]
    cells, rightly = np.zeros((2, len(rows), len(columns)), int)
    for row in confusion:
        cell = (
            rows.index(row["fault"]) if row["fault"] in faults else -1,
            columns.index(row["named"] or SILENT),
        )
        cells[cell] += row["batches"]
        rightly[cell] += row["batches"] * (row["named"] == (row["fault"] if row["taught"] else UNKNOWN))
    heatmap = {
        "type": "heatmap",
        "z": style.numbers(
            np.where(rightly == cells, 1, -1) * cells / cells.sum(axis=1, keepdims=True), 0.01
        ),
        "text": np.where(cells, cells.astype(str), "").tolist(),
        "texttemplate": "%{text}",
        "textfont": {"color": INK, "size": 12},
        "hovertext": [[f"{as_text(truth)}, named {as_text(answer)}" for answer in columns] for truth in rows],
        "hoverinfo": "text",
        "colorscale": [[0, "#ec9a5c"], [0.49, "#fbe6d6"], [0.5, "#f7f8f9"], [0.51, style.GRID], [1, FAINT]],
    }
    heatmap |= {"zmin": -1, "zmax": 1, "xgap": 2, "ygap": 2, "showscale": False}
    return style.chart(
        [heatmap],
        130 + 28 * len(rows),
        margin={"l": 56, "r": 16, "t": 8, "b": 40},
        xaxis=name_axis(columns, "Last diagnosis", range=[-0.5, len(columns) - 0.5], autotickangles=[0, -40]),
        yaxis=name_axis(rows, "True fault"),
    )

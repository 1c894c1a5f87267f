"""What all charts share. Normal is grey; colour, from Okabe and Ito's palette, is kept for the abnormal.

A chart is plotly's JSON for one figure, as a plain dict: plotly's own classes take a hundred times as
long to build, which a report of hundreds of batches and a live dashboard cannot afford.
"""

import html
import json
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
lazy from plotly.offline import get_plotlyjs

from phasewatch.arrays import Floats
from phasewatch.report.labels import short_names, shortened

Part = dict[str, Any]  # a trace, shape, axis or annotation
Chart = dict[str, Any]  # {"data": [...], "layout": {...}}

INK, MUTED, FAINT, GRID = "#1f2933", "#5b6670", "#9aa5b1", "#e9ecef"
ENVELOPE, PHASE_BAND = "rgba(120,134,150,0.25)", "rgba(120,134,150,0.08)"
NO_DATA = "white"
ALARM, ALARM_BAND = "#d55e00", "rgba(213,94,0,0.08)"
FAULT_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#882255", "#6f4c9b", "#8c6d1f")
SYMBOLS = ("circle", "square", "diamond", "triangle-up", "triangle-down", "cross", "x")
FONT = "-apple-system, BlinkMacSystemFont, 'Segoe UI', Roboto, 'Liberation Sans', Arial, sans-serif"
LONGEST_TICK, LONGEST_TITLE = 26, 72  # characters
LEGEND = {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "font": {"size": 11}}

PLOTLY_CONFIG = {"displaylogo": False, "showSendToCloud": False}  # plant data must not leave
STATIC = Path(__file__).with_name("static")  # the scripts and styles that the dashboard uses too


def plotly_script() -> str:
    """plotly.js, from the installed package, with our configuration."""
    return f"{get_plotlyjs()}\n;Plotly.setPlotConfig({json.dumps(PLOTLY_CONFIG)});"


def chart(data: Iterable[Part], height: int, **layout: Any) -> Chart:
    shared = {
        "height": height,
        "margin": {"l": 56, "r": 16, "t": 24, "b": 40},
        "font": {"family": FONT, "size": 12, "color": MUTED},
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "showlegend": False,
        "legend": LEGEND,
        "hovermode": "closest",
        "hoverlabel": {"bgcolor": "white", "bordercolor": FAINT, "font": {"color": INK}, "namelength": -1},
    }
    return {"data": list(data), "layout": shared | layout}


def axis(title: str = "", **options: Any) -> Part:
    shared = {"gridcolor": GRID, "zeroline": False, "automargin": True, "exponentformat": "SI"}
    shared |= {"ticklabelstandoff": 4, "separatethousands": True}
    shared["hoverformat"] = ",.10~r"  # or a value would be rounded as the ticks are
    return shared | {"title": {"text": title, "standoff": 6, "font": {"size": 12}}} | options


def name_axis(names: Sequence[str], title: str = "", **options: Any) -> Part:
    """Names at 0, 1, 2 and so on. As plotly's categories, they could be taken for numbers or dates."""
    ticks = {"tickvals": list(range(len(names))), "ticktext": as_labels(names, LONGEST_TICK)}
    downwards = {"range": [len(names) - 0.5, -0.5], "showgrid": False, "fixedrange": True, "ticks": ""}
    return axis(title, **ticks | downwards | options)


def log_axis(title: str, low: float, high: float, **options: Any) -> Part:
    span = [math.log10(low), math.log10(high)]
    steps = (1, 2, 5) if span[1] - span[0] < 2.5 else (1,)
    powers = range(math.floor(span[0]), math.ceil(span[1]) + 1, math.ceil((span[1] - span[0]) / 6))
    ticks = [step * 10.0**power for power in powers for step in steps]
    labels = {"tickvals": ticks, "ticktext": [f"{tick:,g}" for tick in ticks]}
    return axis(title, type="log", range=span, **labels | options)


def panels(titles: Sequence[str], columns: int, pitch: int, x_axis: Part) -> Part:
    """The layout of a grid of panels that zoom together in time, each row about `pitch` pixels high.

    Panel `n`, counted from 0, is drawn on the axes `on_panel(n)`, and annotation `n` is its title.
    A narrow page shows fewer columns.
    """
    rows, heading = -(-len(titles) // columns), 36 if max(map(len, titles)) > 32 else 22
    pitch += heading - 10
    gaps = {"xgap": 0.08 + 0.03 * columns, "ygap": (heading + 24) / pitch}
    layout: Part = {
        "annotations": [],
        "height": rows * pitch + 20,
        "margin": {"l": 56, "r": 16, "t": heading, "b": 44},
        "grid": {"rows": rows, "columns": columns, "pattern": "independent"} | gaps,
        "meta": {"pitch": pitch},
    }
    for index, title in enumerate(short_names(titles, LONGEST_TITLE)):
        axes = on_panel(index)
        own: Part = {"matches": "x"} if index else {}
        if index + columns < len(titles):
            own["title"] = {"text": ""}
        layout[f"xaxis{axes['xaxis'][1:]}"] = x_axis | own
        layout[f"yaxis{axes['yaxis'][1:]}"] = axis(nticks=5)
        place = {"xref": f"{axes['xaxis']} domain", "yref": f"{axes['yaxis']} domain", "name": "title"}
        layout["annotations"].append(label(as_text(title), 0, 1, font={"color": INK, "size": 12}, **place))
    return layout


def on_panel(index: int) -> dict[str, str]:
    number = str(index + 1) if index else ""
    return {"xaxis": f"x{number}", "yaxis": f"y{number}"}


def panel_axis(layout: Part, side: str, index: int) -> Part:
    found: Part = layout[f"{side}axis{index + 1 if index else ''}"]
    return found


def atop(panel: int) -> dict[str, str]:
    """For a mark placed by time across a panel, and from 0 to 1 up it."""
    axes = on_panel(panel)
    return {"xref": axes["xaxis"], "yref": f"{axes['yaxis']} domain"}


def line(x: Any, y: Any, colour: str, width: float = 1.5, dash: str = "solid", **options: Any) -> Part:
    stroke = {"color": colour, "width": width, "dash": dash}
    return {"type": "scatter", "mode": "lines", "x": x, "y": y, "line": stroke} | options


def points(x: Any, y: Any, marker: Part, **options: Any) -> Part:
    return {"type": "scatter", "mode": "markers", "x": x, "y": y, "marker": marker} | options


def band(start: float, end: float, colour: str, panel: int = 0) -> Part:
    """A shaded stretch of time; with no length, an upright line."""
    place = {"x0": start, "x1": end, "y0": 0, "y1": 1} | atop(panel)
    if start == end:
        return place | {"type": "line", "line": {"color": colour, "width": 1, "dash": "dot"}}
    return place | {"type": "rect", "fillcolor": colour, "line": {"width": 0}, "layer": "below"}


def label(text: str, x: float, y: float, **options: Any) -> Part:
    placed = {"text": text, "x": x, "y": y, "xanchor": "left", "yanchor": "bottom"}
    return placed | {"showarrow": False, "font": {"size": 11}} | options


def fault_marker(index: int) -> Part:
    """Colours and symbols cycle at different lengths, so each of 56 faults has its own pair."""
    return {"color": FAULT_COLOURS[index % len(FAULT_COLOURS)], "symbol": SYMBOLS[index % len(SYMBOLS)]}


def as_text(name: str, longest: int = 120) -> str:
    """A user's name for plotly, which would read tags in it as markup, `%{` as a field and `$` as TeX."""
    return html.escape(shortened(name, longest), quote=False).replace("%", "&#37;").replace("$", "&#36;")


def as_labels(names: Sequence[str], longest: int) -> list[str]:
    """Several names for plotly, which stay distinct however they are shortened."""
    return [as_text(name) for name in short_names(names, longest)]


def numbers(values: Floats, resolution: float) -> list[Any]:
    """Values for JSON: no more digits than `resolution` needs, and None where there is no number."""
    exact = not 1e-30 < resolution < math.inf
    rounded = (values if exact else np.round(values, -math.floor(math.log10(resolution)))).astype(object)
    rounded[~np.isfinite(values)] = None
    return list(rounded.tolist())


def readings(values: Floats, resolution: float) -> list[Any]:
    """As `numbers`, but with five digits at least: a reader compares these with the historian's."""
    with np.errstate(divide="ignore", invalid="ignore"):
        places = np.fmax(4 - np.floor(np.log10(np.abs(values))), -np.floor(np.log10(resolution)))
        power = 10.0 ** np.clip(np.nan_to_num(places), 0, 22)
        return numbers(np.where(places > 22, values, np.round(values * power) / power), 0)

"""Results, a model or an evaluation as a page, as a notebook's output or as plotly figures."""

import base64
import gzip
from collections.abc import Iterable
from datetime import datetime
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
lazy from plotly.graph_objects import Figure

from phasewatch import __version__
from phasewatch.data.batches import readable_unit
from phasewatch.data.names import counted
from phasewatch.data.quantities import percent, quantity
from phasewatch.errors import InputError
from phasewatch.evaluation import Evaluation
from phasewatch.evaluation.figures import fault_figures
from phasewatch.evaluation.folds import held_out_diagnoses
from phasewatch.files import PathLike, replacing
from phasewatch.model.model import Model
from phasewatch.model.results import Results
from phasewatch.report import evaluation_tables, monitoring, wording
from phasewatch.report.batch_charts import TITLES
from phasewatch.report.evaluation_charts import evaluation_charts
from phasewatch.report.fit_charts import MOST_TAGS, fit_charts
from phasewatch.report.forecast_charts import skill_charts
from phasewatch.report.forecast_wording import skill_words
from phasewatch.report.model_facts import by_reason, false_alarms
from phasewatch.report.style import STATIC, plotly_script
from phasewatch.report.timeline import clock_time
lazy from phasewatch.exploration import Exploration
lazy from phasewatch.report.exploration_charts import exploration_charts
lazy from phasewatch.report.exploration_page import exploration_context

type Subject = Results | Model | Evaluation | Exploration

MOST_BYTES = 12_000_000
MOST_ROWS = 5_000
NOTEBOOK_ROWS = 20


def write_report(subject: Subject, path: PathLike) -> None:
    """Write one HTML file that needs no network.

    Args:
        subject: The results of `monitor`, a model, an evaluation or an exploration.
        path: Where to write it. A name that promises another format, such as `x.pdf`, is refused.

    Example:
        >>> write_report(model.monitor("today.csv"), "today.html")
    """
    check_report_name(path)
    shared = {"script": plotly_script(), "version": __version__}
    shared |= {"frame": "page.html", "written": clock_time(datetime.now().astimezone())}
    if isinstance(subject, Results):
        page = _monitor_page(subject, shared)
    elif isinstance(subject, Model):
        diagnoses = held_out_diagnoses(subject) if subject.diagnoser else []
        page = _fit(
            subject,
            **shared,
            charts=fit_charts(subject, diagnoses) | skill_charts(subject),
            held_out=fault_figures(diagnoses),
        )
    elif isinstance(subject, Evaluation):
        page = _evaluation(subject, **shared, charts=evaluation_charts(subject) | skill_charts(subject))
    else:
        page = _render("explore.html", **shared, **exploration_context(subject, MOST_ROWS, charted=True))
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8", newline="\n")


def check_report_name(path: PathLike) -> None:
    kind = Path(path).suffix[1:].lower()
    if kind.isalpha() and kind not in ("html", "htm"):
        how = " For a PDF, open it in a browser and print it." * (kind == "pdf")
        raise InputError(f"{path}: a report is an HTML page; name it {Path(path).with_suffix('.html')}.{how}")


def notebook_html(subject: Subject) -> str:
    """The report's words and tables. Its charts, which would swell a notebook, come from `figures`."""
    if isinstance(subject, Results):
        overview = monitoring.overview(subject, NOTEBOOK_ROWS)
        return _render("monitor.html", frame="cell.html", sections={}, drift={}, **overview)
    if isinstance(subject, Exploration):
        return _render("explore.html", frame="cell.html", **exploration_context(subject, NOTEBOOK_ROWS))
    render: Any = _fit if isinstance(subject, Model) else _evaluation
    return str(render(subject, frame="cell.html", charts={}, held_out=None))


def figures(subject: Subject, batch: str | None = None) -> dict[str, Figure]:
    """The report's charts as plotly figures. Of results, those of `batch`, or the worst one's and drift."""
    if isinstance(subject, Results):
        plant = monitoring.drift_charts(subject) if batch is None else {}
        batch = monitoring.worst_first(subject)["batch"][0] if batch is None else str(batch)
        trace, timeline = monitoring.replay(subject, batch)
        charts = monitoring.charts(subject, trace, timeline) | plant
    elif batch is not None:
        raise InputError("only the results of `monitor` have charts by batch")
    elif isinstance(subject, Exploration):
        charts = exploration_charts(subject)
    elif isinstance(subject, Model):
        charts = fit_charts(subject, held_out_diagnoses(subject) if subject.diagnoser else [])
        charts |= skill_charts(subject)
    else:
        charts = evaluation_charts(subject) | skill_charts(subject)
    return {name: Figure(chart).update_layout(template="none") for name, chart in charts.items()}


def _monitor_page(results: Results, shared: dict[str, Any]) -> str:
    """The worst batches get charts, for as long as the page has room."""
    context = shared | monitoring.overview(results, MOST_ROWS)
    context["drift"] = monitoring.drift_charts(results)
    blank = {row["batch"]: "" for row in context["rows"]}
    room = MOST_BYTES - len(_render("monitor.html", sections=blank, **context).encode())
    return _render(
        "monitor.html", sections=_sections(monitoring.sections(results, context["rows"]), room), **context
    )


def _sections(offered: Iterable[dict[str, Any]], room: int) -> dict[str, str]:
    """The room goes to alarmed batches' main charts, then to all their tags, then likewise to the rest."""
    pages: dict[str, str] = {}

    def fits(section: dict[str, Any], every_tag: dict[str, Any] | None) -> bool:
        nonlocal room
        batch, html = (
            section["row"]["batch"],
            _render("batch.html", titles=TITLES, every_tag=every_tag, **section),
        )
        if (more := len(html.encode()) - len(pages.get(batch, "").encode())) > room:
            return False
        pages[batch], room = html, room - more
        return True

    for _, group in groupby(offered, key=lambda section: section["row"]["alarm"]):
        shown = []
        for section in group:
            if not fits(section, None if section["more_tags"] else {}):
                return pages
            shown.append(section)
        for section in shown:
            if section["more_tags"] and not fits(section, section["more_tags"]()):
                break
    return pages


def _fit(model: Model, **context: Any) -> str:
    schema, starts = model.schema, model.detector.phase_starts
    unit, length = readable_unit(model.memory.elapsed.max(), schema.time_unit, schema.timestamps)
    period_unit, period_length = readable_unit(schema.period, schema.time_unit, schema.timestamps)
    summary = model.summary()
    return _render(
        "fit.html",
        model=model,
        summary=summary,
        false_alarms=false_alarms(summary),
        left_out=by_reason(model.provenance.left_out),
        starts=", ".join(map(quantity, starts / length)) + (f"\N{NO-BREAK SPACE}{unit}" if unit else ""),
        period=quantity(schema.period / period_length, period_unit),
        most_tags=MOST_TAGS,
        forecasts=skill_words(model),
        **context,
    )


def _evaluation(evaluation: Evaluation, **context: Any) -> str:
    words = {
        "title": evaluation_tables.title(evaluation),
        "headlines": evaluation_tables.headlines(evaluation),
        "tables": evaluation_tables.tables(evaluation),
        "forecasts": skill_words(evaluation),
    }
    return _render("evaluate.html", evaluation=evaluation, **words, **context)


def _packed(html: str) -> str:
    return base64.b64encode(gzip.compress(html.encode(), 5, mtime=0)).decode()


def _render(template: str, **context: Any) -> str:
    return _environment().get_template(template).render(context)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader([STATIC.with_name("templates"), STATIC]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters |= {
        "batch_name": wording.batch_name,
        "clock_time": clock_time,
        "counted": counted,
        "percent": percent,
        "quantity": quantity,
        "packed": _packed,
        "with_interval": evaluation_tables.with_interval,
    }
    return environment

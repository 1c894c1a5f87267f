"""From a history, with or without labels, to an exploration."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from phasewatch.data.attributes import Attributes
from phasewatch.data.batches import Batches, readable_unit
from phasewatch.data.labelling import LabelSource, Reviews, assign_labels
from phasewatch.data.labels import NORMAL, UNKNOWN
from phasewatch.data.names import counted, some
from phasewatch.data.reading import Source, read, read_attributes
from phasewatch.data.samples import History
from phasewatch.data.writing import time_column
from phasewatch.detect.screening import screen
from phasewatch.errors import InputError
from phasewatch.exploration.features import describe
from phasewatch.exploration.findings import Contrast
from phasewatch.exploration.leads import Study
from phasewatch.exploration.outcomes import Outcome, broken_specs, outcomes, require_known
from phasewatch.exploration.parameters import Parameters
from phasewatch.exploration.result import Exploration
from phasewatch.exploration.survey import Survey
from phasewatch.exploration.wording import Wording
from phasewatch.model import reasons
from phasewatch.model.fitting import FEWEST_GOOD, specs_from, too_short
from phasewatch.model.schema import Schema
from phasewatch.model.sequence import in_order
from phasewatch.parallel import run_tasks

SHORT_HISTORY = 20  # batches
MOST_ODD = 0.36  # of the batches; more than the search can be trusted with


def explore(
    data: Source,
    labels: LabelSource | None = None,
    quality: Any = None,
    conditions: Any = None,
    specs: Any = None,
    *,
    parameters: Parameters = Parameters(),  # noqa: B008
) -> Exploration:
    """Find a history's odd batches, problems, campaigns and drift, and leads to why batches were bad.

    Args:
        data: Anything that `read` takes. Up to a third of the batches may be bad.
        labels: What is known of any batches, as `fit` takes it. A list of the bad ones is enough.
        quality: What the lab measured after each batch: a table of `batch` and a column per attribute.
        conditions: What was known before each batch, as numbers or categories, in the same form.
        specs: The ranges of tags and quality attributes: a table of `name`, `low` and `high`, or
            `{name: (low, high)}`.
        parameters: Those of the method.

    Returns:
        An `Exploration`. Its `labels` are a draft for `fit`, and `report.write_report` makes a page of it.

    Example:
        >>> found = phasewatch.explore("history.csv", quality="lab.csv", specs={"titre": (1.2, None)})
        >>> model = phasewatch.fit("history.csv", found.labels)
    """
    batches = read(data)
    batches = batches.select(batch.id for batch in in_order(batches))
    _require_enough(len(batches), batches)
    ids, schema, ranges = batches.ids, Schema.of(batches), specs_from(specs)
    measured = Attributes() if quality is None else read_attributes(quality, batches)
    known = Attributes() if conditions is None else read_attributes(conditions, batches, text_allowed=True)
    require_known(ranges, schema.tags, measured)
    given, reviews = {}, Reviews(labels)
    if labels is not None:
        given = {batch: label.name for batch, label in assign_labels(batches, labels).labels.items()}
    listed = reviews.of(batches)

    history, time_unit = _history(batches, schema)
    fragments = too_short(history.batches)
    _require_enough(len(ids) - len(fragments), batches)
    screened, wild = screen(history.without(fragments))
    history = replace(screened, batches=history.batches | screened.batches)
    survey = Survey.of(
        history, set(fragments), schema, schema.origin[0] if schema.origin else 0.0, parameters
    )
    units = dict(zip(schema.tags, schema.units, strict=True))
    wording = Wording(units, known.units, time_unit, survey.aligned.tracking == "clock")
    problems, symptoms = survey.problems(wording, listed.values())
    features = describe(survey.aligned, schema.tags, known, ids)
    campaigns, (places, map_tags) = survey.campaigns(features.means, wording), survey.map()
    studied = outcomes(ids, given, measured, ranges)
    contrasts = _contrasts(Study(features, survey.campaign, ids, wording, parameters), studied)

    group_of = {batch: problem.name for problem in problems for batch in problem.members}
    findings = fragments | {batch: wording.symptoms([each]) for batch, each in symptoms.items()}
    text = pl.String
    table = pl.DataFrame(
        [
            pl.Series("batch", ids),
            pl.Series("order", np.arange(1, len(ids) + 1)),
            *_starts(batches),
            pl.Series("duration", survey.aligned.durations[:, -1]),
            pl.Series("oddness", np.where(survey.usable, survey.oddness.value, np.nan), nan_to_null=True),
            pl.Series("odd", survey.odd),
            pl.Series("campaign", [campaigns[each].name for each in survey.campaign]),
            pl.Series(
                "group", [group_of.get(batch, UNKNOWN if batch in findings else NORMAL) for batch in ids]
            ),
            pl.Series("tag", [symptoms[batch].tag if batch in symptoms else None for batch in ids], text),
            pl.Series("finding", list(map(findings.get, ids)), text),
            pl.Series("x", places[:, 0]),
            pl.Series("y", places[:, 1]),
            pl.Series("given", list(map(listed.get, ids)), text),
            pl.Series(
                "out_of_spec", broken_specs(survey.aligned, schema.tags, ids, measured, ranges), pl.List(text)
            ),
        ]
    )
    doubted = (pl.col("group") == NORMAL) & (pl.col("out_of_spec").list.len() > 0)
    table = table.with_columns(label=pl.coalesce("given", pl.when(doubted).then(pl.lit(UNKNOWN)), "group"))
    notes = (
        *_cautions(table),
        *(f"No leads were sought for {each.name}: {why}." for each in studied if (why := each.shortfall)),
        *["Conditions are used only with labels or quality."] * bool(known.names and not studied),
        *(reviews.notes() if labels is not None else ()),
        *measured.notes,
        *known.notes,
        *reasons.wild_note(reasons.wild_counts(wild, schema)),
    )
    found = (
        tuple(problems),
        symptoms,
        tuple(campaigns),
        tuple(survey.drifts(features.means, wording)),
        contrasts,
    )
    return Exploration(table, *found, map_tags, units, time_unit, notes, parameters, survey.aligned)


def _history(batches: Batches, schema: Schema) -> tuple[History, str | None]:
    """In the unit of time that reads best, so that nothing is converted later."""
    unit, length = readable_unit(schema.duration, schema.time_unit, schema.timestamps)
    samples = {
        batch: each._replace(elapsed=(each.elapsed + each.unseen) / length, unseen=0.0)
        for batch, each in schema.samples(batches).items()
    }
    return History(samples, schema.period / length), unit


def _starts(batches: Batches) -> list[pl.Series]:
    firsts = np.array([batch.time[0] for batch in batches])
    return [time_column(firsts, True, batches.time_zone).alias("start")] if batches.timestamps else []


def _contrasts(study: Study, studied: list[Outcome]) -> tuple[Contrast, ...]:
    """The first outcome has a chance of a false lead to itself, and the others share one."""
    usable = [each for each in studied if not each.shortfall]
    tasks = [(each, 1 / (len(usable) - 1 if index else 1)) for index, each in enumerate(usable)]
    return tuple(run_tasks(study.contrast, tasks, "Looking for leads"))


def _cautions(table: pl.DataFrame) -> list[str]:
    notes = []
    if len(table) < SHORT_HISTORY:
        notes.append(f"Among only {len(table)} batches, one must be far from the others to be called odd.")
    if table["odd"].sum() > MOST_ODD * len(table):
        notes.append(
            "More than a third of the batches are odd, so the rest may not be what is normal. If the history "
            "mixes products or units, name the column that tells them apart with --campaign-column."
        )
    if disputed := table.filter(pl.col("odd") & (pl.col("given") == NORMAL))["batch"].to_list():
        notes.append(f"Odd, but labelled normal, which the draft keeps: {some(disputed)}.")
    return notes


def _require_enough(count: int, batches: Batches) -> None:
    if count < FEWEST_GOOD:
        raise InputError(
            f"{batches.source}: too few batches to compare: {counted(count, 'usable one')}, "
            f"but exploring needs at least {FEWEST_GOOD}, and {SHORT_HISTORY} or more is better"
        )

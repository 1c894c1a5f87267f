"""From a history, with or without labels, to an exploration."""

from typing import Any

import numpy as np
import polars as pl

from phasewatch.data.attributes import Attributes
from phasewatch.data.batches import Batches
from phasewatch.data.labelling import LabelSource, Reviews, assign_labels
from phasewatch.data.labels import NORMAL, UNKNOWN, Labels
from phasewatch.data.names import some
from phasewatch.data.reading import Source, read, read_attributes
from phasewatch.data.writing import time_column
from phasewatch.exploration.campaigns import MOST_BAD
from phasewatch.exploration.features import describe
from phasewatch.exploration.findings import Contrast
from phasewatch.exploration.leads import Study
from phasewatch.exploration.outcomes import Outcome, broken_specs, outcomes, require_known
from phasewatch.exploration.parameters import Parameters
from phasewatch.exploration.record import Record
from phasewatch.exploration.result import Exploration
from phasewatch.exploration.survey import Survey
from phasewatch.exploration.wording import Wording
from phasewatch.model.fitting import specs_from
from phasewatch.model.sequence import in_order
from phasewatch.parallel import run_tasks

RAGGED = 2.0  # times the usual limit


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
    record, ids, ranges = Record.of(batches), batches.ids, specs_from(specs)
    tags, units = record.schema.tags, dict(zip(record.schema.tags, record.schema.units, strict=True))
    measured = Attributes() if quality is None else read_attributes(quality, batches)
    known = Attributes() if conditions is None else read_attributes(conditions, batches, text_allowed=True)
    require_known(ranges, tags, measured)
    listed, assigned, label_notes = _labels(batches, labels)

    survey = Survey.of(record, parameters)
    wording = Wording(units, known.units, record.time_unit, survey.aligned.tracking == "clock")
    problems, symptoms = survey.problems(wording, listed.values())
    features = describe(survey.aligned, tags, known, ids)
    campaigns, (places, map_tags) = survey.campaigns(features.means, wording), survey.map()
    studied = outcomes(ids, {batch: label.name for batch, label in assigned.items()}, measured, ranges)

    findings = record.fragments | {batch: wording.symptoms([each]) for batch, each in symptoms.items()}
    groups = dict.fromkeys(findings, UNKNOWN) | {
        batch: each.name for each in problems for batch in each.members
    }
    table = pl.DataFrame(
        [
            pl.Series("batch", ids),
            pl.Series("order", np.arange(1, len(ids) + 1)),
            *_starts(batches),
            pl.Series("duration", survey.aligned.durations[:, -1]),
            pl.Series("oddness", np.where(survey.usable, survey.oddness.value, np.nan), nan_to_null=True),
            pl.Series("odd", survey.odd),
            pl.Series("campaign", [campaigns[each].name for each in survey.campaign]),
            pl.Series("group", [groups.get(batch, NORMAL) for batch in ids]),
            pl.Series(
                "tag", [symptoms[batch].tag if batch in symptoms else None for batch in ids], pl.String
            ),
            pl.Series("finding", list(map(findings.get, ids)), pl.String),
            pl.Series("x", places[:, 0]),
            pl.Series("y", places[:, 1]),
            pl.Series("given", list(map(listed.get, ids)), pl.String),
            *_onsets(batches, assigned),
            pl.Series("out_of_spec", broken_specs(batches, measured, ranges), pl.List(pl.String)),
        ]
    )
    doubted = (pl.col("group") == NORMAL) & (pl.col("out_of_spec").list.len() > 0)
    return Exploration(
        batches=table.with_columns(
            label=pl.coalesce("given", pl.when(doubted).then(pl.lit(UNKNOWN)), "group")
        ),
        problems=tuple(problems),
        symptoms=symptoms,
        campaigns=tuple(campaigns),
        drifts=tuple(survey.drifts(features.means, campaigns, wording)),
        contrasts=_contrasts(Study(features, survey.campaign, ids, wording, parameters), studied),
        map_tags=map_tags,
        units=units,
        time_unit=record.time_unit,
        notes=(
            *_cautions(table, survey.oddness.raggedness),
            *(f"No leads were sought for {each.name}: {why}." for each in studied if (why := each.shortfall)),
            *["Conditions are used only with labels or quality."] * bool(known.names and not studied),
            *label_notes,
            *measured.notes,
            *known.notes,
            *record.notes,
        ),
        parameters=parameters,
        aligned=survey.aligned,
    )


def _labels(batches: Batches, labels: LabelSource | None) -> tuple[dict[str, str], Labels, list[str]]:
    """Those that are listed; the same with those that a list of bad batches implies; and notes."""
    if labels is None:
        return {}, {}, []
    assigned, reviews = assign_labels(batches, labels).labels, Reviews(labels)
    # A fault that began after the batch's last sample must not be taught from the draft either.
    listed = {batch: name if batch in assigned else UNKNOWN for batch, name in reviews.of(batches).items()}
    return listed, assigned, reviews.notes()


def _onsets(batches: Batches, labels: Labels) -> list[pl.Series]:
    onsets = np.array([labels[batch].onset if batch in labels else None for batch in batches.ids], float)
    if np.isnan(onsets).all():
        return []
    return [time_column(onsets, batches.timestamps, batches.time_zone).alias("onset")]


def _starts(batches: Batches) -> list[pl.Series]:
    firsts = np.array([batch.time[0] for batch in batches])
    return [time_column(firsts, True, batches.time_zone).alias("start")] if batches.timestamps else []


def _contrasts(study: Study, studied: list[Outcome]) -> tuple[Contrast, ...]:
    """The first outcome has a chance of a false lead to itself, and the others share one."""
    usable = [each for each in studied if not each.shortfall]
    tasks = [(each, 1 / (len(usable) - 1 if index else 1)) for index, each in enumerate(usable)]
    return tuple(run_tasks(study.contrast, tasks, "Looking for leads"))


def _cautions(table: pl.DataFrame, raggedness: float) -> list[str]:
    notes = []
    if raggedness > RAGGED or table["odd"].sum() > MOST_BAD * len(table):
        notes.append(
            "More than a third of the batches differ much from the rest, so only those that differ most are "
            "called odd. If the history mixes products or units, name their column with --campaign-column."
        )
    if disputed := table.filter(pl.col("odd") & (pl.col("given") == NORMAL))["batch"].to_list():
        notes.append(f"Odd, but labelled normal, which the draft keeps: {some(disputed)}.")
    return notes

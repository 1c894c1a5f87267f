"""Replay of finished batches, exactly as live runs would have judged them."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
import polars as pl

from phasewatch.arrays import Ints
from phasewatch.data.batches import Batch, Batches, natural_order
from phasewatch.data.writing import time_column
from phasewatch.forecast.outlook import Forecasts
from phasewatch.model.baseline import Baseline, BaselineState, Change
from phasewatch.model.judge import Judge
from phasewatch.model.results import Results, Unit
from phasewatch.model.sequence import Succession, by_unit
from phasewatch.model.summary import SUMMARY_TIMES, SUMMARY_TYPES, standing_after, summarise
from phasewatch.model.tables import Tables
from phasewatch.model.verdicts import HEADLINE
from phasewatch.parallel import cores, even_slices, run_brief_tasks, run_tasks
from phasewatch.progress import track

FEWEST_PER_TASK, MOST_PER_TASK = 25_000, 500_000  # readings
SHORT_BATCH = 2000  # readings; with fewer, Python takes longer than the kernels


class _Task(NamedTuple):
    batches: Batches  # of one unit, in order
    dated: bool
    state: BaselineState


class _Answer(NamedTuple):
    rows: dict[str, dict]
    columns: dict[str, tuple]
    began: dict[str, BaselineState]
    state: BaselineState
    changes: list[Change]
    forecasts: dict[str, Forecasts]


def replay(
    judge: Judge,
    batches: Batches,
    labels: Mapping[str, str],
    frozen: bool,
    baselines: Mapping[Unit, Baseline],
    tables: Tables,
) -> Results:
    """Each unit goes on from its own baseline or, failing that, from the one given for None."""
    judge.schema.columns_in(batches)
    units, readings = by_unit(batches), sum(batch.values.size for batch in batches)
    tasks, owners = [], []
    follows = judge.follower or judge.forecaster.learns or judge.schema.conditions.columns
    for unit, own in units.items():
        state = (baselines.get(unit) or baselines[None]).state
        for part in [own] if follows else _parts(own):  # with no baseline to follow, order is nothing
            tasks.append(_Task(replace(batches, items=tuple(part)), batches.dated, state))
            owners.append(unit)
    run = run_brief_tasks if readings >= SHORT_BATCH * len(batches) else partial(run_tasks, threads=False)
    answers = run(partial(_judge_unit, judge, labels, frozen, tables), tasks, "Monitoring")
    rows = {batch: row for answer in answers for batch, row in answer.rows.items()}
    columns = {batch: own for answer in answers for batch, own in answer.columns.items()}
    began = {batch: state for answer in answers for batch, state in answer.began.items()}
    ids = sorted(rows, key=natural_order)
    summary = pl.DataFrame([rows[batch] for batch in ids], schema=SUMMARY_TYPES)
    verdicts = _verdicts(judge, summary, [columns[batch] for batch in ids])
    return Results(
        judge,
        batches,
        _as_given(verdicts, "time", batches),
        reduce(lambda table, column: _as_given(table, column, batches), SUMMARY_TIMES, summary),
        frozen,
        {unit: [batch.id for batch in own] for unit, own in units.items()},
        began,
        {unit: Baseline(judge, answer.state) for unit, answer in zip(owners, answers, strict=True)},
        tuple(change for answer in answers for change in answer.changes),
        {batch: own for answer in answers for batch, own in answer.forecasts.items()},
    )


def _parts(batches: list[Batch]) -> list[list[Batch]]:
    """As few as keep every core equally busy."""
    readings = sum(batch.values.size for batch in batches)
    rounds = math.ceil(readings / MOST_PER_TASK / cores())
    count = max(1, min(readings // FEWEST_PER_TASK, rounds * cores()))
    return [batches[part] for part in even_slices(len(batches), min(count, len(batches)))]


def _judge_unit(
    judge: Judge, labels: Mapping[str, str], frozen: bool, tables: Tables, task: _Task
) -> _Answer:
    batches = task.batches
    unit = Succession(Baseline(judge, task.state), frozen, labels, task.dated, tables.quality)
    rows, columns, began, changes = dict[str, dict](), {}, {}, dict[str, Change]()
    forecasts = {}

    def end_before(batch: Batch | None) -> None:
        for ended, baseline in unit.end_before(batch).items():
            rows[ended] |= standing_after(baseline)
            if change := baseline.change:
                changes[change.batches[0]] = change

    # Each trace is let go before the next, so that its arrays' memory is used again while in cache.
    for batch, samples in zip(
        track(batches, "Monitoring", len(batches)),
        judge.schema.samples(batches, tables.conditions).values(),
        strict=True,
    ):
        end_before(batch)
        began[batch.id], trace = unit.baseline.state, unit.judge(batch, samples)
        rows[batch.id] = summarise(trace, batch.time, judge)
        shown = trace.detection.statistics.T[: len(judge.detector.statistics)].copy()
        columns[batch.id] = (trace.status, batch.time, trace.headlines(), *shown)
        if trace.forecasts:
            forecasts[batch.id] = trace.forecasts
    end_before(None)
    return _Answer(rows, columns, began, unit.baseline.state, list(changes.values()), forecasts)


def _verdicts(judge: Judge, summary: pl.DataFrame, batches: list[tuple]) -> pl.DataFrame:
    statuses, *arrays = zip(*batches, strict=True)
    time, lines, *statistics = map(np.concatenate, arrays)
    columns = {
        "batch": summary["batch"].gather(np.repeat(np.arange(len(summary)), summary["samples"])),
        "time": time,
        **{name: lines[name].copy() for name in HEADLINE.names or ()},
        "tag": _named(judge.names.tags, lines["tag"]),
        "fault": _named(judge.names.faults, lines["fault"]),
        "status": pl.Series([*own for own in statuses], dtype=pl.String),
        **dict(zip(judge.detector.statistics, statistics, strict=True)),
    }
    return pl.DataFrame(columns, nan_to_null=True)


def _named(names: tuple[str, ...], index: Ints) -> pl.Series:
    return pl.Series([*names, None], dtype=pl.String).gather(index % (len(names) + 1))


def _as_given(table: pl.DataFrame, column: str, batches: Batches) -> pl.DataFrame:
    if not batches.timestamps:
        return table
    stamps = time_column(table[column].fill_null(0).to_numpy(), True, batches.time_zone)
    return table.with_columns(pl.when(pl.col(column).is_not_null()).then(stamps).alias(column))

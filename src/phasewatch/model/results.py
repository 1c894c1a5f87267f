"""Replay of finished batches, and its results as tables."""

import math
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import polars as pl

from phasewatch.arrays import Flags, Ints
from phasewatch.data.batches import Batches, natural_order
from phasewatch.data.writing import time_column
from phasewatch.model.run import Judge, Run
from phasewatch.model.status import NOT_SCORED, OK, TIMING_WORDS, UNFAMILIAR_CAMPAIGN
from phasewatch.model.verdicts import COLUMNS, Trace
from phasewatch.parallel import cores, run_brief_tasks, run_tasks

FEWEST_PER_TASK, MOST_PER_TASK = 25_000, 500_000  # readings
SHORT_BATCH = 2000  # readings; with fewer, Python takes longer than the kernels
READINGS_KEPT = 5_000_000
CUT_SHORT = 0.9  # of the progress that nearly all good batches reach

SUMMARY_TYPES = {
    "batch": pl.String,
    "samples": pl.Int64,
    "alarm": pl.Boolean,
    "first_alarm": pl.Float64,
    "phase": pl.Int64,
    "tag": pl.String,
    "alarms": pl.Int64,
    "last_alarm": pl.Float64,
    "last_phase": pl.Int64,
    "last_tag": pl.String,
    "alarmed_samples": pl.Int64,
    "peak_score": pl.Float64,
    "fault": pl.String,
    "confidence": pl.Float64,
    "similar_batch": pl.String,
    "status": pl.String,
}


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    judge: Judge
    batches: Batches
    verdicts: pl.DataFrame  # a row per sample
    summary: pl.DataFrame  # a row per batch

    def trace(self, batch: str) -> Trace:
        """One batch in full: every tag's contribution and expected range, and every fault's confidence."""
        return Run(self.judge, batch).step(self.judge.schema.samples(self.batches.select([batch]))[batch])

    def joined(self, later: "Results") -> "Results":
        """Both summaries, with the worst batches in full, so that memory does not grow with an archive."""
        summary = pl.concat([self.summary, later.summary])
        held = {batch.id: batch for batch in (*self.batches, *later.batches)}
        worst = summary.filter(pl.col("batch").is_in(list(held))).sort(
            "peak_score", descending=True, nulls_last=True
        )
        readings = (pl.col("samples").cum_sum() - pl.col("samples")) * len(self.batches.tags)
        kept = worst.filter(readings < READINGS_KEPT)["batch"].to_list()
        batches = replace(later.batches, items=tuple(held[batch] for batch in kept))
        verdicts = pl.concat([self.verdicts, later.verdicts]).filter(pl.col("batch").is_in(kept))
        return Results(self.judge, batches, verdicts, summary)

    def _repr_html_(self) -> str:
        return import_module("phasewatch.report").notebook_html(self)  # only notebooks come up this way

    def __repr__(self) -> str:
        return f"{self.summary['alarm'].sum()} of {len(self.summary)} batches alarmed\n{self.summary}"


def replay(judge: Judge, finish: float, batches: Batches) -> Results:
    judge.schema.columns_in(batches)
    ordered = sorted(batches, key=lambda batch: natural_order(batch.id))
    readings = np.cumsum([0, *(batch.values.size for batch in ordered)])
    task_of = readings[:-1] * _task_count(int(readings[-1])) // max(readings[-1], 1)
    edges = [0, *np.flatnonzero(np.diff(task_of)) + 1]
    tasks = [
        replace(batches, items=tuple(ordered[start:end]))
        for start, end in zip(edges, [*edges[1:], len(ordered)], strict=True)
    ]
    run = run_brief_tasks if readings[-1] >= SHORT_BATCH * len(ordered) else partial(run_tasks, threads=False)
    tables = run(partial(_tables, judge, finish), tasks, "Monitoring")
    verdicts, summaries = zip(*tables, strict=True)
    return Results(judge, batches, pl.concat(verdicts), pl.concat(summaries))


def _task_count(readings: int) -> int:
    """As few as keep every core equally busy."""
    if (most := readings // FEWEST_PER_TASK) < 2:
        return 1
    return min(most, math.ceil(readings / MOST_PER_TASK / cores()) * cores())


def _tables(judge: Judge, finish: float, batches: Batches) -> tuple[pl.DataFrame, pl.DataFrame]:
    rows, columns, statuses = [], [], []
    # Each trace is let go before the next, so that its arrays' memory is used again while in cache.
    for batch, samples in judge.schema.samples(batches).items():
        trace, time = Run(judge, batch).step(samples), batches[batch].time
        rows.append(_summarise(trace, time, finish))
        columns.append((time, *_columns(trace)))
        statuses += trace.status
    summary = pl.DataFrame(rows, schema=SUMMARY_TYPES)
    time, phase, score, alarm, tag, fault, confidence, *statistics = map(
        np.concatenate, zip(*columns, strict=True)
    )
    verdicts = (
        summary["batch"].gather(np.repeat(np.arange(len(rows)), summary["samples"])),
        time,
        phase + 1,
        score,
        alarm,
        _named(judge.names.tags, tag, ~np.isnan(score)),
        _named(judge.names.faults, fault, alarm),
        confidence,
        pl.Series(statuses, dtype=pl.String),
        *statistics,
    )
    names = (*COLUMNS, *judge.detector.statistics)
    for column in ("first_alarm", "last_alarm"):
        summary = _as_given(summary, column, batches)
    table = pl.DataFrame(dict(zip(names, verdicts, strict=True)), nan_to_null=True)
    return _as_given(table, "time", batches), summary


def _columns(trace: Trace) -> tuple[np.ndarray, ...]:
    detection, confidence = trace.detection, np.full(len(trace.alarm), np.nan)
    if trace.diagnosis:
        confidence[trace.alarm] = trace.diagnosis.confidence[trace.alarm].max(axis=1)
    leading = trace.leading_tag, trace.leading_fault
    return detection.phase, detection.score, trace.alarm, *leading, confidence, *detection.statistics.T


def _named(names: tuple[str, ...], index: Ints, shown: Flags) -> pl.Series:
    return pl.Series([*names, None], dtype=pl.String).gather(np.where(shown, index, len(names)))


def _summarise(trace: Trace, time: np.ndarray, finish: float) -> dict[str, Any]:
    """An alarm may clear and another rise. The diagnosis is from the end of the last, which knows most."""
    detection, alarmed = trace.detection, np.flatnonzero(trace.alarm)
    rises = alarmed[(alarmed == 0) | ~trace.alarm[alarmed - 1]]
    peak = np.fmax.reduce(detection.score)
    row = {
        "batch": trace.batch,
        "samples": len(time),
        "alarm": len(alarmed) > 0,
        "alarms": len(rises),
        "alarmed_samples": len(alarmed),
        "peak_score": None if np.isnan(peak) else peak,
        "status": _batch_status(trace, finish),
    }
    if len(alarmed):
        first, last, end = (trace.row(at).verdicts([time[at]])[0] for at in (*rises[[0, -1]], alarmed[-1]))
        row |= {"first_alarm": first.time, "phase": first.phase, "tag": first.tag}
        row |= {"last_alarm": last.time, "last_phase": last.phase, "last_tag": last.tag}
        row |= {"fault": end.fault, "confidence": end.confidence, "similar_batch": end.similar_batch}
    return row


def _batch_status(trace: Trace, finish: float) -> str:
    statuses = set(trace.status)
    if statuses == {NOT_SCORED}:
        return NOT_SCORED
    parts = ["cut short"] if trace.detection.progress[-1] < CUT_SHORT * finish else []
    if statuses != {OK}:
        clauses = {clause for status in statuses for clause in status.split("; ")}
        parts += [words for words in (*TIMING_WORDS.values(), UNFAMILIAR_CAMPAIGN) if words in clauses]
        lost = [f"{clause.removeprefix('lost:')}," for clause in clauses if clause.startswith("lost:")]
        if tags := [tag for tag in trace.names.tags if any(f" {tag}," in each for each in lost)]:
            parts.append(f"lost: {', '.join(tags)}")
        if unscored := trace.status.count(NOT_SCORED):
            parts.append(f"{unscored} of {len(trace.status)} samples not scored")
    return "; ".join(parts) or OK


def _as_given(table: pl.DataFrame, column: str, batches: Batches) -> pl.DataFrame:
    if not batches.timestamps:
        return table
    stamps = time_column(table[column].fill_null(0).to_numpy(), True, batches.time_zone)
    return table.with_columns(pl.when(pl.col(column).is_not_null()).then(stamps).alias(column))

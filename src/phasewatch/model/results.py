"""What `monitor` gives."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from phasewatch.data.batches import Batches
from phasewatch.forecast.answers import Forecast
from phasewatch.forecast.outlook import Forecasts
from phasewatch.model.baseline import Baseline, BaselineState, Change
from phasewatch.model.judge import Judge
from phasewatch.model.run import Run
from phasewatch.model.verdicts import Trace
from phasewatch.notebook import Displayable

READINGS_KEPT = 5_000_000

Unit = str | None  # its name in the data; None where the data names none


@dataclass(frozen=True, eq=False, repr=False)
class Results(Displayable):
    judge: Judge
    batches: Batches
    verdicts: pl.DataFrame  # a row per sample
    summary: pl.DataFrame  # a row per batch
    frozen: bool
    order: dict[Unit, list[str]]  # in which each unit's batches were judged
    began: dict[str, BaselineState]  # what each batch was judged against
    baselines: dict[Unit, Baseline]  # after each unit's last batch
    changes: tuple[Change, ...]  # the sudden ones, in order
    outlooks: dict[str, Forecasts]  # by batch, in the order of judging
    notes: tuple[str, ...] = ()

    @property
    def baseline(self) -> Baseline:
        """After the last batch, where there is only one unit."""
        (baseline,) = self.baselines.values()
        return baseline

    @cached_property
    def forecasts(self) -> pl.DataFrame:
        """A row per sample and target: `batch`, `time`, `target`, `forecast`, `low`, `high` and `in_spec`.

        Example:
            >>> results.forecasts.filter(target="titre").group_by("batch").last()
        """
        targets, ids = self.judge.schema.targets, self.verdicts["batch"].unique(maintain_order=True)
        # In the order of judging, so that each batch's forecasts build on the work for the one before.
        tables = {batch: found.table() for batch, found in self.outlooks.items()}
        numbers = np.concatenate([tables[batch] for batch in ids]).reshape(-1, 4)
        sample, target = np.divmod(np.arange(len(numbers)), len(targets))
        columns = {name: self.verdicts[name].gather(sample) for name in ("batch", "time")}
        columns["target"] = pl.Series(targets, dtype=pl.String).gather(target)
        return pl.DataFrame(columns | dict(zip(Forecast._fields, numbers.T, strict=True)), nan_to_null=True)

    def trace(self, batch: str) -> Trace:
        """One batch in full: every tag's contribution and expected range, and every fault's confidence.

        Args:
            batch: Its name.

        Returns:
            A `Trace` of arrays with a row for each sample.

        Example:
            >>> results.trace("B-1042").detection.contributions
        """
        samples = self.judge.schema.samples(self.batches.select([batch]))[batch]
        return self._start(batch).step(samples)

    def run(self, batch: str, samples: int | None = None) -> Run:
        """One batch as it stood after so many samples, or all, for its `reasons` and `course`.

        Example:
            >>> results.run("B-1042", 200).reasons("titre")
        """
        run = self._start(batch)
        run.step(self.judge.schema.samples(self.batches.select([batch]))[batch].rows(slice(samples)))
        return run

    def _start(self, batch: str) -> Run:
        conditions = self.outlooks[batch].outlook.conditions
        if self.frozen:
            return Run(self.judge, batch, conditions=conditions)
        return Baseline(self.judge, self.began[batch]).start(batch, conditions=conditions)

    def joined(self, later: Results) -> Results:
        """Both summaries, with the worst batches in full, so that memory does not grow with an archive."""
        summary = pl.concat([self.summary, later.summary])
        held = {batch.id: batch for batch in (*self.batches, *later.batches)}
        worst = summary.filter(pl.col("batch").is_in(list(held))).sort(
            "peak_score", descending=True, nulls_last=True
        )
        readings = (pl.col("samples").cum_sum() - pl.col("samples")) * len(self.batches.tags)
        kept, began = worst.filter(readings < READINGS_KEPT)["batch"].to_list(), self.began | later.began
        outlooks, shown = self.outlooks | later.outlooks, set(kept)
        going_on = {change.batches[0] for change in later.changes}
        return replace(
            later,
            batches=replace(later.batches, items=tuple(held[batch] for batch in kept)),
            verdicts=pl.concat([self.verdicts, later.verdicts]).filter(pl.col("batch").is_in(kept)),
            summary=summary,
            order={
                unit: self.order.get(unit, []) + later.order.get(unit, [])
                for unit in self.order | later.order
            },
            began={batch: began[batch] for batch in kept},
            outlooks={batch: own for batch, own in outlooks.items() if batch in shown},
            baselines=self.baselines | later.baselines,
            changes=(
                *(change for change in self.changes if change.batches[0] not in going_on),
                *later.changes,
            ),
        )

    def __repr__(self) -> str:
        return f"{self.summary['alarm'].sum()} of {len(self.summary)} batches alarmed\n{self.summary}"

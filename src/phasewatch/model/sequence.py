"""Judging a unit's batches one after another, each against the baseline that those before it left."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from phasewatch.data.attributes import Attributes
from phasewatch.data.batches import Batch, Batches, natural_order
from phasewatch.data.samples import Samples
from phasewatch.model.baseline import Baseline
from phasewatch.model.run import Run
from phasewatch.model.verdicts import Trace


def in_order(batches: Batches) -> list[Batch]:
    """By the time at which they began, or else by the natural order of their ids."""
    return sorted(batches, key=lambda batch: (batches.dated * batch.time[0], natural_order(batch.id)))


def by_unit(batches: Batches) -> dict[str | None, list[Batch]]:
    """Each unit's batches, in order. Campaigns and grades take turns on one unit, and share its baseline."""
    units: dict[str | None, list[Batch]] = {}
    for batch in in_order(batches):
        units.setdefault(batch.campaign if batches.names_units else None, []).append(batch)
    return units


@dataclass
class Succession:
    """A batch, its label and its results count once it has ended: one that overlaps it knows none."""

    baseline: Baseline
    frozen: bool
    labels: Mapping[str, str]
    dated: bool
    quality: Attributes = field(default_factory=Attributes)
    _running: list[tuple[float, Run]] = field(default_factory=list)  # by the time that they end

    def judge(self, batch: Batch, samples: Samples) -> Trace:
        """Call `end_before` first."""
        run = self.baseline.start(batch.id, self.frozen)
        self._running.append((batch.time[-1], run))
        self._running.sort(key=lambda each: each[0])
        return run.step(samples)

    def end_before(self, batch: Batch | None) -> dict[str, Baseline]:
        """End the batches that were over when this one began, or all. Give the baseline after each."""
        ended = {}
        while self._running and (batch is None or not self.dated or self._running[0][0] <= batch.time[0]):
            _, run = self._running.pop(0)
            baseline = self.baseline.after(run, self.labels.get(run.batch))
            ended[run.batch] = self.baseline = reported(baseline, run.batch, self.quality)
        return ended


def reported(baseline: Baseline, batch: str, quality: Attributes) -> Baseline:
    """With the table's results for this batch. Attributes that are not forecast are passed over."""
    results = {
        name: value for name, value in quality.of(batch).items() if name in baseline.judge.schema.quality
    }
    return baseline.with_results(batch, results) if results else baseline


def caught_up(baseline: Baseline, quality: Attributes, coming: Collection[str]) -> Baseline:
    """With late results of the batches before those `coming`.

    A plant may use an id again, so a result of the history is never replaced here; `learn` does that.
    """
    ledger, skipped = baseline.state.ledger, set(coming)
    for entry in {each.batch: each for each in ledger.entries if each.batch not in skipped}.values():
        if entry.number >= ledger.begun or not entry.measured:
            baseline = reported(baseline, entry.batch, quality)
    return baseline

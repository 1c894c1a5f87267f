"""A history as a table of (batches, zones, tags): each batch aligned on the usual course, and averaged."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from phasewatch.arrays import Flags, Floats, Ints
from phasewatch.data.samples import History
from phasewatch.detect.trajectory.instruments import Recording
from phasewatch.exploration.parameters import Parameters
from phasewatch.model.schema import GAP_PERIODS, GAP_SHARE
from phasewatch.parallel import even_slices, run_tasks
from phasewatch.phases.course import learn_course
from phasewatch.phases.division import divide
from phasewatch.phases.profile import Placed, Profile, zone_means
from phasewatch.settings import Settings

TASK_READINGS = 2_000_000


@dataclass(frozen=True, eq=False)
class Aligned:
    """The zones are equal parts of the usual course. NaN is a zone in which a tag was not read."""

    placed: list[Placed]  # oldest first; positions are in zones
    level: Floats  # (batches, zones, tags) the mean reading
    roughness: Floats  # (batches, zones, tags) the mean change from one reading to the next
    durations: Floats  # (batches, phases + 1) of each phase, and last of the whole batch
    cluster: Ints  # (batches,) batches with a clear gap to the others share a number
    named: Ints  # (batches,) the code of the campaign that the data gives its cluster
    origin: float  # the time that the data gives a batch's start; 0 for timestamps
    edges: Floats  # (zones + 1,) the time at which a usual batch enters each zone, and leaves the last
    phase_starts: Floats  # (phases,) in zones
    floor: Floats  # (tags,) the least difference that the record can show
    lively: Flags  # (tags,) it changes at most readings, unlike a set point or a tag with a deadband
    period: float
    cells: int  # of the course, each about a sample long
    tracking: str
    would_warp: bool  # warping would make the batches agree better

    @property
    def zones(self) -> int:
        return self.level.shape[1]

    def phase_at(self, zone: float) -> int:
        """Counted from 0."""
        return int(np.searchsorted(self.phase_starts, zone, "right")) - 1

    def time_at(self, zone: float) -> float:
        return float(np.interp(zone, np.arange(len(self.edges)), self.edges))

    def own_time(self, batch: int, zone: float) -> float:
        """When this batch reached the zone, or else ended."""
        placed = self.placed[batch]
        return self.origin + float(np.fmin(_entered(placed, np.array(zone)), placed.elapsed[-1]))


def align(history: History, left_out: set[str], origin: float, p: Parameters, warp: bool) -> Aligned:
    """The batches `left_out` take no part in learning the course. Without `warp`, it is followed rigidly."""
    whole = history.without(left_out)
    recording = Recording.of(whole)
    best, known, rigid = learn_course(whole, "auto", recording.floor)
    tracker = best if warp else rigid
    known = known if tracker is best else {}
    placed = [known.get(batch) or tracker.follow(each).settled() for batch, each in history.batches.items()]
    zones = int(np.clip(tracker.cells // 2, 1, p.zones))
    gap = max(GAP_PERIODS * history.period, GAP_SHARE * tracker.cells * tracker.cell_time)
    tables = in_tasks(partial(_summarised, tracker.profile, zones, gap), placed, "Aligning")
    level, roughness = np.concatenate(tables, axis=1)

    starts = (
        tracker.bounds[:, 0]
        if len(tracker.steps)
        else divide(tracker.profile.mean.mean(0), Settings(projection="none"))
    )
    scale = zones / tracker.cells

    durations = np.array([_durations(each, starts, gap) for each in placed])
    if tracker.mode == "clock":  # then the phases are stretches of the clock, and last as they must
        durations[:, :-1] = np.nan
    cluster = np.array([each.campaign[-1] for each in placed])
    placed = [each._replace(position=(each.position + 0.5) * scale) for each in placed]
    edges = origin + _edges(placed, zones)
    return Aligned(
        placed=placed,
        level=level,
        roughness=roughness,
        durations=durations,
        cluster=cluster,
        named=tracker.named[cluster],
        origin=origin,
        edges=edges,
        phase_starts=starts.astype(float) * scale,
        floor=recording.floor,
        lively=recording.lively,
        period=history.period,
        cells=tracker.cells,
        tracking=tracker.mode,
        would_warp=best is not tracker,
    )


def in_tasks(work: Callable[[list[Placed]], Floats], placed: list[Placed], doing: str) -> list[Floats]:
    """`work` on runs of batches, each big enough to be worth sending to a cluster."""
    tasks = min(len(placed), 1 + sum(each.values.size for each in placed) // TASK_READINGS)
    return run_tasks(work, [placed[part] for part in even_slices(len(placed), tasks)], doing)


def _summarised(profile: Profile, zones: int, gap: float, batches: list[Placed]) -> Floats:
    """Residuals are averaged, not readings, or a missing sample on a steep stretch would shift the mean."""
    cells = profile.mean.shape[1]
    usual = [zone_means(mean, (np.arange(cells) + 0.5) / cells, zones) for mean in profile.mean]
    tables = np.empty((2, len(batches), zones, profile.mean.shape[2]))
    for index, each in enumerate(batches):
        share = (each.position + 0.5) / cells
        residuals = each.values - profile.compare(each)[0]
        tables[0, index] = usual[each.campaign[-1]] + zone_means(residuals, share, zones)
        changes = np.abs(np.diff(each.values, axis=0))
        changes[np.diff(each.elapsed) > gap] = np.nan
        tables[1, index] = zone_means(changes, share[1:], zones)
    return tables


def _entered(placed: Placed, positions: Floats) -> Floats:
    """When the batch first reached each position; NaN if it never did."""
    rows = np.searchsorted(np.maximum.accumulate(placed.position), positions)
    return np.append(placed.elapsed, np.nan)[rows]


def _durations(placed: Placed, starts: Ints, gap: float) -> Floats:
    """A phase has none if it began or ended in a `gap` of the record, or one longer."""
    elapsed = placed.elapsed
    rows = np.searchsorted(np.maximum.accumulate(placed.position), starts[1:] - 0.5)
    unseen = np.r_[elapsed[0], np.diff(elapsed), 0][rows] > gap
    entered = np.where(unseen, np.nan, np.append(elapsed, elapsed[-1])[rows])
    return np.r_[np.diff(np.r_[0, entered, elapsed[-1]]), elapsed[-1]]


def _edges(placed: list[Placed], zones: int) -> Floats:
    edges = np.arange(zones + 1, dtype=np.float64)
    return np.median([np.fmin(_entered(each, edges), each.elapsed[-1]) for each in placed], axis=0)

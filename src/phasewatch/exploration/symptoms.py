"""What is wrong with an odd batch: which tag, in what shape, from when and by how much."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from phasewatch.arrays import Floats, Ints
from phasewatch.exploration.alignment import Aligned
from phasewatch.exploration.findings import Shape, Symptom
from phasewatch.exploration.oddness import Oddness
from phasewatch.exploration.parameters import Parameters
from phasewatch.exploration.reference import reference
from phasewatch.exploration.tables import centred, mean, median

CLEAR = 0.75  # of the limit, for a tag to be named
RIVAL = 0.2  # of the strongest tag's score, for an earlier one to lead
MOST_RIVALS = 8
FITS = 0.8  # share of a departure that a step or a ramp must explain to be called one
SIMPLER = 1.5  # times the misfit of a spell that a step or a ramp may have
SHORTEST = 3  # zones of a step or a ramp
AT_ONCE = 0.03  # share of the course before which a step is an offset


class Fit(NamedTuple):
    shape: Shape
    first: int  # zone
    end: int
    explained: float  # share of the departure's sum of squares
    steplike: float  # the best ramp's misfit over the best step's


@dataclass(frozen=True, eq=False)
class Examiner:
    aligned: Aligned
    oddness: Oddness
    campaign: Ints
    tags: Sequence[str]
    departure: Floats  # (batches, zones, tags) from what was expected
    spread: Floats

    @classmethod
    def of(
        cls, aligned: Aligned, oddness: Oddness, campaign: Ints, tags: Sequence[str], p: Parameters
    ) -> Self:
        level = centred(aligned.level, campaign)
        table, floor = level.reshape(len(level), -1), np.tile(aligned.floor / 2, aligned.zones)
        expected, spread, _ = reference(table, oddness.ordinary, campaign, floor, p)
        departure = (table - expected).reshape(level.shape)
        return cls(aligned, oddness, campaign, tags, departure, spread.reshape(level.shape))

    def leading(self, batch: int) -> tuple[str, int]:
        """The kind of evidence that tells most, and its column. Of several clear tags, the first to move."""
        level, relation, roughness, timing = self.oddness.evidence
        scores = {"level": level.score, "timing": timing, "roughness": roughness.score}
        sizes = {kind: np.abs(each[batch]) for kind, each in (scores | {"relation": relation.score}).items()}
        top = max(each.max() for each in sizes.values())
        least = min(max(CLEAR * self.oddness.limit, RIVAL * top), top)
        kind = "timing" if sizes["timing"].max() == top else next(k for k in sizes if sizes[k].max() >= least)
        ranked = np.argsort(-sizes[kind], kind="stable")[:MOST_RIVALS]
        rivals = ranked[sizes[kind][ranked] >= least].tolist()
        if kind != "level":
            return kind, rivals[0]
        firsts = [self.fit(batch, tag).first for tag in rivals]
        return kind, next(tag for tag, first in zip(rivals, firsts, strict=True) if first <= min(firsts) + 1)

    def symptom(self, batch: int, kind: str, column: int) -> Symptom:
        aligned, evidence = self.aligned, self.oddness.evidence
        peers = self.oddness.ordinary & (self.campaign == self.campaign[batch])
        peers = peers if peers.any() else self.oddness.ordinary
        if kind == "timing":
            durations, whole = aligned.durations[:, column], column == len(aligned.phase_starts)
            lengths = float(durations[batch]), float(median(durations[peers]))
            start = 0.0 if whole else float(aligned.durations[batch, :column].sum())
            strength = abs(evidence.timing[batch, column]) / self.oddness.limit
            phase = None if whole else column + 1
            return Symptom("duration", None, phase, start, start + lengths[0], *lengths, strength)
        departures = getattr(evidence, kind)
        shape: Shape = "roughness" if kind == "roughness" else "relation"
        first, end = departures.window[batch, column].tolist()
        if kind == "level":
            shape, first, end, *_ = self.fit(batch, column)
        zones = np.arange(first, end)
        table = (aligned.roughness if kind == "roughness" else aligned.level)[:, :, column]
        zones = zones[~np.isnan(table[batch, zones] + self.departure[batch, zones, column])]
        zones = zones[-1:] if shape == "ramp" else zones
        value = float(mean(table[batch, zones]))
        if kind == "roughness":
            normal = float(median(mean(table[peers][:, zones].T)))
        else:
            normal = value - float(mean(self.departure[batch, zones, column]))
        times = aligned.own_time(batch, first), aligned.own_time(batch, end)
        strength = abs(departures.score[batch, column]) / self.oddness.limit
        return Symptom(
            shape, self.tags[column], aligned.phase_at(first + 0.5) + 1, *times, value, normal, strength
        )

    def fit(self, batch: int, tag: int) -> Fit:
        """The step, ramp or spell that best explains the departure, by weighted least squares."""
        departure, spread = self.departure[batch, :, tag], self.spread[batch, :, tag]
        known = ~np.isnan(departure + spread)
        score = self.oddness.evidence.level.score[batch, tag]
        first, end = self.oddness.evidence.level.window[batch, tag].tolist()
        if not known.any():
            return Fit("spell", first, end, 0.0, 1.0)
        # A stretch in which the tag is off, and so never varies, must not outweigh the rest.
        typical = np.median(
            spread[known & (spread >= np.nanmin(spread[first:end], initial=spread[known].max()))]
        )
        weight = np.where(known, 1 / np.fmax(spread, typical / 2) ** 2, 0)
        signed = np.nan_to_num(departure) * np.copysign(1, score)
        total = float(weight @ signed**2) + 1e-300

        def best(patterns: Floats) -> tuple[int, float]:
            gains = np.maximum(patterns @ (weight * signed), 0) ** 2 / (patterns**2 @ weight + 1e-300)
            return int(gains.argmax()), max(total - float(gains.max()), 0) + 1e-3 * total

        zones = len(departure)
        steps, ramps, spells, bounds = _patterns(zones)
        (step, step_misfit), (ramp, ramp_misfit), (spell, spell_misfit) = map(best, (steps, ramps, spells))
        misfit, steplike = min(step_misfit, ramp_misfit), ramp_misfit / step_misfit
        begins = step // 2 if steplike >= 1 else ramp
        noise = float(weight @ np.nan_to_num(spread) ** 2)
        explained = 1 - max(misfit - noise, 0) / total
        if explained < FITS or misfit > SIMPLER * spell_misfit or known[begins:].sum() < min(SHORTEST, zones):
            return Fit("spell", *bounds[spell], 1 - spell_misfit / total, 1.0)
        if steplike >= 1 and begins <= AT_ONCE * zones:
            return Fit("offset", 0, zones, explained, steplike)
        return Fit("step" if steplike >= 1 else "ramp", begins, zones, explained, steplike)


@cache
def _patterns(zones: int) -> tuple[Floats, Floats, Floats, list[tuple[int, int]]]:
    """Steps at every half zone, ramps from every zone, and every spell with its first zone and end."""
    zone = np.arange(zones)
    steps = np.clip(zone + 1 - np.arange(2 * zones)[:, None] / 2, 0, 1)
    ramps = np.maximum(zone + 0.5 - zone[:, None], 0)
    first, last = np.triu_indices(zones)
    spells = (zone >= first[:, None]) & (zone <= last[:, None])
    return steps, ramps, spells.astype(float), list(zip(first.tolist(), (last + 1).tolist(), strict=True))

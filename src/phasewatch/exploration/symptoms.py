"""What is wrong with an odd batch: which tag, in what shape, from when and by how much."""

from collections.abc import Sequence
from typing import NamedTuple, get_args

import numpy as np

from phasewatch.arrays import Floats, Ints
from phasewatch.exploration.alignment import Aligned
from phasewatch.exploration.findings import Shape, Symptom
from phasewatch.exploration.oddness import Kind, Oddness
from phasewatch.exploration.parameters import Parameters
from phasewatch.exploration.reference import reference
from phasewatch.exploration.shapes import SHOWS, Fit, fit_shape, zone_correlation
from phasewatch.exploration.tables import centred, mean, median

CLEAR = 0.75  # of the limit, for a tag to be named
RIVAL = 0.15  # of the strongest score, for a plainer kind of evidence to lead
TOGETHER = 0.05  # share of the course within which two tags show at once
NOISY = 3.0  # times its score for roughness that noise alone may give a level
MOST_RIVALS = 12


class Sign(NamedTuple):
    """One column of the evidence."""

    kind: Kind
    column: int  # the tag, or for timing the phase


class Examiner:
    """Compares odd batches, zone by zone, with the ordinary ones around them."""

    def __init__(
        self, aligned: Aligned, oddness: Oddness, campaign: Ints, tags: Sequence[str], p: Parameters
    ) -> None:
        self.aligned, self.oddness, self.campaign, self.tags = aligned, oddness, campaign, tags
        level = centred(aligned.level, campaign)
        table, floor = level.reshape(len(level), -1), np.tile(aligned.floor / 2, aligned.zones)
        expected, spread, _ = reference(table, oddness.ordinary, campaign, floor, p)
        self._departure = (table - np.nan_to_num(expected)).reshape(level.shape)
        spread = spread.reshape(level.shape)
        # A tag that is read seldom has zones in which too few batches read it.
        self._spread = np.where(np.isnan(spread), np.fmax(median(median(spread)), aligned.floor), spread)
        self._correlations: dict[int, Floats] = {}
        self._fits: dict[tuple[int, int], Fit] = {}

    def leading(self, batch: int) -> Sign:
        """A level if any is clearly off, as that is the plainest to tell.

        Of several, the first to show and then the most abrupt: the others are likelier to be its effects.
        """
        evidence, clear = self.oddness.evidence, CLEAR * self.oddness.limit
        sizes = {kind: np.abs(evidence.of(kind)[batch]) for kind in get_args(Kind)}
        top = max(each.max() for each in sizes.values())
        # Levels may be off merely because the batch is late, or the tag noisy or stuck.
        tag = int(sizes["level"].argmax())
        if clear < sizes["roughness"][tag] >= sizes["level"][tag] / NOISY:
            return Sign("roughness", tag)
        least = top if sizes["timing"].max() == top else min(max(clear, RIVAL * top), top)
        kind = next(kind for kind in sizes if sizes[kind].max() >= least)
        ranked = np.argsort(-sizes[kind], kind="stable")[:MOST_RIVALS].tolist()
        rivals = [tag for tag in ranked if sizes[kind][tag] >= clear]
        if kind != "level" or len(rivals) < 2:
            return Sign(kind, ranked[0])
        signs = {tag: self._first_sign(batch, tag) for tag in rivals}
        first = min(zone for zone, _ in signs.values()) + TOGETHER * self.aligned.zones
        return Sign(
            kind, max((tag for tag in rivals if signs[tag][0] <= first), key=lambda tag: signs[tag][1])
        )

    def score(self, batches: Ints | int, sign: Sign) -> Floats:
        """Signed, over the limit."""
        return self.oddness.evidence.of(sign.kind)[batches, sign.column] / self.oddness.limit

    def symptom(self, batch: int, sign: Sign) -> Symptom:
        aligned, (kind, column), strength = self.aligned, sign, abs(float(self.score(batch, sign)))
        peers = self.oddness.ordinary & (self.campaign == self.campaign[batch])
        peers = peers if peers.any() else self.oddness.ordinary
        if kind == "timing":
            durations, whole = aligned.durations[:, column], column == len(aligned.phase_starts)
            own, usual = float(durations[batch]), float(median(durations[peers]))
            start = aligned.origin if whole else aligned.own_time(batch, aligned.phase_starts[column])
            return Symptom(
                "duration", None, None if whole else column + 1, start, start + own, own, usual, strength
            )
        shape: Shape = "roughness" if kind == "roughness" else "relation"
        start, end = getattr(self.oddness.evidence, kind).window[batch, column].tolist()
        if kind == "level":
            shape, start, end, *_ = self.fit(batch, column)
        zones, departure = np.arange(int(np.ceil(start)), end), self._departure[batch, :, column]
        if kind == "roughness":
            roughness = mean(aligned.roughness[:, zones, column].T)
            value, normal = float(roughness[batch]), float(median(roughness[peers]))
        else:
            zones = zones[~np.isnan(departure[zones])][-1 if shape == "ramp" else 0 :]
            value = float(mean(aligned.level[batch, zones, column]))
            normal = value - float(mean(departure[zones]))
        phase, times = (
            aligned.phase_at(start + 0.5) + 1,
            (aligned.own_time(batch, each) for each in (start, end)),
        )
        return Symptom(shape, self.tags[column], phase, next(times), next(times), value, normal, strength)

    def fit(self, batch: int, tag: int) -> Fit:
        if (batch, tag) not in self._fits:
            self._fits[batch, tag] = self._fitted(batch, tag)
        return self._fits[batch, tag]

    def _first_sign(self, batch: int, tag: int) -> tuple[int, float]:
        """The zone from which the tag stays off up to its peak, and how far off it soon is."""
        level = self.oddness.evidence.level
        z = (self._departure[batch, :, tag] / self._spread[batch, :, tag]) * np.sign(level.score[batch, tag])
        first, end = level.window[batch, tag]
        peak = first + np.nan_to_num(z[first:end]).argmax()
        shows = int(np.flatnonzero(z[:peak] < SHOWS).max(initial=-1)) + 1
        return shows, float(np.nan_to_num(z[shows : shows + 2]).max())

    def _fitted(self, batch: int, tag: int) -> Fit:
        departure, spread = self._departure[:, :, tag], self._spread[:, :, tag]
        first, end = self.oddness.evidence.level.window[batch, tag].tolist()
        if tag not in self._correlations:
            self._correlations[tag] = zone_correlation((departure / spread)[self.oddness.ordinary])
        # A stretch in which the tag is off, and so never varies, must not outweigh the one that matters.
        own = np.fmax(spread[batch], median(spread[batch, first:end]) / 2)
        upwards = departure[batch] * np.copysign(1, self.oddness.evidence.level.score[batch, tag])
        return fit_shape(upwards, own, self._correlations[tag])

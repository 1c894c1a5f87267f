"""Predicting how far the next batch will lie from the fitted mean, from the good batches before it.

Tags that move together must be followed together, or their relations would break. So the zone means of
each batch are whitened, and each whitened tag is followed by a bank of exponential smoothers, averaged by how
well each has lately predicted (dynamic model averaging). A steady tag is thus followed slowly, at no cost in
noise, and a drifting one fast.
"""

from typing import Annotated, NamedTuple

import numpy as np

from phasewatch.arrays import Floats, Singles
from phasewatch.detect.following.parameters import Parameters
from phasewatch.phases.smoothing import smooth

ZONES = 16
SMOOTHERS = 4
LEAST_NOISE = 0.1  # spreads; of a zone's mean from one batch to the next
LEAST_VARIANCE = 0.01  # of any direction, so that no relation is trusted too far


class Grid(NamedTuple):
    """Between the cells of a batch and whitened zones."""

    averaging: Annotated[Floats, "zones cells"]
    interpolating: Annotated[Floats, "cells zones"]
    whitening: Annotated[Floats, "tags tags"]
    colouring: Annotated[Floats, "tags tags"]  # its inverse
    noise: Annotated[Floats, "zones tags"]  # the spread of whitened zone means from one batch to the next
    batch_noise: Annotated[Floats, "tags"]  # of their mean over a batch, once each is divided by that

    @classmethod
    def of(cls, cells: int, tags: int) -> Grid:
        """With no whitening yet."""
        zones = min(ZONES, max(1, cells // 5))
        member = np.arange(cells) * zones // cells == np.arange(zones)[:, None]
        averaging = member / member.sum(axis=1, keepdims=True)
        centres = averaging @ np.arange(cells)
        interpolating = np.column_stack([np.interp(np.arange(cells), centres, one) for one in np.eye(zones)])
        return cls(
            averaging, interpolating, np.eye(tags), np.eye(tags), np.ones((zones, tags)), np.ones(tags)
        )

    def zones(self, table: Floats) -> Floats:
        return self.averaging @ table @ self.whitening

    def cells(self, zones: Floats) -> Floats:
        return self.interpolating @ (zones @ self.colouring)

    def fitted(self, differences: Floats) -> Grid:
        """To the (pairs, zones, tags) differences of consecutive batches, which drift hardly inflates."""
        differences = differences - np.median(differences, axis=0)  # a steady trend is no noise
        size = np.maximum(_spread(differences), LEAST_NOISE)
        rows = np.clip(differences / np.sqrt(2) / size, -3, 3).reshape(-1, size.shape[1])
        correlation = rows.T @ rows / len(rows)
        # Correlations that so few batches would show by chance are dropped.
        chance = np.log(size.shape[1] + 2) / len(differences)
        correlation *= np.maximum(
            1 - chance * (1 - np.minimum(correlation**2, 1)) / (correlation**2 + 1e-12), 0
        )
        np.fill_diagonal(correlation, np.maximum(np.mean(rows**2, axis=0), 0.5))
        variances, axes = np.linalg.eigh(correlation)
        # With about as many tags as rows, some directions hardly vary merely by chance.
        least = np.clip((rows.shape[1] / len(rows)) ** 2, LEAST_VARIANCE, 1)
        roots, scale = np.sqrt(np.maximum(variances, least)), np.median(size, axis=0)
        whitening, colouring = (axes / roots) @ axes.T / scale[:, None], (axes * roots) @ axes.T * scale
        whitened = differences @ whitening
        noise = np.maximum(_spread(whitened), 0.5)
        batch_noise = np.maximum(
            _spread((whitened / noise).mean(axis=1, keepdims=True))[0], len(noise) ** -0.5
        )
        return self._replace(whitening=whitening, colouring=colouring, noise=noise, batch_noise=batch_noise)


class Skill(NamedTuple):
    """How well each whitened tag is being predicted. It is shared by a unit's campaigns."""

    losses: Annotated[Floats, "4 tags"]  # each smoother's discounted log squared error
    variance: Annotated[Floats, "tags"]  # of the errors, as a multiple of the noise

    @classmethod
    def steady(cls, tags: int) -> Skill:
        return cls(np.array([0.0, 0.06, 0.18, 0.3])[:, None].repeat(tags, axis=1), np.ones(tags))

    def weights(self, p: Parameters) -> Floats:
        weights = np.exp(p.evidence * (self.losses.min(axis=0) - self.losses))
        return weights / weights.sum(axis=0)


class Levels(NamedTuple):
    """One campaign's distance from the fitted mean, in the fitted spreads."""

    detail: Annotated[Singles, "cells tags"]  # followed slowly, as it is noisy
    smoothers: Annotated[Floats, "4 zones tags"]  # what each would add to that, whitened
    trend: Annotated[Floats, "zones tags"]  # per batch, whitened
    known: Annotated[Floats, "tags"]  # how many batches it rests on

    @classmethod
    def at_rest(cls, grid: Grid, batches: int) -> Levels:
        zones, tags = grid.noise.shape
        detail = np.zeros((len(grid.interpolating), tags), np.float32)
        return cls(
            detail, np.zeros((SMOOTHERS, zones, tags)), np.zeros((zones, tags)), np.full(tags, float(batches))
        )

    def offset(self, grid: Grid, weights: Floats) -> Floats:
        """(cells, tags) The prediction for the next batch."""
        return self.detail + grid.cells((weights[:, None] * self.smoothers).sum(axis=0))

    def later(self, moving: Floats, batches: float) -> Levels:
        """After so many batches that told nothing."""
        return self._replace(smoothers=self.smoothers + batches * moving * self.trend)

    def after(
        self, p: Parameters, grid: Grid, skill: Skill, error: Floats, tame: Floats
    ) -> tuple[Levels, Skill]:
        """With one more batch, whose `error` from the prediction is `tame` once it is winsorised."""
        weights, settled = skill.weights(p), self.known >= 2
        blend, missed = (weights[:, None] * self.smoothers).sum(axis=0), grid.zones(tame)
        errors, least = missed + blend - self.smoothers, 1 / (self.known + 1)
        gains = np.maximum(_gains(p)[:, None], least)
        trend = settled * (self.trend + p.trend_gain * gains[-1] * errors[-1])
        smoothers = self.smoothers + gains[:, None] * errors
        smoothers[-1] += trend
        gain = np.maximum(np.maximum(_gains(p) @ weights / 2, p.slow_gain), least)
        towards = gain * (grid.cells(blend) + tame)
        detail = self.detail + towards + gain * (error - tame)
        levels = Levels(detail.astype(np.float32), smoothers - grid.zones(towards), trend, self.known + 1)

        standardised, forgetting = errors / grid.noise, p.forgetting * settled
        overall = np.square(standardised.mean(axis=1) / grid.batch_noise)
        squares = (np.square(standardised).mean(axis=1) + p.overall_share * overall) / (1 + p.overall_share)
        losses = skill.losses + forgetting * (np.log(squares + skill.variance / 2) - skill.losses)
        seen = np.minimum(np.square(missed / grid.noise).mean(axis=0), p.winsor**2 * skill.variance)
        variance = np.maximum(skill.variance + forgetting * (seen - skill.variance), 1)
        return levels, Skill(losses, variance)


def _gains(p: Parameters) -> Floats:
    return np.array([p.slow_gain, p.medium_gain, p.fast_gain, p.fast_gain])


def _spread(differences: Floats) -> Floats:
    """Of one batch, by zone and tag; robust, and shared with the zones on either side."""
    spread = 1.48 * np.median(np.abs(differences), axis=0) / np.sqrt(2)
    spread = np.sqrt(
        np.square(np.minimum(np.abs(differences) / np.sqrt(2), 3 * np.maximum(spread, LEAST_NOISE))).mean(
            axis=0
        )
    )
    return np.maximum(smooth(spread, 1), 0.8 * spread)

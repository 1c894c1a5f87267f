"""Kernel Fisher discriminant analysis of the batch so far, between good batches and each taught fault.

It is solved as kernel ridge regression on the class indicators, once for the end of each zone.
"""

from dataclasses import dataclass
from typing import Annotated, NamedTuple, Self

import numpy as np
lazy from scipy.linalg import solve

from phasewatch.arrays import Flags, Floats, Ints, Singles
from phasewatch.diagnose.signature.parameters import Parameters


class Opinion(NamedTuple):
    """Of some batches at the end of a zone. The classes are the faults, and last the good batches."""

    scores: Floats  # (batches, classes) about 1 for a member and 0 otherwise
    cosines: Floats  # (batches, classes) of the mean deviations, with the likest batch of each fault
    excess: Floats  # (batches,) how far it shows what neither its likeliest fault nor a good batch ever did
    nearest: Ints  # (batches, classes) the nearest training batch of each
    parts: Floats  # (batches, tags) how far each tag has moved towards the likeliest fault


class Totals(NamedTuple):
    """Over the zones so far."""

    distance: Floats  # (batches, training batches) squared
    level: Floats  # (batches, tags) the sum of the mean deviations
    outside: Floats  # (batches, faults, tags + 1) the squared excess over the range of a fault and the good
    towards: Floats  # (batches, faults, tags + 1)


@dataclass(frozen=True, eq=False)
class Discriminant:
    classes: Annotated[Ints, "batches"]
    centre: Annotated[Floats, "zones series 8"]
    scale: Annotated[Floats, "zones series 8"]
    weight: Annotated[Singles, "zones series 8"]  # by relevance
    rows: Annotated[Singles, "zones batches series 8"]  # standardised and weighted
    shifts: Annotated[Singles, "zones faults series 8"]  # of each fault's mean from the good batches'
    ranges: Annotated[Singles, "zones 2 faults series 8"]  # of each fault's and the good batches together
    directions: Annotated[Floats, "zones batches tags"]  # of the mean deviations so far
    bandwidth: Annotated[Floats, "zones"]
    coefficients: Annotated[Floats, "zones batches classes"]

    @classmethod
    def fit(cls, p: Parameters, features: Floats, classes: Ints, present: Flags, faults: int) -> Self:
        """`features` is (zones, batches, series, FEATURES), and `present` says who counts in each zone."""
        zones, batches = present.shape
        centre, scale = _standards(features, classes == faults)
        rows = _standardised(p, features, centre[:, None], scale[:, None])
        members = (np.eye(faults + 1, dtype=np.float32)[classes] * present[..., None]).swapaxes(1, 2)
        flat = rows.reshape(zones, batches, -1)
        counts = members.sum(axis=2, keepdims=True)
        means = members @ flat / np.maximum(counts, 1)
        shifts = (means[:, :-1] - means[:, -1:]) * (counts[:, :-1] > 0)
        weight = _relevance(p, flat, members, means, shifts).reshape(centre.shape)
        sides = [(classes == each) | (classes == faults) for each in range(faults)]
        ranges = np.array([[bound(rows[:, own], axis=1) for own in sides] for bound in (np.min, np.max)])

        rows = rows * weight[:, None]
        distance, bandwidth = np.zeros((batches, batches)), np.ones(zones)
        coefficients = np.zeros((zones, batches, faults + 1))
        priors = np.append(np.full(faults, (1 - p.good_weight) / faults), p.good_weight)
        for zone, own in enumerate(present):
            distance += _squared_distances(rows[zone], rows[zone])
            if own.any():
                among, targets = distance[own][:, own], members[zone].T[own]
                bandwidth[zone] = among.mean() or 1
                ridge = p.ridge * (targets @ (counts[zone, :, 0] / priors)) / own.sum()
                gram = np.exp(-among / bandwidth[zone]) + 1 + np.diag(ridge)
                coefficients[zone, own] = solve(gram, targets, assume_a="pos", check_finite=False)
        shifts = shifts.reshape(zones, faults, *centre.shape[1:])
        tables = (weight, rows, shifts, np.ascontiguousarray(ranges.transpose(2, 0, 1, 3, 4)))
        directions = _unit(np.nan_to_num(features[:, :, :-1, 0]).cumsum(axis=0))
        return cls(classes, centre, scale, *tables, directions, bandwidth, coefficients)

    def start(self, batches: int = 1) -> Totals:
        outside, towards = np.zeros((2, batches, *self.shifts.shape[1:3]))
        level = np.zeros((batches, self.directions.shape[2]))
        return Totals(np.zeros((batches, len(self.classes))), level, outside, towards)

    def step(self, p: Parameters, totals: Totals, zone: int, features: Floats) -> Opinion:
        """Take in a zone that has ended: (batches, series, FEATURES)."""
        rows, (low, high) = _standardised(p, features, self.centre[zone], self.scale[zone]), self.ranges[zone]
        weighted, (distance, level, outside, towards) = rows * self.weight[zone], totals
        distance += _squared_distances(weighted, self.rows[zone])
        excess = np.square(rows[:, None] - rows[:, None].clip(low, high)).sum(axis=3)
        np.maximum(outside, excess, out=outside)
        towards += (weighted[:, None] * self.weight[zone] * self.shifts[zone]).sum(axis=3)

        scores = (np.exp(-distance / self.bandwidth[zone]) + 1) @ self.coefficients[zone]
        likeliest = np.arange(len(rows)), scores[:, :-1].argmax(axis=1)
        own = self.classes == np.arange(scores.shape[1])[:, None]
        nearest = np.where(own, distance[:, None], np.inf).argmin(axis=2)
        level += np.nan_to_num(features[:, :-1, 0])
        cosines = np.where(own, (_unit(level) @ self.directions[zone].T)[:, None], 0).max(axis=2)
        cosines[:, -1] = p.aligned
        return Opinion(
            scores,
            cosines,
            outside[likeliest].max(axis=1),
            nearest,
            np.maximum(towards[likeliest][:, :-1], 0),
        )


def _standards(features: Floats, good: Flags) -> tuple[Floats, Floats]:
    """The good batches' mean, and all batches' mean distance from it. A constant feature is left out."""
    known = ~np.isnan(features)
    centre = np.nansum(features[:, good], axis=1) / np.maximum(known[:, good].sum(axis=1), 1)
    scale = np.nansum(np.abs(features - centre[:, None]), axis=1) / np.maximum(known.sum(axis=1), 1)
    varies = known[:, good].any(axis=1) & (scale > 1e-6 * np.abs(centre))
    return centre, np.where(varies, scale, np.inf)


def _standardised(p: Parameters, features: Floats, centre: Floats, scale: Floats) -> Singles:
    """What is missing is taken to be as in good batches."""
    rows = ((features - centre) / (p.knee * scale)).clip(-1e30, 1e30).astype(np.float32)
    rows[np.isnan(rows)] = 0
    return np.float32(p.knee) * np.arcsinh(rows)


def _relevance(p: Parameters, rows: Singles, members: Singles, means: Singles, shifts: Singles) -> Singles:
    """Each feature's weight, by its Fisher ratio between the faults and the good batches."""
    present, counts = members.sum(axis=1)[..., None], members.sum(axis=2, keepdims=True)
    total = np.maximum(present.sum(axis=1), 1)
    within = (present * np.square(rows - members.swapaxes(1, 2) @ means)).sum(axis=1) / total
    within += p.least_within * (present * np.square(rows)).sum(axis=1) / total + 1e-12
    # The mean of a few batches is off by chance.
    ratio = (np.square(shifts) * counts[:, :-1] / (counts[:, :-1] + 3)).mean(axis=1) / within
    return np.power(ratio / (1 + ratio / p.largest_ratio), p.relevance, dtype=np.float32)


def _unit(vectors: Floats) -> Floats:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12)


def _squared_distances(rows: Singles, others: Singles) -> Floats:
    one, other = (each.reshape(len(each), -1).astype(float) for each in (rows, others))
    return np.maximum(
        np.square(one).sum(axis=1)[:, None] + np.square(other).sum(axis=1) - 2 * one @ other.T, 0
    )

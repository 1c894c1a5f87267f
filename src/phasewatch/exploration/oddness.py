"""How odd each batch is, by a forward search: from a tidy core, let in whatever the core can explain."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Self, get_args

import numpy as np
from scipy.special import stdtrit

from phasewatch.arrays import Flags, Floats, Ints
from phasewatch.exploration.alignment import Aligned
from phasewatch.exploration.parameters import Parameters
from phasewatch.exploration.reference import reference
from phasewatch.exploration.tables import centred, mean, median, members_of, robust_spread, window_means

FEWEST_CORE = 4  # batches
MOST_ROUNDS = 12
MOST_RELATED = 300  # tags; the work of relating them grows with the cube of their number
LEAST_UNEXPLAINED = 0.2  # of a tag's spread, however well the others predict it
LEAST_TYPICAL = 1.5  # z-score; a tag that is mostly constant is no tidier than this


Kind = Literal["level", "timing", "roughness", "relation"]  # the plainest to tell first


class Departures(NamedTuple):
    """Of one kind: each batch's furthest z-score for each tag, signed, less what its window forfeits."""

    score: Floats  # (batches, tags)
    window: Ints  # (batches, tags, 2) its first zone and end


class Evidence(NamedTuple):
    level: Departures
    relation: Departures  # of the level, from what the other tags imply
    roughness: Departures
    timing: Floats  # (batches, phases + 1) z-scores of the durations

    def of(self, kind: Kind) -> Floats:
        return self.timing if kind == "timing" else getattr(self, kind).score

    @property
    def scores(self) -> Floats:
        return np.hstack([self.of(kind) for kind in get_args(Kind)])


class Oddness(NamedTuple):
    evidence: Evidence
    limit: float  # on a batch's largest score
    raggedness: float  # above 1, times further out that the limit is than normal scores would need
    ordinary: Flags  # (batches,) the tidy ones, which the others were compared with
    drifting: Flags  # (tags,) its mean over the course wanders from batch to batch

    @property
    def value(self) -> Floats:
        """Above 1 is odd."""
        return np.abs(self.evidence.scores).max(axis=1) / self.limit


def search(aligned: Aligned, campaign: Ints, usable: Flags, p: Parameters) -> Oddness:
    """Only `usable` batches may count as ordinary."""
    features = _Features.of(aligned, campaign, p)
    ordinary, tried = _core(features, campaign, usable, p), set()
    for _ in range(MOST_ROUNDS):
        tried.add(ordinary.tobytes())
        oddness = _judged(features, campaign, ordinary, usable, p)
        ordinary = usable & (oddness.value <= p.admitted)
        if ordinary.tobytes() in tried or ordinary.sum() < FEWEST_CORE:
            break
    return oddness


@dataclass(frozen=True, eq=False)
class _Features:
    """Side by side: the levels in each window, the roughness in the longer ones, and the durations."""

    table: Floats  # (batches, features), less each campaign's median
    floor: Floats  # (features,)
    windows: Ints  # (windows, 2), longest first
    coarse: int  # how many of them are the longer ones
    forfeit: Floats  # (windows, 1)
    tags: int

    @classmethod
    def of(cls, aligned: Aligned, campaign: Ints, p: Parameters) -> Self:
        count, zones, tags = aligned.level.shape
        windows, coarse = _windows(zones, p.finest), len(_windows(zones, p.coarse))
        level = window_means(centred(aligned.level, campaign), windows)
        rough = np.nan_to_num(median(aligned.roughness))
        busy = np.nan_to_num(mean(mean(aligned.roughness)))
        quiet = 2 * aligned.floor + np.where(aligned.lively, 0.1 * median(rough), 2 * busy)
        excess = window_means(aligned.roughness - rough, windows[:coarse])
        roughness = np.log(np.maximum(excess + window_means(rough[None], windows[:coarse]), 0) + quiet)
        table = np.hstack([level.reshape(count, -1), roughness.reshape(count, -1), aligned.durations])

        usual = np.array([median(aligned.level[rows]) for rows in members_of(campaign)])
        slope = np.gradient(usual, axis=1) if zones > 1 else 0 * usual
        mistimed = np.fmax.reduce(np.abs(window_means(slope, windows))) * p.slack * zones
        floor = np.r_[
            np.fmax(aligned.floor / 2, mistimed).ravel(),
            np.full(coarse * tags, p.roughness),
            np.full(aligned.durations.shape[1], max(aligned.period, p.slack * np.ptp(aligned.edges) / 2)),
        ]
        forfeit = np.sqrt(p.brevity * np.log(zones / np.diff(windows)))
        return cls(centred(table, campaign), floor, windows, coarse, forfeit, tags)

    def split(self, table: Floats) -> tuple[Floats, Floats, Floats]:
        """Views of the levels and roughness, as (batches, windows, tags), and of the durations."""
        ends = np.cumsum([len(self.windows), self.coarse]) * self.tags
        level, roughness, timing = np.split(table, ends, axis=1)
        return level.reshape(len(table), -1, self.tags), roughness.reshape(len(table), -1, self.tags), timing

    def furthest(self, z: Floats) -> Departures:
        size = np.maximum(np.abs(z) - self.forfeit[: z.shape[1]], 0)
        best = size.argmax(axis=1, keepdims=True)
        return Departures(np.take_along_axis(np.copysign(size, z), best, 1)[:, 0], self.windows[best[:, 0]])


def _windows(zones: int, finest: int) -> Ints:
    """The whole course, its halves, its quarters and so on, each overlapping the last by half."""
    windows: dict[tuple[int, int], None] = {}
    for parts in 2 ** np.arange(int(np.log2(finest)) + 1):
        edges = np.linspace(0, zones, 2 * parts + 1).round().astype(int).tolist()
        windows |= dict.fromkeys(each for each in zip(edges, edges[2:], strict=False) if each[1] > each[0])
    return np.array(list(windows))


def _core(features: _Features, campaign: Ints, usable: Flags, p: Parameters) -> Flags:
    """The batches nearest to their campaign's median, by measures that the odd ones cannot distort."""
    spread = np.fmax(robust_spread(features.table[usable]), features.floor)
    level, roughness, timing = features.split(np.nan_to_num(features.table / spread))
    scores = np.abs(np.hstack([features.furthest(level).score, features.furthest(roughness).score, timing]))
    distance = (scores / np.maximum(np.quantile(scores[usable], p.core, axis=0), LEAST_TYPICAL)).max(axis=1)
    core = np.zeros(len(usable), bool)
    for rows in members_of(campaign):
        rows = rows[usable[rows]]
        size = max(int(np.ceil(p.core * len(rows))), FEWEST_CORE)
        core[rows[np.argsort(distance[rows], kind="stable")[:size]]] = True
    return core


def _judged(features: _Features, campaign: Ints, ordinary: Flags, usable: Flags, p: Parameters) -> Oddness:
    expected, spread, wander = reference(features.table, ordinary, campaign, features.floor, p)
    own = features.split(spread)[0]
    np.maximum(own, p.adjacent * _widest_adjacent(np.nan_to_num(median(own)), features.windows), out=own)
    level, roughness, timing = features.split(np.nan_to_num((features.table - expected) / spread))
    coarse = level[:, : features.coarse]
    unexplained = features.furthest(_unexplained(coarse, ordinary, p))
    evidence = Evidence(features.furthest(level), unexplained, features.furthest(roughness), timing)
    normal, ragged = _limits(np.abs(evidence.scores[usable]), int(ordinary.sum()), p)
    return Oddness(evidence, max(normal, ragged), ragged / normal, ordinary, wander[: features.tags] > 0)


def _widest_adjacent(spread: Floats, windows: Ints) -> Floats:
    """A switch that most batches make in one window, a few make in the one before."""
    width, middle = np.diff(windows), windows.mean(axis=1, keepdims=True)
    adjacent = (np.abs(np.log(width / width.T)) < 0.4) & (np.abs(middle - middle.T) <= (width + 1) / 2)
    return np.array([spread[each].max(axis=0) for each in adjacent])


def _unexplained(z: Floats, ordinary: Flags, p: Parameters) -> Floats:
    """The residual of each tag's ridge regression on the others, fitted without the batch itself."""
    scores, tags = np.zeros_like(z), z.shape[2]
    for window in range(z.shape[1] if 1 < tags <= MOST_RELATED else 0):
        own, known = z[:, window], z[ordinary, window]
        precision = np.linalg.inv(known.T @ known + (p.ridge * len(known) + tags) * np.eye(tags))
        weighted = own @ precision
        # The Sherman-Morrison formula takes an ordinary batch out again.
        leverage = (weighted * own).sum(axis=1, keepdims=True) * ordinary[:, None]
        residuals = weighted / ((1 - leverage) * precision.diagonal() + ordinary[:, None] * weighted**2)
        spread = np.sqrt(np.square(residuals[ordinary]).mean(axis=0))
        scores[:, window] = residuals / np.maximum(spread, LEAST_UNEXPLAINED)
    return scores


def _limits(scores: Floats, ordinary: int, p: Parameters) -> tuple[float, float]:
    """Student's t with Bonferroni's correction; and one that a ragged plant pushes further out.

    The second rests on quantiles of all the batches, low enough that a third of them may be bad.
    """
    lower, upper = np.quantile(np.maximum(scores.max(axis=1), LEAST_TYPICAL), [p.core / 2, p.core])
    normal = -stdtrit(max(ordinary - 2, p.least_freedom), p.chance / scores.shape[1] / 2)
    return float(normal), float(upper * (upper / lower) ** p.raggedness)

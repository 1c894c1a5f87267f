"""The search for taught faults, which takes a share of the false alarms and raises the detector's score."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Self

import numpy as np

from phasewatch.arrays import Flags, Floats, Ints
from phasewatch.compiled import kernel
from phasewatch.detect.protocol import Detection
from phasewatch.diagnose.protocol import Example
from phasewatch.diagnose.signature.charts import Charts, Series, choose
from phasewatch.diagnose.signature.classifier import Classifier, Trial, View
from phasewatch.diagnose.signature.discriminant import Opinion
from phasewatch.diagnose.signature.limits import limits, room, upper_half
from phasewatch.diagnose.signature.parameters import Parameters


@dataclass(frozen=True, eq=False)
class Search:
    share: float  # of the false alarms
    room: float  # the detector's score is divided by this, so that it gives up that share
    charts: Charts
    sought: Annotated[Flags, "faults"]  # by the discriminant
    first: int  # zones that must have ended before it alarms
    limit: float  # on its margin
    # The same, with the limits that hold against a moving baseline.
    followed_charts: Charts
    followed_limit: float

    @classmethod
    def fit(
        cls,
        p: Parameters,
        rate: float,
        views: Sequence[View],
        fault: Ints,
        classifier: Classifier,
        trials: Sequence[Trial],
        tick: int,
    ) -> Self | None:
        """The first view decides, and the last only sets limits. None if the detector does as well."""
        examples, series, trial = views[0].examples, _series(views[0]), trials[0]
        faulty, good = series[: len(fault)], series[len(fault) :]
        highest = np.array([np.fmax.reduce(each.score[each.start :], initial=0) for each in series])
        charts, peaks, served, caught, followed = choose(p, good, faulty, fault, tick)
        # The discriminant's alarm stands on all of the batch so far, so it does not clear when a fault ends.
        # It is kept for the faults that the other charts lose.
        members = fault == np.unique(fault)[:, None]
        lost = ~np.where([bool(each.onset) for each in examples[: len(fault)]], caught, followed)
        sought = members @ lost.astype(float) > p.elusive * members.sum(axis=1)
        needy = sought[fault] & (highest[: len(fault)] < p.marginal)
        first = _first_zone(p, _peaks(classifier, trial, sought), needy)
        sought &= first > 0
        charts, peaks = charts.only(np.flatnonzero(~sought[served])), peaks[:, ~sought[served]]
        if not (sought.any() or peaks.size):
            return None

        missed = float(np.mean(highest[: len(fault)] <= 1)) * sought.any()
        share = float(p.least_share + (p.most_share - p.least_share) * missed)
        own = rate * share * (p.discriminant_share if peaks.size else 1) * sought.any()
        # The baseline has already seen the history's batches, so its limits are never the lower ones.
        on_charts, on_margin = np.zeros((2, peaks.shape[1], 1)), np.zeros(2)
        if peaks.size:
            tables = peaks, charts.peaks(p, _series(views[-1])[len(fault) :])
            on_charts[..., 0] = np.maximum.accumulate([limits(each, rate * share - own) for each in tables])
        if own:
            margins = [_peaks(classifier, each, sought)[len(fault) :, first - 1, None] for each in trials]
            on_margin[:] = np.maximum.accumulate([limits(each, own)[0] for each in margins])[[0, -1]]
        alone, followed_charts = (replace(charts, limits=np.maximum(each, 1e-6)) for each in on_charts)
        limit, followed_limit = on_margin.tolist()
        given_up = room(highest[len(fault) :], share)
        return cls(share, given_up, alone, sought, first, limit, followed_charts, followed_limit)

    def scores(self, classifier: Classifier, opinions: Opinion, followed: bool) -> Floats:
        """The discriminant's, by the number of zones that have ended, with 1 as the limit."""
        margins = classifier.margins(opinions, self.sought) - (
            self.followed_limit if followed else self.limit
        )
        return np.exp(margins) * self.sought.any() * (np.arange(len(margins)) >= self.first)

    def raise_score(
        self, found: Detection, deviations: Floats, shares: Floats, scores: Floats, parts: Floats, rows: Ints
    ) -> None:
        """To the highest of its own, the charts' `shares` and the discriminant's `scores[rows]`."""
        seen = (deviations, shares, scores, parts, rows)
        _raise(self.room, *self._leading, *seen, found.score, found.contributions, found.statistics)

    @cached_property
    def _leading(self) -> tuple[Ints, Floats]:
        charts = self.charts
        return charts.columns[charts.leading], charts.directions[
            np.arange(len(charts.leading)), 0, charts.leading
        ]


def onset_row(example: Example) -> int:
    """The first, where the onset is not known."""
    return min(int(example.samples.elapsed.searchsorted(example.onset or 0)), len(example.alarm) - 1)


def _series(view: View) -> list[Series]:
    return [Series(own, each.detection.score, onset_row(each)) for each, own in zip(*view, strict=True)]


def _peaks(classifier: Classifier, trial: Trial, sought: Flags) -> Floats:
    """(batches, zones) Each batch's highest margin from the end of each zone on."""
    margins = classifier.margins(trial.opinions, sought)
    margins[np.arange(margins.shape[1]) > np.array([[each[-1]] for each in trial.ended])] = -np.inf
    return np.maximum.accumulate(margins[:, :0:-1], axis=1)[:, ::-1].clip(-1, None)


def _first_zone(p: Parameters, peaks: Floats, needy: Flags) -> int:
    """How many must end before the discriminant alarms; 0 unless the `needy` faulty batches stand out."""
    faulty, good = peaks[: len(needy)][needy], peaks[len(needy) :]
    if len(faulty) < p.fewest_batches:
        return 0
    median, spread = upper_half(good)
    separation = (faulty.mean(axis=0) - median) / spread
    first = int((separation >= min(separation.max(), p.ample)).argmax())
    above = np.mean(faulty[:, first] > np.quantile(good[:, first], 1 - p.chance))
    real = above > p.chance + p.significant * np.sqrt(p.chance * (1 - p.chance) / len(faulty))
    return (first + 1) * bool(real)


@kernel
def _raise(
    room: float,
    chart_tags: Ints,
    chart_signs: Floats,
    deviations: Floats,
    shares: Floats,
    scores: Floats,
    parts: Floats,
    rows: Ints,
    score: Floats,
    contributions: Floats,
    statistics: Floats,
) -> None:
    for row in range(len(score)):
        score[row] /= room  # NaN stays, as nothing is greater
        for tag in range(deviations.shape[1]):
            contributions[row, tag] /= room
        for chart in range(statistics.shape[1]):
            statistics[row, chart] /= room
        for chart, tag in enumerate(chart_tags):
            share = shares[row, chart, 0]
            if share > abs(contributions[row, tag]) and not np.isnan(score[row]):
                contributions[row, tag] = np.copysign(share, chart_signs[chart])
                score[row] = max(score[row], share)
        if len(rows) and scores[rows[row]] > score[row]:
            score[row], largest = scores[rows[row]], 1e-100
            for part in parts[rows[row]]:
                largest = max(largest, part)
            for tag in range(deviations.shape[1]):
                part = score[row] * parts[rows[row], tag] / largest
                if part > abs(contributions[row, tag]):
                    contributions[row, tag] = -part if deviations[row, tag] < 0 else part

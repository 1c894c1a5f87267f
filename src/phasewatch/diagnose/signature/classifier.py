"""The discriminant at work on a running batch, and what held-out batches say of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple, Self

import numpy as np

from phasewatch.arrays import Flags, Floats, Ints
from phasewatch.compiled import kernel
from phasewatch.diagnose.protocol import Example
from phasewatch.diagnose.signature.discriminant import Discriminant, Opinion, Totals
from phasewatch.diagnose.signature.parameters import Parameters
from phasewatch.diagnose.signature.prototypes import MOMENTS
from phasewatch.diagnose.signature.zones import ZoneState


class ClassifierState(NamedTuple):
    zones: ZoneState
    totals: Totals
    opinions: Opinion  # a row for each number of zones that may have ended, from none; filled as they end
    typical: Floats  # likewise


class View(NamedTuple):
    """The taught batches and then the good ones, against the fitted model or against a moving baseline."""

    examples: Sequence[Example]
    deviations: Sequence[Floats]


class Trial(NamedTuple):
    """A view's batches, each judged by a discriminant that was fitted without it."""

    opinions: Opinion  # (batches, zones + 1, ...)
    ended: list[Ints]  # for each batch, the zones that had ended by each sample


@dataclass(frozen=True, eq=False)
class Classifier:
    finish: float  # the progress at which the last zone ends
    discriminant: Discriminant
    novelty: float  # the excess that halves its say

    @classmethod
    def fit(cls, p: Parameters, views: Sequence[View], classes: Ints, fold: Ints) -> tuple[Self, list[Trial]]:
        """It learns from the first view alone, in which no batch depends on another. The good are last."""
        faults, examples = int(classes.max()), views[0].examples
        last = np.array([each.detection.progress.max() for each in examples])
        finish = float(np.quantile(last[classes == faults], p.unfinished, method="lower")) * (1 - 1e-6)
        tables, ended = zip(*(_summaries(p, finish, view) for view in views), strict=True)
        features, zones = tables[0], np.arange(p.zones)
        present = np.column_stack(
            [
                (zones >= own[each.samples.elapsed < (each.onset or 0)].max(initial=0)) & (zones < own[-1])
                for each, own in zip(examples, ended[0], strict=True)
            ]
        )
        trials = [
            Trial(_blank((len(examples), p.zones + 1), faults, features.shape[2] - 1), own) for own in ended
        ]
        for own in fold == np.unique(fold)[:, None]:
            if (classes[~own] == faults).any():
                fitted = Discriminant.fit(p, features[:, ~own], classes[~own], present[:, ~own], faults)
                for table, trial in zip(tables, trials, strict=True):
                    totals = fitted.start(own.sum())
                    answers = [fitted.step(p, totals, zone, table[zone, own]) for zone in range(p.zones)]
                    for column, parts in zip(trial.opinions, zip(*answers, strict=True), strict=True):
                        column[own, 1:] = np.stack(parts, axis=1)
        # A fault's only batch says nothing of how far another would stray.
        fair = (classes == faults) | (np.bincount(classes)[classes] > 1)
        usual = float(np.quantile(trials[0].opinions.excess[fair, 1:].max(axis=1), 0.9))
        discriminant = Discriminant.fit(p, features, classes, present, faults)
        return cls(finish, discriminant, max(p.least_novelty, p.novelty * usual)), trials

    def typical(self, excess: Floats) -> Floats:
        """From 1 down to 0. What is unlike all its batches is left to the detector and the signature."""
        return 1 / (1 + (excess / self.novelty) ** 4)

    def margins(self, opinions: Opinion, sought: Flags) -> Floats:
        """How far the faults that are sought lead the good batches."""
        return opinions.scores @ np.append(sought, -1.0) + np.log(self.typical(opinions.excess) + 1e-9)

    def start(self) -> ClassifierState:
        zones, faults, series, _ = self.discriminant.shifts.shape
        opinions = _blank((zones + 1,), faults, series - 1)
        summaries = ZoneState.new(zones, series - 1)
        return ClassifierState(summaries, self.discriminant.start(), opinions, np.zeros(zones + 1))

    def step(self, p: Parameters, state: ClassifierState, known: int, *seen: Floats) -> Ints:
        """The row of `state.opinions` that stands at each sample. `known` is that of the sample before."""
        ended = state.zones.step(p, self.finish, *seen)
        for zone in range(known, ended[-1]):
            answers = self.discriminant.step(p, state.totals, zone, state.zones.features[zone, None])
            for column, answer in zip(state.opinions, answers, strict=True):
                column[zone + 1] = answer[0]
            state.typical[zone + 1] = self.typical(answers.excess)[0]
        return ended


class Pooling(NamedTuple):
    """A logarithmic opinion pool of the signature's confidences and the discriminant's `Opinion`."""

    exponent: float = 1.0  # on the confidences
    on_scores: float = 0.0
    on_cosines: float = 0.0

    @classmethod
    def fit(cls, p: Parameters, confidence: Floats, opinions: Opinion, typical: Floats, fault: Ints) -> Self:
        """On held-out answers at the moments of each batch. An opinion has no say unless it clearly helps."""
        rows, counts = np.arange(len(fault)), np.bincount(fault)
        weight = len(fault) / (len(np.unique(fault)) or 1) / counts[fault]  # each fault counts the same
        price = p.least_evidence + p.least_mean_evidence * len(fault) / MOMENTS

        def merit(pooling: Pooling) -> float:
            pooled = confidence.copy()
            pooling.apply(p, pooled, opinions, typical, rows)
            return float(weight @ np.log(pooled[rows, fault])) / MOMENTS - price * pooling.used

        weights = product(p.exponents, p.gains, p.gains)
        return max([cls(), *(cls(*each) for each in weights if any(each[1:]))], key=merit)

    @property
    def used(self) -> bool:
        return bool(self.on_scores or self.on_cosines)

    def apply(
        self, p: Parameters, confidence: Floats, opinions: Opinion, typical: Floats, rows: Ints
    ) -> None:
        """In place. `rows` says which of the opinions goes with each confidence."""
        _pool(*self, p.doubt * self.used, confidence, opinions.scores, opinions.cosines, typical, rows)


def _summaries(p: Parameters, finish: float, view: View) -> tuple[Floats, list[Ints]]:
    """(zones, batches, tags + 1, features), and the zones that had ended by each batch's samples."""
    states = [ZoneState.new(p.zones, each.shape[1]) for each in view.deviations]
    ended = [
        state.step(p, finish, each.samples.elapsed, each.samples.values, own, each.detection.progress)
        for state, each, own in zip(states, *view, strict=True)
    ]
    return np.stack([each.features for each in states], axis=1), ended


def _blank(shape: tuple[int, ...], faults: int, tags: int) -> Opinion:
    scores, parts = np.zeros((*shape, faults + 1)), np.zeros((*shape, tags))
    return Opinion(scores, scores.copy(), np.full(shape, 1e9), np.zeros(scores.shape, np.int64), parts)


@kernel
def _pool(
    exponent: float,
    on_scores: float,
    on_cosines: float,
    doubt: float,
    confidence: Floats,
    scores: Floats,
    cosines: Floats,
    typical: Floats,
    rows: Ints,
) -> None:
    classes = confidence.shape[1]
    for at, row in enumerate(rows):
        say, total = typical[row], 0.0
        for each in range(classes):  # an alarm on what looks like a good batch is `unknown`
            support = on_scores * scores[row, each] + on_cosines * cosines[row, each]
            confidence[at, each] = confidence[at, each] ** (1 - say * (1 - exponent)) * np.exp(say * support)
            total += confidence[at, each]
        for each in range(classes):
            confidence[at, each] = (1 - doubt * say) * confidence[at, each] / total + doubt * say / classes

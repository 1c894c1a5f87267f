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
from phasewatch.diagnose.signature.zones import ZoneState


class ClassifierState(NamedTuple):
    zones: ZoneState
    totals: Totals
    opinions: Opinion  # a row for each number of zones that may have ended, from none; filled as they end
    typical: Floats  # likewise


class Trial(NamedTuple):
    """The taught batches and then the good ones, each judged by a discriminant that was fitted without it."""

    classifier: "Classifier"  # fitted with all
    opinions: Opinion  # (batches, zones + 1, ...)
    ended: list[Ints]  # for each batch, the zones that had ended by each sample


@dataclass(frozen=True, eq=False)
class Classifier:
    finish: float  # the progress at which the last zone ends
    discriminant: Discriminant
    novelty: float  # the excess that halves its say

    @classmethod
    def tried(
        cls,
        p: Parameters,
        examples: Sequence[Example],
        deviations: Sequence[Floats],
        classes: Ints,
        fold: Ints,
    ) -> Trial:
        """The good batches are the last class."""
        faults, tags = int(classes.max()), deviations[0].shape[1]
        last = np.array([each.detection.progress.max() for each in examples])
        finish = float(np.quantile(last[classes == faults], p.unfinished, method="lower")) * (1 - 1e-6)
        states, ended = [ZoneState.new(p.zones, tags) for _ in examples], []
        present = np.empty((p.zones, len(examples)), bool)
        for at, (each, own) in enumerate(zip(examples, deviations, strict=True)):
            ended.append(states[at].step(p, finish, *each.samples[:2], own, each.detection.progress))
            before = ended[at][each.samples.elapsed < (each.onset or 0)].max(initial=0)
            present[:, at] = (np.arange(p.zones) >= before) & (np.arange(p.zones) < ended[at][-1])
        features = np.stack([each.features for each in states], axis=1)

        opinions = _blank((len(examples), p.zones + 1), faults, tags)
        for own in fold == np.unique(fold)[:, None]:
            if (classes[~own] == faults).any():
                fitted = Discriminant.fit(p, features[:, ~own], classes[~own], present[:, ~own], faults)
                totals = fitted.start(own.sum())
                for zone in range(p.zones):
                    answers = fitted.step(p, totals, zone, features[zone, own])
                    for column, answer in zip(opinions, answers, strict=True):
                        column[own, zone + 1] = answer
        # A fault's only batch says nothing of how far another would stray.
        fair = (classes == faults) | (np.bincount(classes)[classes] > 1)
        novelty = max(
            p.least_novelty, p.novelty * float(np.quantile(opinions.excess[fair, 1:].max(axis=1), 0.9))
        )
        return Trial(
            cls(finish, Discriminant.fit(p, features, classes, present, faults), novelty), opinions, ended
        )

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
    """A logarithmic opinion pool of the signature's confidences and the discriminant's scores."""

    exponent: float = 1.0  # on the confidences
    gain: float = 0.0  # on the scores

    @classmethod
    def fit(
        cls, p: Parameters, confidence: Floats, scores: Floats, typical: Floats, fault: Ints, per: int
    ) -> Self:
        """On held-out answers, `per` for each batch. Unless it clearly helps, the discriminant has no say."""

        def likelihood(pooling: Pooling) -> float:
            pooled = confidence.copy()
            pooling.apply(p, pooled, scores, typical, np.arange(len(fault)))
            return np.log(pooled[np.arange(len(fault)), fault]).sum() / per

        best = max(
            map(cls._make, product((1.0, 0.7, 0.45, 0.25, 0.1), np.geomspace(1, 11, 8))), key=likelihood
        )
        needed = p.least_evidence + p.least_mean_evidence * len(fault) / per
        return best if likelihood(best) - likelihood(cls()) > needed else cls()

    def apply(self, p: Parameters, confidence: Floats, scores: Floats, typical: Floats, rows: Ints) -> None:
        """In place. `rows` says which of the discriminant's answers goes with each confidence."""
        _pool(*self, p.doubt, confidence, scores, typical, rows)


def _blank(shape: tuple[int, ...], faults: int, tags: int) -> Opinion:
    scores, parts = np.zeros((*shape, faults + 1)), np.zeros((*shape, tags))
    return Opinion(scores, np.full(shape, 1e9), np.zeros(scores.shape, np.int64), parts)


@kernel
def _pool(
    exponent: float,
    gain: float,
    doubt: float,
    confidence: Floats,
    scores: Floats,
    typical: Floats,
    rows: Ints,
) -> None:
    classes = confidence.shape[1]
    for at, row in enumerate(rows):
        say, total = typical[row], 0.0
        for each in range(classes):  # an alarm on what looks like a good batch is `unknown`
            odds = confidence[at, each] ** (1 - say * (1 - exponent)) * np.exp(say * gain * scores[row, each])
            confidence[at, each], total = odds, total + odds
        for each in range(classes):
            kept = 1 - doubt * say * (gain > 0)
            confidence[at, each] = kept * confidence[at, each] / total + (1 - kept) / classes

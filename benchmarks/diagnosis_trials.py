"""What the diagnosis benchmarks share: batches as a detector judged them, and the names given to them."""

from collections import Counter
from copy import deepcopy
from functools import partial
from typing import NamedTuple

import numpy as np

import phasewatch
from phasewatch.data.labels import NORMAL, UNKNOWN
from phasewatch.detect.alarm import Latch
from phasewatch.diagnose.methods import DIAGNOSERS
from phasewatch.diagnose.signature import training
from phasewatch.diagnose.signature.parameters import Parameters
from phasewatch.model.fitting import cases_of
from phasewatch.model.teaching import example, held_out_good
from phasewatch.settings import Settings
from phasewatch.simulate import draw_faults, penicillin

# The paper does not name its four. These include a step and a ramp on one tag.
FOUR_FAULTS = ("aeration_step", "agitator_step", "feed_step", "feed_ramp")


def with_ablations(parser):
    """The parsed arguments. `--set NAME=VALUE` changes one of the parameters of `signature`."""
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="for an ablation")
    arguments = parser.parse_args()
    changed = {name: float(value) for name, value in (each.split("=") for each in arguments.set)}
    training.Parameters = partial(Parameters, **changed)
    return arguments


class Answers(NamedTuple):
    """A diagnoser's answers at one batch's alarmed samples."""

    truth: str  # `unknown` if the fault was not taught
    names: np.ndarray
    confidence: np.ndarray


class Plant:
    """The default detector, fitted once, so that every diagnoser starts from the same scores."""

    def __init__(self, batches, labels):
        good = batches.select(batch for batch, label in labels.items() if label.name == NORMAL)
        self.model = phasewatch.fit(good)
        used = {batch: labels[batch] for batch in self.model.provenance.good}
        self.good = held_out_good(self.model.judge, cases_of(batches, used, self.model.schema))

    @classmethod
    def fermenter(cls, seed):
        history = penicillin(60, seed=seed)
        return cls(history.batches, history.labels)

    def judge(self, batches, labels):
        cases = cases_of(batches, labels, self.model.schema)
        return [example(self.model.start(batch), case) for batch, case in cases.items()]

    def simulate(self, faults, taught, tested, seed, **kind):
        """So many batches of each fault to teach, and so many others to test on."""
        run = penicillin(0, draw_faults(faults, taught + tested, seed, **kind), seed)
        seen, parts = Counter(), ([], [])
        for each in self.judge(run.batches, run.labels):
            parts[seen[each.label] >= taught].append(each)
            seen[each.label] += 1
        return parts

    def answers(self, taught, tested, **options):
        settings = Settings(**options)
        diagnoser, answers = DIAGNOSERS[settings.diagnoser].fit(taught, self.good, settings), []
        for each in tested:
            state, latch = diagnoser.start(), Latch(self.model.hysteresis, self.model.schema.period)
            diagnoser.search(state, each.samples, found := deepcopy(each.detection))
            each = each._replace(alarm=latch.step(each.samples.elapsed, found.score))
            confidence = diagnoser.step(state, each.samples, found, each.alarm).confidence
            answers.append(answers_of(diagnoser.faults, each, confidence[counted(each)]))
        return answers


def counted(example):
    """The alarmed samples from the onset on."""
    return example.alarm & (example.samples.elapsed >= (example.onset or 0))


def answers_of(faults, example, confidence):
    names = np.array([*faults, UNKNOWN])[confidence.argmax(axis=1)]
    return Answers(example.label if example.label in faults else UNKNOWN, names, confidence.max(axis=1))


def right(answers, rows=slice(None)):
    """Whether each answer is right, at those of each batch's alarmed samples that `rows` picks."""
    return np.concatenate([each.names[rows] == each.truth for each in answers])

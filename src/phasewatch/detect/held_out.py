"""How each good batch fares under a detector that was fitted without it."""

from functools import partial
from typing import NamedTuple

import numpy as np

from phasewatch.data.samples import History
from phasewatch.detect.protocol import Detection, Detector
from phasewatch.parallel import run_tasks
from phasewatch.settings import Settings

MOST_FOLDS = 10
FOLD_BUDGET = 20_000_000  # readings; a larger history gets fewer folds
PLENTY = 200  # batches; half of them then fit about as good a detector as all
SUSTAINED = 0.1  # share of the batch


class Departure(NamedTuple):
    """Where a batch is furthest from the others."""

    tag: int
    high: bool
    progress: float


class Outcome(NamedTuple):
    peak: float
    sustained: float  # the score that a tenth of its samples reach
    finish: float  # its last progress
    departure: Departure


def hold_out(detector: Detector, history: History, settings: Settings) -> dict[str, Outcome]:
    ids = list(history.batches)
    readings = sum(samples.values.size for samples in history.batches.values())
    fewest = 2 if len(ids) >= PLENTY else 5
    count = min(len(ids), max(fewest, min(MOST_FOLDS, FOLD_BUDGET // readings)))
    folds = [ids[start::count] for start in range(count)]
    answers = run_tasks(partial(_judge_fold, detector, history, settings), folds, "Setting the limit")
    outcomes = {batch: outcome for answer in answers for batch, outcome in answer.items()}
    return {batch: outcomes[batch] for batch in ids}


def _judge_fold(
    detector: Detector, history: History, settings: Settings, fold: list[str]
) -> dict[str, Outcome]:
    fitted = detector.refit(history.select(batch for batch in history.batches if batch not in fold), settings)
    return {batch: _outcome(fitted.step(fitted.start(), history.batches[batch])) for batch in fold}


def _outcome(found: Detection) -> Outcome:
    score = np.nan_to_num(found.score)
    worst = np.argsort(-score, kind="stable")[: max(3, int(SUSTAINED * len(score)))]
    blame = found.contributions[worst].sum(axis=0)
    tag = int(np.abs(blame).argmax())
    departure = Departure(tag, bool(blame[tag] > 0), found.progress[worst.min()])
    return Outcome(score[worst[0]], score[worst[-1]], found.progress[-1], departure)

"""Forecasts of later batches by a model of the earlier ones, beside what a plant would do without it."""

from typing import Any, NamedTuple

import numpy as np

from phasewatch.arrays import Floats
from phasewatch.data.attributes import Attributes
from phasewatch.forecast.skill import FEWEST_TESTED, Skill, Trial
from phasewatch.model.explaining import skill_summary
from phasewatch.model.model import Model
from phasewatch.model.results import Results

WEIGHTS = (0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.8)  # of the latest result in a moving average
PENALTIES = np.logspace(-2, 4, 13)


class Tested(NamedTuple):
    targets: dict[str, dict[str, Any]]  # as in a model's summary
    off_spec: dict[str, int] | None


def tested(model: Model, results: Results, quality: Attributes) -> Tested:
    """`results` are of the later batches, each of whose quality was known once it had ended."""
    forecaster, ids = model.forecaster, list(results.outlooks)
    earlier, stages = forecaster.ledger.entries, np.arange(len(forecaster.grid.edges))
    tables, reached, flags, durations, conditions = [], [], [], [], []
    for found in results.outlooks.values():
        rows = np.minimum(found.stages.searchsorted(stages), len(found.stages) - 1)
        tables.append(found.table()[rows])
        reached.append(stages <= found.stages[-1])
        flags.append(found.off_spec().any(axis=0))
        durations.append(found.elapsed[-1])
        conditions.append(found.outlook.conditions)
    later = np.column_stack([durations, *(quality.column(name, ids) for name in model.schema.quality)])
    skills, known = [], np.array([*(each.conditions for each in earlier), *conditions])
    for target, own in enumerate(later.T):
        if not forecaster.regressions[target]:
            skills.append(Skill("constant"))
            continue
        series = np.r_[[each.results[target] for each in earlier], own]
        rivals = {"mean": running_mean(series), "trend": trend(series, len(earlier))}
        rivals |= {"conditions": ridge(known, series, len(earlier))} if known.size else {}
        trials = {}
        for stage in stages.tolist():
            used = np.isfinite(own) & (True if target else np.array(reached)[:, stage])
            if used.sum() >= FEWEST_TESTED:
                centre, low, high = np.array([table[stage, target, :3] for table in tables])[used].T
                others = {name: each[len(earlier) :][used] for name, each in rivals.items()}
                trials[stage] = Trial(own[used], centre, low, high, others)
        skill = Skill.of(trials, forecaster.parameters)
        if target and skill.useful and not forecaster.skills[target].useful:  # it only followed the results
            skill = skill._replace(basis="trend", useful_from=None)
        skills.append(skill)
    counts = _off_spec(later, np.array(flags), forecaster.specs) if forecaster.off_spec else None
    return Tested(skill_summary(skills, forecaster, model.schema), counts)


def running_mean(series: Floats) -> Floats:
    """Of the results before each."""
    known = np.isfinite(series)
    totals, counts = np.cumsum(np.r_[0, np.where(known, series, 0)]), np.cumsum(np.r_[0, known])
    return (totals / np.maximum(counts, 1))[:-1]


def trend(series: Floats, fitted: int) -> Floats:
    """The moving average of the results before each, with the weight that suits the first `fitted` best."""
    weights, averages = np.array(WEIGHTS), np.empty((len(series), len(WEIGHTS)))
    level = np.full(len(WEIGHTS), np.nanmean(series[:fitted]))
    for at, result in enumerate(series):
        averages[at], level = level, level if np.isnan(result) else level + weights * (result - level)
    return averages[:, np.nanmean((averages - series[:, None])[:fitted] ** 2, axis=0).argmin()]


def ridge(inputs: Floats, series: Floats, fitted: int) -> Floats:
    """Fitted to the first rows, with the penalty that does best when each of them is left out."""
    rows = np.flatnonzero(np.isfinite(series[:fitted]))
    known = np.ma.masked_invalid(inputs)
    x = np.ma.filled((known - known[rows].mean(axis=0)) / known[rows].std(axis=0), 0).clip(-6, 6)
    x -= x[rows].mean(axis=0)  # again, since clipping has moved it
    mean, (left, sizes, right) = series[rows].mean(), np.linalg.svd(x[rows], full_matrices=False)
    along, shrunk = left.T @ (series[rows] - mean), sizes**2 / (sizes**2 + PENALTIES[:, None])
    errors = (series[rows] - mean - (shrunk * along) @ left.T) / (1 - 1 / len(rows) - shrunk @ left.T**2)
    return mean + x @ (right.T @ (along * sizes / (sizes**2 + PENALTIES[(errors**2).sum(axis=1).argmin()])))


def _off_spec(results: Floats, flags: np.ndarray, specs: Floats) -> dict[str, int]:
    """A batch counts as in spec for the specs that it met, and as off spec for those that it missed."""
    missed = (results < specs[0]) | (results > specs[1])
    met = ~missed & np.isfinite(results) & np.isfinite(specs).any(axis=0)
    counted = {"in_spec": met, "false_alarms": met & flags, "off_spec": missed, "caught": missed & flags}
    return {name: int(own.any(axis=1).sum()) for name, own in counted.items()}

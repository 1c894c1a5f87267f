"""From past batches to a forecaster: tune each target at each stage, and test it in order."""

import hashlib
from collections.abc import Collection
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from phasewatch.arrays import Flags, Floats, Ints, Singles
from phasewatch.data.samples import Samples
from phasewatch.forecast import process
from phasewatch.forecast.course import Paths
from phasewatch.forecast.forecaster import Forecaster, Regressions
from phasewatch.forecast.ledger import Entry, Ledger, kept
from phasewatch.forecast.parameters import Parameters
from phasewatch.forecast.process import CENTRE, HIGH, LOW, MEDIAN, Chain, Inputs, Regression, Scaling
from phasewatch.forecast.skill import FEWEST_TESTED, OffSpecRule, Skill, Trial, chance_within
from phasewatch.forecast.tuning import Problem, earlier_weights, tune, usual, with_earlier
from phasewatch.forecast.windows import FEATURES, Grid, features
from phasewatch.parallel import run_tasks

FEWEST_TUNED, FEWEST_EARLIER = 5, 30  # batches
LEAST_SCALE = 1e-3  # of a tag's reach
TIMED_AT = (0.0, 0.25, 0.5, 0.75)  # the duration is tuned only there, so that a plain fit stays quick

_TREND = (process.SHORT, process.LONG)
_CONDITIONS = (process.CONDITIONS_LINEAR, process.CONDITIONS_SMOOTH)
_READINGS = (process.TAGS_LINEAR, process.TAGS_SMOOTH, process.EARLIER)


class Past(NamedTuple):
    """The batches, oldest first."""

    batches: dict[str, Samples]  # in their own time
    quality: Floats  # (batches, attributes)
    faulty: Collection[str]
    period: float


class _Study(NamedTuple):
    """What every task shares."""

    windows: Singles
    conditions: Floats
    results: Floats  # (batches, targets) as they are regressed
    sound: Flags
    in_ledger: Flags
    grid: Grid
    period: float
    p: Parameters


class _Tuned(NamedTuple):
    """One target at one stage, from some of the sources."""

    regressions: tuple[Regression, Regression]  # without the trend, and with it
    tested: Ints  # the batches that were held out
    found: Floats  # their forecasts


def fit(past: Past, specs: Floats, false_alarms: float, p: Parameters) -> Forecaster:
    """`specs` has a row of low bounds and one of high, for the duration and each attribute."""
    ids = list(past.batches)[-(p.oldest if past.quality.size else p.timed - p.block) :]
    batches, period = [past.batches[batch] for batch in ids], past.period
    grid = Grid.of(batches, period, p)
    windows = np.array([grid.windows_of(each) for each in batches])
    conditions = np.array([each.conditions for each in batches])
    results = np.c_[[each.elapsed[-1] for each in batches], past.quality[-len(ids) :]]
    sound = np.array([batch not in past.faulty for batch in ids])
    varies = (
        np.fmax.reduce(results) - np.fmin.reduce(results) > np.r_[period / 2, [0] * past.quality.shape[1]]
    )
    rows = zip(ids, windows, map(tuple, conditions.tolist()), map(tuple, results.tolist()), strict=True)
    entries = tuple(Entry(*row, number, not sound[number]) for number, row in enumerate(rows))
    entries = tuple(each._replace(windows=each.windows.copy()) for each in kept(entries, p.measured, p))
    in_ledger = np.isin(np.arange(len(ids)), [each.number for each in entries])
    regressed = np.c_[np.log(results[:, 0] + period), results[:, 1:]]
    study = _Study(windows, conditions, regressed, sound, in_ledger, grid, period, p)

    stages, usual_stage = range(len(grid.edges)), min(p.stages, len(grid.edges) - 1)
    timed = sorted({round(share * usual_stage) for share in TIMED_AT})
    tasks = [(stage, [at for at in np.flatnonzero(varies) if at or stage in timed]) for stage in stages]
    regressions: list[Regressions | None] = []
    scalings, skills, tests, answers = np.ones((len(stages), 3, _count(study))), [], {}, []
    if varies.any():
        threads = len(entries) > p.timed  # small matrices leave no time outside the GIL
        answers = run_tasks(partial(_tune_stage, study), tasks, "Learning to forecast", threads)
        scalings = np.array([scaling for scaling, _ in answers])
    for target, own in enumerate(varies):
        tuned = {stage: each[target] for stage, (_, each) in enumerate(answers) if target in each}
        if not own:
            regressions.append(None)
            skills.append(Skill("constant"))
            continue
        skill, used = _judged(study, target, tuned)
        regressions.append(_stacked(study, target, used))
        skills.append(skill)
        tests[target] = used

    digest = hashlib.sha256(windows.tobytes() + conditions.tobytes() + results.tobytes() + repr(p).encode())
    begun = len(ids) + p.pause
    good = np.flatnonzero(sound) if sound.any() else range(len(ids))
    return Forecaster(
        p,
        period,
        grid,
        scalings,
        tuple(regressions),
        np.array([np.median(own[np.isfinite(own)]) for own in results.T]),
        specs,
        Ledger(digest.hexdigest(), entries if varies.any() else (), begun, begun),
        Paths.of([batches[at] for at in good], [windows[at] for at in good], grid, period),
        tuple(skills),
        _off_spec_rule(study, tests, specs, false_alarms) if np.isfinite(specs).any() else None,
    )


def _count(study: _Study) -> int:
    return FEATURES * len(study.grid.centre) + study.conditions.shape[1]


def _tune_stage(study: _Study, task: tuple[int, list[int]]) -> tuple[Scaling, dict[int, dict[str, _Tuned]]]:
    """For each target, the whole forecast; and at the first stage its simpler rivals too."""
    (stage, targets), p, tags = task, study.p, len(study.grid.centre)
    found = features(study.windows, study.conditions, stage)
    scaling, tuned = _scaling(found, study.grid), {}
    if not targets:
        return scaling, {}
    inputs = Inputs.room(len(found), found.shape[1], tags)
    inputs.put(0, found, np.arange(float(len(found))), scaling, p.clip)
    held = np.flatnonzero(study.in_ledger)
    terms, varied = inputs.terms(held, p), scaling.share > 0
    is_condition = np.arange(len(varied)) >= inputs.split
    sources: dict[str, tuple[tuple[int, ...], Flags]] = {
        "readings": (_TREND + _READINGS + _CONDITIONS, varied)
    }
    if not stage:
        sources |= {"usual": ((), varied & False), "trend": (_TREND, varied & False)}
    if not stage and (given := varied & is_condition).any():
        sources |= {"conditions": (_CONDITIONS, given), "both": (_TREND + _CONDITIONS, given)}
    for target in targets:
        results, rows = study.results[:, target], _rows(study, target, stage)
        places = held.searchsorted(rows)
        problem = Problem(inputs, rows, results[rows], terms[:, places[:, None], places], np.zeros(0))
        older = np.flatnonzero(np.isfinite(results[: rows[0]]))
        if target and len(older) >= FEWEST_EARLIER:
            problem = with_earlier(problem, earlier_weights(inputs, older, results[older]))
        tuned[target] = {
            name: _tested(problem, *each, study.sound, p.of(target)) for name, each in sources.items()
        }
    return scaling, tuned


def _rows(study: _Study, target: int, stage: int) -> Ints:
    """For the duration, the batches that were still running, or else the longest."""
    rows = np.flatnonzero(study.in_ledger & np.isfinite(study.results[:, target]))
    if target:
        return rows
    rows = rows[-(study.p.timed - study.p.block) :]
    durations = study.results[rows, 0]
    least = min(np.log(study.grid.edges[stage] + study.period), np.sort(durations)[-FEWEST_TUNED:][0])
    return rows[durations >= least]


def _scaling(found: Floats, grid: Grid) -> Scaling:
    known = ~np.isnan(found)
    count, split = np.maximum(known.sum(axis=0), 1), FEATURES * len(grid.reach)
    centre = np.where(known, found, 0).sum(axis=0) / count
    spread = np.sqrt((np.where(known, found - centre, 0) ** 2).sum(axis=0) / count)
    least = np.r_[LEAST_SCALE * np.tile(grid.reach, FEATURES), 1e-9 * np.abs(centre[split:])]
    varied = spread > np.r_[least[:split] * 1e-2, least[split:]]
    # One that never varied is given the least change that would mean something.
    unvaried = np.r_[least[:split], np.where(centre[split:] != 0, 0.1 * np.abs(centre[split:]), 1)]
    scale = np.where(varied, spread, np.where(known.any(axis=0), unvaried, np.inf))
    share = np.concatenate([part / max(part.sum(), 1) for part in (varied[:split], varied[split:])])
    return Scaling(centre, scale, share)


def _tested(
    problem: Problem, terms: tuple[int, ...], candidates: Flags, sound: Flags, p: Parameters
) -> _Tuned:
    """After each cut, the batches up to the next are forecast in order by what was tuned before it."""
    count = len(problem.rows)
    both = np.isin(np.arange(process.TERMS), [process.NOISE, *terms])
    both[process.EARLIER] &= len(problem.earlier) > 0
    both[list(_CONDITIONS)] &= candidates[problem.inputs.split :].any()
    alone = both & ~np.isin(np.arange(process.TERMS), _TREND)
    ends = sorted({*(max(FEWEST_TUNED, int(cut * count)) for cut in p.cuts if count > FEWEST_TUNED), count})
    found = [np.empty((0, CENTRE + 1))]
    for cut, end in pairwise(ends):
        chain = Chain(tune(problem.first(cut), both, candidates, p), end, p)
        rows = problem.rows[:end]
        found.append(chain.forecast(problem.inputs, rows, problem.results[:end], sound[rows], end - cut))
    following = tune(problem, both, candidates, p)
    trends = following.variances[list(_TREND)].sum() > p.least_trend * following.variances[process.NOISE]
    regressions = (tune(problem, alone, candidates, p) if trends else following, following)
    return _Tuned(regressions, problem.rows[ends[0] :], np.concatenate(found))


def _judged(
    study: _Study, target: int, tuned: dict[int, dict[str, _Tuned]]
) -> tuple[Skill, dict[int, _Tuned]]:
    """Its skill, and what to use at each stage: the usual range, if nothing does better."""
    whole, simpler = {stage: each["readings"] for stage, each in tuned.items()}, tuned[0]
    results = study.results[:, target]
    rows = _rows(study, target, 0)
    means = np.full(len(results), np.nan)
    means[rows[1:]] = np.cumsum(results[rows])[:-1] / np.arange(1, len(rows))
    rivals = {"mean": means}
    for name in simpler.keys() - {"readings"}:
        rivals[name] = np.full(len(results), np.nan)
        rivals[name][simpler[name].tested] = simpler[name].found[:, CENTRE]

    def in_units(values: Floats) -> Floats:
        return values if target else np.exp(values.clip(max=100)) - study.period

    trials = {}
    for stage, (_, tested, found) in whole.items():
        shared = np.isin(tested, simpler["trend"].tested)
        if shared.sum() >= FEWEST_TESTED:
            others = {name: in_units(own[tested[shared]]) for name, own in rivals.items()}
            centre, low, high = in_units(found[shared][:, [CENTRE if target else MEDIAN, LOW, HIGH]]).T
            trials[stage] = Trial(in_units(results[tested[shared]]), centre, low, high, others)
    skill = Skill.of(trials, study.p)
    if target and not skill.useful:
        plain = simpler["usual"].regressions[0]
        variances = np.zeros(process.TERMS)  # ready for a trend that later results may show
        variances[[process.NOISE, *_TREND]] = plain.variances[process.NOISE] * np.array(study.p.wander)
        wandering = plain._replace(variances=variances)
        return skill, dict.fromkeys(whole, simpler["usual"]._replace(regressions=(plain, wandering)))
    return skill, whole


def _stacked(study: _Study, target: int, used: dict[int, _Tuned]) -> Regressions:
    """A stage that was not tuned takes the latest that was, with its own batches' centre and scale."""
    modes: list[list[Regression]] = [[], []]
    for stage in range(len(study.grid.edges)):
        for own, regression in zip(
            modes, used[max(at for at in used if at <= stage)].regressions, strict=True
        ):
            if stage not in used:
                centre, scale = usual(study.results[_rows(study, target, stage), target])
                regression = regression._replace(centre=centre, scale=scale or regression.scale)
            own.append(regression)
    fields = range(len(Regression._fields))
    return Regressions._make(np.array([[each[field] for each in own] for own in modes]) for field in fields)


def _off_spec_rule(
    study: _Study, tests: dict[int, dict[int, _Tuned]], specs: Floats, rate: float
) -> OffSpecRule:
    least = np.full((2, len(study.results)), np.nan)  # chance given to a spec that was met, and to one missed
    for target, stages in tests.items():
        for _, rows, found in stages.values() if np.isfinite(specs[:, target]).any() else ():
            low, high = np.repeat(specs[:, [target]], len(rows), axis=1)
            missed = ((study.results[rows, target] < low) | (study.results[rows, target] > high)).astype(int)
            least[missed, rows] = np.fmin(least[missed, rows], chance_within(found, low, high))
    met, off = (own[np.isfinite(own)] for own in least)
    return OffSpecRule.of(met, off, rate, study.p.likely)

"""Learning the usual course of a batch, and choosing how to follow it: by clock, recipe step or warping."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from phasewatch.arrays import Floats, Ints
from phasewatch.data.samples import NOT_GIVEN, History, Samples
from phasewatch.errors import InputError
from phasewatch.parallel import share_out
from phasewatch.phases.campaigns import find_campaigns
from phasewatch.phases.profile import Placed, Profile, zone_means
from phasewatch.phases.tracking import Mode, Tracker
from phasewatch.settings import Tracking

MOST_CELLS = 1000
BLEND = 0.05  # of the clock, to order the samples that share a cell
ROUNDS = 3  # of aligning the batches and averaging them
TRIAL_READINGS, TRIAL_BATCHES = 1_000_000, 100
QUICK_BATCHES, QUICK_TAGS = 12, 16
WILDNESS = 1000  # times a tag's range that a wild reading is taken to be spread over


class Course(NamedTuple):
    tracker: Tracker
    placed: dict[str, Placed]  # each batch of the history, all in its own campaign
    rigid: Tracker  # the best that does not warp, and so hides no fault of pace


def learn_course(history: History, tracking: Tracking, floor: Floats) -> Course:
    """`floor` is each tag's least spread."""
    longest = np.quantile([each.elapsed[-1] for each in history.batches.values()], 0.85)
    stride = max(1, int(longest / history.period / MOST_CELLS / 2))  # two samples a cell show the course
    everyone = [_thinned(each, stride) for each in history.batches.values()]
    given, named = _campaigns(
        replace(history, batches=dict(zip(history.batches, everyone, strict=True))), floor
    )
    trial = _spaced(given, sum(each.values.size for each in everyone))
    batches, campaign = [everyone[index] for index in trial], given[trial]

    def learn(mode: Mode) -> Tracker:
        return _learn(mode, batches, campaign, named, history.period, floor)

    has_steps = len(_recipe(batches)) > 1
    if tracking == "step" and not has_steps:
        raise InputError("tracking is 'step', but the good batches have no recipe step column that changes")

    def better(holder: Tracker, rival: Tracker) -> Tracker:
        gain = _width(holder, batches) - _width(rival, batches)
        return rival if gain > _gain_needed(rival.mode, len(floor), len(batches)) else holder

    if tracking == "auto":
        rigid = better(learn("clock"), learn("step")) if has_steps else learn("clock")
        best = (
            better(rigid, learn("warping"))
            if _may_warp(rigid, batches, campaign, history.period, floor)
            else rigid
        )
    else:
        best = rigid = learn(tracking)
    placed = map(Placed.settled, _followed(best, list(history.batches.values())))
    return Course(best, dict(zip(history.batches, placed, strict=True)), rigid)


def _followed(tracker: Tracker, batches: list[Samples]) -> list[Placed]:
    """Only warping takes long enough to be worth a second thread."""
    return (
        share_out(tracker.follow, batches) if tracker.mode == "warping" else [*map(tracker.follow, batches)]
    )


def _thinned(samples: Samples, stride: int) -> Samples:
    """With the first and last sample of each step."""
    if stride == 1:
        return samples
    changed = np.diff(samples.step, prepend=np.nan, append=np.nan) != 0
    return samples.rows(changed[:-1] | changed[1:] | (np.arange(len(samples.step)) % stride == 0))


def _may_warp(rigid: Tracker, batches: list[Samples], campaign: Ints, period: float, floor: Floats) -> bool:
    """A quick trial, on a few batches of one campaign and on the tags that move most, as warping is slow."""
    members = np.flatnonzero(campaign == np.bincount(campaign).argmax())
    mean, spread = (each[campaign[members[0]]] for each in rigid.profile)
    tags = np.sort(
        np.argsort(-(np.abs(np.diff(mean, axis=0)) / spread[1:]).sum(axis=0), kind="stable")[:QUICK_TAGS]
    )
    few = [batches[index] for index in members[:: 1 + (len(members) - 1) // QUICK_BATCHES]]
    few = [each._replace(values=each.values.take(tags, axis=1)) for each in few]
    alone = (np.zeros(len(few), np.int64), np.array([NOT_GIVEN]), period, floor[tags])
    gain = _width(_learn(rigid.mode, few, *alone), few) - _width(
        _learn("warping", few, *alone, rounds=1), few
    )
    return gain > _gain_needed("warping", len(floor), len(batches)) / 2


def _campaigns(history: History, floor: Floats) -> tuple[Ints, Ints]:
    """Each batch's campaign, and the code that data gives each campaign.

    Batches known to belong together are split further where the history shows a gap among them.
    """
    batches = list(history.batches.values())
    keys = [(samples.campaign, history.eras.get(batch, 0)) for batch, samples in history.batches.items()]
    sizes = Counter(keys)
    # One or two batches cannot make a baseline; they will join the campaign that they are most like.
    known = sorted(key for key in sizes if sizes[key] >= 3)
    groups = [(key[0], [index for index, own in enumerate(keys) if own == key]) for key in known]
    campaign, named = np.full(len(batches), -1), list[int]()
    for code, members in groups or [(NOT_GIVEN, list(range(len(batches))))]:
        found = _split([batches[index] for index in members], history.period, floor)
        campaign[members] = len(named) + found
        named += [code] * (found.max() + 1)
    return campaign, np.array(named)


def _split(batches: list[Samples], period: float, floor: Floats) -> Ints:
    def deviations(members: Ints) -> Floats:
        own = [batches[index] for index in members]
        common = _learn("clock", own, np.zeros(len(own), np.int64), np.array([NOT_GIVEN]), period, floor)
        placed = map(common.follow, own)
        return np.nan_to_num(
            [zone_means(common.profile.deviations(each), each.position / common.cells, 10) for each in placed]
        )

    return find_campaigns(len(batches), deviations)


def _spaced(campaign: Ints, readings: int) -> Ints:
    """Evenly spaced batches of each campaign: enough to choose the course on."""
    members = [np.flatnonzero(campaign == group) for group in range(campaign.max() + 1)]
    stride = 1 + max(readings // TRIAL_READINGS, len(campaign) // TRIAL_BATCHES)
    return np.concatenate([each[:: max(1, min(stride, len(each) // 20))] for each in members])


def _learn(
    mode: Mode,
    batches: list[Samples],
    campaign: Ints,
    named: Ints,
    period: float,
    floor: Floats,
    rounds: int = ROUNDS,
) -> Tracker:
    recipe = _recipe(batches) if mode != "clock" else ()
    steps = np.array(recipe if len(recipe) > 1 else (), np.int64)
    durations = np.array([_durations(each, steps) for each in batches])
    quantile = 0.5 if mode == "warping" else 0.85
    groups = [durations[campaign == group] for group in range(len(named))]
    usual = np.max([np.quantile(group, quantile, axis=0) for group in groups], axis=0)
    cell_time = period * np.ceil(max(usual.sum() / period / MOST_CELLS, 1))
    sizes = np.round(usual / cell_time).astype(np.int64) + 1
    bounds = np.column_stack([np.cumsum(sizes) - sizes, np.cumsum(sizes) - 1])
    cells = int(sizes.sum())

    def averaged(tracker: Tracker, positions: list[Floats]) -> Tracker:
        placed = [
            Placed(each.elapsed, each.values, position, np.full(len(position), group))
            for each, position, group in zip(batches, positions, campaign, strict=True)
        ]
        profile = Profile.fit(placed, len(named), cells, floor)
        ceiling = WILDNESS * (np.ptp(profile.mean, axis=(0, 1)) + profile.spread.max(axis=(0, 1)))
        return replace(tracker, profile=profile, ceiling=ceiling)

    blank = np.ones((len(named), cells, len(floor)))
    firsts = [(steps == each.step[0]).argmax() for each in batches] if len(steps) else [0]
    legs = (steps, bounds[: len(steps)], int(np.quantile(firsts, 0.9)))
    tracker = Tracker(
        "step" if len(steps) else "clock",
        cell_time,
        *legs,
        Profile(blank, blank),
        named,
        np.zeros(len(named)),
        floor,
    )
    if mode != "warping":
        return averaged(tracker, [tracker.follow(each).position for each in batches])
    # Begin with each leg stretched evenly to the usual length.
    stretched = [_stretched(each, tracker) for each in batches]
    tracker = averaged(replace(tracker, mode=mode), stretched)
    for _ in range(rounds):
        tracker = averaged(
            tracker, _evened([each.position for each in _followed(tracker, batches)], stretched)
        )
    return tracker


def _stretched(samples: Samples, tracker: Tracker) -> Floats:
    bounds = tracker.bounds.ravel() if len(tracker.steps) else np.array([0, tracker.cells - 1])
    return np.interp(samples.elapsed, _knots(samples, tracker.steps), bounds)


def _evened(tracked: list[Floats], stretched: list[Floats]) -> list[Floats]:
    """The tracked positions, respaced so that all cells are equally busy.

    Left alone, a few cells come to stand for long stretches, and the rest are skipped.
    """
    keys = np.concatenate(tracked) + BLEND * np.concatenate(stretched)
    evened = np.interp(keys, np.sort(keys), np.sort(np.concatenate(stretched)))
    return np.split(evened, np.cumsum([len(each) for each in tracked])[:-1])


def _runs(samples: Samples) -> tuple[Ints, Floats, Floats]:
    """The steps that a batch went through, with the times of their first and last samples."""
    known = samples.step >= 0
    step, elapsed = samples.step[known], samples.elapsed[known]
    starts = np.flatnonzero(np.diff(step, prepend=-1))
    return step[starts], elapsed[starts], elapsed[np.append(starts, len(step))[1:] - 1]


def _recipe(batches: list[Samples]) -> tuple[int, ...]:
    """The commonest order of steps, with those that only some batches take put in their place."""
    orders = [order for order, _ in Counter(tuple(_runs(each)[0].tolist()) for each in batches).most_common()]
    recipe = list(orders[0])
    for order in orders[1:]:
        for index, step in enumerate(order):
            if step not in recipe:
                recipe.insert(recipe.index(order[index - 1]) + 1 if index else 0, step)
    return tuple(recipe)


def _knots(samples: Samples, steps: Ints) -> Floats:
    """When the batch entered and left each leg, in turn. A leg that it skipped takes no time."""
    if not len(steps):
        return samples.elapsed[[0, -1]]
    knots, leg = np.zeros((len(steps), 2)), 0
    for step, entered, left in zip(*_runs(samples), strict=True):
        if len(ahead := np.flatnonzero(steps[leg:] == step)):
            leg += ahead[0] + 1
            knots[leg - 1] = entered, left
    return np.maximum.accumulate(knots.ravel())


def _durations(samples: Samples, steps: Ints) -> Floats:
    return np.diff(_knots(samples, steps))[::2]


def _gain_needed(mode: Mode, tags: int, batches: int) -> float:
    """How much narrower, in logs, a mode must make the spreads. A step is used unless it clearly hurts.

    Warping can explain a fault away, so it has to earn its place; the fewer the tags and batches, the more it
    narrows their spreads merely by choosing the cell that fits.
    """
    return -0.05 if mode == "step" else max(0.2, 1 / tags) + 1 / batches


def _width(tracker: Tracker, batches: list[Samples]) -> float:
    """The mean log spread that samples are judged against."""
    spreads = (tracker.profile.compare(each)[1] for each in _followed(tracker, batches))
    return sum(float(np.log(each).sum()) / each.size for each in spreads) / len(batches)

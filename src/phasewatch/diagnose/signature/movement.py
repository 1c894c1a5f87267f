"""How each tag is moving at each sample: has it stepped, has it drifted, or has it turned noisy?"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, Self

import numpy as np

from phasewatch.arrays import Flags, Floats
from phasewatch.compiled import kernel, record, subroutine
from phasewatch.detect.protocol import Detection
from phasewatch.diagnose.deviation import deviation
from phasewatch.diagnose.protocol import Example
from phasewatch.diagnose.signature.parameters import Parameters

STEP, DRIFT, NOISE = range(3)

# Weights on a tag's changes in the latest ticks. Three give the mean of its last 1, 2 or 4 readings less that
# of the 4 before; the last gives a second difference, which is blind to a slope.
_FILTERS = np.array(
    [[4, 3, 2, 1, 0, 0, 0], [2, 4, 3, 2, 1, 0, 0], [1, 2, 3, 4, 3, 2, 1], [4, -4, 0, 0, 0, 0, 0]]
) / 4  # fmt: skip
_WIDEST, _SECOND_DIFFERENCE = 2, 3
_TAPS = _FILTERS.shape[1]

# Sizes are in the tag's own units, off the expected value, so that a change in the spread is no step.
_TAG_STATE = record(
    [
        ("readings", "i8"),
        ("waited", "i8"),  # samples since the last
        ("last", "f8"),
        ("level", "f8"),  # a quick average
        ("base", "f8"),  # a slow one, of where it lay within the normal range
        ("step", "f8"),  # the clearest so far
        ("clarity", "f8"),  # its size in the good batches' changes
        ("step_base", "f8"),  # the base before it
        ("freshness", "f8"),  # of that step, from 1 down
        ("roughness", "f8"),
        ("blur", "f8"),  # the largest of the good batches' changes of late
        ("stepped", "f8"),  # the latest answers, which stand until the next reading
        ("drifted", "f8"),
        ("noisy", "f8"),
    ]
)


class MovementState(NamedTuple):
    tags: np.ndarray  # of _TAG_STATE
    changes: Floats  # (tags, taps) in the latest ticks, the newest first

    @classmethod
    def new(cls, tags: int) -> MovementState:
        return cls(np.zeros(tags, _TAG_STATE), np.zeros((tags, _TAPS)))


@dataclass(frozen=True, eq=False)
class Movement:
    usual: Annotated[Floats, "zones tags 4"]  # each filter's root mean square in good batches, by progress
    smoothed: Annotated[Floats, "tags"]  # the share of a spread that smoothing leaves; least for white noise
    tick: int

    def __post_init__(self) -> None:
        if not (self.usual.size and self.tick > 0):  # the kernels trust these
            raise ValueError("the parts of its diagnoser disagree")

    @classmethod
    def fit(cls, p: Parameters, good: Sequence[Example]) -> Self:
        length = int(np.median([len(each.alarm) for each in good]))
        tick, tags = -(-length // p.most_ticks), good[0].samples.values.shape[1]
        sums = np.zeros((min(length, p.most_zones), tags, len(_FILTERS) + 3))
        for _, _, _, samples, found, _ in good:
            seen = (deviation(samples, found), found.spread, found.progress)
            _survey(p.packed, tick, *MovementState.new(tags), *seen, sums)
        # One more reading, the tag's average one, stands in where a zone has none.
        sums += sums.sum(axis=0) / np.maximum(sums[..., -1:].sum(axis=0), 1)
        sizes = np.sqrt(sums[..., :-1] / np.maximum(sums[..., -1:], 1))
        usual, spread = sizes[..., :-1], sizes[..., -1:]
        typical = np.median(usual / np.where(spread > 0, spread, 1), axis=0)
        usual = np.maximum(usual, p.least_change * typical * spread)
        return cls(usual[..., :-1].copy(), typical[:, -1].clip(p.least_smoothed, 1), tick)

    def step(
        self,
        p: Parameters,
        state: MovementState,
        deviations: Floats,
        against: Detection,
        found: Detection,
        alarm: Flags,
    ) -> Floats:
        """(samples, tags, 3) The square root of each movement's size in spreads; two have a sign.

        The deviations are from `against`, and the alarm is of what was `found`.
        """
        moves = np.empty((*deviations.shape, 3))
        seen = (deviations, against.spread, against.progress, found.score, found.contributions, alarm)
        _follow(p.packed, self.usual, self.smoothed, self.tick, *state, *seen, moves)
        return moves


@kernel
def _survey(
    parameters: np.ndarray,
    tick: int,
    state: np.ndarray,
    changes: Floats,
    deviations: Floats,
    spread: Floats,
    progress: Floats,
    sums: Floats,
) -> None:
    """Add up, by zone and tag, the squares of each filter, the level and the spread, then the readings."""
    for row in range(len(deviations)):
        zone = max(0, min(int(progress[row] * len(sums)), len(sums) - 1))
        for tag in range(len(state)):
            if _take(parameters[0], state[tag], changes, tag, deviations[row, tag], spread[row, tag], tick):
                for which in range(len(_FILTERS)):
                    sums[zone, tag, which] += _filtered(changes, tag, which) ** 2
                sums[zone, tag, -3] += state[tag].level ** 2
                sums[zone, tag, -2] += spread[row, tag] ** 2
                sums[zone, tag, -1] += 1


@kernel
def _follow(
    parameters: np.ndarray,
    usual: Floats,
    smoothed: Floats,
    tick: int,
    state: np.ndarray,
    changes: Floats,
    deviations: Floats,
    spread: Floats,
    progress: Floats,
    score: Floats,
    contributions: Floats,
    alarm: Flags,
    moves: Floats,
) -> None:
    p = parameters[0]
    crowd = max(1.0, len(state) / p.few_tags) ** p.crowding
    for row in range(len(deviations)):
        zone = max(0, min(int(progress[row] * len(usual)), len(usual) - 1))
        largest = 1e-100
        for tag in range(len(state) if alarm[row] else 0):
            largest = max(largest, abs(contributions[row, tag]))
        for tag in range(len(state)):
            own, unit = state[tag], spread[row, tag]
            own.freshness *= 1 - 1 / (p.fresh_for * tick)
            if not alarm[row]:
                own.clarity *= 1 - 1 / (p.step_memory * tick)
            if _take(p, own, changes, tag, deviations[row, tag], unit, tick):
                level, rough = own.level / unit, own.roughness
                _unmask(p, own, max(usual[zone, tag, _WIDEST], p.finest * unit), unit, tick)
                step, clarity, fresh = _clearest_step(p, own, changes, tag, usual, zone, unit)
                clarity /= max(1.0, p.roughness_slope * rough - p.roughness_allowed)
                # A tag that is past a limit is notable, however little it has moved.
                part = contributions[row, tag] / largest * min(score[row], p.largest_score) / p.flagged
                flagged = (
                    _gate(part * part) * min(abs(level), 1.0) if alarm[row] and part * level > 0 else 0.0
                )
                own.stepped, own.drifted = _split(
                    p, level / smoothed[tag], step / unit / smoothed[tag], clarity, fresh, crowd, flagged
                )
                yardstick = max(usual[zone, tag, _SECOND_DIFFERENCE], p.finest * unit)
                yardstick += p.proportional_noise * abs(own.level)
                # The cap keeps one step from passing for noise.
                bend = min(abs(_filtered(changes, tag, _SECOND_DIFFERENCE)) / yardstick, 2 * (1 + rough))
                own.roughness = rough = rough + p.roughness_weight / tick * (bend - rough)
                own.noisy = _gate((rough / (p.clear_noise * crowd)) ** 2) * np.sqrt(min(2 * rough, p.largest))
            moves[row, tag, STEP], moves[row, tag, DRIFT] = own.stepped, own.drifted
            moves[row, tag, NOISE] = own.noisy


@subroutine
def _take(p: Any, own: Any, changes: Floats, tag: int, spreads: float, unit: float, tick: int) -> bool:
    """Remember a reading, and say whether there was one."""
    own.waited += 1
    if np.isnan(spreads):
        return False
    reading = spreads * unit
    if own.readings == 0:
        # A fault that is there from the start has come all at once.
        own.last = own.level = own.step = reading
        own.clarity, own.base = abs(spreads), min(max(reading, -unit), unit)
    if tick == 1 or own.readings % tick == 0:
        earlier = own.last - changes[tag, 0] - changes[tag, 1] - changes[tag, 2]
        own.base += p.base_weight * (min(max(earlier, -unit), unit) - own.base)
        for tap in range(_TAPS - 1, 0, -1):
            changes[tag, tap] = changes[tag, tap - 1]
        changes[tag, 0] = 0
    change = _smoothed(reading - own.last, 1 / tick, p.tick_restart * unit)
    own.last += change
    changes[tag, 0] += change * min(1.0, p.longest_gap * tick / own.waited)
    own.level += _smoothed(own.last - own.level, p.level_weight, p.level_restart * unit)
    own.readings += 1
    own.waited = 0
    return True


@subroutine
def _unmask(p: Any, own: Any, yardstick: float, unit: float, tick: int) -> None:
    """Where good batches step too, as a valve opens, a fault can step unseen.

    What emerges from such a stretch is taken for a step that only just counts as one, so that it turns
    into a drift if it grows.
    """
    own.blur = max(yardstick, own.blur * (1 - p.blur_fading / tick))
    hidden = own.blur > p.blur * yardstick and abs(own.level) < 2 * p.clear_step * own.blur
    if hidden and abs(own.level) > max(own.clarity, p.notable) * unit:
        own.step, own.clarity = p.sudden * own.level, abs(own.level) / unit
        own.step_base = own.freshness = 0


@subroutine
def _clearest_step(
    p: Any, own: Any, changes: Floats, tag: int, usual: Floats, zone: int, unit: float
) -> tuple[float, float, float]:
    """The size, clarity and freshness of the clearest step that still stands, remembered or under way."""
    step, fresh = own.step, own.freshness
    standing = _standing(own.level - own.step_base + np.copysign((1 - fresh) * p.wander * unit, step), step)
    clarity = own.clarity * standing
    for which in range(_WIDEST + 1):
        size, yardstick = _filtered(changes, tag, which), max(usual[zone, tag, which], p.finest * unit)
        if abs(size) > clarity * yardstick:
            now = own.last - (changes[tag, 0] / 2 if which else 0)
            candidate = abs(size) / yardstick * _standing(now - own.base, size)
            if candidate > clarity:
                step, clarity, fresh = size, candidate, 1.0
                if which == _WIDEST and (clarity > own.clarity or standing < p.undone):
                    own.step, own.clarity, own.step_base, own.freshness = step, clarity, own.base, fresh
    return step, clarity, fresh


@subroutine
def _split(
    p: Any, level: float, step: float, clarity: float, fresh: float, crowd: float, flagged: float
) -> tuple[float, float]:
    """The part of a deviation that stepped, and the part that drifted."""
    notable, root = max(_gate(level / (p.notable * crowd)), flagged), np.sqrt(min(abs(level), p.largest))
    share = abs(step) / max(abs(level) - p.wander / 2, 1e-9)
    sudden = min(max((share - p.gradual) / (p.sudden - p.gradual), 0.0), 1.0)
    sudden *= _gate((clarity / (p.clear_step * crowd)) ** 2) * (1 - notable if step * level < 0 else 1.0)
    # After a step a smaller deviation counts and, while the step is fresh, it needs none at all.
    lasting = _gate(level / (p.notable_step * crowd)) * root
    lone = 2 * fresh * _gate((clarity / (p.lone_step * crowd)) ** 2) * np.sqrt(crowd)
    return np.copysign(sudden * max(lasting, lone), step), np.copysign((1 - sudden) * notable * root, level)


@subroutine
def _filtered(changes: Floats, tag: int, which: int) -> float:
    total = 0.0
    for tap in range(_TAPS):
        total += _FILTERS[which, tap] * changes[tag, tap]
    return total


@subroutine
def _standing(moved: float, step: float) -> float:
    """1 while a tag stays half the step or more from where it was; 0 once it is back, as after a spike."""
    return min(max(2 * moved / step, 0.0), 1.0) if step else 0.0


@subroutine
def _smoothed(change: float, weight: float, plain: float) -> float:
    """What a moving average takes of a change: all of it if it is too plain to be noise."""
    return change if abs(change) > plain else weight * change


@subroutine
def _gate(ratio: float) -> float:
    """A soft threshold at 1, from 0 to 1."""
    return 1 - 1 / (1 + ratio**4)

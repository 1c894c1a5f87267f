"""How each tag is moving at each sample: has it jumped, has it crept, or has it turned noisy?"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from phasewatch.arrays import Flags, Floats
from phasewatch.compiled import kernel
from phasewatch.detect.protocol import Detection
from phasewatch.diagnose.deviation import deviation
from phasewatch.diagnose.protocol import Example

JUMPED, CREPT, NOISY = range(3)

# At each of these sizes a movement counts half; well below, it does not count at all.
NOTABLE = 3.0  # a deviation, in spreads
NOTABLE_JUMPED = 1.9  # one that came in a jump
CLEAR_JUMP = 3.5  # a jump, in the good batches' own changes, which are often far smaller than a spread
LONE_JUMP = 4.0  # likewise, one that leaves the tag within its normal range
CLEAR_NOISE = 2.2  # roughness, in that of the good batches
FEW_TAGS = 16  # with more, those sizes grow slowly

LARGEST = 100.0  # spreads; beyond this a tag counts no more
FINEST = 0.05  # spreads; no change is measured against less
GRADUAL, SUDDEN = 0.35, 0.7  # shares of a deviation that came in one jump
WANDER = 0.8  # spreads that a tag may stray, in time, from where a jump left it
FRESH_FOR = 20.0  # ticks
JUMP_MEMORY = 400.0  # ticks in which a jump that raised no alarm fades
MOST_TICKS = 500  # in a usual batch; a tick is one sample, or several if there are more
MOST_ZONES = 64

# Weights on a tag's changes in the latest ticks. Three give the mean of its last 1, 2 or 4 readings less that
# of the 4 before; the last gives a second difference, which is blind to a slope.
_FILTERS = np.array(
    [[4, 3, 2, 1, 0, 0, 0], [2, 4, 3, 2, 1, 0, 0], [1, 2, 3, 4, 3, 2, 1], [4, -4, 0, 0, 0, 0, 0]]
) / 4  # fmt: skip
_SETTLED, _BEND = 2, 3

# What is remembered of a tag, after those changes. Sizes are in its own units, off the expected value, so
# that a change in the spread is not taken for a jump.
_TAPS = _FILTERS.shape[1]
_READINGS, _WAITED = _TAPS, _TAPS + 1  # readings so far, and samples since the last
_LAST, _LEVEL, _BASE = range(_TAPS + 2, _TAPS + 5)  # now, smoothed, and where it lay within the normal range
_JUMP, _CLARITY, _JUMP_BASE = range(_TAPS + 5, _TAPS + 8)  # the clearest jump, and the base before it
_FRESHNESS, _ROUGHNESS = _TAPS + 8, _TAPS + 9  # of that jump, from 1 down; of the tag
_BLUR = _TAPS + 10  # the largest of the good batches' changes of late
_MOVEMENT = _TAPS + 11  # the latest answer, which stands until the next reading


@dataclass(frozen=True, eq=False)
class Movement:
    usual: Annotated[Floats, "zones tags 4"]  # each filter's root mean square in good batches, by progress
    smoothed: Annotated[Floats, "tags"]  # the share of a spread that smoothing leaves; least for white noise
    tick: int

    @classmethod
    def fit(cls, good: Sequence[Example]) -> Self:
        length = int(np.median([len(each.alarm) for each in good]))
        tick, tags = -(-length // MOST_TICKS), good[0].samples.values.shape[1]
        sums = np.zeros((min(length, MOST_ZONES), tags, len(_FILTERS) + 3))
        for _, _, _, samples, found, _ in good:
            _survey(tick, _new_state(tags), deviation(samples, found), found.spread, found.progress, sums)
        # One more reading, the tag's average one, stands in where a zone has none.
        sums += sums.sum(axis=0) / np.maximum(sums[..., -1:].sum(axis=0), 1)
        sizes = np.sqrt(sums[..., :-1] / np.maximum(sums[..., -1:], 1))
        usual, spread = sizes[..., :-1], sizes[..., -1:]
        typical = np.median(usual / np.where(spread > 0, spread, 1), axis=0)
        usual = np.maximum(usual, 0.7 * typical * spread)
        return cls(usual[..., :-1].copy(), typical[:, -1].clip(0.55, 1), tick)

    def start(self) -> Floats:
        return _new_state(self.usual.shape[1])

    def step(self, state: Floats, deviations: Floats, found: Detection, alarm: Flags) -> Floats:
        """(samples, tags, 3) The square root of each movement's size in spreads; two have a sign."""
        moves = np.empty((len(deviations), len(state), 3))
        _follow(
            self.usual,
            self.smoothed,
            self.tick,
            state,
            deviations,
            found.spread,
            found.progress,
            alarm,
            moves,
        )
        return moves


def _new_state(tags: int) -> Floats:
    return np.zeros((tags, _MOVEMENT + 3))


@kernel
def _survey(
    tick: int, state: Floats, deviations: Floats, spread: Floats, progress: Floats, sums: Floats
) -> None:
    """Add up, by zone and tag, the squares of each filter, the level and the spread, then the readings."""
    for row in range(len(deviations)):
        zone = max(0, min(int(progress[row] * len(sums)), len(sums) - 1))
        for tag in range(len(state)):
            if _take(state, tag, deviations[row, tag], spread[row, tag], tick):
                for which in range(len(_FILTERS)):
                    sums[zone, tag, which] += _filtered(state, tag, which) ** 2
                sums[zone, tag, -3] += state[tag, _LEVEL] ** 2
                sums[zone, tag, -2] += spread[row, tag] ** 2
                sums[zone, tag, -1] += 1


@kernel
def _follow(
    usual: Floats,
    smoothed: Floats,
    tick: int,
    state: Floats,
    deviations: Floats,
    spread: Floats,
    progress: Floats,
    alarm: Flags,
    moves: Floats,
) -> None:
    crowd = max(1.0, len(state) / FEW_TAGS) ** 0.1  # among many tags, chance alone gives larger movements
    for row in range(len(deviations)):
        zone = max(0, min(int(progress[row] * len(usual)), len(usual) - 1))
        for tag in range(len(state)):
            unit = spread[row, tag]
            state[tag, _FRESHNESS] *= 1 - 1 / (FRESH_FOR * tick)
            if not alarm[row]:
                state[tag, _CLARITY] *= 1 - 1 / (JUMP_MEMORY * tick)
            if _take(state, tag, deviations[row, tag], unit, tick):
                level = state[tag, _LEVEL] / unit
                _emerge(state, tag, max(usual[zone, tag, _SETTLED], FINEST * unit), unit, tick)
                jump, clarity, fresh = _clearest_jump(state, tag, usual, zone, unit)
                rough = state[tag, _ROUGHNESS]
                clarity /= max(1.0, 1.5 * rough - 1.6)  # a noisy tag jumps all the time
                jumped, crept = _split(
                    level / smoothed[tag], jump / unit / smoothed[tag], clarity, fresh, crowd
                )
                # A large deviation brings noise in proportion. The cap keeps one jump from passing for noise.
                yardstick = max(usual[zone, tag, _BEND], FINEST * unit) + 0.03 * abs(level) * unit
                bend = min(abs(_filtered(state, tag, _BEND)) / yardstick, 2 + 2 * rough)
                rough += 0.15 / tick * (bend - rough)
                noisy = _gate((rough / (CLEAR_NOISE * crowd)) ** 2) * np.sqrt(min(2 * rough, LARGEST))
                state[tag, _ROUGHNESS], state[tag, _MOVEMENT + NOISY] = rough, noisy
                state[tag, _MOVEMENT + JUMPED], state[tag, _MOVEMENT + CREPT] = jumped, crept
            for part in range(3):
                moves[row, tag, part] = state[tag, _MOVEMENT + part]


@kernel
def _take(state: Floats, tag: int, spreads: float, unit: float, tick: int) -> bool:
    """Remember a reading, and say whether there was one."""
    state[tag, _WAITED] += 1
    if np.isnan(spreads):
        return False
    reading = spreads * unit
    if state[tag, _READINGS] == 0:
        # A fault that is there from the start has come all at once.
        state[tag, _LAST] = state[tag, _LEVEL] = state[tag, _JUMP] = reading
        state[tag, _CLARITY], state[tag, _BASE] = abs(spreads), min(max(reading, -unit), unit)
    if tick == 1 or int(state[tag, _READINGS]) % tick == 0:
        earlier = state[tag, _LAST] - state[tag, 0] - state[tag, 1] - state[tag, 2]
        state[tag, _BASE] += 0.1 * (min(max(earlier, -unit), unit) - state[tag, _BASE])
        for tap in range(_TAPS - 1, 0, -1):
            state[tag, tap] = state[tag, tap - 1]
        state[tag, 0] = 0
    change = _smoothed(reading - state[tag, _LAST], 1 / tick, 5 * unit)
    state[tag, _LAST] += change
    state[tag, 0] += change * min(1.0, 3 * tick / state[tag, _WAITED])  # a long gap hides how a change came
    state[tag, _LEVEL] += _smoothed(state[tag, _LAST] - state[tag, _LEVEL], 0.4, 3 * unit)
    state[tag, _READINGS] += 1
    state[tag, _WAITED] = 0
    return True


@kernel
def _emerge(state: Floats, tag: int, yardstick: float, unit: float, tick: int) -> None:
    """Where good batches jump too, as a valve opens, a fault can jump unseen.

    What emerges from such a stretch is taken for a jump that only just counts as one, so that it turns
    into creep if it grows.
    """
    level, blur = state[tag, _LEVEL], max(yardstick, state[tag, _BLUR] * (1 - 0.15 / tick))
    state[tag, _BLUR] = blur
    hidden = blur > 3 * yardstick and abs(level) < 2 * CLEAR_JUMP * blur
    if hidden and abs(level) > max(state[tag, _CLARITY], NOTABLE) * unit:
        state[tag, _JUMP], state[tag, _CLARITY] = SUDDEN * level, abs(level) / unit
        state[tag, _JUMP_BASE] = state[tag, _FRESHNESS] = 0


@kernel
def _clearest_jump(
    state: Floats, tag: int, usual: Floats, zone: int, unit: float
) -> tuple[float, float, float]:
    """The size, clarity and freshness of the clearest jump that still stands, remembered or under way."""
    jump, fresh = state[tag, _JUMP], state[tag, _FRESHNESS]
    moved = state[tag, _LEVEL] - state[tag, _JUMP_BASE] + np.copysign((1 - fresh) * WANDER * unit, jump)
    standing = _standing(moved, jump)
    clarity = state[tag, _CLARITY] * standing
    for which in range(_SETTLED + 1):
        size, yardstick = _filtered(state, tag, which), max(usual[zone, tag, which], FINEST * unit)
        if abs(size) > clarity * yardstick:
            now = state[tag, _LAST] - (state[tag, 0] / 2 if which else 0)
            candidate = abs(size) / yardstick * _standing(now - state[tag, _BASE], size)
            if candidate > clarity:
                jump, clarity, fresh = size, candidate, 1.0
                if which == _SETTLED and (clarity > state[tag, _CLARITY] or standing < 0.3):
                    state[tag, _JUMP], state[tag, _CLARITY] = jump, clarity
                    state[tag, _JUMP_BASE], state[tag, _FRESHNESS] = state[tag, _BASE], fresh
    return jump, clarity, fresh


@kernel
def _split(level: float, jump: float, clarity: float, fresh: float, crowd: float) -> tuple[float, float]:
    """The part of a deviation that jumped, and the part that crept."""
    notable, root = _gate(level / (NOTABLE * crowd)), np.sqrt(min(abs(level), LARGEST))
    share = abs(jump) / max(abs(level) - WANDER / 2, 1e-9)
    sudden = min(max((share - GRADUAL) / (SUDDEN - GRADUAL), 0.0), 1.0)
    sudden *= _gate((clarity / (CLEAR_JUMP * crowd)) ** 2) * (1 - notable if jump * level < 0 else 1.0)
    # A jump vouches for a smaller deviation and, while it is fresh, counts with none at all.
    lasting = _gate(level / (NOTABLE_JUMPED * crowd)) * root
    lone = 2 * fresh * _gate((clarity / (LONE_JUMP * crowd)) ** 2) * np.sqrt(crowd)
    return np.copysign(sudden * max(lasting, lone), jump), np.copysign((1 - sudden) * notable * root, level)


@kernel
def _filtered(state: Floats, tag: int, which: int) -> float:
    total = 0.0
    for tap in range(_TAPS):
        total += _FILTERS[which, tap] * state[tag, tap]
    return total


@kernel
def _standing(moved: float, jump: float) -> float:
    """1 while a tag stays half the jump or more from where it was; 0 once it is back, as after a spike."""
    return min(max(2 * moved / jump, 0.0), 1.0) if jump else 0.0


@kernel
def _smoothed(change: float, weight: float, plain: float) -> float:
    """What a moving average takes of a change: all of it if it is too plain to be noise."""
    return change if abs(change) > plain else weight * change


@kernel
def _gate(ratio: float) -> float:
    """A soft threshold at 1, from 0 to 1."""
    return 1 - 1 / (1 + ratio**4)

"""What instruments and historians do to batches. Each function gives a spoiled copy."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from phasewatch.arrays import Floats
from phasewatch.data.batches import Batch, Batches


def each_batch(batches: Batches, spoil: Callable[[Batch], Batch]) -> Batches:
    return replace(batches, items=tuple(map(spoil, batches)))


def with_wild_cells(batches: Batches, value: float, count: int, seed: int = 0, length: int = 1) -> Batches:
    """`count` runs of `length` readings, at random, replaced by `value`."""
    random, values = np.random.default_rng(seed), [batch.values.copy() for batch in batches]
    for own in (values[index] for index in random.integers(len(values), size=count)):
        first = random.integers(len(own))
        own[first : first + length, random.integers(own.shape[1])] = value
    return replace(
        batches, items=tuple(replace(batch, values=own) for batch, own in zip(batches, values, strict=True))
    )


def resampled(batch: Batch, times: int, noise: Floats | float = 0.0, seed: int = 0) -> Batch:
    """So many `times` as often, on straight lines, with the noise that those lines lose put back."""
    place = np.arange((len(batch) - 1) * times + 1) / times
    share, rows = (place % 1)[:, None], np.arange(len(batch))
    values = np.column_stack([np.interp(place, rows, column) for column in batch.values.T])
    values += (
        noise * np.sqrt(2 * share * (1 - share)) * np.random.default_rng(seed).standard_normal(values.shape)
    )
    steps = batch.steps and tuple(batch.steps[int(at)] for at in place)
    return replace(batch, time=np.interp(place, rows, batch.time), values=values, steps=steps)


def rows_of(batch: Batch, rows: slice | np.ndarray) -> Batch:
    steps = batch.steps and tuple(np.array(batch.steps, object)[rows])
    return replace(batch, time=batch.time[rows], values=batch.values[rows], steps=steps)


def with_deadband(batch: Batch, widths: Floats) -> Batch:
    """Each tag is held until it has moved by its width."""
    values = batch.values.copy()
    for row in range(1, len(values)):
        values[row] = np.where(np.abs(values[row] - values[row - 1]) <= widths, values[row - 1], values[row])
    return replace(batch, values=values)


def compressed(batch: Batch, widths: Floats) -> Batch:
    """Each tag stored by swinging-door compression, to within its width, and read back on straight lines."""
    time, values = batch.time, batch.values.copy()
    for column, width in zip(values.T, widths, strict=True):
        kept, low, high = [0], -np.inf, np.inf
        for row in range(1, len(time)):
            slope = (column[row] - column[kept[-1]]) / (time[row] - time[kept[-1]])
            if not low <= slope <= high:
                kept.append(row - 1)
                low, high = -np.inf, np.inf
            rise, run = column[row] - column[kept[-1]], time[row] - time[kept[-1]]
            low, high = max(low, (rise - width) / run), min(high, (rise + width) / run)
        kept.append(len(time) - 1)
        column[:] = np.interp(time, time[kept], column[kept])
    return replace(batch, values=values)


def read_seldom(batch: Batch, tag: int, every: int, first: int = 0) -> Batch:
    values = batch.values.copy()
    values[(np.arange(len(batch)) - first) % every != 0, tag] = np.nan
    return replace(batch, values=values)

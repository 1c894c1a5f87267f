"""What is normal for each batch: its campaign's level, moved by the drift that ordinary batches show.

Each feature follows the local level model, a random walk seen through noise, which starts afresh with each
campaign. A Kalman filter runs each way, so a batch is compared with those before and after it, never itself.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from phasewatch.arrays import Flags, Floats, Ints
from phasewatch.exploration.parameters import Parameters
from phasewatch.exploration.tables import members_of
from phasewatch.parallel import even_slices, run_tasks

TASK_VALUES = 500_000
FEWEST = 2  # degrees of freedom that a spread needs
VAGUE = 1e-9  # the precision of a level of which nothing is known yet


class Reference(NamedTuple):
    expected: Floats  # (batches, features)
    spread: Floats  # (batches, features) of the difference from that; NaN where too little is known
    wander: Floats  # (features,) the variance of the level's step from batch to batch, over that of the noise


def reference(table: Floats, ordinary: Flags, campaign: Ints, floor: Floats, p: Parameters) -> Reference:
    """`table` is (batches, features), oldest first and centred by campaign; `floor` is the least spread."""
    parts = even_slices(len(floor), min(len(floor), 1 + table.size // TASK_VALUES))
    tasks = [(table[:, part], floor[part]) for part in parts]
    found = run_tasks(partial(_reference, ordinary, campaign, p), tasks, "Comparing", threads=False)
    return Reference._make(np.concatenate(each, axis=-1) for each in zip(*found, strict=True))


def _reference(ordinary: Flags, campaign: Ints, p: Parameters, task: tuple[Floats, Floats]) -> Reference:
    table, floor = task
    seen = ordinary[:, None] & ~np.isnan(table)
    values = np.where(seen, table, 0)
    campaigns = members_of(campaign)
    wander = _likeliest_wander(values, seen, campaigns, floor, p)
    total, precision = np.zeros((2, *table.shape))
    for rows in (*campaigns, *(each[::-1] for each in campaigns)):
        for row, level, sureness in filtered(values, seen, rows, wander):
            total[row] += level * sureness
            precision[row] += sureness
    expected = np.where(precision > 10 * VAGUE, total / precision, np.nan)
    widening = 1 + 1 / precision
    squares = np.square(table - expected) / widening
    counted = seen & ~np.isnan(squares)
    squares[~counted] = 0
    others = counted.sum(axis=0) - counted
    noise = np.maximum(squares.sum(axis=0) - squares, 0) / np.where(others > FEWEST, others, np.nan)
    overall = np.sqrt(np.square(values).sum(axis=0) / np.maximum(seen.sum(axis=0), 1))
    floor = np.maximum(floor, (wander > 0) * p.drift_floor * overall)
    return Reference(expected, np.maximum(np.sqrt(noise * widening), floor), wander)


def _likeliest_wander(
    values: Floats, seen: Flags, campaigns: list[Ints], floor: Floats, p: Parameters
) -> Floats:
    """No wander, unless the likelihood clearly prefers some."""
    candidates = np.array([0, *p.wanders])
    squares, logs = np.zeros((2, len(candidates), values.shape[1]))
    count = np.zeros(values.shape[1])
    for rows in campaigns:
        for row, level, sureness in filtered(values, seen, rows, candidates[:, None]):
            counts = seen[row] & (sureness[0] > 10 * VAGUE)
            widening = 1 + 1 / sureness
            squares += counts * np.square(values[row] - level) / widening
            logs += counts * np.log(widening)
            count += counts
    deviance = count * np.log(squares + count * floor**2 / 4 + 1e-300) + logs
    deviance[0] -= p.drift_evidence
    return candidates[deviance.argmin(axis=0)]


def filtered(values: Floats, seen: Flags, rows: Ints, wander: Floats) -> Iterator[tuple[int, Floats, Floats]]:
    """Each row, with the level that the earlier ones predict and its precision, the noise's being 1."""
    level = np.zeros(np.broadcast_shapes(wander.shape, values.shape[1:]))
    precision = level + VAGUE
    for row in rows:
        yield row, level, precision
        precision = precision + seen[row]
        level = level + seen[row] * (values[row] - level) / precision
        precision /= 1 + wander * precision

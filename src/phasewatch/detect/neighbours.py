"""Exact nearest-neighbour search.

References are sorted into leaves of 64 near points, and leaves into groups of 64. One vector operation
measures a query against the 64 points of a leaf, or against 64 bounding boxes, in single precision. That
only rules points out, with a margin for rounding; the few that remain are measured in double precision.
"""

import math
import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from phasewatch.arrays import Floats, Ints, Singles
from phasewatch.compiled import kernel

LANES = 64  # points in a leaf, leaves in a group, and queries that share a leaf while it is in cache
NOBODY = -1  # an owner that no reference has
ROUNDING = 2.0**-22  # four times single precision's
FARTHEST = 1e18  # coordinates are clipped to this, so that their squares fit single precision
THREAD_WORK = 20_000_000  # queries x references x tags that are worth waking a thread for
CORES: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]


class Neighbours:
    """An index of finite `references` (points, tags). Any number of threads may search it at once.

    `owners` numbers the references from 0, say by batch, so that a query can leave out its own.
    """

    def __init__(self, references: Floats, owners: Ints | None = None) -> None:
        self._order = _near_together(references)
        self._points = np.ascontiguousarray(references[self._order], np.float64)
        self._owners = self._order if owners is None else owners[self._order].astype(np.int64)
        self._centre = self._points.mean(axis=0)
        self._leaves = _in_lanes(np.clip(self._points - self._centre, -FARTHEST, FARTHEST))
        self._leaf_boxes = _boxes(self._leaves, self._leaves)
        self._group_boxes = _boxes(self._leaf_boxes[:, :, 0], self._leaf_boxes[:, :, 1])

    def search(self, queries: Floats, k: int, leave_out: Ints | None = None) -> tuple[Floats, Ints]:
        """Each query's squared distances to its `k` nearest references, nearest first, and their rows.

        Tags where a query is NaN do not count. `leave_out` has an owner for each query to ignore. Where
        references run out, the distance is infinite and the row is -1.
        """
        queries = np.ascontiguousarray(queries, np.float64)
        count = len(queries)
        if queries.shape[1:] != self._centre.shape or k < 1:
            raise ValueError(f"cannot find {k} neighbours of {queries.shape} among {self._points.shape}")
        ignored = _NO_OWNERS if leave_out is None else np.array(leave_out, np.int64).reshape(count)
        distances, rows = np.empty((count, k)), np.empty((count, k), np.int64)
        index = (self._points, self._order, self._owners, self._centre)
        vectors = (self._leaves, self._leaf_boxes, self._group_boxes)
        threads = min(CORES, count, count * self._points.size // THREAD_WORK)
        if threads < 2:
            _search(*index, *vectors, queries, ignored, distances, rows)
            return distances, rows

        def search_part(part: slice) -> None:
            _search(*index, *vectors, queries[part], ignored[part], distances[part], rows[part])

        own, *others = (slice(*ends) for ends in pairwise(count * i // threads for i in range(threads + 1)))
        helpers = _pool(os.getpid()).map(search_part, others)
        search_part(own)
        list(helpers)
        return distances, rows


_NO_OWNERS = np.empty(0, np.int64)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, because threads do not survive a fork."""
    return ThreadPoolExecutor(CORES - 1, "neighbours")


def _near_together(points: Floats) -> Ints:
    """The order of a k-d tree whose cuts fall between whole groups, then between whole leaves."""
    order = np.arange(len(points))
    pending = [order]
    while pending:
        rows = pending.pop()
        if len(rows) <= LANES:
            continue
        unit = LANES**2 if len(rows) > LANES**2 else LANES
        cut = math.ceil(len(rows) / unit) // 2 * unit
        widest = points[rows[:: len(rows) // LANES]].var(axis=0).argmax()
        rows[:] = rows[np.argpartition(points[rows, widest], cut)]
        pending += [rows[:cut], rows[cut:]]
    return order


def _in_lanes(rows: Floats | Singles) -> Singles:
    """(rows, ...) as (blocks, ..., LANES), padded with NaN, which is near to nothing."""
    padded = np.full((math.ceil(len(rows) / LANES) * LANES, *rows.shape[1:]), np.nan, np.float32)
    padded[: len(rows)] = rows
    lanes = np.moveaxis(padded.reshape(-1, LANES, *rows.shape[1:]), 1, -1)
    # A vector that straddles two cache lines takes twice as long to load.
    room = np.empty(lanes.size + 16, np.float32)
    aligned = room[-room.ctypes.data % 64 // 4 :][: lanes.size].reshape(lanes.shape)
    aligned[:] = lanes
    return aligned


def _boxes(lows: Singles, highs: Singles) -> Singles:
    """The box around each block, as (blocks of boxes, tags, low and high, LANES)."""
    return _in_lanes(np.stack([np.fmin.reduce(lows, axis=-1), np.fmax.reduce(highs, axis=-1)], axis=-1))


@intrinsic
def _measure(_: Any, blocks: Any, block: Any, queries: Any, query: Any, bound: Any, out: Any) -> Any:
    """Put a query's squared distances to a block's points or boxes in `out`; set a bit for each within `bound`.

    This is written in LLVM's portable vectors, as only then do all 64 sums stay in registers.
    """
    are_boxes = blocks.ndim == 4
    vector = ir.VectorType(ir.FloatType(), LANES)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def row(argument: int, index: Any) -> Any:
            array = context.make_array(signature.args[argument])(context, builder, arguments[argument])
            offset = builder.mul(index, builder.extract_value(array.strides, 0))
            return cgutils.pointer_add(builder, array.data, offset), array

        def repeat(number: Any) -> Any:
            first = builder.insert_element(vector(None), number, ir.IntType(32)(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

        def load(index: Any) -> Any:
            return builder.load(builder.gep(builder.bitcast(data, vector.as_pointer()), [index]), align=4)

        (data, array), (readings, _) = row(0, arguments[1]), row(2, arguments[3])
        sums = cgutils.alloca_once_value(builder, vector(None))
        with cgutils.for_range(builder, builder.extract_value(array.shape, 1)) as loop:
            reading = builder.load(builder.gep(readings, [loop.index]))
            with builder.if_then(builder.fcmp_ordered("ord", reading, reading), likely=True):
                here = repeat(reading)
                if are_boxes:
                    low_at = builder.add(loop.index, loop.index)
                    low, high = load(low_at), load(builder.add(low_at, low_at.type(1)))
                    there = builder.select(builder.fcmp_ordered(">", here, low), here, low)
                    there = builder.select(builder.fcmp_ordered("<", there, high), there, high)
                else:
                    there = load(loop.index)
                gap = builder.fsub(here, there)
                square = builder.fmul(gap, gap, flags=["contract"])
                builder.store(builder.fadd(builder.load(sums), square, flags=["contract"]), sums)
        total = builder.load(sums)
        builder.store(total, builder.bitcast(row(5, loop.index.type(0))[0], vector.as_pointer()), align=4)
        return builder.bitcast(builder.fcmp_ordered("<=", total, repeat(arguments[4])), ir.IntType(LANES))

    return numba.int64(blocks, numba.intp, queries, numba.intp, numba.float32, out), generate


@kernel
def _search(
    points: Floats,
    order: Ints,
    owners: Ints,
    centre: Floats,
    leaves: Singles,
    leaf_boxes: Singles,
    group_boxes: Singles,
    queries: Floats,
    ignored: Ints,
    distances: Floats,
    rows: Ints,
) -> None:
    tags, last, groups = len(centre), distances.shape[1] - 1, len(leaf_boxes)
    rough = np.empty((min(LANES, len(queries)), tags), np.float32)
    group_gaps = np.empty((len(rough), len(group_boxes) * LANES), np.float32)
    margins, bounds, homes = np.empty(LANES), np.empty(LANES, np.float32), np.empty(LANES, np.int64)
    gaps, callers = np.empty(LANES, np.float32), np.zeros(LANES, np.int64)

    def visit(leaf: int, query: int, slot: int) -> None:
        near = _measure(leaves, leaf, rough, slot, bounds[slot], gaps)
        while near:
            lane = trailing_zeros(near)
            near &= near - 1
            point = leaf * LANES + lane
            if gaps[lane] > bounds[slot] or (len(ignored) and owners[point] == ignored[query]):
                continue
            distance = 0.0
            for tag in range(tags):
                gap = queries[query, tag] - points[point, tag]
                distance += gap * gap if gap == gap else 0.0
            place = last + 1
            while place > 0 and (distance < distances[query, place - 1] or rows[query, place - 1] < 0):
                place -= 1
                if place < last:
                    distances[query, place + 1], rows[query, place + 1] = (
                        distances[query, place],
                        rows[query, place],
                    )
            if place <= last:
                distances[query, place], rows[query, place] = distance, order[point]
                reach = math.sqrt(distances[query, last])
                bounds[slot] = (reach + margins[slot]) ** 2 * (1 + (tags + 8) * ROUNDING) if reach else -1.0

    for first in range(0, len(queries), LANES):
        slots = min(LANES, len(queries) - first)

        # The nearest leaf gives each query a first bound.
        for slot in range(slots):
            query, size, readings = first + slot, 0.0, 0
            for tag in range(tags):
                offset = queries[query, tag] - centre[tag]
                rough[slot, tag] = math.copysign(FARTHEST, offset) if abs(offset) > FARTHEST else offset
                if offset == offset:
                    size += offset * offset
                    readings += 1
            for place in range(last + 1):
                distances[query, place], rows[query, place] = np.inf, -1
            margins[slot] = ROUNDING * math.sqrt(size) + 1 / FARTHEST
            bounds[slot] = np.inf if readings else -1.0
            for block in range(len(group_boxes)):
                _measure(group_boxes, block, rough, slot, bounds[slot], group_gaps[slot, block * LANES :])
            group = _least(group_gaps[slot], groups)
            _measure(leaf_boxes, group, rough, slot, bounds[slot], gaps)
            homes[slot] = group * LANES + _least(gaps, min(LANES, len(leaves) - group * LANES))
            visit(homes[slot], query, slot)

        # Then each leaf is fetched once, for all the queries that it could still serve.
        for group in range(groups):
            wanted = 0
            for slot in range(slots):
                if group_gaps[slot, group] <= bounds[slot]:
                    near = _measure(leaf_boxes, group, rough, slot, bounds[slot], gaps)
                    if homes[slot] // LANES == group:
                        near &= ~(1 << homes[slot] % LANES)
                    wanted |= near
                    while near:
                        callers[trailing_zeros(near)] |= 1 << slot
                        near &= near - 1
            while wanted:
                lane = trailing_zeros(wanted)
                wanted &= wanted - 1
                while callers[lane]:
                    slot = trailing_zeros(callers[lane])
                    callers[lane] &= callers[lane] - 1
                    visit(group * LANES + lane, first + slot, slot)


@kernel
def _least(values: Singles, count: int) -> int:
    best, least = 0, values[0]
    for place in range(1, count):
        if values[place] < least:
            best, least = place, values[place]
    return best

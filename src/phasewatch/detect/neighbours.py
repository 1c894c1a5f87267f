"""Exact nearest-neighbour search.

References are sorted into leaves of 64 near points, and leaves into groups of 64. One vector operation
measures a query against the 64 points of a leaf, or against 64 bounding boxes, at low precision. That
only rules points out, with a margin for rounding; the few that remain are measured in double precision.
"""

import math
import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import Any

import numba.extending
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.cpython.unsafe import numbers
from numpy.typing import NDArray

from phasewatch.arrays import Floats, Ints, Singles
from phasewatch.compiled import kernel

Halves = NDArray[np.uint16]
# An intrinsic is not called as it is declared, which type checkers cannot follow.
intrinsic: Any = numba.extending.intrinsic
trailing_zeros: Any = numbers.trailing_zeros

LANES = 64  # points in a leaf, leaves in a group, and queries that share a leaf while it is in cache
ROUNDING = 2.0**-22  # four times single precision's
FARTHEST = 1e18  # coordinates are clipped to this, so that their squares fit single precision
TINY = 1e-15  # its square is still a normal single
THREAD_WORK = 20_000_000  # queries x references x tags that are worth waking a thread for
CORES: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]


class Neighbours:
    """An index of finite `references` (points, tags). Any number of threads may search it at once.

    `owners` numbers the references from 0, say by batch, so that a query can leave out its own.
    """

    def __init__(self, references: Floats, owners: Ints | None = None) -> None:
        order = _near_together(references)
        points = np.ascontiguousarray(references[order], np.float64)
        centre = np.median(points[:: max(1, len(points) // 256)], axis=0)
        leaves = _in_lanes(np.clip(points - centre, -FARTHEST, FARTHEST))
        leaf_boxes = _boxes(leaves, leaves)
        group_boxes = _boxes(leaf_boxes[:, :, 0], leaf_boxes[:, :, 1])
        owners = order if owners is None else owners[order].astype(np.int64)
        self._shape = points.shape
        self._index = (points, order, owners, centre, *_packed(leaves), leaf_boxes, group_boxes)

    def search(self, queries: Floats, k: int, leave_out: Ints | None = None) -> tuple[Floats, Ints]:
        """Each query's squared distances to its `k` nearest references, nearest first, and their rows.

        Tags where a query is NaN do not count. `leave_out` has an owner for each query to ignore. Where
        references run out, the distance is infinite and the row is -1.
        """
        queries = np.ascontiguousarray(queries, np.float64)
        count = len(queries)
        if queries.shape[1:] != self._shape[1:] or k < 1:
            raise ValueError(f"cannot find {k} neighbours of {queries.shape} among {self._shape}")
        ignored = _NO_OWNERS if leave_out is None else np.array(leave_out, np.int64).reshape(count)
        distances, rows = np.empty((count, k)), np.empty((count, k), np.int64)
        threads = min(CORES, count, count * math.prod(self._shape) // THREAD_WORK)
        if threads < 2:
            _search(*self._index, queries, ignored, distances, rows)
            return distances, rows

        def search_part(part: slice) -> None:
            _search(*self._index, queries[part], ignored[part], distances[part], rows[part])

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
    return _aligned(np.moveaxis(padded.reshape(-1, LANES, *rows.shape[1:]), 1, -1))


def _aligned(array: NDArray[Any]) -> NDArray[Any]:
    """A copy that starts on a cache line, where vectors load fastest, with spare bytes before it."""
    room = np.zeros(array.nbytes + 128, np.uint8)
    aligned = room[128 - room.ctypes.data % 64 :][: array.nbytes].view(array.dtype).reshape(array.shape)
    aligned[:] = array
    return aligned


def _packed(leaves: Singles) -> tuple[Halves, Singles, Floats]:
    """Leaves at half the size, their centres, and the most that packing moved a point of each.

    A lone query waits on memory, not on arithmetic, so only the upper 16 bits are kept of each offset from
    the leaf's centre. They are read as floats where they lie: whatever precedes them serves as the rest.
    """
    centres = (np.fmin.reduce(leaves, axis=2) + np.fmax.reduce(leaves, axis=2)) / 2
    offsets = leaves - centres[:, :, None]
    offsets[offsets == 0] = TINY  # or it would be read as a subnormal number, which is slow
    radii = np.sqrt(np.fmax.reduce(np.einsum("btl,btl->bl", offsets, offsets, dtype=np.float64), axis=1))
    halves = (offsets.view(np.uint32) >> 16).astype(np.uint16)
    interleaved = halves.reshape(-1, 2, LANES // 2).transpose(0, 2, 1).reshape(leaves.shape)
    slack = 2.0**-7 * radii + ROUNDING * np.abs(centres).sum(axis=1, dtype=np.float64)
    return _aligned(interleaved), centres, slack


def _boxes(lows: Singles, highs: Singles) -> Singles:
    """The box around each block, as (blocks of boxes, tags, low and high, LANES)."""
    return _in_lanes(np.stack([np.fmin.reduce(lows, axis=-1), np.fmax.reduce(highs, axis=-1)], axis=-1))


@intrinsic
def _measure(_: Any, block: Any, centre: Any, query: Any, bound: Any, out: Any) -> Any:
    """Put a query's squared distances to 64 points or boxes in `out`, and set a bit for each within `bound`.

    `block` is a packed leaf with its `centre`, or boxes with None. This is written in LLVM's portable
    vectors, as only then do all 64 sums stay in registers.
    """
    are_boxes = centre == numba.types.none
    floats, half = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.FloatType(), LANES // 2)
    lanes = ir.VectorType(ir.IntType(32), LANES)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def array(place: int) -> Any:
            return context.make_array(signature.args[place])(context, builder, arguments[place])

        def load(place: int, kind: Any, index: Any, shift: int = 0) -> Any:
            start = builder.gep(array(place).data, [index.type(shift)])
            return builder.load(builder.gep(builder.bitcast(start, kind.as_pointer()), [index]), align=2)

        def repeat(number: Any) -> Any:
            first = builder.insert_element(floats(None), number, ir.IntType(32)(0))
            return builder.shuffle_vector(first, first, lanes(None))

        def gap_to_boxes(reading: Any, tag: Any) -> Any:
            here, twice = repeat(reading), builder.add(tag, tag)
            low, high = load(0, floats, twice), load(0, floats, builder.add(twice, tag.type(1)))
            there = builder.select(builder.fcmp_ordered(">", here, low), here, low)
            return builder.fsub(here, builder.select(builder.fcmp_ordered("<", there, high), there, high))

        def gap_to_points(reading: Any, tag: Any) -> Any:
            there = builder.shuffle_vector(
                load(0, half, tag, -1), load(0, half, tag), lanes(list(range(LANES)))
            )
            return builder.fsub(repeat(builder.fsub(reading, load(1, ir.FloatType(), tag))), there)

        sums = cgutils.alloca_once_value(builder, floats(None))
        with cgutils.for_range(builder, array(2).nitems) as loop:
            reading = load(2, ir.FloatType(), loop.index)
            with builder.if_then(builder.fcmp_ordered("ord", reading, reading), likely=True):
                gap = (gap_to_boxes if are_boxes else gap_to_points)(reading, loop.index)
                square = builder.fmul(gap, gap, flags=["contract"])
                builder.store(builder.fadd(builder.load(sums), square, flags=["contract"]), sums)
        total = builder.load(sums)
        builder.store(total, builder.bitcast(array(4).data, floats.as_pointer()), align=4)
        return builder.bitcast(builder.fcmp_ordered("<=", total, repeat(arguments[3])), ir.IntType(LANES))

    return numba.int64(block, centre, query, numba.float32, out), generate


@kernel
def _search(
    points: Floats,
    order: Ints,
    owners: Ints,
    centre: Floats,
    leaves: Halves,
    leaf_centres: Singles,
    slack: Floats,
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
    margins, reaches, homes = np.empty(LANES), np.empty(LANES), np.empty(LANES, np.int64)
    gaps, callers = np.empty(LANES, np.float32), np.zeros(LANES, np.int64)

    def bound(slot: int, extra: float) -> float:
        """The most that a point can roughly measure and still be nearer than the query's k-th so far."""
        reach = reaches[slot]
        return (reach + margins[slot] + extra) ** 2 * (1 + (tags + 8) * ROUNDING) if reach else -1.0

    def visit(leaf: int, query: int, slot: int) -> None:
        within = bound(slot, slack[leaf])
        near = _measure(leaves[leaf], leaf_centres[leaf], rough[slot], within, gaps)
        while near:
            lane = trailing_zeros(near)
            near &= near - 1
            point = leaf * LANES + lane
            if gaps[lane] > within or (len(ignored) and owners[point] == ignored[query]):
                continue
            distance = 0.0
            for tag in range(tags):
                gap = queries[query, tag] - points[point, tag]
                distance += gap * gap if gap == gap else 0.0
            if distance < distances[query, last] or rows[query, last] < 0:
                at = last
                while at > 0 and (distance < distances[query, at - 1] or rows[query, at - 1] < 0):
                    distances[query, at], rows[query, at] = distances[query, at - 1], rows[query, at - 1]
                    at -= 1
                distances[query, at], rows[query, at] = distance, order[point]
                reaches[slot] = math.sqrt(distances[query, last])
                within = bound(slot, slack[leaf])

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
            margins[slot] = ROUNDING * math.sqrt(size) + 2 * tags * TINY
            reaches[slot] = np.inf if readings else 0.0
            for block in range(len(group_boxes)):
                _measure(group_boxes[block], None, rough[slot], 0.0, group_gaps[slot, block * LANES :])
            group = _least(group_gaps[slot], groups)
            _measure(leaf_boxes[group], None, rough[slot], 0.0, gaps)
            homes[slot] = group * LANES + _least(gaps, min(LANES, len(leaves) - group * LANES))
            visit(homes[slot], query, slot)

        # Then each leaf is fetched once, for all the queries that it could still serve.
        for group in range(groups):
            wanted = 0
            for slot in range(slots):
                if group_gaps[slot, group] <= bound(slot, 0.0):
                    near = _measure(leaf_boxes[group], None, rough[slot], bound(slot, 0.0), gaps)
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

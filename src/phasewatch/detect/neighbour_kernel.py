"""The compiled half of the neighbour search: measuring 64 points at once, and the walk through the leaves."""

import math
from collections.abc import Callable
from typing import Any

import numba.extending
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numpy.typing import NDArray

from phasewatch.arrays import Floats, Ints
from phasewatch.compiled import kernel, subroutine

Shorts = NDArray[np.int16]
Sums = NDArray[np.uint32]  # they may wrap around, which only ever lets a far point through to be measured
Index = tuple[Floats, Ints, Ints, Floats, float, Shorts, Sums, Shorts, Shorts, Shorts, Shorts]

LANES = 64  # points in a leaf, leaves in a group, and queries that share a leaf while it is in cache
GRID = 16383  # steps from the centre to the farthest reference; twice as many still fit 16 bits
UNBOUNDED = 2**32 - 1
SETTLED = -1  # the bound of a query that nothing can be nearer to
PLAIN, DOUBLED, KNOWN = range(3)  # a gridded query: as it is, times -2, and as a mask of its readings
# By the processor's feature: the lanes in a register, and the instruction that multiplies pairs.
MULTIPLIES = {"+avx512bw": (16, "llvm.x86.avx512.pmaddw.d.512"), "+avx2": (8, "llvm.x86.avx2.pmadd.wd")}

# An intrinsic is not called as it is declared, which type checkers cannot follow.
intrinsic: Any = numba.extending.intrinsic


@intrinsic
def trailing_zeros(_: Any, bits: Any) -> Any:
    return bits(bits), lambda context, builder, signature, given: builder.cttz(given[0], ir.IntType(1)(0))


class _Vectors:
    """Writes a measurement in LLVM's vectors, as only then do its 64 sums stay in registers.

    Both measurements begin with the same arguments: two arrays and a block of them, then the gridded queries
    and a slot.
    """

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.builder, self._arguments = builder, arguments
        self._array = lambda at: context.make_array(signature.args[at])(context, builder, arguments[at])
        self._pairs = builder.extract_value(self._array(0).shape, 1)
        features = context.codegen().magic_tuple()[2].split(",")
        self._width, self._multiply = next(
            (MULTIPLIES[has] for has in MULTIPLIES if has in features), (8, "")
        )
        self.sums = ir.VectorType(ir.IntType(32), self._width)
        self._shorts = ir.VectorType(ir.IntType(16), 2 * self._width)

    def pointer(self, argument: int, row: Any, kind: Any, index: Any) -> Any:
        builder, array = self.builder, self._array(argument)
        offset = builder.mul(row, builder.extract_value(array.strides, 0))
        return builder.gep(cgutils.pointer_add(builder, array.data, offset, kind.as_pointer()), [index])

    def load(self, argument: int, index: Any, kind: Any = None) -> Any:
        return self.builder.load(
            self.pointer(argument, self._arguments[2], self._shorts if kind is None else kind, index), align=4
        )

    def repeat(self, word: Any) -> Any:
        first = self.builder.insert_element(self.sums(None), word, ir.IntType(32)(0))
        return self.builder.shuffle_vector(first, first, self.sums(None))

    def query(self, form: int, pair: Any) -> Any:
        """A pair of the query's tags, in every lane."""
        builder = self.builder
        index = builder.add(builder.mul(self._pairs, pair.type(form)), pair)
        word = builder.load(self.pointer(3, self._arguments[4], ir.IntType(32), index))
        return builder.bitcast(self.repeat(word), self._shorts)

    def multiply_pairs(self, left: Any, right: Any) -> Any:
        """Each lane's two products, summed."""
        builder, wide = self.builder, ir.VectorType(ir.IntType(32), 2 * self._width)
        if self._multiply:
            kind = ir.FunctionType(self.sums, [self._shorts] * 2)
            return builder.call(
                cgutils.get_or_insert_function(builder.module, kind, self._multiply), [left, right]
            )
        products = builder.mul(builder.sext(left, wide), builder.sext(right, wide))
        sides = (self.sums(list(range(side, 2 * self._width, 2))) for side in (0, 1))
        return builder.add(*(builder.shuffle_vector(products, products, side) for side in sides))

    def total(self, first: Callable[[Any], Any], factors: Callable[[Any, Any], tuple[Any, Any]]) -> Any:
        """Sum the products over all tags into the last argument; set a bit for each within the one before."""
        builder, index = self.builder, cgutils.intp_t
        parts = [index(part) for part in range(LANES // self._width)]
        totals = [cgutils.alloca_once_value(builder, first(part)) for part in parts]
        with cgutils.for_range(builder, self._pairs) as pair:
            row = builder.mul(pair.index, index(len(parts)))
            for part, running in zip(parts, totals, strict=True):
                products = self.multiply_pairs(*factors(pair.index, builder.add(row, part)))
                builder.store(builder.add(builder.load(running), products), running)
        bits = ir.IntType(LANES)(0)
        for place, running in enumerate(map(builder.load, totals)):
            builder.store(running, self.pointer(-1, index(0), self.sums, parts[place]), align=4)
            within = builder.icmp_unsigned("<=", running, self.repeat(self._arguments[-2]))
            within = builder.zext(builder.bitcast(within, ir.IntType(self._width)), bits.type)
            bits = builder.or_(bits, builder.shl(within, bits.type(place * self._width)))
        return bits


@intrinsic
def _to_points(
    _: Any, leaves: Any, squares: Any, leaf: Any, gridded: Any, slot: Any, square: Any, bound: Any, out: Any
) -> Any:
    """Squared distances as |point|² + |query|² - 2 point·query, which in integers loses nothing."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        code = _Vectors(context, builder, signature, arguments)
        return code.total(
            lambda part: builder.add(code.load(1, part, code.sums), code.repeat(arguments[5])),
            lambda pair, at: (code.load(0, at), code.query(DOUBLED, pair)),
        )

    return numba.int64(
        leaves, squares, numba.intp, gridded, numba.intp, numba.uint32, numba.uint32, out
    ), generate


@intrinsic
def _to_boxes(
    _: Any, lows: Any, highs: Any, block: Any, gridded: Any, slot: Any, bound: Any, out: Any
) -> Any:
    """Squared distances to the nearest point of each box, over the tags that the query has."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        code = _Vectors(context, builder, signature, arguments)

        def gaps(pair: Any, at: Any) -> tuple[Any, Any]:
            there = here = code.query(PLAIN, pair)
            for inside, side in ((">", code.load(0, at)), ("<", code.load(1, at))):
                there = builder.select(builder.icmp_signed(inside, there, side), there, side)
            gap = builder.and_(builder.sub(here, there), code.query(KNOWN, pair))
            return gap, gap

        return code.total(lambda _: code.sums(None), gaps)

    return numba.int64(lows, highs, numba.intp, gridded, numba.intp, numba.uint32, out), generate


def search(index: Index, queries: Floats, ignored: Ints, distances: Floats, rows: Ints) -> None:
    leaves, groups, slots = index[5], len(index[7]), min(LANES, len(queries))
    gridded = np.zeros((slots, 3, 2 * leaves.shape[1]), np.int16)
    gaps = np.empty(LANES, np.uint32), np.empty((slots, groups), np.uint32)
    scratch = (gridded, gaps, np.zeros((5, LANES), np.int64), np.empty(slots))
    _scan(index, queries, ignored, distances, rows, *scratch)


@kernel
def _scan(
    index: Index,
    queries: Floats,
    ignored: Ints,
    distances: Floats,
    rows: Ints,
    gridded: Shorts,
    all_gaps: tuple[Sums, Sums],
    counts: Ints,
    beyond: Floats,
) -> None:
    points, order, owners, centre, step, leaves, squares, leaf_lows, leaf_highs, group_lows, group_highs = (
        index
    )
    tags, last, groups = len(centre), distances.shape[1] - 1, len(leaf_lows)
    gaps, group_gaps = all_gaps
    bounds, own_squares, readings, homes, callers = counts[0], counts[1], counts[2], counts[3], counts[4]

    def visit(leaf: int, query: int, slot: int) -> None:
        if readings[slot] == tags:
            near = _to_points(leaves, squares, leaf, gridded, slot, own_squares[slot], bounds[slot], gaps)
        else:
            near = _to_boxes(leaves, leaves, leaf, gridded, slot, bounds[slot], gaps)
        while near and bounds[slot] != SETTLED:
            lane = _nearly_least(gaps)  # the nearest first, as it rules out most
            if gaps[lane] > bounds[slot] + LANES:
                break
            if not near >> lane & 1:
                lane = trailing_zeros(near)
            near, gaps[lane], point = near & ~(1 << lane), UNBOUNDED, leaf * LANES + lane
            if point >= len(points) or (len(ignored) and owners[point] == ignored[query]):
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
                bounds[slot] = _bound(distances[query, last] / step / step, beyond[slot], tags)

    for first in range(0, len(queries), LANES):
        slots = min(LANES, len(queries) - first)

        # The nearest leaf gives each query a first bound.
        for slot in range(slots):
            query = first + slot
            own_squares[slot], readings[slot], beyond[slot] = _put_on_grid(
                queries[query], centre, step, gridded[slot]
            )
            for place in range(last + 1):
                distances[query, place], rows[query, place] = np.inf, -1
            bounds[slot] = UNBOUNDED if readings[slot] else SETTLED
            group = 0
            for other in range(groups):
                if other % LANES == 0:
                    _to_boxes(group_lows, group_highs, other // LANES, gridded, slot, bounds[slot], gaps)
                group_gaps[slot, other] = gaps[other % LANES]
                if group_gaps[slot, other] < group_gaps[slot, group]:
                    group = other
            _to_boxes(leaf_lows, leaf_highs, group, gridded, slot, bounds[slot], gaps)
            homes[slot] = min(group * LANES + _nearly_least(gaps), len(leaves) - 1)
            visit(homes[slot], query, slot)

        # Then each leaf is fetched once, for all the queries that it could still serve.
        for group in range(groups):
            wanted, real = 0, ~(-2 << min(LANES, len(leaves) - group * LANES) - 1)
            for slot in range(slots):
                if group_gaps[slot, group] <= bounds[slot]:
                    near = _to_boxes(leaf_lows, leaf_highs, group, gridded, slot, bounds[slot], gaps) & real
                    if homes[slot] // LANES == group:
                        near &= ~(1 << homes[slot] % LANES)
                    wanted |= near
                    while near:
                        callers[trailing_zeros(near)] |= 1 << slot
                        near &= near - 1
            while wanted:
                lane = trailing_zeros(wanted)
                wanted &= wanted - 1
                waiting, callers[lane] = callers[lane], 0
                while waiting:
                    slot = trailing_zeros(waiting)
                    waiting &= waiting - 1
                    visit(group * LANES + lane, first + slot, slot)


@subroutine
def _put_on_grid(query: Floats, centre: Floats, step: float, gridded: Shorts) -> tuple[int, int, float]:
    """The query's squared length on the grid, its number of readings, and its squared distance beyond."""
    square, readings, beyond = 0, 0, 0.0
    for tag in range(len(centre)):
        known = not np.isnan(query[tag])
        steps = (query[tag] - centre[tag]) / step if known else 0.0
        whole = round(min(max(steps, -GRID), GRID))
        gridded[PLAIN, tag], gridded[DOUBLED, tag], gridded[KNOWN, tag] = whole, -2 * whole, -int(known)
        square += whole * whole
        readings += known
        beyond += max(abs(steps) - GRID, 0.0) ** 2
    return square, readings, beyond


@subroutine
def _bound(farthest: float, beyond: float, tags: int) -> int:
    """The most that a point can measure on the grid and be nearer than `farthest`, in squared steps.

    Rounding moves the query and the point by up to half a step in each tag.
    """
    if farthest == 0:
        return SETTLED
    bound = (math.sqrt(abs(farthest * (1 + 1e-9) - beyond)) + math.sqrt(tags)) ** 2
    return int(bound) + 1 if bound < UNBOUNDED else UNBOUNDED


@subroutine
def _nearly_least(gaps: Sums) -> int:
    """A lane whose gap is within LANES of the least. Numbering the low bits lets this vectorise."""
    least = np.uint32(UNBOUNDED)
    for lane in range(LANES):
        least = min(least, np.uint32(gaps[lane] // LANES * LANES + lane))
    return int(least % LANES)

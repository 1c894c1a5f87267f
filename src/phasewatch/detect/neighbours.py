"""Exact nearest-neighbour search.

References are sorted into leaves of 64 near points, and leaves into groups of 64. One vector operation
measures a query against the 64 points of a leaf, or against 64 bounding boxes, on a grid of 16-bit integers.
That only rules points out, with a margin for the grid; the few that remain are measured in double precision.
"""

import math
from typing import Any

import numpy as np

from phasewatch.arrays import Floats, Ints
from phasewatch.detect.neighbour_kernel import GRID, LANES, Shorts, search
from phasewatch.parallel import even_slices, free_cores, share_out

THREAD_WORK = 20_000_000  # queries x references x tags that are worth waking a thread for


class Neighbours:
    """An index of finite `references` (points, tags). Any number of threads may search it at once.

    `owners` numbers the references, say by batch, so that a query can leave out its own.
    """

    def __init__(self, references: Floats, owners: Ints | None = None) -> None:
        order = _near_together(references)
        points = np.ascontiguousarray(references[order], np.float64)
        owners = order if owners is None else owners[order].astype(np.int64)
        centre = points.mean(axis=0)
        offsets = points - centre
        step = float(np.linalg.norm(offsets, axis=1).max()) / GRID or 1.0
        # Tags are multiplied in pairs, so there must be an even number.
        gridded = np.pad(np.rint(offsets / step).astype(np.int16), [(0, 0), (0, len(centre) % 2)])
        leaves = _in_lanes(gridded)
        squares = np.square(leaves, dtype=np.int32).sum(axis=(1, 3)).astype(np.uint32)
        starts = np.arange(0, len(points), LANES)
        boxes = [
            _in_lanes(side.reduceat(gridded, firsts))
            for firsts in (starts, starts[::LANES])
            for side in (np.minimum, np.maximum)
        ]
        self._shape = points.shape
        self._index: Any = (points, order, owners, centre, step, leaves, squares, *boxes)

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
        worthwhile = min(count, count * math.prod(self._shape) // THREAD_WORK)
        if worthwhile < 2 or (threads := min(worthwhile, free_cores())) < 2:
            search(self._index, queries, ignored, distances, rows)
            return distances, rows

        def search_part(part: slice) -> None:
            search(self._index, queries[part], ignored[part], distances[part], rows[part])

        share_out(search_part, even_slices(count, threads))
        return distances, rows


_NO_OWNERS = np.empty(0, np.int64)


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


def _in_lanes(rows: Shorts) -> Shorts:
    """(rows, tags) as (blocks, pairs of tags, LANES, 2), filled up with copies of the last row."""
    padded = np.pad(rows, [(0, -len(rows) % LANES), (0, 0)], "edge")
    lanes = padded.reshape(-1, LANES, rows.shape[1] // 2, 2).transpose(0, 2, 1, 3)
    # Start on a cache line: a vector that straddles two takes twice as long to load.
    room = np.empty(lanes.size + 32, np.int16)
    aligned = room[-room.ctypes.data % 64 // 2 :][: lanes.size].reshape(lanes.shape)
    aligned[:] = lanes
    return aligned

"""From files, frames and arrays to batches, in five stages with a folder each:

1. `tables`: files, folders, workbooks and frames become tables of cells under a header.
2. `layout`: each column of a table gets its role.
3. `parsing`: cells become numbers and times.
4. `blocks`: all tables, chunk by chunk, become arrays in one archive.
5. `assembly`: the archive becomes batches, with an account of what was set aside.

The first stages guess from names and first rows, and the later ones check against all the data. A check that
fails raises a `Revision`, and reading starts again. `form` keeps what was settled, and `lists` reads the
small tables that come with the data. `plant` makes a table of a unit's history.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol

import numpy as np
import polars as pl

from phasewatch.arrays import Floats
from phasewatch.data.batches import Batch, Batches
from phasewatch.data.cells import OVERFLOW
from phasewatch.data.connectors.failures import persisting
from phasewatch.data.connectors.urls import is_plant_file, is_url
from phasewatch.data.reading import limits
from phasewatch.data.reading.assembly.assembler import Assembler
from phasewatch.data.reading.blocks.archive import Archive
from phasewatch.data.reading.form import Form
from phasewatch.data.reading.options import ReadOptions, Revision
from phasewatch.data.reading.tables.finding import is_path, source_name
from phasewatch.data.reading.tables.frames import FrameStream
from phasewatch.errors import InputError, Option
from phasewatch.extras import require
from phasewatch.files import PathLike
lazy from phasewatch.data.reading.lists.attributes import read_attributes, read_specs
lazy from phasewatch.data.reading.plant.source import unit_log

__all__ = ["Frame", "FrameStream", "Source", "read", "read_attributes", "read_in_parts", "read_specs"]

PART_BYTES = 2**28
MOST_PASSES = 10


class PandasFrame(Protocol):
    @property
    def iloc(self) -> Any: ...


type Frame = pl.DataFrame | pl.LazyFrame | PandasFrame
type Source = (
    PathLike
    | Frame
    | FrameStream
    | Sequence[PathLike | Frame | FrameStream]
    | Mapping[Any, Frame]
    | np.ndarray
    | Batches
)


def read(
    source: Source, *more: Source, form: Form | None = None, known_tags: Sequence[str] = (), **options: Any
) -> Batches:
    """Read paths, a folder, data frames, a dict of frames by batch, or a (batches, samples, tags) array.

    A database's URL stands for a path, with its `query`. So does a plant.toml, with a `unit` and the `start`
    and `end` between which the batches began.

    `options` are the fields of `ReadOptions`; each overrides a guess. The batches of a C-contiguous float64
    array are views of it.

    To read new data for a model, give the `form` of its history (`Batches.form`), whose options then apply to
    files of that form, and its tags as `known_tags`, which are then never taken for anything else.

    Args:
        source, more: What to read. Several sources make one set of batches.

    Returns:
        `Batches`, each with its times and a (samples, tags) array of readings that is NaN where missing.

    Example:
        >>> batches = phasewatch.read("export.csv", time_unit="min")
        >>> batches.tags, batches["B-1042"].values.shape
    """
    if isinstance(source, Batches | np.ndarray):
        if more:
            raise InputError("an array, or batches that were already read, cannot be read together with more")
        return source if isinstance(source, Batches) else _from_array(source, ReadOptions.of(options))
    assembler = _assembler([source, *more], options, known_tags, form)
    return assembler.collect(list(assembler))


def read_in_parts(
    source: Source, *, form: Form | None = None, known_tags: Sequence[str] = (), **options: Any
) -> Iterator[Batches]:
    """The batches that `read` gives, a few hundred megabytes at a time, and in the order in which they ran.

    With timestamps, or counts since 1970, that is the order of their starts. Ties, and batches with other
    times, keep the natural order of their ids, which is the only order that `read` knows.

    A large source is parsed once into a temporary folder. The last part's `set_aside` covers all of it.
    A unit's batch that is still running is read too.
    """
    if isinstance(source, Batches | np.ndarray):
        yield read(source, **options)
        return
    with TemporaryDirectory(prefix="phasewatch-") as folder:
        assembler = _assembler([source], {"running": True} | options, known_tags, form, Path(folder))
        items: list[Batch] = []
        size = 0
        for batch in assembler.by_start():
            if size >= PART_BYTES:
                yield assembler.collect(items)
                items, size = [], 0
            items.append(batch)
            size += batch.values.nbytes
        yield assembler.collect(items)


def _assembler(
    given: list[Source],
    keywords: dict[str, Any],
    known_tags: Sequence[str],
    form: Form | None,
    folder: Path | None = None,
) -> Assembler:
    """A read that is cut off starts again, so that no part of a history passes for the whole."""
    sources: list[Any] = []
    for source in given:
        sources += source if isinstance(source, list | tuple) else [source]
    if not sources:
        raise InputError("there is no data to read")
    options = ReadOptions.of(keywords)
    options = replace(options, keep=(*options.keep, *known_tags))
    if any(map(is_plant_file, sources)):
        return _of_unit(sources, options, form or {}, folder)
    if options.unit:
        raise InputError(t"{source_name(sources)}: {Option('unit')} is for a plant.toml")
    if (options.query or options.start or options.end) and not any(map(is_url, sources)):
        raise InputError(
            t"{source_name(sources)}: {Option('query')}, {Option('start')} and {Option('end')} "
            t"are for a database's URL, or a unit"
        )
    return persisting(partial(_passes, sources, options, form or {}, folder))


def _of_unit(sources: list[Any], options: ReadOptions, form: Form, folder: Path | None) -> Assembler:
    """Of a model's form, only the step and campaign apply: the rest describes files."""
    if len(sources) > 1:
        raise InputError(f"{source_name(sources)}: a unit is read alone; `inspect --out` saves it as a file")
    require("live")
    roles = form.get("roles", {})
    with unit_log(Path(sources[0]), options, roles) as (log, own):
        return persisting(partial(_passes, [log], own, {"roles": roles} if roles else {}, folder))


def _passes(sources: list[Any], options: ReadOptions, form: Form, folder: Path | None) -> Assembler:
    """Nearly all data is read once. Where it overturns a guess, it is read again without that guess."""
    is_pipe = any(Path(each).is_fifo() or Path(each).is_char_device() for each in sources if is_path(each))
    for _ in range(MOST_PASSES):
        try:
            return Assembler(Archive(sources, options, form, folder), PART_BYTES)
        except Revision as revision:
            why, options = revision, replace(options, **revision.changes)
        if is_pipe:
            raise InputError(t"{why} (a pipe cannot be read twice; saved as a file, it needs no option)")
    raise InputError(why)


def _from_array(array: np.ndarray, options: ReadOptions) -> Batches:
    """Shorter batches are padded with NaN at the end."""
    if array.ndim != 3 or not array.size or array.dtype.kind not in "fiub":
        raise InputError(
            f"the array is {array.dtype} of shape {array.shape}, "
            f"but must be numbers of (batches, samples, tags)"
        )
    limits.require_within(array.shape[1], limits.SAMPLES, "samples in one batch", "the array")
    limits.require_within(array.shape[2], limits.TAGS, "tags", "the array")
    numbered = (f"tag{n + 1}" for n in range(array.shape[2]))
    tags = tuple(numbered if options.tags is None else map(str, options.tags))
    if not len(tags) == len(set(tags)) == array.shape[2]:
        raise InputError(f"the array has {array.shape[2]} tags, so `tags` must be as many different names")
    items = []
    for number, given in enumerate(array, 1):
        values = _clean(given)
        length = np.flatnonzero(~np.isnan(values).all(axis=1)).max(initial=0) + 1
        items.append(
            Batch(str(number), np.arange(length, dtype=float) * (options.period or 1), values[:length])
        )
    return Batches(tags, tuple(items), time_unit=options.time_unit, source="the array")


def _clean(given: np.ndarray) -> Floats:
    """A view of the caller's array, unless its type, order, mask or overflow markers call for a copy."""
    values = np.ascontiguousarray(np.ma.filled(given.astype(np.float64, copy=False), np.nan))
    beyond = np.abs(values) >= OVERFLOW
    return np.where(beyond, np.nan, values) if beyond.any() else values

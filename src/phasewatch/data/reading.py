"""From files, frames and arrays to batches."""

from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from phasewatch.data.batches import Batch, Batches, natural_order
from phasewatch.data.cells import as_name
from phasewatch.errors import InputError

Source: TypeAlias = Any


def read(source: Source, *more: Source, **options: Any) -> Batches:
    if isinstance(source, Batches):
        return source
    if isinstance(source, np.ndarray):
        tags = tuple(options.get("tags") or (f"tag{n + 1}" for n in range(source.shape[2])))
        time = np.arange(source.shape[1], dtype=float)
        return Batches(
            tags, tuple(Batch(str(n + 1), time, np.array(v, float, order="C")) for n, v in enumerate(source))
        )
    frames = []
    for each in [*(source if isinstance(source, list | tuple) else [source]), *more]:
        if not isinstance(each, pl.DataFrame):
            if not Path(each).is_file():
                raise InputError(f"{each}: there is no such file")
            parquet = str(each).endswith(".parquet")
            each = pl.read_parquet(each) if parquet else pl.read_csv(each, infer_schema_length=None)
        frames.append(each.with_columns(pl.col("batch").cast(pl.String)))
    frame = pl.concat(frames, how="diagonal_relaxed").sort("time", maintain_order=True)
    step = next((name for name in frame.columns if name.lower() in ("step", "step number", "phase")), None)
    tags = tuple(name for name in frame.columns if name not in ("batch", "time", step))
    items = [
        Batch(
            str(key[0]),
            np.array(rows["time"].to_numpy(), float),
            np.array(rows.select(tags).cast(pl.Float64, strict=False).to_numpy(), order="C"),
            tuple(map(as_name, rows[step])) if step else None,
        )
        for key, rows in frame.group_by("batch")
    ]
    return Batches(tags, tuple(sorted(items, key=lambda batch: natural_order(batch.id))), step_column=step)

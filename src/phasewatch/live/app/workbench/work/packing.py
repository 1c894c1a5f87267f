"""Batches as they were read, in one file, so that no later job reads or fetches them again."""

import json
from dataclasses import fields
from pathlib import Path
from typing import IO

import numpy as np

from phasewatch.data.batches import Batch, Batches


def pack(batches: Batches, path: Path) -> None:
    facts = {each.name: getattr(batches, each.name) for each in fields(Batches) if each.name != "items"}
    codes: dict[str | None, int] = {}
    steps = [codes.setdefault(step, len(codes)) for batch in batches for step in batch.steps or ()]
    items = [(batch.id, len(batch), batch.campaign, batch.steps is not None) for batch in batches]
    index = json.dumps({"facts": facts, "items": items, "steps": list(codes)}, default=dict)
    with path.open("wb") as file:
        np.savez(
            file,
            index=np.frombuffer(index.encode(), np.uint8),
            time=np.concatenate([batch.time for batch in batches]),
            values=np.concatenate([batch.values for batch in batches]),
            steps=np.array(steps, np.int32),
        )


def unpack(source: Path | IO[bytes]) -> Batches:
    with np.load(source) as stored:
        index, time, values = json.loads(stored["index"].tobytes()), stored["time"], stored["values"]
        steps = np.array(index["steps"], object)[stored["steps"]]
    items, row, step = [], 0, 0
    for name, length, campaign, has_steps in index["items"]:
        own = tuple(steps[step : step + length]) if has_steps else None
        items.append(Batch(name, time[row : row + length], values[row : row + length], own, campaign))
        row, step = row + length, step + length * has_steps
    facts = index["facts"] | {name: tuple(index["facts"][name]) for name in ("tags", "set_aside")}
    return Batches(items=tuple(items), **facts)

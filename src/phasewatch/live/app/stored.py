"""Stored batches and models as the library's own objects, for jobs."""

from dataclasses import dataclass, field

import numpy as np
from pydantic_core import from_json
from sqlalchemy import Connection

from phasewatch.arrays import Floats
from phasewatch.data.batches import Batch, Batches
from phasewatch.live.app.models import open_edition
from phasewatch.live.domain.batch import BatchRecord
from phasewatch.live.domain.editions import Edition
from phasewatch.live.domain.samples import Judged
from phasewatch.live.store import history
from phasewatch.model.schema import Schema

BLOCK = 5000  # samples read at once
KEPT_MODELS = 4

_editions: dict[str, Edition] = {}


def edition(sql: Connection, digest: str) -> Edition:
    found = _editions.pop(digest, None)
    _editions[digest] = found or open_edition(
        f"the stored model {digest[:12]}", history.model_content(sql, digest)
    )
    while len(_editions) > KEPT_MODELS:
        del _editions[next(iter(_editions))]
    return _editions[digest]


@dataclass
class Readings:
    """A batch's samples as arrays. `update` reads only those that are new."""

    record: BatchRecord
    schema: Schema  # of the batch's own model
    first: Judged | None = None
    last: Judged | None = None
    _time: Floats = field(default_factory=lambda: np.empty(0))
    _blocks: list[Floats] = field(default_factory=list)
    _steps: list[str | None] = field(default_factory=list)

    def update(self, sql: Connection) -> None:
        tags = len(self.schema.tags)
        while block := history.samples_after(
            sql, self.record.id, self.last[:2] if self.last else None, BLOCK
        ):
            rows = [from_json(sample.readings) for sample in block]
            self._blocks.append(np.array([row[:tags] for row in rows], float))
            self._time = np.r_[self._time, [sample.position for sample in block]]
            self._steps += [row[tags] for row in rows] if self.schema.step_column else []
            self.first, self.last = self.first or block[0], block[-1]

    def as_batches(self) -> Batches:
        """As if it had been read from a file. It must have a sample."""
        assert self.first
        schema, stamped = self.schema, bool(self.record.stamped)
        self._blocks = [np.concatenate(self._blocks)]
        batch = Batch(
            id=self.record.batch,
            time=self._time,
            values=self._blocks[0],
            steps=tuple(self._steps) if schema.step_column else None,
            campaign=from_json(self.first.readings)[-1] if schema.campaign_column else None,
        )
        return Batches(
            tags=schema.tags,
            items=(batch,),
            units={tag: unit for tag, unit in zip(schema.tags, schema.units, strict=True) if unit},
            time_unit="s" if stamped else None if schema.timestamps else schema.time_unit,
            timestamps=stamped,
            time_zone="UTC" if stamped else None,
            step_column=schema.step_column,
            campaign_column=schema.campaign_column,
        )

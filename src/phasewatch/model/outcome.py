"""All that a baseline takes from an ended batch, so that it can do so again once the samples are gone."""

import io
from dataclasses import dataclass
from typing import Self

from phasewatch.arrays import Floats
from phasewatch.detect.following.state import Ended
from phasewatch.forecast.ledger import Entry
from phasewatch.model import file
from phasewatch.model.run import Run


@dataclass(frozen=True, eq=False)
class Outcome:
    batch: str
    model: str  # its fingerprint, as is the next
    forecaster: str
    samples: int
    alarmed: bool
    broke_spec: bool
    conditions: Floats | None
    forecasts: Entry | None  # None if the forecasts have nothing to learn
    ended: Ended | None  # None if it ran without a baseline
    alarmed_at: float | None  # the progress at which it first departed from that

    @classmethod
    def of(cls, run: Run) -> Self:
        judge, watch = run.judge, run.watch
        return cls(
            run.batch,
            judge.fingerprint,
            judge.forecaster.fingerprint,
            run.samples,
            run.alarmed,
            run.broke_spec,
            run.conditions,
            run.outlook.ended(run.batch) if run.samples and judge.forecaster.learns else None,
            watch.ended() if watch else None,
            watch.alarmed_at if watch else None,
        )

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        with file.opened("the outcome", content, "outcome") as stored:
            return stored.build(cls, stored.index)

    def to_bytes(self) -> bytes:
        file.pack(self, content := io.BytesIO())
        return content.getvalue()

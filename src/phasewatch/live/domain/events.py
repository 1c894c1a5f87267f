"""What has happened in a unit. The store keeps each change's events together, or none of them."""

from typing import NamedTuple

from phasewatch.live.domain.alarms import AlarmChanged
from phasewatch.live.domain.audit import Audited
from phasewatch.live.domain.batch import Batch, BatchRecord
from phasewatch.live.domain.editions import Edition
from phasewatch.live.domain.ledger import Entered
from phasewatch.live.domain.samples import Judged
from phasewatch.model.verdicts import Verdict


class ModelUsed(NamedTuple):
    edition: Edition


class BatchChanged(NamedTuple):
    batch: Batch  # keeps it in `Unit.known` until the store has it
    record: BatchRecord


class SamplesJudged(NamedTuple):
    batch: Batch
    samples: list[Judged]
    verdicts: list[Verdict]  # theirs, for the forecasts, which are not stored


class Rejected(NamedTuple):
    """Something was refused, and has no sender to tell."""

    at: float
    unit: str
    reason: str


class Remembered(NamedTuple):
    """What a source must still know after a restart."""

    unit: str
    name: str
    value: str


Event = ModelUsed | BatchChanged | SamplesJudged | AlarmChanged | Rejected | Remembered | Audited | Entered

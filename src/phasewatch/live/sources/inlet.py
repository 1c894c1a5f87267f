"""A unit, as its source sees it."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, Protocol

from phasewatch.data.connectors.config import UnitConfig
from phasewatch.live.domain.batch import Batch, BatchRecord
from phasewatch.live.domain.editions import Edition
from phasewatch.live.domain.samples import Record, Sample
from phasewatch.live.domain.silence import Liveness
from phasewatch.live.domain.unit import Unit

NOT_YET_CONNECTED = "Not yet connected to the source."


class Inlet(Protocol):
    """The methods after `change`, and those of `unit` that change it, are for the `work` of a change."""

    name: str
    config: UnitConfig
    liveness: Liveness  # the source keeps its `trouble` and `refusing` up to date
    unit: Unit
    edition: Edition  # the model of its latest batch

    @property
    def addresses(self) -> set[str]:
        """Everything that the unit takes from its source."""

    def report(self, reason: str, lost: bool = False) -> None:
        """List this among the rejects. If samples were `lost`, it is an alarm too."""

    async def submit_samples(self, name: str, samples: list[Sample]) -> asyncio.Future[list[Record]]:
        """`add` as a change of its own. The future is settled by its commit."""

    async def change[Result](self, work: Callable[..., Awaitable[Result]], *arguments: Any) -> Result:
        """All that `work` does is stored together. If this raises Unavailable, do the same again later."""

    async def add(self, name: str, samples: list[Sample]) -> list[Record]:
        """Judge all of these or none. They name their values as the source does, and may start the batch."""

    async def start(self, name: str, joined: bool = False) -> BatchRecord:
        """With `joined`, the batch may have begun earlier than its first sample says."""

    async def end_all(self) -> None:
        """The source shows another batch, or none."""

    async def namesakes(self, name: str) -> tuple[Batch | None, str]:
        """Plants use names again. The latest batch that was given this one, and what to call the next."""

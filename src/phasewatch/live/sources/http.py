"""Samples that are posted. The sender waits for their verdicts, and hears of any refusal."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import repeat

from phasewatch.errors import InputError
from phasewatch.live.domain.refusals import Conflict, Unavailable
from phasewatch.live.domain.samples import Record
from phasewatch.live.sources.inlet import Inlet
from phasewatch.live.sources.messages import ADDRESSED, MESSAGES, Addressed, Message, as_sample, parse

Answer = Record | Exception


async def add(inlet: Inlet, batch: str, body: bytes) -> list[Record]:
    return await (await _submit(inlet, batch, parse(body, MESSAGES)))


async def add_to_many(inlet_of: Callable[[str], Inlet], body: bytes) -> list[Answer]:
    """Each batch's samples stand or fall together, so that one unit's trouble refuses no other's."""
    messages = parse(body, ADDRESSED)
    groups: dict[tuple[str, str], list[Addressed]] = defaultdict(list)
    for message in messages:
        groups[message["unit"], message["batch"]].append(message)
    commits = {}
    answers: dict[tuple[str, str], Iterator[Answer]] = {}
    for (unit, batch), group in groups.items():
        try:
            commits[unit, batch] = await _submit(inlet_of(unit), batch, group)
        except InputError as error:
            answers[unit, batch] = repeat(error)
    for place, commit in commits.items():  # they share commits, so few of them wait
        try:
            answers[place] = iter(await commit)
        except (InputError, Unavailable) as error:
            answers[place] = repeat(error)
    return [next(answers[message["unit"], message["batch"]]) for message in messages]


async def _submit(
    inlet: Inlet, batch: str, messages: Iterable[Message | Addressed]
) -> asyncio.Future[list[Record]]:
    if inlet.config.source != "http":
        raise Conflict(f"unit {inlet.name} takes its samples from {inlet.config.source}")
    return await inlet.submit_samples(batch, list(map(as_sample, messages)))

"""The routes that take samples. They stand before the framework, whose layers cost as much as a verdict."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import repeat

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from phasewatch.errors import InputError
from phasewatch.live.plant.batch import Sample
from phasewatch.live.plant.plant import Plant
from phasewatch.live.refusals import Conflict
from phasewatch.live.sources.messages import ADDRESSED, MESSAGES, Addressed, Message, parse
from phasewatch.live.store.history import Record
from phasewatch.live.web.answers import Json, refusal, status_of

ROUTES = re.compile(r"/api(?:/units/([^/]+)/batches/(.*))?/samples", re.DOTALL)


class Intake:
    def __init__(self, plant: Plant, others: ASGIApp) -> None:
        self._plant = plant
        self._others = others

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] != "POST" or not (route := ROUTES.fullmatch(scope["path"])):
            return await self._others(scope, receive, send)
        try:
            body = await _body(receive)
            if route[1]:
                answer = Json(await self._add(route[1], route[2], parse(body, MESSAGES)))
            else:
                answer = Json(await self._add_to_many(parse(body, ADDRESSED)))
        except (InputError, HTTPException) as error:
            answer = refusal(error)
        await answer(scope, receive, send)

    def _add(
        self, name: str, batch: str, messages: Iterable[Message | Addressed]
    ) -> asyncio.Future[list[Record]]:
        unit = self._plant.unit(name)
        if unit.config.protocol != "http":
            raise Conflict(f"unit {name} takes its samples from {unit.config.source}")
        return unit.write(
            partial(unit.add, batch, [Sample(each["time"], each["values"]) for each in messages])
        )

    async def _add_to_many(self, messages: list[Addressed]) -> list[Record]:
        """Each batch's samples stand or fall together, so that one unit's trouble holds up no other."""
        groups: dict[tuple[str, str], list[Addressed]] = defaultdict(list)
        for message in messages:
            groups[message["unit"], message["batch"]].append(message)
        writes, answers = {}, {}
        for place, group in groups.items():
            try:
                writes[place] = self._add(*place, group)
            except InputError as error:
                answers[place] = _refused(error)
        for place, write in writes.items():  # they share one commit, so only the first one waits
            try:
                answers[place] = iter(await write)
            except InputError as error:
                answers[place] = _refused(error)
        return [next(answers[message["unit"], message["batch"]]) for message in messages]


def _refused(error: InputError) -> Iterator[Record]:
    return repeat({"refused": status_of(error), "detail": str(error)})


async def _body(receive: Receive) -> bytes:
    """If the sender has gone, what came is cut short, and so is not JSON."""
    parts = [await receive()]
    while parts[-1].get("more_body"):
        parts.append(await receive())
    return b"".join([part.get("body", b"") for part in parts])

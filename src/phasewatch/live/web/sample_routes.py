"""The routes that take samples. They stand before the framework, whose layers cost as much as a verdict."""

import re

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from phasewatch.errors import InputError
from phasewatch.live.app.plant import Plant
from phasewatch.live.domain.callers import Role
from phasewatch.live.domain.refusals import Unavailable
from phasewatch.live.domain.samples import Record
from phasewatch.live.sources import http
from phasewatch.live.web.access import Access
from phasewatch.live.web.answers import Json, active, refusal, status_of

ROUTES = re.compile(r"/api(?:/units/([^/]+)/batches/(.*))?/samples", re.DOTALL)
SENDERS = Access((Role.ENGINEER, Role.GATEWAY))


class SampleRoutes:
    def __init__(self, plant: Plant, others: ASGIApp) -> None:
        self._plant = plant
        self._others = others

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] != "POST" or not (route := ROUTES.fullmatch(scope["path"])):
            return await self._others(scope, receive, send)
        try:
            SENDERS.check(scope["caller"])
            body, plant = await _body(receive), active(self._plant)
            if route[1]:
                answer = Json(await http.add(plant.unit(route[1]), route[2], body))
            else:
                answer = Json(list(map(_as_entry, await http.add_to_many(plant.unit, body))))
        except (InputError, Unavailable, HTTPException) as error:
            answer = refusal(error)
        await answer(scope, receive, send)


def _as_entry(answer: http.Answer) -> Record:
    return {"refused": status_of(answer), "detail": str(answer)} if isinstance(answer, Exception) else answer


async def _body(receive: Receive) -> bytes:
    """If the sender has gone, what came is cut short, and so is not JSON."""
    parts = [await receive()]
    while parts[-1].get("more_body"):
        parts.append(await receive())
    return b"".join([part.get("body", b"") for part in parts])

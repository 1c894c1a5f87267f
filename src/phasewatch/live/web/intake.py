"""The route that takes samples. It stands before the framework, whose layers cost as much as a verdict."""

import re
from functools import partial

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from phasewatch.errors import InputError
from phasewatch.live.plant.batch import Sample
from phasewatch.live.plant.plant import Plant
from phasewatch.live.refusals import Conflict
from phasewatch.live.sources.messages import parse
from phasewatch.live.web.answers import Json, refusal

ROUTE = re.compile(r"/api/units/([^/]+)/batches/(.*)/samples", re.DOTALL)


class Intake:
    def __init__(self, plant: Plant, others: ASGIApp) -> None:
        self._plant = plant
        self._others = others

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] != "POST" or not (route := ROUTE.fullmatch(scope["path"])):
            return await self._others(scope, receive, send)
        try:
            unit = self._plant.unit(route[1])
            if unit.config.protocol != "http":
                raise Conflict(f"unit {unit.name} takes its samples from {unit.config.source}")
            samples = [Sample(each["time"], each["values"]) for each in parse(await _body(receive))]
            answer = Json(await unit.write(partial(unit.add, route[2], samples)))
        except (InputError, HTTPException) as error:
            answer = refusal(error)
        await answer(scope, receive, send)


async def _body(receive: Receive) -> bytes:
    """If the sender has gone, what came is cut short, and so is not JSON."""
    parts = [await receive()]
    while parts[-1].get("more_body"):
        parts.append(await receive())
    return b"".join([part.get("body", b"") for part in parts])

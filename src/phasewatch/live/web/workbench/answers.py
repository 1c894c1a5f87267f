"""What the workbench's routes share."""

from typing import Annotated

from fastapi import Depends, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import ConfigDict

from phasewatch.live.app.workbench import Workbench
from phasewatch.live.domain.refusals import NotFound
from phasewatch.live.domain.workbench import Parts
from phasewatch.live.web.answers import Body, active

ROOT = "/api/workbench"
MEDIA_TYPES = {"json": "application/json", "html": "text/html", "pwm": "application/octet-stream"}
# A report runs scripts of its own, so it is given no origin: it can use neither the session nor the network.
REPORT_POLICY = (
    "sandbox allow-scripts allow-downloads allow-modals; "
    "default-src 'unsafe-inline' 'unsafe-eval' data: blob:; form-action 'none'; frame-ancestors 'none'"
)


class Trimmed(Body):
    model_config = ConfigDict(str_strip_whitespace=True)


def part(bench: Workbench, parts: Parts, name: str) -> Response:
    """One of the files that a job left."""
    if name not in parts or not (media_type := MEDIA_TYPES.get(name.rpartition(".")[2])):
        raise NotFound(f"it has no {name[:64]}")
    headers = {"Content-Security-Policy": REPORT_POLICY}
    return StreamingResponse(bench.shelf.stream(parts[name]), headers=headers, media_type=media_type)


async def _workbench(request: Request) -> Workbench:
    active(request.app.state.plant)
    return request.app.state.workbench


TheBench = Annotated[Workbench, Depends(_workbench)]

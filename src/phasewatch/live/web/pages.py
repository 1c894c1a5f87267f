"""The dashboard's files."""

from functools import cache
from pathlib import Path

from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse

from phasewatch.live.app.batch_view import warm_up
from phasewatch.live.domain.callers import Role
from phasewatch.live.domain.refusals import NotFound
from phasewatch.live.web.access import needs
from phasewatch.live.web.answers import TheJobs
from phasewatch.report import style

STATIC = Path(__file__).with_name("static")
MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css"}

router = APIRouter()


@router.get("/")
@needs(Role.VIEWER)
async def dashboard(jobs: TheJobs) -> Response:
    jobs.prepare(warm_up)
    return HTMLResponse(_files()["index.html"])


@router.get("/static/plotly.js")
@needs(Role.VIEWER)
def plotly() -> Response:
    return Response(style.plotly_script(), media_type=MEDIA_TYPES[".js"])


@router.get("/static/{name}")
@needs(Role.VIEWER)
async def static(name: str) -> Response:
    if name not in _files() or Path(name).suffix not in MEDIA_TYPES:
        raise NotFound("there is no such file")
    return Response(_files()[name], media_type=MEDIA_TYPES[Path(name).suffix])


@cache
def _files() -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in (*STATIC.iterdir(), *style.STATIC.iterdir())}

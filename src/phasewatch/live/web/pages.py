"""The files of the dashboard and the workbench."""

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

_HERE = Path(__file__).parent
FOLDERS = (("", _HERE / "static"), ("", style.STATIC), ("workbench/", _HERE / "workbench" / "static"))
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


@router.get("/static/{name:path}")
@needs(Role.VIEWER)
async def static(name: str) -> Response:
    if name not in _files() or Path(name).suffix not in MEDIA_TYPES:
        raise NotFound("there is no such file")
    return Response(_files()[name], media_type=MEDIA_TYPES[Path(name).suffix])


@cache
def _files() -> dict[str, bytes]:
    return {prefix + path.name: path.read_bytes() for prefix, folder in FOLDERS for path in folder.iterdir()}

"""The dashboard's files, and signing in to it."""

import json
from functools import cache
from pathlib import Path
from urllib.parse import parse_qsl

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from phasewatch.live.domain.callers import Role
from phasewatch.live.domain.refusals import NotFound
from phasewatch.live.web.access import needs, public
from phasewatch.live.web.sessions import LIFE, Sessions
from phasewatch.report.style import PLOTLY_CONFIG, plotly_script

STATIC = Path(__file__).with_name("static")
MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css"}

router = APIRouter()


def sign_in_page(failed: bool = False) -> Response:
    page = _files()["sign-in.html"].decode()
    return HTMLResponse(
        page.replace(" hidden>", ">") if failed else page, 401, {"WWW-Authenticate": "Bearer"}
    )


@router.get("/")
@needs(Role.VIEWER)
async def dashboard() -> Response:
    return HTMLResponse(_files()["index.html"])


@router.get("/static/plotly.js")
@needs(Role.VIEWER)
def plotly() -> Response:
    return Response(
        f"{plotly_script()}\n;Plotly.setPlotConfig({json.dumps(PLOTLY_CONFIG)});",
        media_type=MEDIA_TYPES[".js"],
    )


@router.get("/static/{name}")
@needs(Role.VIEWER)
async def static(name: str) -> Response:
    if name not in _files() or Path(name).suffix not in MEDIA_TYPES:
        raise NotFound("there is no such file")
    return Response(_files()[name], media_type=MEDIA_TYPES[Path(name).suffix])


@router.post("/sign-in")
@public
async def sign_in(request: Request) -> Response:
    sessions: Sessions = request.app.state.sessions
    form = dict(parse_qsl((await request.body()).decode(errors="replace")))
    if not sessions.is_token(form.get("token", "").encode()):
        return sign_in_page(failed=True)
    answer = RedirectResponse("/", 303)
    cookie = sessions.cookie(form.get("name", "").strip()[:60] or "operator")
    secure = request.headers.get("origin", request.url.scheme).startswith("https")
    answer.set_cookie(sessions.cookie_name, cookie, LIFE, httponly=True, samesite="strict", secure=secure)
    return answer


@router.post("/sign-out")
@needs(Role.VIEWER)
async def sign_out(request: Request) -> Response:
    answer = RedirectResponse("/", 303)
    answer.delete_cookie(request.app.state.sessions.cookie_name)
    return answer


@cache
def _files() -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in STATIC.iterdir()}

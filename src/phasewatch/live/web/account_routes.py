"""Signing in and out, and the accounts."""

from functools import cache
from html import escape
from pathlib import Path
from typing import Annotated
from urllib.parse import parse_qsl

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from pydantic import Field, StringConstraints

from phasewatch.errors import InputError
from phasewatch.live.domain.accounts import Account
from phasewatch.live.domain.callers import Role, Via
from phasewatch.live.domain.refusals import Forbidden, TooMany
from phasewatch.live.web.access import Reason, TheCaller, address_of, needs, public
from phasewatch.live.web.answers import Body, Json
from phasewatch.live.web.sessions import Sessions

router = APIRouter()


async def _sessions(request: Request) -> Sessions:
    return request.app.state.sessions


async def _address(request: Request) -> str:
    return address_of(request.scope)


TheSessions = Annotated[Sessions, Depends(_sessions)]
Address = Annotated[str, Depends(_address)]
Name = Annotated[str, StringConstraints(strip_whitespace=True, max_length=100, pattern=r"^[^\x00-\x1f]*$")]
Password = Annotated[str, Field(max_length=1000)]


class Reset(Body):
    password: Password | None = None
    reason: Reason = None


class NewAccount(Reset):
    name: Name
    role: Role
    full_name: Name = ""
    program: bool = False


class Edit(Body):
    role: Role | None = None
    full_name: Name | None = None
    active: bool | None = None
    reason: Reason = None


class NewPassword(Body):
    current: Password
    password: Password


def sign_in_page(complaint: str = "", name: str = "", status: int = 401) -> Response:
    words = complaint and f"{complaint[0].upper()}{complaint[1:]}."
    before, _, after = _sign_in_form().partition("{name}")
    page = before.replace("{complaint}", escape(words)) + escape(name) + after
    return HTMLResponse(page, status, {"WWW-Authenticate": "Bearer"})


@router.post("/")  # the form posts to its own address, so that the browser keeps a link's #part
@router.post("/sign-in")
@public
async def sign_in(request: Request, sessions: TheSessions, address: Address) -> Response:
    form = dict(parse_qsl((await request.body()).decode(errors="replace")))
    name = form.get("name", "")
    try:
        cookie = await sessions.sign_in(name, form.get("password") or form.get("token", ""), address)
    except (Forbidden, TooMany) as error:
        return sign_in_page(str(error), name, 429 if isinstance(error, TooMany) else 401)
    return _with_cookie(RedirectResponse("/", 303), request, sessions, cookie)


@router.post("/sign-out")
@needs(Role.VIEWER)
async def sign_out(request: Request, sessions: TheSessions, caller: TheCaller) -> Response:
    await sessions.sign_out(request.cookies.get(sessions.cookie_name, ""), caller)
    answer = RedirectResponse("/", 303)
    answer.delete_cookie(sessions.cookie_name)
    return answer


@router.get("/api/me")
@needs(Role.VIEWER)
async def me(sessions: TheSessions, caller: TheCaller) -> Response:
    own = sessions.accounts.directory.known(caller.name).shown if caller.via == Via.ACCOUNT else {}
    return Json(own | caller._asdict())


@router.put("/api/me/password")
@needs(Role.VIEWER)
async def choose_password(
    request: Request, sessions: TheSessions, caller: TheCaller, address: Address, body: NewPassword
) -> Response:
    proven = await sessions.prove(caller, body.current, address)
    if body.password == body.current:
        raise InputError("the new password is the same as the old one")
    account = await sessions.accounts.choose_password(proven, body.password)
    return _with_cookie(Json(account.shown), request, sessions, await sessions.open(account, address))


@router.get("/api/accounts")
@needs(Role.ADMINISTRATOR)
async def accounts(sessions: TheSessions) -> Response:
    return Json([account.shown for _, account in sorted(sessions.accounts.directory.accounts.items())])


@router.post("/api/accounts")
@needs(Role.ADMINISTRATOR)
async def add(sessions: TheSessions, caller: TheCaller, body: NewAccount) -> Response:
    account = Account(body.name, body.role, body.full_name, body.program or body.role == Role.GATEWAY)
    return Json(await sessions.accounts.add(caller, account, body.password, body.reason))


@router.patch("/api/accounts/{name}")
@needs(Role.ADMINISTRATOR)
async def edit(sessions: TheSessions, caller: TheCaller, name: str, body: Edit) -> Response:
    changes = body.model_dump(exclude={"reason"}, exclude_none=True)
    return Json(await sessions.accounts.edit(caller, name, changes, body.reason))


@router.post("/api/accounts/{name}/reset")
@needs(Role.ADMINISTRATOR)
async def reset(sessions: TheSessions, caller: TheCaller, name: str, body: Reset) -> Response:
    return Json(await sessions.accounts.reset(caller, name, body.password, body.reason))


def _with_cookie(answer: Response, request: Request, sessions: Sessions, cookie: str) -> Response:
    """Lax, so that a link in a notice finds its reader signed in. The guard refuses other sites' requests."""
    secure = request.headers.get("origin", request.url.scheme).startswith("https")
    answer.set_cookie(
        sessions.cookie_name, cookie, int(sessions.life), httponly=True, samesite="lax", secure=secure
    )
    return answer


@cache
def _sign_in_form() -> str:
    return (Path(__file__).with_name("static") / "sign-in.html").read_text("utf-8")

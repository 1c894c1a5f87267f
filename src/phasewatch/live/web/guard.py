"""What every request passes first: its origin, its credentials and its size."""

from starlette.exceptions import HTTPException
from starlette.requests import cookie_parser
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from phasewatch.live.domain.callers import Caller
from phasewatch.live.domain.refusals import TooMany
from phasewatch.live.sources.messages import MOST_BYTES
from phasewatch.live.web.access import Access, access_of, address_of
from phasewatch.live.web.account_routes import sign_in_page
from phasewatch.live.web.answers import refusal
from phasewatch.live.web.sessions import Sessions

MOST_OPEN_BYTES = 4096  # from someone who has shown no credentials
POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src data: blob:; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
)
HEADERS = [(b"x-content-type-options", b"nosniff"), (b"cache-control", b"no-store")]
PAGE_HEADERS = [*HEADERS, (b"content-security-policy", POLICY.encode()), (b"referrer-policy", b"same-origin")]


class Guard:
    def __init__(self, app: ASGIApp, sessions: Sessions, routes: dict[tuple[str, str], Access]) -> None:
        self._app = app
        self._sessions = sessions
        self._public = {route for route, access in routes.items() if access.roles is None}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"])
        try:
            scope["caller"] = self._caller(headers, address_of(scope))
            refused = _refusal(scope, headers, self._public)
        except TooMany as error:
            refused = refusal(error)
        size = 0

        async def limited() -> Message:
            nonlocal size
            most = _most_bytes(scope)
            if int(headers.get(b"content-length", 0)) > most:
                raise _too_large(most)
            message = await receive()
            size += len(message.get("body", b""))
            if size > most:
                raise _too_large(most)
            return message

        async def marked(message: Message) -> None:
            if "status" in message:
                message["headers"] = [
                    *message["headers"],
                    *(HEADERS if scope["path"].startswith("/api/") else PAGE_HEADERS),
                ]
            await send(message)

        await (refused or self._app)(scope, limited, marked)

    def _caller(self, headers: dict[bytes, bytes], address: str) -> Caller | None:
        if b"authorization" in headers:
            scheme, _, token = headers[b"authorization"].partition(b" ")
            return self._sessions.of_bearer(token, address) if scheme.lower() == b"bearer" else None
        cookies = cookie_parser(headers.get(b"cookie", b"").decode("latin-1"))
        return self._sessions.of_cookie(cookies.get(self._sessions.cookie_name, ""))


def _refusal(scope: Scope, headers: dict[bytes, bytes], public: set[tuple[str, str]]) -> Response | None:
    route = (scope["method"], scope["path"])
    if not scope["caller"] and route not in public:
        if route == ("GET", "/"):
            return sign_in_page()
        if route == ("POST", "/sign-out"):  # the session has ended already
            return RedirectResponse("/", 303)
        return JSONResponse({"detail": "the token is missing or wrong"}, 401, {"WWW-Authenticate": "Bearer"})
    if route != ("GET", "/") and _is_cross_site(headers):  # a link from elsewhere may open the dashboard
        return JSONResponse({"detail": "requests from other sites are refused"}, 403)
    return None


def _most_bytes(scope: Scope) -> int:
    if not scope["caller"]:
        return MOST_OPEN_BYTES
    access = access_of(scope)
    return access.most_bytes if access and access.admits(scope["caller"]) else MOST_BYTES


def _is_cross_site(headers: dict[bytes, bytes]) -> bool:
    if site := headers.get(b"sec-fetch-site"):
        return site not in (b"same-origin", b"none")
    return b"origin" in headers and headers[b"origin"].partition(b"://")[2] != headers.get(b"host")


def _too_large(most: int) -> HTTPException:
    return HTTPException(413, f"the body has more than {most} bytes")

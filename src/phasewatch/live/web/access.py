"""How a route says who may call it, and learns who did.

@router.put("/api/things/{name}")
@needs(Role.ENGINEER)
async def change(name: str, caller: TheCaller) -> Response: ...
"""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

from fastapi import Depends, FastAPI, Request
from fastapi.routing import iter_route_contexts
from pydantic import Field
from starlette.types import Scope

from phasewatch.live.domain.callers import Caller, Role
from phasewatch.live.domain.refusals import Forbidden
from phasewatch.live.sources.messages import MOST_BYTES


class Access(NamedTuple):
    roles: tuple[Role, ...] | None  # any one of them will do; None needs no credentials at all
    most_bytes: int = MOST_BYTES

    def admits(self, caller: Caller | None) -> bool:
        return self.roles is None or bool(caller and caller.role and any(map(caller.role.covers, self.roles)))

    def check(self, caller: Caller | None) -> None:
        if not self.admits(caller):
            assert self.roles and caller
            raise Forbidden(
                f"this needs the role {self.roles[0]}, and {caller.name} has the role {caller.role}"
            )


def needs[Endpoint: Callable[..., Any]](
    role: Role, *others: Role, most_bytes: int = MOST_BYTES
) -> Callable[[Endpoint], Endpoint]:
    """Open a route to `role` and those above it, and to `others`. `most_bytes` limits a request's body."""
    return lambda endpoint: _declare(endpoint, Access((role, *others), most_bytes))


def public[Endpoint: Callable[..., Any]](endpoint: Endpoint) -> Endpoint:
    return _declare(endpoint, Access(None))


def declared(app: FastAPI) -> dict[tuple[str, str], Access]:
    """Each route's access, by its method and path. A route that has declared none stops the service."""
    found: dict[tuple[str, str], Access] = {}
    for route in iter_route_contexts(app.routes):
        if not (access := getattr(route.endpoint, "access", None)):
            raise TypeError(
                f"the route {route.path} must declare its role, with @needs(Role...) under @router"
            )
        found |= {(method, str(route.path)): access for method in route.methods or ()}
    return found


def access_of(scope: Scope) -> Access | None:
    """None until the request has been routed."""
    return getattr(scope.get("endpoint"), "access", None)


def address_of(scope: Scope) -> str:
    return client[0] if (client := scope.get("client")) else ""


async def enforce(request: Request) -> None:
    """The application's own dependency, which comes before those of any route."""
    request.scope["endpoint"].access.check(request.scope["caller"])


def _declare[Endpoint: Callable[..., Any]](endpoint: Endpoint, access: Access) -> Endpoint:
    vars(endpoint)["access"] = access
    return endpoint


async def _caller(request: Request) -> Caller:
    return request.scope["caller"]


TheCaller = Annotated[Caller, Depends(_caller)]
Reason = Annotated[str | None, Field(max_length=1000)]  # a body's `reason`, which is the trail's `why`

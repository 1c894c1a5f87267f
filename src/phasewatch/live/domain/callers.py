"""Who asks for something, and what their role allows."""

from enum import StrEnum
from typing import NamedTuple


class Role(StrEnum):
    """Each person's role may do all that the one before it may. A gateway may only send."""

    VIEWER = "viewer"
    OPERATOR = "operator"
    ENGINEER = "engineer"
    ADMINISTRATOR = "administrator"
    GATEWAY = "gateway"

    def covers(self, needed: Role) -> bool:
        if Role.GATEWAY in (self, needed):
            return self == needed
        return PEOPLE.index(self) >= PEOPLE.index(needed)


PEOPLE = (Role.VIEWER, Role.OPERATOR, Role.ENGINEER, Role.ADMINISTRATOR)


class Via(StrEnum):
    """What stands behind a name."""

    ACCOUNT = "account"
    PROGRAM = "program"  # with a token of its own
    TOKEN = "token"  # the service's own, with any name that was typed
    SERVICE = "service"  # nobody asked: it came from a file or a source


class Caller(NamedTuple):
    name: str
    role: Role | None
    via: Via

    @property
    def is_program(self) -> bool:
        """What a program sends is the plant's data, which the audit trail does not repeat."""
        return self.via == Via.PROGRAM or self == WITH_THE_TOKEN


THE_SERVICE = Caller("phasewatch", None, Via.SERVICE)
WITH_THE_TOKEN = Caller("api", Role.ADMINISTRATOR, Via.TOKEN)

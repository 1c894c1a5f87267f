"""Why the service turns a request down, with the HTTP status that says so. Other bad input is 422."""

from phasewatch.errors import InputError


class Refusal(InputError):
    status: int


class NotFound(Refusal):
    status = 404


class Conflict(Refusal):
    status = 409


class TooMany(Refusal):
    status = 429


class CannotStore(Refusal):
    """Nothing was kept, and the same request may succeed later."""

    status = 503

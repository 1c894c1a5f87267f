"""Why the service turns something down, other than for being malformed."""

from phasewatch.errors import InputError


class NotFound(InputError):
    pass


class Forbidden(InputError):
    pass


class Conflict(InputError):
    pass


class TooMany(InputError):
    pass


class Unavailable(Exception):
    """The service cannot do this now, and the same request may succeed later."""

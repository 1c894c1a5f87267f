"""Where a unit's factors wait from one batch to the next."""

from threading import Lock
from typing import Any


class Workspace:
    """A cache that a ledger hands on to the next. It saves time, and never changes an answer."""

    def __init__(self) -> None:
        self.lock = Lock()
        self.content: Any = None

    def __reduce__(self) -> tuple:
        return Workspace, ()

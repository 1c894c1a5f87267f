"""An entry of the audit trail. It is an event, so it is committed with its change or not at all."""

from typing import Any, NamedTuple

from phasewatch.live.domain.callers import Caller


class Audited(NamedTuple):
    at: float
    by: Caller
    action: str  # a noun and what befell it, such as "label changed"
    old: Any = None  # these two are stored as JSON
    new: Any = None
    why: str | None = None
    unit: str | None = None
    batch: str | None = None
    subject: str | None = None  # what else it concerns, such as an account or an alarm

"""Samples as JSON, from HTTP or MQTT."""

from typing import Annotated, Any, NotRequired

from pydantic import AfterValidator, Field, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from phasewatch.errors import InputError
from phasewatch.live.validation import in_words
from phasewatch.model.clock import as_number

MOST_BYTES = 8 << 20
MOST_SAMPLES = 50_000


def _time(time: Any) -> Any:
    if isinstance(time, bool) or not isinstance(time, int | float | str) or len(str(time)) > 40:
        raise ValueError("must be a number or an ISO 8601 timestamp")
    if abs(as_number(time)[0]) >= 2**63:
        raise ValueError("is too large")
    return time


GivenTime = Annotated[Any, AfterValidator(_time)]


class Message(TypedDict):
    time: GivenTime
    values: dict[str, Any]
    batch: NotRequired[Any]


_MESSAGES = TypeAdapter(Annotated[list[Message], Field(fail_fast=True, max_length=MOST_SAMPLES)])


def parse(text: bytes) -> list[Message]:
    """A JSON list of samples."""
    try:
        return _MESSAGES.validate_json(text)
    except ValidationError as error:
        form = '[{"time": 0, "values": {"TAG": 1.5}}]'
        raise InputError(f"{in_words(error.errors())} (samples look like {form})") from None

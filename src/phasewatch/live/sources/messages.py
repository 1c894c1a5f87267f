"""Samples as JSON, from HTTP or MQTT."""

from typing import Annotated, Any, NotRequired, TypedDict

from pydantic import AfterValidator, Field, TypeAdapter, ValidationError

from phasewatch.errors import InputError
from phasewatch.live.domain.samples import Sample
from phasewatch.model.clock import as_number
from phasewatch.validation import in_words

MOST_BYTES = 8 << 20
MOST_SAMPLES = 50_000
EARLIEST, LATEST = (as_number(f"{year}-01-01")[0] for year in (1900, 2200))


def _time(time: Any) -> Any:
    if isinstance(time, bool) or not isinstance(time, int | float | str) or len(str(time)) > 40:
        raise ValueError("must be a number or an ISO 8601 timestamp")
    number, stamped = as_number(time)
    if abs(number) >= 2**63:
        raise ValueError("is too large")
    if stamped and not EARLIEST <= number < LATEST:  # 0001, 1601 and 9999 stand for "not set"
        raise ValueError("must be in the years 1900 to 2199")
    return time


CheckedTime = Annotated[Any, AfterValidator(_time)]
Seq = Annotated[int, Field(strict=True, ge=0, lt=2**63)]
Elapsed = Annotated[float, Field(strict=True, ge=0, lt=2**63)]


class _Sent(TypedDict):
    time: CheckedTime
    seq: NotRequired[Seq]
    elapsed: NotRequired[Elapsed | None]
    conditions: NotRequired[dict[str, Any] | None]
    values: dict[str, Any]


class Message(_Sent):
    batch: NotRequired[Any]


class Addressed(_Sent):
    """A sample from a gateway, which serves many units."""

    unit: str
    batch: str


_LIMITED = Field(fail_fast=True, max_length=MOST_SAMPLES)
MESSAGES: TypeAdapter[list[Message]] = TypeAdapter(Annotated[list[Message], _LIMITED])
ADDRESSED: TypeAdapter[list[Addressed]] = TypeAdapter(Annotated[list[Addressed], _LIMITED])


def as_sample(message: Message | Addressed) -> Sample:
    given, get = (message["time"], message["values"], message.get("seq", 0)), message.get
    return Sample.at(*given, elapsed=get("elapsed"), conditions=get("conditions"))


def parse[Parsed](text: bytes, form: TypeAdapter[Parsed]) -> Parsed:
    try:
        return form.validate_json(text)
    except ValidationError as error:
        example = '[{"time": 0, "values": {"TAG": 1.5}}]'
        raise InputError(f"{in_words(error.errors())} (samples look like {example})") from None

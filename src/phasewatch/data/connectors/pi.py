"""PI Web API: recorded values and event frames. Every request is a GET."""

import math
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from itertools import batched
from typing import Any, NamedTuple

import httpx
import polars as pl
from pydantic_core import from_json

from phasewatch.data.connectors.config import EventFrames, PiConfig
from phasewatch.data.connectors.failures import Passing, Unreachable
from phasewatch.data.connectors.history import History, Span, latest, readings_of, together
from phasewatch.data.connectors.moments import as_datetime
from phasewatch.data.connectors.urls import LOOPBACK
from phasewatch.errors import InputError

TIMEOUT = httpx.Timeout(120.0, connect=10.0)
STREAMS_AT_ONCE = 20  # their ids must fit in a URL
FRAMES_AT_ONCE = 1000
LONGEST_PAUSE = 60.0  # seconds, that a busy server may ask for
NOT_ENDED = 4e9  # a frame in progress ends in the year 9999
_BUSY = (408, 429, 500, 502, 503, 504)
_FIELDS = ("Timestamp", "Value", "Good", "Questionable", "Errors")

Item = dict[str, Any]


class NotFound(InputError):
    pass


class _Stream(NamedTuple):
    web_id: str
    unit: str


class PiHistory(History):
    def __init__(
        self,
        name: str,
        config: PiConfig,
        frames: EventFrames | None,
        persist: Callable[[Callable[[], Any]], Any],
    ) -> None:
        """`persist` makes an attempt, as often as it sees fit."""
        self.name = name
        self._config, self._frames, self._persist = config, frames, persist
        self._tls = config.tls_context(name)
        self._client: httpx.Client | None = None
        self._streams: dict[str, _Stream] = {}
        self._element: str | None = None
        self._has_answered = False

    def refusals(self, tags: Collection[str]) -> dict[str, str]:
        refusals = {}
        for tag in tags:
            try:
                self._stream(tag)
            except NotFound as refusal:
                refusals[tag] = str(refusal)
        return refusals

    def pages(self, tags: Collection[str] | None, start: float, end: float) -> Iterator[pl.DataFrame]:
        for group in _groups(tags or ()):
            size = max(2, self._config.page // len(group))
            firsts = self._persist(partial(self._recorded, group, _stamp(start - 1e-6), end, size))
            for tag, items in zip(group, firsts, strict=True):
                for page in self._from(tag, items, size, end):
                    yield _frame(tag, page).filter(pl.col("time").is_between(start, end, "left"))

    def before(self, tags: Collection[str], at: float) -> pl.DataFrame:
        def ask(group: list[str]) -> pl.DataFrame:
            found = self._of_streams(
                "recordedattime", group, "Value", time=_stamp(at), retrievalMode="Before"
            )
            for tag, item in zip(group, found, strict=True):
                if item.get("Errors") and _times([item])[0] >= at - 1e-6:
                    raise self._failed(tag, item)
            return together(_frame(tag, [item]) for tag, item in zip(group, found, strict=True))

        found = together(self._persist(partial(ask, group)) for group in _groups(tags))
        return latest(found.filter(pl.col("time") < at))

    def spans(self, start: float, end: float) -> list[Span]:
        assert self._frames
        frames, found = self._frames, dict[str, Item]()
        self._element = self._element or self._found("elements", frames.element, "element")["WebId"]
        wanted = {"templateName": frames.template, "nameFilter": frames.name, "sortField": "StartTime"}
        wanted |= {"searchMode": "Overlapped", "startTime": _stamp(start), "endTime": _stamp(end)}
        wanted["selectedFields"] = "Items.WebId;Items.Name;Items.StartTime;Items.EndTime"
        size, first = min(self._config.page, FRAMES_AT_ONCE), 0
        while True:
            page = partial(
                self._get, f"elements/{self._element}/eventframes", startIndex=first, maxCount=size, **wanted
            )
            items = self._persist(page).get("Items") or []
            found |= {item["WebId"]: item for item in items}
            if len(items) < size:
                break
            first += size
        items = list(found.values())
        spans = zip(items, _times(items, "StartTime"), _times(items, "EndTime"), strict=True)
        return [
            Span(item["Name"], since, until if until < NOT_ENDED else math.inf)
            for item, since, until in spans
        ]

    def units(self) -> Mapping[str, str]:
        return {tag: stream.unit for tag, stream in self._streams.items() if stream.unit}

    def close(self) -> None:
        if self._client:
            self._client.close()
        self._client = None

    def _from(self, tag: str, items: list[Item], size: int, end: float) -> Iterator[list[Item]]:
        """A tag's first page, and the rest. Each begins at the last one's time, which values may share."""
        new = items
        while True:
            yield new
            if len(items) >= size and new:
                since = items[-1]["Timestamp"]
                taken = sum(item["Timestamp"] == since for item in items)
                size = self._config.page + taken * (self._config.page < 2 * taken)
                (items,) = self._persist(partial(self._recorded, [tag], since, end, size))
                new = items[taken:]
            elif new and items[-1].get("Errors"):  # it may stand for all that should have followed
                since = _stamp(_times(items[-1:])[0] + 2e-6)
                new = items = self._persist(partial(self._recorded, [tag], since, end, size, True))[0]
            else:
                return

    def _recorded(
        self, tags: list[str], since: str, end: float, size: int, again: bool = False
    ) -> list[list[Item]]:
        """An error on a value makes it bad. One that is dated outside the range is the request's own."""
        until = end + 1.0  # so that no value in the range is taken for such an error
        asked = {"startTime": since, "endTime": _stamp(until), "boundaryType": "Inside", "maxCount": size}
        streams = self._of_streams("recorded", tags, "Items", **asked)
        for tag, items in zip(tags, streams, strict=True):
            if items and items[-1].get("Errors"):
                first, last = _times([{"Timestamp": since}, items[-1]])
                if not first <= last < until - 1e-3 or (again and len(items) == 1):
                    raise self._failed(tag, items[-1])
        return streams

    def _of_streams(self, action: str, tags: list[str], part: str, **parameters: Any) -> list[Any]:
        ids = [
            self._streams[tag].web_id if tag in self._streams else self._stream(tag).web_id for tag in tags
        ]
        fields = ";".join(["Items.WebId", "Items.Exception", *(f"Items.{part}.{field}" for field in _FIELDS)])
        answer = self._get(
            f"streamsets/{action}", webId=list(dict.fromkeys(ids)), selectedFields=fields, **parameters
        )
        streams = {stream.get("WebId"): stream for stream in answer.get("Items") or ()}
        for tag, web_id in zip(tags, ids, strict=True):
            if (stream := streams.get(web_id, {})).get(part) is None or stream.get("Exception"):
                raise self._failed(tag, stream.get("Exception") or {})
        return [streams[web_id][part] for web_id in ids]

    def _failed(self, tag: str, item: Item) -> Passing:
        return Passing(
            f"{self.name}: the values of {tag} could not be read: {_complaint(item) or 'none came'}"
        )

    def _stream(self, tag: str) -> _Stream:
        if tag not in self._streams:
            if not (tag.startswith("\\\\") or self._config.server):
                raise NotFound(f"{self.name}: give the tag {tag} as \\\\SERVER\\{tag}, or name its server")
            path = tag if tag.startswith("\\\\") else f"\\\\{self._config.server}\\{tag}"
            found = self._found(
                *(("attributes", path, "attribute") if "|" in path else ("points", path, "tag"))
            )
            unit = found.get("EngineeringUnits") or found.get("DefaultUnitsNameAbbreviation")
            self._streams[tag] = _Stream(found["WebId"], unit or "")
        return self._streams[tag]

    def _found(self, collection: str, path: str, what: str) -> Item:
        try:
            return self._persist(partial(self._get, collection, path=path))
        except NotFound as error:
            if not self._has_answered:
                raise InputError(f"{self.name}: there is no PI Web API at {self._config.url}") from None
            raise NotFound(f"{self.name}: there is no {what} {path} ({error})") from None

    def _get(self, route: str, **parameters: Any) -> Item:
        given = {name: value for name, value in parameters.items() if value is not None}
        self._client = self._client or self._new_client()
        try:
            response = self._client.get(route, params=given)
        except httpx.HTTPError as error:
            cause = str(error) or type(error).__name__
            advice = "; name its authority in ca_certificate" * ("CERTIFICATE_VERIFY" in cause)
            kind = Passing if self._has_answered else Unreachable
            raise kind(f"{self.name}: no connection to {self._config.url}: {cause}{advice}") from None
        return self._checked(response)

    def _checked(self, response: httpx.Response) -> Item:
        """A reply that has begun as a success may still break off, or end with a WebException."""
        try:
            body = from_json(response.content)
        except ValueError:
            body = None
        status, body = response.status_code, body if isinstance(body, dict) else None
        self._has_answered |= body is not None and (response.is_success or "Errors" in body)
        if response.is_success and body is not None and not (body.get("WebException") or body.get("Errors")):
            return body
        complaint = _complaint((body or {}).get("WebException") or body or {}) or response.reason_phrase
        if status in (401, 403):
            raise InputError(f"{self.name}: {self._config.url} refuses the sign-in: {status} {complaint}")
        if status == 404:
            raise NotFound(complaint if "path" in response.url.params else f"{self.name}: {complaint}")
        if status in _BUSY or (response.is_success and self._has_answered):
            if (pause := response.headers.get("Retry-After", "")).isdecimal():
                time.sleep(min(float(pause), LONGEST_PAUSE))
            broken = "the reply broke off" if body is None and response.is_success else complaint
            raise Passing(f"{self.name}: {self._config.url} failed: {status} {broken}")
        if body is None:
            raise InputError(
                f"{self.name}: there is no PI Web API at {self._config.url}: {status} {complaint}"
            )
        raise InputError(f"{self.name}: the request was refused: {status} {complaint}")

    def _new_client(self) -> httpx.Client:
        config = self._config
        client = httpx.Client(
            base_url=config.url,
            headers={"Accept": "application/json", "Cache-Control": "no-cache", "User-Agent": "phasewatch"},
            verify=self._tls,
            timeout=TIMEOUT,
            trust_env=httpx.URL(config.url).host not in LOOPBACK,
        )
        if config.token:
            client.headers["Authorization"] = f"Bearer {config.token.get_secret_value().strip()}"
        elif config.username and config.password:
            client.auth = (config.username, config.password.get_secret_value())
        return client


def _groups(tags: Collection[str]) -> list[list[str]]:
    return [list(some) for some in batched(tags, STREAMS_AT_ONCE, strict=False)]


def _stamp(seconds: float) -> str:
    """With its zone, or the server would take it to be in its own."""
    return f"{as_datetime(seconds):%Y-%m-%dT%H:%M:%S.%f}Z"


def _times(items: list[Item], field: str = "Timestamp") -> pl.Series:
    stamps = pl.Series([item[field] for item in items], dtype=pl.String)
    return stamps.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f%#z", time_unit="us").dt.epoch("us") / 1e6


def _frame(tag: str, items: list[Item]) -> pl.DataFrame:
    return readings_of(tag, _times(items), map(_cell, items))


def _cell(item: Item) -> object:
    """A system state, such as I/O Timeout, has a number too, which is no reading."""
    value = item.get("Value")
    if item.get("Good") is False or item.get("Questionable") or item.get("Errors"):
        return None
    if isinstance(value, dict):
        return None if value.get("IsSystem") else (value.get("Value"), value.get("Name"))
    return value if isinstance(value, int | float | str) else None


def _complaint(holder: Item) -> str:
    """Errors are text, or objects with a list of messages."""
    errors = holder.get("Errors") or [holder.get("Message") or ""]
    words = (each.get("Message", "") if isinstance(each, dict) else each for each in errors)
    return " ".join(" ".join(each) if isinstance(each, list) else str(each) for each in words).strip()[:300]

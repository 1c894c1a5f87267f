"""The parts of plant.toml that history needs too: the plant's systems, and each unit's place in them."""

import os
import re
import ssl
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    SecretStr,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from phasewatch.data.cells import IDLE
from phasewatch.data.connectors.urls import LOOPBACK, is_url
from phasewatch.errors import InputError
from phasewatch.validation import in_words

POLLED = ("sql", "pi")
WITH_HISTORY = ("opcua", *POLLED)


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    return (info.context or Path()) / path


def _existing(path: Path) -> Path:
    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    return path


def from_environment(name: Any) -> str:
    if not isinstance(name, str) or not os.environ.get(name):
        raise ValueError("must be the name of an environment variable that is set")
    return os.environ[name]


def _name(name: str) -> str:
    if not re.fullmatch(r"\w[\w .-]{0,63}", name):
        raise ValueError("a name has up to 64 letters, digits, spaces, '_', '-' and '.'")
    return name


def _zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except KeyError, ValueError, OSError:
        raise ValueError("must be a name such as Europe/Berlin, or UTC") from None


Place = Annotated[Path, AfterValidator(_beside_config)]
File = Annotated[Place, AfterValidator(_existing)]
Secret = Annotated[SecretStr, BeforeValidator(from_environment)]
Name = Annotated[str, AfterValidator(_name)]
Seconds = Annotated[float, Field(ge=0.01, le=366 * 86400)]
Topic = Annotated[str, Field(pattern=r"^[^#+\x00]+$")]
Text = Annotated[str, Field(min_length=1)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Identified(Section):
    """What has a certificate of its own."""

    certificate: File | None = None
    private_key: File | None = None

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if (self.certificate is None) != (self.private_key is None):
            raise ValueError("certificate and private_key go together")
        return self


class Connection(Identified):
    username: str | None = None
    password: Secret | None = Field(None, alias="password_env")

    @model_validator(mode="after")
    def _named(self) -> Self:
        if self.password and not self.username:
            raise ValueError("password_env needs a username")
        return self


class TlsConnection(Connection):
    ca_certificate: File | None = None

    def tls_context(self, name: str) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self.ca_certificate)
            if self.certificate:
                context.load_cert_chain(self.certificate, self.private_key, password="")
        except OSError as error:
            raise InputError(f"{name}: the certificates or the key cannot be used: {error}") from error
        return context


class OpcUaConfig(Connection):
    url: str
    security: Literal["Basic256Sha256", "Aes128Sha256RsaOaep", "Aes256Sha256RsaPss", "none"] = (
        "Basic256Sha256"
    )
    server_certificate: File | None = None
    page: int = Field(5000, ge=2, le=1_000_000)  # values of history that are asked for at once

    @model_validator(mode="after")
    def _safe(self) -> Self:
        parts = urlsplit(self.url)
        if parts.scheme != "opc.tcp" or not parts.hostname or not parts.port or "@" in parts.netloc:
            raise ValueError("url must be like opc.tcp://host:4840, with no user or password in it")
        if self.security != "none" and not (self.certificate and self.server_certificate):
            raise ValueError(
                'encryption needs certificate, private_key and server_certificate; or set security = "none"'
            )
        if self.security == "none" and self.password:
            raise ValueError('a password is not sent with security = "none"')
        return self


class Polling(Section):
    poll: Seconds | None = None
    delay: float = Field(5.0, ge=0, le=86400)  # that a reading has to arrive, after a later one was seen
    look_back: Seconds = 600.0  # for readings that came later still


class SqlConfig(Polling):
    url: str | None = None
    secret_url: Secret | None = Field(None, alias="url_env")
    password: Secret | None = Field(None, alias="password_env")
    time_zone: Annotated[str, AfterValidator(_zone)] | None = None
    verdict_table: Text | None = None
    summary_table: Text | None = None
    forecast_table: Text | None = None
    _folder: Path = PrivateAttr(Path())

    @property
    def result_tables(self) -> list[str]:
        return list(filter(None, (self.verdict_table, self.summary_table, self.forecast_table)))

    @property
    def access(self) -> tuple[str, str | None, Path]:
        """The arguments of `Database`."""
        url = self.secret_url.get_secret_value() if self.secret_url else self.url or ""
        return url, self.password.get_secret_value() if self.password else None, self._folder

    @model_validator(mode="after")
    def _safe(self, info: ValidationInfo) -> Self:
        self._folder = info.context or Path()
        if (self.url and self.secret_url) or not is_url(self.access[0]):
            raise ValueError(
                "needs either url or url_env, like postgresql://user@host/name or sqlite:///plant.db"
            )
        if re.search(r"(?i)//[^/@]*:.+@|(password|pwd)(=|%3d)", self.url or ""):
            raise ValueError("url must hold no password; use password_env or url_env")
        if len(set(self.result_tables)) < len(self.result_tables):
            raise ValueError("verdicts, summaries and forecasts need a table each")
        return self


class PiConfig(TlsConnection, Polling):
    url: str
    server: Text | None = None  # the Data Archive of tags that are given by name alone
    token: Secret | None = Field(None, alias="token_env")
    page: int = Field(50_000, ge=2, le=150_000)

    @model_validator(mode="after")
    def _safe(self) -> Self:
        parts = urlsplit(self.url)
        if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc or parts.query:
            raise ValueError("url must be like https://host/piwebapi, with no user or password in it")
        if (self.token and self.username) or bool(self.username) != bool(self.password):
            raise ValueError("sign in with either username and password_env, or token_env")
        if self.token and not re.fullmatch(r"\s*[!-~]+\s*", self.token.get_secret_value()):
            # httpx would quote it in its own refusal.
            raise ValueError("token_env names a variable that holds more than a token")
        if (self.token or self.password) and parts.scheme == "http" and parts.hostname not in LOOPBACK:
            raise ValueError("a password or token is sent to another machine only over https")
        return self


SYSTEMS: dict[str, type[Section]] = {"opcua": OpcUaConfig, "sql": SqlConfig, "pi": PiConfig}


class EventFrames(Section):
    element: Text  # that they refer to
    template: Text | None = None
    name: Text | None = None  # with wildcards


class Reading(Section):
    """The reader's options that describe a query's result."""

    time: str | None = None
    tag: str | None = None
    value: str | None = None
    quality: str | None = None
    quality_codes: str | None = None
    ignore: tuple[str, ...] | None = None
    day_first: bool | None = None
    time_unit: str | None = None
    time_format: str | None = None
    decimal: str | None = None


class Signals(Section):
    """Where one system has a unit's values and batches."""

    source: str
    tags: dict[str, str] = {}  # the source's address, by the model's name
    batch_tag: str | None = None
    query: Text | None = None
    batch_query: Text | None = None
    reading: Reading = Reading()
    event_frames: EventFrames | None = None

    @property
    def protocol(self) -> str:
        return self.source.partition(".")[0]

    @property
    def knows_batches(self) -> bool:
        return bool(self.batch_tag or self.batch_query or self.event_frames)

    @model_validator(mode="after")
    def _fitting(self) -> Self:
        if self.protocol != "sql" and self.model_fields_set & {"query", "batch_query", "reading"}:
            raise ValueError("query, batch_query and reading are for SQL sources")
        if self.protocol == "sql" and not self.query:
            raise ValueError("a SQL source needs a query")
        if self.protocol != "pi" and self.event_frames:
            raise ValueError("event_frames is for PI sources")
        if self.batch_tag and (self.batch_query or self.event_frames):
            raise ValueError("batches come from only one of batch_tag, batch_query and event_frames")
        return self


class UnitConfig(Signals):
    model: Place | None = None  # history is read before there is one
    formerly: Name | None = None  # the name under which the database knows its past
    source: str = "http"  # or a section, such as "opcua.NAME"
    format: Literal["samples", "changes", "sparkplug"] = "samples"
    topic: Topic | None = None
    idle: tuple[str, ...] = IDLE  # what the batch tag reads between batches
    period: Seconds | None = None
    silent_after: Seconds | None = None
    history: Signals | None = None  # if it is not in the source
    back_fill: bool = True
    frozen: bool = False  # judge against the fitted model alone

    @property
    def by_exception(self) -> bool:
        return self.protocol in WITH_HISTORY or self.format != "samples"

    @property
    def past(self) -> Signals | None:
        return self.history or (self if self.protocol in WITH_HISTORY else None)

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        given = self.model_fields_set
        if self.protocol == "mqtt" and not self.topic:
            raise ValueError("an MQTT source needs a topic")
        if self.protocol != "mqtt" and given & {"topic", "format"}:
            raise ValueError("topic and format are for MQTT sources")
        if self.protocol == "http" and self.batch_tag:
            raise ValueError("batch_tag is for the plant's sources; over HTTP the route names the batch")
        if self.period and not (self.by_exception or self.history):
            raise ValueError("period is for sources that report by exception")
        if self.format == "sparkplug" and not re.fullmatch(r"[^/$][^/]*(/[^/]+){1,2}", self.topic or ""):
            raise ValueError("a Sparkplug topic is GROUP/NODE or GROUP/NODE/DEVICE")
        if re.fullmatch(r"\$share(/[^/]*/?|//.*)?", self.topic or ""):
            raise ValueError("a shared topic is $share/GROUP/TOPIC")
        if self.protocol in POLLED and given & {"history", "back_fill"}:
            raise ValueError(
                "a SQL or PI source is its own history, so it takes neither history nor back_fill"
            )
        if self.history and self.batch_tag and not self.history.knows_batches:
            raise ValueError("history needs its own batch_tag, batch_query or event_frames")
        if self.history and self.history.protocol not in WITH_HISTORY:
            raise ValueError("history.source must be opcua.NAME, sql.NAME or pi.NAME")
        return self


def load(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"{path}: there is no such file")
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot be read: {error}") from error


def validated[Part: Section](kind: type[Part], given: Any, path: Path, *place: str) -> Part:
    try:
        return kind.model_validate(given, context=path.parent)
    except ValidationError as error:
        found = [{**each, "loc": (*place, *each["loc"])} for each in error.errors()]
        raise InputError(f"{path}: {in_words(found)}") from None


def read_unit(path: Path, name: str | None) -> tuple[str, UnitConfig, Section]:
    """One unit and the system with its history. The rest may need secrets that are not at hand."""
    document = load(path)

    def section(kind: str) -> dict[str, Any]:
        return found if isinstance(found := document.get(kind), dict) else {}

    units = section("units")
    name = next(iter(units)) if name is None and len(units) == 1 else name
    if name is None or name not in units:
        what = "say which unit with --unit" if name is None else f"there is no unit {name!r}"
        raise InputError(f"{path}: {what}; it has {', '.join(units) or 'none'}")
    unit = validated(UnitConfig, units[name], path, "units", name)
    if not unit.past:
        raise InputError(
            f"{path}: units.{name}: its source keeps no history; name one under [units.{name}.history]"
        )
    kind, _, system = unit.past.source.partition(".")
    if system not in section(kind):
        raise InputError(f"{path}: units.{name}: there is no section [{unit.past.source}]")
    return name, unit, validated(SYSTEMS[kind], section(kind)[system], path, kind, system)

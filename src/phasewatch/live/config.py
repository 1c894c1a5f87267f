"""plant.toml: the units, their sources, and where alarms go."""

import os
import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, Self, cast
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    SecretStr,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from phasewatch.data.cells import IDLE
from phasewatch.errors import InputError
from phasewatch.live.validation import in_words

DEFAULT_UNIT = "default"
LOOPBACK = ("127.0.0.1", "::1", "localhost")


@dataclass(frozen=True)
class PostgresUrl:
    secret: str = field(repr=False)  # it may hold a password

    def __str__(self) -> str:
        return re.sub(r"(?<=//).*@|\?.*", "", self.secret)

    @property
    def has_password(self) -> bool:
        return bool(re.search(r"//[^/@]*:[^/@]+@|[?&](ssl)?password=", self.secret))


Location = Path | PostgresUrl


def locate(given: str, folder: Path = Path()) -> Location:
    """A SQLite file's name, or a PostgreSQL URL."""
    scheme, is_url, rest = given.partition("://")
    if not is_url:
        return folder / given
    if scheme == "sqlite" and rest.startswith("/"):
        return folder / rest[1:]
    if scheme.partition("+")[0] not in ("postgresql", "postgres"):
        raise InputError("the database must be a file, or a URL like postgresql://user@host/name")
    if "@" in re.sub(r"^[^/?@]*@", "", rest):  # part of a password would pass for the host, and be shown
        raise InputError("in a database URL, write @ as %40, / as %2F and ? as %3F within a name or password")
    return PostgresUrl(f"postgresql://{rest}")


def _database(given: Any, info: ValidationInfo) -> Location:
    if not isinstance(given, str) or not given:
        raise ValueError("must be a file's name or a PostgreSQL URL")
    return locate(given, info.context or Path())


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    return (info.context or Path()) / path


def _existing(path: Path) -> Path:
    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    return path


def _from_environment(name: Any) -> str:
    if not isinstance(name, str) or not os.environ.get(name):
        raise ValueError("must be the name of an environment variable that is set")
    return os.environ[name]


def _name(name: str) -> str:
    if not re.fullmatch(r"\w[\w .-]{0,63}", name):
        raise ValueError("a name has up to 64 letters, digits, spaces, '_', '-' and '.'")
    return name


Place = Annotated[Path, AfterValidator(_beside_config)]
File = Annotated[Place, AfterValidator(_existing)]
Secret = Annotated[SecretStr, BeforeValidator(_from_environment)]
Database = Annotated[Location, PlainValidator(_database)]
Name = Annotated[str, AfterValidator(_name)]
Port = Annotated[int, Field(ge=0, le=65535)]
Seconds = Annotated[float, Field(ge=0.01, le=366 * 86400)]
Topic = Annotated[str, Field(pattern=r"^[^#+\x00]+$")]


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


class ServiceConfig(Identified):
    host: str = "127.0.0.1"
    port: Port = 8000
    db: Database = Field(cast(Location, "phasewatch.db"), validate_default=True)
    secret_db: Annotated[Database, BeforeValidator(_from_environment)] | None = Field(None, alias="db_env")
    open_batches: int = Field(5000, ge=1)
    keep_days: float | None = Field(None, gt=0, le=36_500)

    @model_validator(mode="after")
    def _safe(self) -> Self:
        if self.secret_db and "db" in self.model_fields_set:
            raise ValueError("give either db or db_env")
        if isinstance(self.db, PostgresUrl) and self.db.has_password:
            raise ValueError(
                "db must hold no password; put the URL in the environment, and name it in db_env"
            )
        return self


class Connection(Identified):
    username: str | None = None
    password: Secret | None = Field(None, alias="password_env")

    @model_validator(mode="after")
    def _named(self) -> Self:
        if self.password and not self.username:
            raise ValueError("password_env needs a username")
        return self


class OpcUaConfig(Connection):
    url: str
    security: Literal["Basic256Sha256", "Aes128Sha256RsaOaep", "Aes256Sha256RsaPss", "none"] = (
        "Basic256Sha256"
    )
    server_certificate: File | None = None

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


class MqttConfig(Connection):
    host: str = Field(min_length=1)
    port: Annotated[Port, Field(ge=1)] | None = None
    version: Literal["auto", "5", "3.1.1"] = "auto"
    tls: bool = True
    ca_certificate: File | None = None
    alarm_topic: Topic | None = None
    rebirth: bool = False

    @model_validator(mode="after")
    def _safe(self) -> Self:
        if not self.tls and (self.ca_certificate or self.certificate):
            raise ValueError("certificates are of no use with tls = false")
        if not self.tls and self.password and self.host not in LOOPBACK:
            raise ValueError("a password is not sent to another machine with tls = false")
        return self


class WebhookConfig(Section):
    url: str | None = None
    secret_url: Secret | None = Field(None, alias="url_env")
    token: Secret | None = Field(None, alias="token_env")
    format: Literal["json", "slack", "teams"] = "json"
    proxy: str | None = None
    secret_proxy: Secret | None = Field(None, alias="proxy_env")

    @property
    def proxy_address(self) -> str | None:
        return self.secret_proxy.get_secret_value() if self.secret_proxy else self.proxy

    @property
    def address(self) -> str:
        return self.secret_url.get_secret_value() if self.secret_url else self.url or ""

    @model_validator(mode="after")
    def _safe(self) -> Self:
        parts = urlsplit(self.address)
        if (self.url and self.secret_url) or parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("needs either url or url_env, with an http or https address")
        if self.token and parts.scheme == "http" and parts.hostname not in LOOPBACK:
            raise ValueError("a token is sent to another machine only over https")
        if self.proxy_address is not None:
            proxy = urlsplit(self.proxy_address)
            if (
                (self.proxy and self.secret_proxy)
                or proxy.scheme not in ("http", "https")
                or not proxy.hostname
            ):
                raise ValueError("a proxy is given by either proxy or proxy_env, like http://host:3128")
            if self.proxy and proxy.password:
                raise ValueError("proxy must hold no password; use proxy_env")
        return self


class UnitConfig(Section):
    model: File
    formerly: Name | None = None  # the name under which the database knows its past
    source: str = "http"  # or "opcua.NAME" or "mqtt.NAME"
    format: Literal["samples", "changes", "sparkplug"] = "samples"
    topic: Topic | None = None
    tags: dict[str, str] = {}  # the source's address, by the model's name
    batch_tag: str | None = None
    idle: tuple[str, ...] = IDLE  # what the batch tag reads between batches
    period: Seconds | None = None
    silent_after: Seconds | None = None

    @property
    def protocol(self) -> str:
        return self.source.partition(".")[0]

    @property
    def by_exception(self) -> bool:
        return self.protocol == "opcua" or self.format != "samples"

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        given = self.model_fields_set
        if self.protocol == "mqtt" and not self.topic:
            raise ValueError("an MQTT source needs a topic")
        if self.protocol != "mqtt" and given & {"topic", "format"}:
            raise ValueError("topic and format are for MQTT sources")
        if self.protocol == "http" and self.batch_tag:
            raise ValueError("batch_tag is for OPC UA and MQTT sources; over HTTP the route names the batch")
        if self.period and not self.by_exception:
            raise ValueError("period is for sources that report by exception")
        if self.format == "sparkplug" and not re.fullmatch(r"[^/$][^/]*(/[^/]+){1,2}", self.topic or ""):
            raise ValueError("a Sparkplug topic is GROUP/NODE or GROUP/NODE/DEVICE")
        if re.fullmatch(r"\$share(/[^/]*/?|//.*)?", self.topic or ""):
            raise ValueError("a shared topic is $share/GROUP/TOPIC")
        return self


class PlantConfig(Section):
    service: ServiceConfig = Field(default={}, validate_default=True)
    opcua: dict[Name, OpcUaConfig] = {}
    mqtt: dict[Name, MqttConfig] = {}
    webhooks: dict[Name, WebhookConfig] = {}
    units: dict[Name, UnitConfig] = Field(min_length=1)

    @model_validator(mode="after")
    def _connected(self) -> Self:
        known = ["http", *(f"opcua.{name}" for name in self.opcua), *(f"mqtt.{name}" for name in self.mqtt)]
        for name, unit in self.units.items():
            if unit.source not in known:
                raise ValueError(f"units.{name}.source: {unit.source!r} is not one of {', '.join(known)}")
            heirs = [
                other for other in self.units.values() if unit.formerly and other.formerly == unit.formerly
            ]
            if unit.formerly in self.units or len(heirs) > 1:
                raise ValueError(f"units.{name}.formerly: another unit has or had the name {unit.formerly!r}")
        return self


def is_plant_file(path: Path) -> bool:
    return path.suffix.lower() == ".toml"


def read_config(path: Path) -> PlantConfig:
    """A plant.toml, or the plant of one unit that a model file stands for."""
    if not path.is_file():
        raise InputError(f"{path}: there is no such file")
    if not is_plant_file(path):
        return PlantConfig(units={DEFAULT_UNIT: UnitConfig(model=path)})
    try:
        return PlantConfig.model_validate(tomllib.loads(path.read_text("utf-8-sig")), context=path.parent)
    except ValidationError as error:
        raise InputError(f"{path}: {in_words(error.errors())}") from None
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot be read: {error}") from error

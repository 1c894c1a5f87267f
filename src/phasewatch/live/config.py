"""plant.toml as the service reads it. What history needs too is in `data/connectors/config.py`."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, Self, cast
from urllib.parse import urlsplit

from pydantic import (
    BeforeValidator,
    Field,
    PlainValidator,
    ValidationInfo,
    model_validator,
)

from phasewatch.data.connectors.config import (
    File,
    Identified,
    Name,
    OpcUaConfig,
    PiConfig,
    Secret,
    Section,
    SqlConfig,
    TlsConnection,
    Topic,
    UnitConfig,
    from_environment,
    load,
    validated,
)
from phasewatch.data.connectors.urls import LOOPBACK, is_plant_file
from phasewatch.errors import InputError

DEFAULT_UNIT = "default"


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


Database = Annotated[Location, PlainValidator(_database)]
Port = Annotated[int, Field(ge=0, le=65535)]


class ServiceConfig(Identified):
    host: str = "127.0.0.1"
    port: Port = 8000
    db: Database = Field(cast(Location, "phasewatch.db"), validate_default=True)
    secret_db: Annotated[Database, BeforeValidator(from_environment)] | None = Field(None, alias="db_env")
    open_batches: int = Field(5000, ge=1)
    frozen: bool = False  # every unit
    keep_days: float | None = Field(None, gt=0, le=36_500)
    session_days: float = Field(30, ge=0.001, le=400)  # a control room's screen stays open

    @model_validator(mode="after")
    def _safe(self) -> Self:
        if self.secret_db and "db" in self.model_fields_set:
            raise ValueError("give either db or db_env")
        if isinstance(self.db, PostgresUrl) and self.db.has_password:
            raise ValueError(
                "db must hold no password; put the URL in the environment, and name it in db_env"
            )
        return self


class MqttConfig(TlsConnection):
    host: str = Field(min_length=1)
    port: Annotated[Port, Field(ge=1)] | None = None
    version: Literal["auto", "5", "3.1.1"] = "auto"
    tls: bool = True
    alarm_topic: Topic | None = None
    result_topic: Topic | None = None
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


class ServedUnit(UnitConfig):
    model: File | None = None  # without one, it waits for the workbench to give it one


class PlantConfig(Section):
    service: ServiceConfig = Field(default={}, validate_default=True)
    opcua: dict[Name, OpcUaConfig] = {}
    mqtt: dict[Name, MqttConfig] = {}
    sql: dict[Name, SqlConfig] = {}
    pi: dict[Name, PiConfig] = {}
    webhooks: dict[Name, WebhookConfig] = {}
    units: dict[Name, ServedUnit] = {}

    @property
    def systems(self) -> dict[str, Section]:
        """By the name that a unit's `source` gives."""
        kinds = ("opcua", "mqtt", "sql", "pi")
        return {f"{kind}.{name}": each for kind in kinds for name, each in getattr(self, kind).items()}

    @model_validator(mode="after")
    def _connected(self) -> Self:
        if not self.units and "service" not in self.model_fields_set:
            raise ValueError("units: is missing")
        known = ["http", *self.systems]
        for name, unit in self.units.items():
            for key, own in (("source", unit), ("history.source", unit.history)):
                if own and own.source not in known:
                    raise ValueError(f"units.{name}.{key}: {own.source!r} is not one of {', '.join(known)}")
            heirs = [
                other for other in self.units.values() if unit.formerly and other.formerly == unit.formerly
            ]
            if unit.formerly in self.units or len(heirs) > 1:
                raise ValueError(f"units.{name}.formerly: another unit has or had the name {unit.formerly!r}")
        return self


def read_config(path: Path | None) -> PlantConfig:
    """A plant.toml, the plant of one unit that a model file stands for, or an empty one."""
    if path is None:
        return PlantConfig.model_validate({"service": {}})
    if is_plant_file(path):
        return validated(PlantConfig, load(path), path)
    if not path.is_file():
        raise InputError(f"{path}: there is no such file")
    return PlantConfig(units={DEFAULT_UNIT: ServedUnit(model=path)})

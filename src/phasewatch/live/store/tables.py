"""The schema. The service's own times are seconds since 1970. See `migrations.py` before changing it."""

from enum import StrEnum
from typing import Any

from pydantic_core import from_json, to_json
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    TypeDecorator,
    UnicodeText,
    UniqueConstraint,
    false,
    text,
)

from phasewatch.live.domain.alarms import Kind, State, Step
from phasewatch.live.domain.batch import Ending
from phasewatch.live.domain.callers import Role


class Text(TypeDecorator[str]):
    """Any text. PostgreSQL refuses NUL, and both databases half a surrogate pair."""

    impl = UnicodeText
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return storable(value)


class Json(TypeDecorator[Any]):
    """Kept as text, so that it comes back exactly as it was given. Lists come back as tuples."""

    impl = UnicodeText
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else as_json(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        read = None if value is None else from_json(value)
        return tuple(read) if isinstance(read, list) else read


class Word(TypeDecorator[StrEnum]):
    """A member of an enumeration, which may gain members without a migration."""

    impl = UnicodeText
    cache_ok = True

    def __init__(self, words: type[StrEnum]) -> None:
        super().__init__()
        self.words = words

    def process_bind_param(self, value: StrEnum | None, dialect: Dialect) -> str | None:
        return value and str(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> StrEnum | None:
        return self.words(value) if value else None


def storable(text: str | None) -> str | None:
    return text and text.encode(errors="replace").decode().replace("\0", "\ufffd")


def as_json(value: Any) -> str:
    return to_json(value).decode()


def _id() -> Column[int]:
    """One instance writes at a time, so it counts for itself."""
    return Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True, autoincrement=False)


def _required(name: str, kind: Any, *more: Any, **options: Any) -> Column[Any]:
    return Column(name, kind, *more, nullable=False, **options)


def _partial(name: str, column: str, where: str) -> Index:
    return Index(name, column, sqlite_where=text(where), postgresql_where=text(where))


metadata = MetaData()

service = Table(
    "service",
    metadata,
    _required("id", Text),  # makes notice ids and MQTT client ids this service's own
    _required("secret", Text),  # keys the digests of sessions
    _required("version", Integer, server_default="1"),
    _required("epoch", BigInteger, server_default="0"),  # rises whenever an instance becomes the active one
    _required("beat", BigInteger, server_default="0"),  # rises while that instance lives
)

models = Table(
    "models",
    metadata,
    Column("digest", Text, primary_key=True),
    _required("columns", Json),  # the tags, then the recipe step and campaign columns
    _required("content", LargeBinary),
)

batches = Table(
    "batches",
    metadata,
    _id(),
    _required("unit", Text),
    _required("batch", Text),
    _required("model", Text, ForeignKey("models.digest")),
    _required("started", Double),
    _required("joined", Boolean),
    Column("stamped", Boolean),
    Column("zoned", Boolean),
    Column("first_at", Double),
    Column("last_at", Double),
    Column("ended", Double),
    Column("ended_by", Word(Ending)),
    Column("samples", BigInteger),
    Column("scored", BigInteger),
    Column("held", BigInteger),
    Column("alarmed", BigInteger),
    Column("peak_score", Double),
    Column("fault", Text),
    Column("second_fault", Text),
    Column("label", Text),
    Column("onset", Json),
    Column("labelled_by", Text),
    Column("purged", Double),
    Column("elapsed", Double),
    _required("frozen", Boolean, server_default=false()),
    Column("baseline", Text),
    Column("follows", BigInteger),
    Column("place", BigInteger),
    Column("unseen", Double),
    Column("conditions", Json),
    Column("quality", Json),
    Column("lab_samples", Json),
    UniqueConstraint("unit", "batch"),
    Index("unit_batches", "unit", "id"),
    _partial("open_batches", "unit", "ended IS NULL"),
    Index("batch_baselines", "baseline"),
)

baselines = Table(
    "baselines",
    metadata,
    Column("digest", Text, primary_key=True),
    _required("content", LargeBinary),
    Column("base", Text),  # a whole baseline, if `content` is only the difference from that
    Index("baseline_bases", "base"),
)

outcomes = Table(  # of batches that have lost their samples, while a correction can still reach them
    "outcomes",
    metadata,
    Column("batch_id", BigInteger, primary_key=True, autoincrement=False),
    _required("content", LargeBinary),
)

ledger = Table(
    "ledger",
    metadata,
    Column("unit", Text, primary_key=True),
    Column("place", BigInteger, primary_key=True, autoincrement=False),
    _required("batch_id", BigInteger),
    Column("basis", Text),
    Column("baseline", Text),
    Column("drift", Double),
    Column("drift_tag", Text),
    Column("drifted", Text),
    Column("change", Text),
    Index("ledger_baselines", "baseline"),
    _partial("kept_entries", "unit", "baseline IS NOT NULL"),
)

samples = Table(
    "samples",
    metadata,
    _required("batch_id", BigInteger),  # no foreign key: PostgreSQL would look it up for every row
    _required("position", Double),
    _required("seq", BigInteger, server_default="0"),
    _required("arrived", Double),
    _required("readings", Text),  # JSON: a value for each of the model's columns
    _required("held", Boolean, server_default=false()),
    _required("time", Json),
    _required("phase", Integer),
    Column("score", Double),
    _required("alarm", Boolean),
    Column("tag", Text),
    Column("fault", Text),
    Column("confidence", Double),
    _required("status", Text),
    Index("batch_samples", "batch_id", "position", "seq", unique=True),
)

alarms = Table(
    "alarms",
    metadata,
    _id(),
    _required("unit", Text),
    Column("batch", Text),
    _required("kind", Word(Kind)),
    _required("state", Word(State)),
    _required("active", Boolean),
    _required("raised", Double),
    _required("message", Text),
    Column("shelved_until", Double),
    _required("causes", Json, server_default="[]"),
    Column("level", Double),
    Column("late_from", Double),
    _partial("listed_alarms", "unit", "state != 'normal'"),
)

journal = Table(
    "journal",
    metadata,
    _id(),
    _required("alarm", BigInteger, ForeignKey("alarms.id")),
    _required("at", Double),
    _required("event", Word(Step)),
    _required("state", Word(State)),
    _required("message", Text),
    Column("operator", Text),
    Column("comment", Text),
    Column("late_from", Double),
    Index("alarm_journal", "alarm"),
)

accounts = Table(
    "accounts",
    metadata,
    Column("name", Text, primary_key=True),
    _required("role", Word(Role)),
    _required("full_name", Text),
    _required("program", Boolean),
    _required("active", Boolean),
    _required("secret", Text),
    _required("temporary", Boolean),
    _required("generation", Integer),
)

sessions = Table(
    "sessions",
    metadata,
    Column("digest", Text, primary_key=True),
    _required("name", Text),
    Column("generation", Integer),
    _required("expires", Double),
)

signatures = Table(
    "signatures",
    metadata,
    _id(),
    _required("batch_id", BigInteger, ForeignKey("batches.id")),
    _required("at", Double),
    _required("name", Text),
    _required("full_name", Text),
    _required("role", Text),
    _required("meaning", Text),
    Column("comment", Text),
    _required("digest", Text),
    _required("report", Text),
    Index("batch_signatures", "batch_id"),
)

audit = Table(
    "audit",
    metadata,
    _id(),
    _required("at", Double),
    _required("who", Text),
    Column("role", Text),
    _required("via", Text),
    _required("action", Text),
    Column("unit", Text),
    Column("batch", Text),
    Column("subject", Text),
    Column("old", Text),  # JSON, as is the next
    Column("new", Text),
    Column("why", Text),
    _required("digest", Text),
    Index("batch_audit", "unit", "batch"),
)

memos = Table(
    "memos",
    metadata,
    Column("unit", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    _required("value", Text),
)

outlets = Table(
    "outlets",
    metadata,
    Column("name", Text, primary_key=True),
    _required("delivered", BigInteger),  # up to this entry of the journal, this time or this batch
)

published = Table(  # the last sample of each batch whose verdict a broker has accepted
    "published",
    metadata,
    Column("outlet", Text, primary_key=True),
    Column("batch_id", BigInteger, primary_key=True, autoincrement=False),
    _required("position", Double),
    _required("seq", BigInteger),
)

rejects = Table(
    "rejects", metadata, _id(), _required("at", Double), _required("unit", Text), _required("reason", Text)
)

probes = Table("probes", metadata, _required("filler", LargeBinary))  # written to see whether there is room

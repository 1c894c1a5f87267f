"""The workbench's part of the schema. Each table but `blobs` has the fields of its record in the domain."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    Table,
    UniqueConstraint,
)

from phasewatch.live.domain.workbench import Holds, Origin
from phasewatch.live.store.tables import Json, Text, Word, _id, _required, metadata

blobs = Table(
    "blobs",
    metadata,
    Column("blob", Text, primary_key=True),
    Column("start", BigInteger, primary_key=True, autoincrement=False),
    _required("content", LargeBinary),
)

datasets = Table(
    "datasets",
    metadata,
    Column("id", Text, primary_key=True),
    _required("name", Text),
    _required("origin", Word(Origin)),
    Column("unit", Text),
    _required("created", Double),
    _required("created_by", Text),
    _required("options", Json),
    Column("batches", Integer),
    Column("question", Json),
    _required("recipe", Json),
    _required("parts", Json),
)

uploads = Table(
    "uploads",
    metadata,
    Column("id", Text, primary_key=True),
    _required("dataset", Text),
    _required("name", Text),
    _required("holds", Word(Holds)),
    _required("size", BigInteger),
    _required("received", BigInteger),
    Column("note", Text),
    _required("failed", Boolean),
    _required("names", Json),
    UniqueConstraint("dataset", "name"),
)

dataset_labels = Table(
    "dataset_labels",
    metadata,
    Column("dataset", Text, primary_key=True),
    Column("batch", Text, primary_key=True),
    _required("label", Text),
    Column("onset", Double),
    _required("labelled_by", Text),
    _required("by_hand", Boolean),
)

candidates = Table(
    "candidates",
    metadata,
    Column("id", Text, primary_key=True),
    _required("name", Text),
    _required("digest", Text),
    _required("dataset", Text),
    _required("dataset_name", Text),
    _required("origin", Word(Origin)),
    _required("created", Double),
    _required("created_by", Text),
    _required("recipe", Json),
    _required("parts", Json),
)

placements = Table(
    "placements",
    metadata,
    _id(),
    _required("unit", Text),
    Column("model", Text),
    _required("name", Text),
    Column("former", Text),
    Column("file", Text),
    _required("made", Boolean),
    _required("at", Double),
    _required("placed_by", Text),
    Column("reason", Text),
    Index("unit_placements", "unit", "id"),
)

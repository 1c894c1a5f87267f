"""What the workbench keeps, and how much of it. Anything large is a blob, and these records hold its id."""

import re
import secrets
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, model_validator

from phasewatch.data.connectors.urls import is_plant_file
from phasewatch.errors import InputError
from phasewatch.settings import DetectorName, DiagnoserName, Settings

DATASET_BYTES = 2 << 30  # of one data set's files
DATASET_FILES = 5000
DATASET_READINGS = 250_000_000  # samples times tags
UPLOADED_BYTES = 20 << 30  # of all data sets' files
MOST_DATASETS = 200
MOST_CANDIDATES = 500
MOST_JOBS = 20  # running or waiting

Title = Annotated[str, Field(min_length=1, max_length=100, pattern=r"^[^\x00-\x1f]*$")]
Parts = dict[str, str]  # blobs' ids, by what they hold


class Origin(StrEnum):
    FILES = "files"
    SAMPLE = "sample"  # files that the simulator wrote
    SOURCE = "source"  # a unit's history, from the system that plant.toml names
    REVIEWED = "reviewed"  # a unit's batches that were given a true cause


class Holds(StrEnum):
    """What an uploaded file is for."""

    DATA = "data"
    BATCH_TIMES = "batch_times"
    LABELS = "labels"
    SPECS = "specs"
    QUALITY = "quality"
    CONDITIONS = "conditions"

    @property
    def shapes_batches(self) -> bool:
        return self in (Holds.DATA, Holds.BATCH_TIMES)


class Recipe(BaseModel):
    """How a candidate is made of a data set. Muted tags, holds and specs are all that it will have."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    unit: str | None = None  # whose model it is tested against
    learn: bool = False  # go on from that model
    unlabelled_are_good: bool = True
    mute: list[str] = []
    hold: list[str] = []
    specs: dict[str, tuple[FiniteFloat | None, FiniteFloat | None]] = {}
    false_alarms: float = Settings.false_alarms
    detector: DetectorName = Settings.detector
    diagnoser: DiagnoserName = Settings.diagnoser

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        for name, (low, high) in self.specs.items():
            if low is not None and high is not None and low > high:
                raise ValueError(f"the low spec of {name}, {low:g}, is above its high spec, {high:g}")
        return self


@dataclass(frozen=True)
class Dataset:
    id: str
    name: str
    origin: Origin
    unit: str | None
    created: float
    created_by: str
    options: dict[str, Any] = field(default_factory=dict)  # of `read`
    batches: int | None = None  # None until it has been read
    question: dict[str, Any] | None = None  # why it could not be
    recipe: dict[str, Any] = field(default_factory=dict)  # the latest
    parts: Parts = field(default_factory=dict)


@dataclass(frozen=True)
class Upload:
    id: str  # its blob's too
    dataset: str
    name: str
    holds: Holds
    size: int
    received: int = 0
    note: str | None = None  # what came of a table beside the data; None until it has been read
    failed: bool = False
    names: tuple[str, ...] = ()  # of the attributes in a table of quality or conditions

    @property
    def was_used(self) -> bool:
        return self.note is not None and not self.failed


@dataclass(frozen=True)
class Labelled:
    dataset: str
    batch: str
    label: str
    onset: float | None  # from the batch's start
    labelled_by: str
    by_hand: bool  # and not from a table


@dataclass(frozen=True)
class Candidate:
    id: str
    name: str
    digest: str  # of its model file
    dataset: str
    dataset_name: str  # it outlasts the data set
    origin: Origin
    created: float
    created_by: str
    recipe: dict[str, Any]
    parts: Parts


@dataclass(frozen=True)
class Placement:
    """A model was put on a unit. The unit's latest placement is the one that holds."""

    id: int
    unit: str
    model: str | None  # its digest; None once the unit is removed
    name: str
    former: str | None  # the digest of the model before it
    file: str | None  # the digest of the unit's model file then: once that changes, the file's model holds
    made: bool  # the unit was made in the browser
    at: float
    placed_by: str
    reason: str | None


def new_id() -> str:
    return secrets.token_hex(6)


def check_file_name(name: str) -> None:
    """It becomes a path in a scratch folder, on whichever system the service runs."""
    parts = name.split("/")
    if any(not part.strip(". ") or len(part.encode()) > 200 for part in parts) or len(parts) > 8:
        raise InputError(f"{name!r} cannot be a file's name: it has an empty or too long part, or too many")
    if re.search(r"[\x00-\x1f\\]|(^|/)[A-Za-z]:", name):
        raise InputError(f"{name!r} cannot be a file's name: it has a backslash, a drive or a control code")
    if is_plant_file(parts[-1]) or name.lower().endswith(".pwm"):
        raise InputError(f"{name} is not a table; upload CSV, text, Excel or Parquet files")

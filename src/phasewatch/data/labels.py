"""What is known of past batches."""

from typing import NamedTuple

NORMAL = "normal"
UNKNOWN = "unknown"


class Label(NamedTuple):
    name: str  # NORMAL, or a fault's name
    onset: float | None = None  # when the fault began, on the same scale as `Batch.time`


Labels = dict[str, Label]

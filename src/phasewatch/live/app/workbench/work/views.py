"""Quick looks at a data set. These are short jobs, and their process keeps the latest data set at hand."""

import io

from pydantic_core import to_json
from sqlalchemy import Connection

from phasewatch.data.batches import Batches
from phasewatch.data.labels import Label
from phasewatch.errors import InputError
from phasewatch.live.app.workbench.work.packing import unpack
from phasewatch.live.store.workbench import blobs
from phasewatch.report.overlay import overlay

_latest: dict[str, Batches] = {}


def tag_view(
    sql: Connection,
    blob: str,
    tag: str,
    chosen: tuple[str, ...],
    labels: tuple[tuple[str, Label], ...],
    near: bool,
) -> bytes:
    return to_json(overlay(_batches(sql, blob), tag, chosen, dict(labels), near), inf_nan_mode="null")


def check_labels(sql: Connection, blob: str, onsets: tuple[tuple[str, float | None], ...]) -> None:
    batches = _batches(sql, blob)
    for name, onset in onsets:
        time = batches[name].time
        if onset is not None and not 0 <= onset <= time[-1] - time[0]:
            raise InputError(f"the onset is not within batch {name}, from its first sample to its last")


def _batches(sql: Connection, blob: str) -> Batches:
    if blob not in _latest:
        _latest.clear()
        _latest[blob] = unpack(io.BytesIO(blobs.whole(sql, blob)))
    return _latest[blob]

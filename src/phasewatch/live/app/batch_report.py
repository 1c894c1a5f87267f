"""A batch's report, for signing. It is made of what is stored, so it changes only when the facts do.

The functions of a connection are jobs.
"""

import hashlib
import json
from collections.abc import Iterator

import numpy as np
from pydantic_core import from_json, to_jsonable_python
from sqlalchemy import Connection

from phasewatch.arrays import Floats
from phasewatch.data.attributes import Spec
from phasewatch.live.app import stored
from phasewatch.live.domain.attributes import Sheet
from phasewatch.live.domain.batch import BatchRecord, Totals
from phasewatch.live.domain.editions import Edition
from phasewatch.live.domain.lab_samples import latest_values
from phasewatch.live.domain.refusals import NotFound
from phasewatch.live.domain.samples import GivenTime, Judged, Record
from phasewatch.live.store import audit, history, signatures
from phasewatch.model.clock import as_number

SIGNED = "report signed"
_VERDICT = ("phase", "score", "alarm", "tag", "fault", "confidence", "status")
_CHANGE = ("id", "at", "who", "via", "action", "subject", "old", "new", "why")


def as_text(content: object) -> str:
    """One spelling, since it is what a digest is taken of."""
    plain = to_jsonable_python(content, inf_nan_mode="null")
    return json.dumps(plain, sort_keys=True, separators=(",", ":"))


def digest_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def report_with_signatures(sql: Connection, unit: str, name: str) -> Record:
    """Each signature has the parts of the report that have `changed` since."""
    record = history.known_batch(sql, unit, name)
    text, signed = as_text(_report(sql, record)), signatures.of_batch(sql, record.id)
    report = json.loads(text)
    for signature in signed:
        then = json.loads(signature.pop("report"))
        signature["changed"] = [part for part in then if then[part] != report.get(part)]
    return {"batch_id": record.id, "report": report, "digest": digest_of(text), "signatures": signed}


def data_file(sql: Connection, unit: str, name: str) -> str:
    """The text whose digest the report names."""
    record = history.known_batch(sql, unit, name)
    if record.purged:
        raise NotFound(f"the samples of batch {name} have been deleted")
    lines = (_line(sample) for block in _blocks(sql, record) for sample in block)
    return "".join([_heading(stored.edition(sql, record.model)), *lines])


def _report(sql: Connection, record: BatchRecord) -> Record:
    edition = stored.edition(sql, record.model)
    model, fitted = edition.model, edition.model.provenance.lineage[-1]
    tags, summed, totals = model.tags, hashlib.sha256(_heading(edition).encode()), Totals()
    checks = {name: _Check(spec) for name, spec in model.schema.specs.items()}
    first = last = None
    for block in () if record.purged else _blocks(sql, record):
        summed.update("".join(map(_line, block)).encode())
        for sample in block:
            totals.count(sample)
        first, last = first or block[0], block[-1]
        rows = [from_json(sample.readings) for sample in block] if checks else []
        for tag in checks.keys() & set(tags):
            column = tags.index(tag)
            checks[tag].take(np.array([row[column] for row in rows], float), [each.time for each in block])
    for name, value, time in _unjudged(sql, record, tags):
        if name in checks:
            checks[name].take(np.array([value]), [time])
    for name, result in Sheet.QUALITY.used_by(model, record.quality).items():
        if name in checks:
            checks[name].take(np.array([result], float), [None])
    counted = record if record.purged else totals
    return {
        "batch": {
            name: getattr(record, name)
            for name in ("unit", "batch", "started", "ended", "ended_by", "joined")
        },
        "data": {
            "columns": edition.columns,
            "samples": counted.samples,
            "first": first and first.time,
            "last": last and last.time,
            "deleted": record.purged,
            "digest": None if record.purged else summed.hexdigest(),
        },
        "model": {
            "digest": record.model,
            "detector": model.settings.detector,
            "muted": model.settings.mute,
            "fitted": fitted.created,
            "good_batches": len(model.provenance.good),
            "history_digest": fitted.digest,
            "baseline_digest": record.baseline,
            "frozen": record.frozen,
        },
        "verdicts": {
            name: getattr(counted, name) for name in ("scored", "held", "alarmed", "peak_score", "fault")
        }
        | {"second_fault": record.second_fault, "unseen": record.unseen},
        "cause": {name: getattr(record, name) for name in ("label", "onset", "labelled_by")},
        "conditions": record.conditions,
        "quality": record.quality,
        "specs": [
            {"name": name, "of": "tag" if name in tags else "quality", **check.result()}
            for name, check in checks.items()
        ],
        "alarms": signatures.alarms_during(sql, record, record.ended or 1e18),
        "changes": [
            {name: entry[name] for name in _CHANGE}
            for entry in audit.of_batch(sql, record.unit, record.batch)
            if entry["action"] != SIGNED and not entry["action"].startswith("alarm ")
        ],
    }


def _unjudged(
    sql: Connection, record: BatchRecord, tags: tuple[str, ...]
) -> Iterator[tuple[str, float, GivenTime]]:
    """Late lab readings that are in no sample, as a later one overtook them or the batch ended first."""
    lab = record.lab_samples or ()
    joined = history.samples_at(sql, record.id, {each["joined"][0] for each in lab if each["joined"]})
    readings, latest = {each[:2]: from_json(each.readings) for each in joined}, latest_values(lab)
    for each in () if record.purged else lab:
        row = readings.get(tuple(each["joined"] or ()))
        for tag, value in each["values"].items():
            if latest[tag, as_number(each["time"])[0]] == value and not (
                row and row[tags.index(tag)] == value
            ):
                yield tag, value, each["time"]


class _Check:
    """Raw readings against one spec, whatever the detector made of them."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._count = self._outside = 0
        self._least, self._most = np.inf, -np.inf
        self._first_outside: GivenTime | None = None

    def take(self, values: Floats, times: list[GivenTime | None]) -> None:
        low, high = self._spec
        outside = (values < (-np.inf if low is None else low)) | (values > (np.inf if high is None else high))
        if outside.any() and not self._outside:
            self._first_outside = times[outside.argmax()]
        read = values[~np.isnan(values)]
        self._count, self._outside = self._count + len(read), self._outside + int(outside.sum())
        self._least, self._most = read.min(initial=self._least), read.max(initial=self._most)

    def result(self) -> Record:
        """What was never read is not `met`."""
        return {
            **self._spec._asdict(),
            "met": not self._outside if self._count else None,
            "readings": self._count,
            "outside": self._outside,
            "first_outside": self._first_outside,
            "least": float(self._least) if self._count else None,
            "most": float(self._most) if self._count else None,
        }


def _blocks(sql: Connection, record: BatchRecord) -> Iterator[list[Judged]]:
    after = None
    while block := history.samples_after(sql, record.id, after, stored.BLOCK):
        yield block
        after = block[-1][:2]


def _heading(edition: Edition) -> str:
    return f"{json.dumps(['time', 'seq', edition.columns, *_VERDICT])}\n"


def _line(sample: Judged) -> str:
    verdict = json.dumps([getattr(sample, name) for name in _VERDICT])[1:]
    return f"[{json.dumps(sample.time)}, {sample.seq}, {sample.readings}, {verdict}\n"

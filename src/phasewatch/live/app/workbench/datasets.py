"""Data sets: their files, and how they are read."""

import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from phasewatch.data.names import listed
from phasewatch.data.reading.options import ReadOptions
from phasewatch.errors import InputError
from phasewatch.live.app.plant import Plant
from phasewatch.live.app.workbench.labelling import Labelling
from phasewatch.live.app.workbench.questions import fields_for, question
from phasewatch.live.app.workbench.running import Call, Job, Runner
from phasewatch.live.app.workbench.shelf import Shelf, audited
from phasewatch.live.app.workbench.work import reading
from phasewatch.live.domain import workbench as limits
from phasewatch.live.domain.callers import Caller
from phasewatch.live.domain.refusals import Conflict, NotFound, TooMany
from phasewatch.live.domain.workbench import Dataset, Holds, Labelled, Origin, Upload, new_id
from phasewatch.live.store.workbench import records

GB = 1 << 30
OF_TIME = ("time", "time_unit", "time_format")  # the options that can change how long a batch lasts


class Datasets:
    def __init__(self, shelf: Shelf, runner: Runner, plant: Plant, plant_file: Path | None) -> None:
        self._shelf = shelf
        self._runner = runner
        self._labelling = Labelling(shelf)
        self._plant = plant
        self._plant_file = plant_file and plant_file.resolve()

    async def create(self, name: str, origin: Origin, unit: str | None, by: Caller) -> Dataset:
        if (origin in (Origin.SOURCE, Origin.REVIEWED)) != bool(unit):
            raise InputError("unit: is for the origins source and reviewed, which need it")
        if origin == Origin.SOURCE and not ((own := self._plant.config.units.get(unit or "")) and own.past):
            raise InputError(f"plant.toml names no history for a unit {unit!r}")
        if origin == Origin.REVIEWED:
            self._plant.keeper(unit or "")
        async with self._shelf.turn:
            name = await self._shelf.free_name(Dataset, name)
            dataset = Dataset(new_id(), name, origin, unit, time.time(), by.name)
            if await self._shelf.database.read(records.count, Dataset) >= limits.MOST_DATASETS:
                raise TooMany(f"there are {limits.MOST_DATASETS} data sets already; delete one first")
            made = audited(by, "data set created", name, new={"id": dataset.id, "origin": origin}, unit=unit)
            await self._shelf.change([dataset], events=[made])
        return dataset

    async def rename(self, dataset_id: str, name: str, by: Caller) -> None:
        async with self._shelf.turn:
            dataset = await self._idle(dataset_id)
            name = name if name == dataset.name else await self._shelf.free_name(Dataset, name)
            renamed = audited(by, "data set renamed", name, old=dataset.name, new=name)
            await self._shelf.change([replace(dataset, name=name)], events=[renamed])

    async def delete(self, dataset_id: str, by: Caller) -> None:
        async with self._shelf.turn:
            dataset = await self._idle(dataset_id)
            uploads, labels = (
                await self.uploads(dataset_id),
                await self._shelf.find(Labelled, dataset=dataset_id),
            )
            gone = audited(by, "data set deleted", dataset.name, old={"id": dataset.id})
            await self._shelf.change(remove=[dataset, *uploads, *labels], events=[gone])

    async def uploads(self, dataset_id: str) -> list[Upload]:
        return sorted(await self._shelf.find(Upload, dataset=dataset_id), key=lambda each: each.name)

    async def receive(
        self, dataset_id: str, name: str, holds: Holds, size: int, start: int, content: bytes, by: Caller
    ) -> Upload:
        """A file comes in parts, each beginning where the last ended."""
        async with self._shelf.turn:
            dataset = await self._idle(dataset_id)
            upload = next(iter(await self._shelf.find(Upload, dataset=dataset_id, name=name)), None)
            if upload and upload.received == upload.size:
                raise Conflict(f"this data set has a file {name} already; remove that one first")
            if start + len(content) > size or not content:
                raise InputError(f"{name}: it is empty, or has more than its size of {size:,} bytes")
            if not start:
                cut_off, upload = upload, Upload(new_id(), dataset_id, name, holds, size)
                await self._shelf.change(remove=[cut_off] if cut_off else [])
                await self._check_room(dataset, upload)
                await self._shelf.change([upload])
            if not upload or (upload.received, upload.size) != (start, size):
                raise Conflict(f"{name}: this part does not follow the last; upload the file again")
            await self._shelf.write(upload.id, start, content)
            upload = replace(upload, received=start + len(content))
            if upload.received < size:
                await self._shelf.change([upload])
            else:
                facts = {"file": name, "holds": upload.holds, "bytes": size}
                done = audited(by, "file uploaded", dataset.name, new=facts)
                await self._shelf.change([upload, _without(dataset, upload.holds)], events=[done])
        return upload

    async def reassign(self, upload_id: str, holds: Holds | None, by: Caller) -> None:
        """Say what a file holds, or with None remove it. Labels and specs that it gave stay."""
        async with self._shelf.turn:
            upload = await self._shelf.get(Upload, upload_id)
            dataset = _without(await self._idle(upload.dataset), upload.holds)
            old = {"file": upload.name, "holds": upload.holds}
            if not holds:
                gone = audited(by, "file removed", dataset.name, old=old)
                return await self._shelf.change([dataset], [upload], [gone])
            upload = replace(upload, holds=holds, note=None, failed=False, names=())
            await self._check_place(dataset, upload)
            changed = audited(by, "file reassigned", dataset.name, old=old, new=old | {"holds": holds})
            return await self._shelf.change([upload, _without(dataset, holds)], events=[changed])

    async def read(self, dataset_id: str, options: dict[str, Any] | None, by: Caller) -> Job:
        """With no `options`, batches that have been read stay as they are, and only new tables are read."""
        async with self._shelf.turn:
            dataset, uploads = await self._idle(dataset_id), await self.uploads(dataset_id)
            if cut_off := [each.name for each in uploads if each.received < each.size]:
                raise Conflict(f"{listed(cut_off)} did not arrive whole; upload it again, or remove it")
            has_data = any(each.holds == Holds.DATA for each in uploads)
            if dataset.origin == Origin.FILES and not has_data:
                raise InputError("none of the files holds batch data yet")
            if options is not None:
                _check_options(dataset, options)
            steps = partial(self._read, dataset, options, by)
            return self._runner.start("read", dataset_id, f"Reading {dataset.name}", by, steps)

    async def _read(self, dataset: Dataset, options: dict[str, Any] | None, by: Caller, call: Call) -> None:
        if dataset.origin == Origin.SAMPLE and not await self.uploads(dataset.id):
            await self._write_sample(dataset, call)
        if anew := options is not None or dataset.batches is None:
            options = dataset.options if options is None else options
            dataset = await self._read_batches(dataset, options, by, call)
        # Other batches may match other rows of a table. Specs are of tags, and may have been edited since.
        due = [
            each
            for each in await self.uploads(dataset.id)
            if not each.holds.shapes_batches and (not each.was_used or (anew and each.holds != Holds.SPECS))
        ]
        if dataset.batches and due:
            for upload, outcome in zip(due, await call(reading.attach, dataset, due), strict=True):
                await self._attach(upload, outcome, by)

    async def _write_sample(self, dataset: Dataset, call: Call) -> None:
        await call(reading.write_sample)
        async with self._shelf.storing(call.out) as parts, self._shelf.turn:
            uploads = []
            for name, holds in (("batches.csv", Holds.DATA), ("labels.csv", Holds.LABELS)):
                size = (call.out / name).stat().st_size
                uploads.append(Upload(parts[name], dataset.id, name, holds, size, size))
                (call.out / name).unlink()
            await self._shelf.change(uploads)

    async def _read_batches(self, old: Dataset, options: dict[str, Any], by: Caller, call: Call) -> Dataset:
        dataset, uploads = replace(old, options=options), await self.uploads(old.id)
        if dataset.origin == Origin.REVIEWED:
            read = await call(reading.read_reviewed, dataset.unit)
        elif dataset.origin == Origin.SOURCE:
            if not self._plant_file:
                raise NotFound("the service runs without a plant.toml, which names this unit's history")
            read = await call(reading.read_source, dataset, uploads, self._plant_file)
        else:
            read = await call(reading.read_files, dataset, uploads)
        async with self._shelf.storing(call.out) as parts, self._shelf.turn:
            dataset = replace(dataset, batches=read.batches, question=read.question, parts=parts)
            if read.labels:
                put, _, events = await self._labelling.from_table(
                    dataset, read.labels, "true causes", True, by
                )
            elif any(options.get(name) != old.options.get(name) for name in OF_TIME):
                put, _, events = await self._labelling.without_onsets(dataset, by)
            else:
                put, events = [], []
            if options != old.options:
                events.append(audited(by, "reading changed", dataset.name, old=old.options, new=options))
            await self._shelf.change([dataset, *put], events=events)
        return dataset

    async def _attach(self, upload: Upload, outcome: reading.Attached, by: Caller) -> None:
        async with self._shelf.turn:
            dataset, why = await self._shelf.get(Dataset, upload.dataset), f"from {upload.name}"
            put, _, events = await self._labelling.from_table(
                dataset, outcome.labels or {}, upload.name, upload.was_used, by
            )
            if outcome.specs:
                old = dataset.recipe.get("specs", {})
                new = old | {name: list(spec) for name, spec in outcome.specs.items()}
                dataset = replace(dataset, recipe=dataset.recipe | {"specs": new})
                events.append(audited(by, "specs changed", dataset.name, old=old, new=new, why=why))
            upload = replace(upload, note=outcome.note, failed=outcome.failed, names=outcome.names)
            await self._shelf.change([dataset, upload, *put], events=events)

    async def _idle(self, dataset_id: str) -> Dataset:
        self._runner.require_idle(dataset_id)
        return await self._shelf.get(Dataset, dataset_id)

    async def _check_room(self, dataset: Dataset, upload: Upload) -> None:
        limits.check_file_name(upload.name)
        await self._check_place(dataset, upload)
        files, size = await self._shelf.database.read(records.uploaded, dataset.id)
        _, everything = await self._shelf.database.read(records.uploaded, None)
        for taken, most, what in (
            (files + 1, limits.DATASET_FILES, f"a data set may have {limits.DATASET_FILES:,} files"),
            (
                size + upload.size,
                limits.DATASET_BYTES,
                f"a data set may have {limits.DATASET_BYTES // GB} GB",
            ),
            (
                everything + upload.size,
                limits.UPLOADED_BYTES,
                f"all data sets together may have {limits.UPLOADED_BYTES // GB} GB",
            ),
        ):
            if taken > most:
                raise InputError(f"{upload.name} does not fit: {what}")

    async def _check_place(self, dataset: Dataset, upload: Upload) -> None:
        if upload.holds == Holds.DATA and dataset.unit:
            raise InputError(f"this data set takes its batches from {dataset.unit}, and not from files")
        if upload.holds in (Holds.BATCH_TIMES, Holds.QUALITY, Holds.CONDITIONS):
            for other in await self._shelf.find(Upload, dataset=dataset.id, holds=upload.holds):
                if other.id != upload.id:
                    raise Conflict(f"{other.name} holds the {upload.holds.replace('_', ' ')} already")


def _without(dataset: Dataset, changed: Holds) -> Dataset:
    """What was read of other files must not pass for what these hold."""
    return replace(dataset, batches=None, question=None, parts={}) if changed.shapes_batches else dataset


def _check_options(dataset: Dataset, options: dict[str, Any]) -> None:
    if misplaced := set(options) - {each.name for each in fields_for(dataset.origin)}:
        raise InputError(f"options: {min(misplaced)} is not for a data set of this origin")
    try:
        ReadOptions.of(options)
    except InputError as error:
        raise InputError(question(error)["message"]) from None

"""Data sets: their files, reading, charts and labels."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field, FiniteFloat

from phasewatch.data.labels import Label
from phasewatch.live.app.workbench.questions import Answers, fields_for
from phasewatch.live.app.workbench.work import views
from phasewatch.live.domain.callers import Role
from phasewatch.live.domain.refusals import Conflict
from phasewatch.live.domain.workbench import Dataset, Holds, Labelled, Origin, Title
from phasewatch.live.web.access import Reason, TheCaller, needs
from phasewatch.live.web.answers import Count, Json
from phasewatch.live.web.workbench.answers import ROOT, TheBench, Trimmed, part

DATASET = f"{ROOT}/datasets/{{dataset_id}}"
MOST_CHARTED = 12

router = APIRouter()


class NewDataset(Trimmed):
    name: Title
    origin: Origin = Origin.FILES
    unit: str | None = None


class Renaming(Trimmed):
    name: Title


class Reading(Trimmed):
    options: Answers | None = None  # type: ignore[valid-type]


class Purpose(Trimmed):
    holds: Holds


class Cause(Trimmed):
    label: Title
    onset: FiniteFloat | None = None


class Labelling(Trimmed):
    labels: dict[str, Cause | None] = Field(min_length=1, max_length=20_000)
    seen: dict[str, Cause | None] = Field(default_factory=dict)
    reason: Reason = None


@router.post(f"{ROOT}/datasets")
@needs(Role.ENGINEER)
async def create(bench: TheBench, new: NewDataset, caller: TheCaller) -> Response:
    return Json(await bench.datasets.create(new.name, new.origin, new.unit, caller))


@router.get(DATASET)
@needs(Role.VIEWER)
async def dataset(bench: TheBench, dataset_id: str) -> Response:
    found = await bench.shelf.get(Dataset, dataset_id)
    return Json(
        {
            **vars(found),
            "files": await bench.datasets.uploads(dataset_id),
            "labels": await bench.shelf.find(Labelled, dataset=dataset_id),
            "fields": [field._asdict() for field in fields_for(found.origin)],
        }
    )


@router.put(DATASET)
@needs(Role.ENGINEER)
async def rename(bench: TheBench, dataset_id: str, renaming: Renaming, caller: TheCaller) -> Response:
    await bench.datasets.rename(dataset_id, renaming.name, caller)
    return Json({})


@router.delete(DATASET)
@needs(Role.ENGINEER)
async def delete(bench: TheBench, dataset_id: str, caller: TheCaller) -> Response:
    await bench.datasets.delete(dataset_id, caller)
    return Json({})


@router.put(f"{DATASET}/files")
@needs(Role.ENGINEER)
async def upload(
    bench: TheBench,
    request: Request,
    caller: TheCaller,
    dataset_id: str,
    name: Annotated[str, Query(min_length=1, max_length=500)],
    holds: Holds = Holds.DATA,
    size: Count | None = None,
    start: Count = 0,
) -> Response:
    content = await request.body()
    size = len(content) if size is None else size
    return Json(await bench.datasets.receive(dataset_id, name, holds, size, start, content, caller))


@router.put(f"{ROOT}/files/{{upload_id}}")
@needs(Role.ENGINEER)
async def reassign(bench: TheBench, upload_id: str, purpose: Purpose, caller: TheCaller) -> Response:
    await bench.datasets.reassign(upload_id, purpose.holds, caller)
    return Json({})


@router.delete(f"{ROOT}/files/{{upload_id}}")
@needs(Role.ENGINEER)
async def remove(bench: TheBench, upload_id: str, caller: TheCaller) -> Response:
    await bench.datasets.reassign(upload_id, None, caller)
    return Json({})


@router.post(f"{DATASET}/read")
@needs(Role.ENGINEER)
async def read(bench: TheBench, dataset_id: str, reading: Reading, caller: TheCaller) -> Response:
    options = reading.model_dump(exclude_none=True).get("options")
    return Json(await bench.datasets.read(dataset_id, options, caller))


@router.post(f"{DATASET}/explore")
@needs(Role.ENGINEER)
async def explore(bench: TheBench, dataset_id: str, caller: TheCaller) -> Response:
    return Json(await bench.candidates.explore(dataset_id, caller))


@router.put(f"{DATASET}/labels")
@needs(Role.ENGINEER)
async def label(bench: TheBench, dataset_id: str, given: Labelling, caller: TheCaller) -> Response:
    wanted, seen = (
        {batch: Label(cause.label, cause.onset) if cause else None for batch, cause in each.items()}
        for each in (given.labels, given.seen)
    )
    onsets = tuple((batch, own and own.onset) for batch, own in wanted.items())
    await bench.views.run(views.check_labels, await _batches(bench, dataset_id), onsets)
    await bench.labelling.by_hand(dataset_id, wanted, seen, given.reason, caller)
    return Json({})


@router.get(f"{DATASET}/chart")
@needs(Role.VIEWER)
async def chart(
    bench: TheBench,
    dataset_id: str,
    tag: str,
    batch: Annotated[list[str], Query(default_factory=list, max_length=MOST_CHARTED)],
    near: bool = False,
) -> Response:
    labels = tuple((await bench.labelling.of(dataset_id)).items())
    batches = await _batches(bench, dataset_id)
    return Json(await bench.views.run(views.tag_view, batches, tag, tuple(batch), labels, near))


@router.get(f"{DATASET}/parts/{{name}}")
@needs(Role.VIEWER)
async def dataset_part(bench: TheBench, dataset_id: str, name: str) -> Response:
    return part(bench, (await bench.shelf.get(Dataset, dataset_id)).parts, name)


async def _batches(bench: TheBench, dataset_id: str) -> str:
    if not (blob := (await bench.shelf.get(Dataset, dataset_id)).parts.get("batches")):
        raise Conflict("this data set has not been read yet")
    return blob

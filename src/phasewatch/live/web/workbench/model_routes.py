"""Candidates, and the units that they are put on."""

from fastapi import APIRouter, Response

from phasewatch.data.connectors.config import Name
from phasewatch.live.domain.callers import Role
from phasewatch.live.domain.workbench import Candidate, Recipe, Title
from phasewatch.live.web.access import Reason, TheCaller, needs
from phasewatch.live.web.answers import Json
from phasewatch.live.web.workbench.answers import ROOT, TheBench, Trimmed, part

CANDIDATE = f"{ROOT}/candidates/{{candidate_id}}"
UNIT = f"{ROOT}/units/{{unit}}"

router = APIRouter()


class NewCandidate(Trimmed):
    dataset: str
    name: Title
    recipe: Recipe = Recipe()
    reason: Reason = None


class NewModel(Trimmed):
    model: str
    seen: str | None = None
    reason: Reason = None


class Trial(Trimmed):
    faulty: bool = False


@router.post(f"{ROOT}/candidates")
@needs(Role.ENGINEER)
async def fit(bench: TheBench, new: NewCandidate, caller: TheCaller) -> Response:
    return Json(await bench.candidates.fit(new.dataset, new.name, new.recipe, new.reason, caller))


@router.delete(CANDIDATE)
@needs(Role.ENGINEER)
async def delete(bench: TheBench, candidate_id: str, caller: TheCaller) -> Response:
    await bench.candidates.delete(candidate_id, caller)
    return Json({})


@router.get(f"{CANDIDATE}/parts/{{name}}")
@needs(Role.VIEWER)
async def candidate_part(bench: TheBench, candidate_id: str, name: str) -> Response:
    return part(bench, (await bench.shelf.get(Candidate, candidate_id)).parts, name)


@router.get(f"{UNIT}/models")
@needs(Role.VIEWER)
async def models(bench: TheBench, unit: str) -> Response:
    return Json(await bench.placing.models(unit))


@router.put(f"{UNIT}/model")
@needs(Role.ENGINEER)
async def place(bench: TheBench, unit: Name, new: NewModel, caller: TheCaller) -> Response:
    return Json(await bench.placing.place(unit, new.model, new.seen, new.reason, caller))


@router.post(f"{UNIT}/trial")
@needs(Role.ENGINEER)
async def trial(bench: TheBench, unit: str, kind: Trial, caller: TheCaller) -> Response:
    await bench.trials.start(unit, kind.faulty, caller)
    return Json({})


@router.delete(UNIT)
@needs(Role.ENGINEER)
async def remove(bench: TheBench, unit: str, caller: TheCaller, reason: Reason = None) -> Response:
    await bench.placing.remove(unit, reason, caller)
    return Json({})

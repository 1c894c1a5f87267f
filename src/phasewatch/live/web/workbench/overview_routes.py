"""What each of the workbench's pages asks for: its contents and its jobs."""

from fastapi import APIRouter, Response

from phasewatch.live.domain import workbench as limits
from phasewatch.live.domain.callers import Role
from phasewatch.live.domain.workbench import Candidate, Dataset
from phasewatch.live.web.access import TheCaller, needs
from phasewatch.live.web.answers import Json
from phasewatch.live.web.workbench.answers import ROOT, TheBench

router = APIRouter()


@router.get(ROOT)
@needs(Role.VIEWER)
async def contents(bench: TheBench, caller: TheCaller) -> Response:
    datasets, candidates = await bench.shelf.find(Dataset), await bench.shelf.find(Candidate)
    return Json(
        {
            "may_change": bool(caller.role and caller.role.covers(Role.ENGINEER)),
            "limits": {"bytes": limits.DATASET_BYTES, "files": limits.DATASET_FILES},
            "datasets": sorted(datasets, key=lambda each: -each.created),
            "candidates": sorted(candidates, key=lambda each: -each.created),
            "units": await bench.placing.units(),
        }
    )


@router.get(f"{ROOT}/jobs")
@needs(Role.VIEWER)
async def jobs(bench: TheBench) -> Response:
    listed = [vars(job) | {"progress": job.progress._asdict()} for job in bench.runner.jobs.values()]
    return Json({"revision": bench.shelf.revision, "jobs": listed})


@router.post(f"{ROOT}/jobs/{{job_id}}/cancel")
@needs(Role.ENGINEER)
async def cancel(bench: TheBench, job_id: str) -> Response:
    return Json(await bench.runner.cancel(job_id))

"""A batch's report, and signing it off."""

import time
from typing import Annotated, Literal

from fastapi import APIRouter, Path, Response

from phasewatch.errors import InputError
from phasewatch.live.app import batch_report
from phasewatch.live.domain.audit import Audited
from phasewatch.live.domain.callers import Role
from phasewatch.live.domain.refusals import Conflict, Forbidden
from phasewatch.live.store import history, signatures
from phasewatch.live.web.access import Reason, TheCaller, needs
from phasewatch.live.web.account_routes import Address, Password, TheSessions
from phasewatch.live.web.answers import Body, Json, TheJobs, TheKeeper, ThePlant
from phasewatch.live.web.batch_routes import BATCH

router = APIRouter()


class Signing(Body):
    digest: str  # of the report as the signer read it
    meaning: Literal["reviewed", "approved", "rejected"]
    password: Password
    comment: Reason = None


@router.get(f"{BATCH}/report")
@needs(Role.VIEWER)
async def report(jobs: TheJobs, keeper: TheKeeper, batch: str) -> Response:
    return Json(await jobs.run(batch_report.report_with_signatures, keeper.name, batch))


@router.get(f"{BATCH}/data.jsonl")
@needs(Role.VIEWER)
async def data(jobs: TheJobs, keeper: TheKeeper, batch: str) -> Response:
    return Response(
        await jobs.run(batch_report.data_file, keeper.name, batch), media_type="application/jsonl"
    )


@router.post(f"{BATCH}/signatures")
@needs(Role.ENGINEER)
async def sign(
    plant: ThePlant,
    jobs: TheJobs,
    keeper: TheKeeper,
    sessions: TheSessions,
    caller: TheCaller,
    address: Address,
    batch: str,
    body: Signing,
) -> Response:
    comment = (body.comment or "").strip() or None
    if body.meaning == "rejected" and not comment:
        raise InputError("say in the comment why it is rejected")
    signer = await sessions.prove(caller, body.password, address)
    if signer.temporary:
        raise Forbidden("someone else chose this password; choose your own before you sign")
    found = await jobs.run(batch_report.report_with_signatures, keeper.name, batch)
    if not found["report"]["batch"]["ended"]:
        raise Conflict(f"batch {batch} is still running")
    if (digest := found["digest"]) != body.digest:
        raise Conflict("the report has changed since you read it; read it again")
    now, text = time.time(), batch_report.as_text(found["report"])
    signature = signatures.Signature(
        found["batch_id"],
        now,
        signer.name,
        signer.full_name,
        signer.role,
        body.meaning,
        comment,
        digest,
        text,
    )
    entry = Audited(now, caller, batch_report.SIGNED, None, body.meaning, comment, keeper.name, batch, digest)
    number = await plant.database.write(signatures.add, plant.database.backend, signature, entry)
    return Json({"id": number, "at": now, "meaning": body.meaning, "digest": digest})


@router.get("/api/signatures/{number}/report.json")
@needs(Role.VIEWER)
async def signed_report(plant: ThePlant, number: Annotated[int, Path(ge=0, le=history.LAST_ID)]) -> Response:
    return Json((await plant.database.read(signatures.signed_report, number)).encode())

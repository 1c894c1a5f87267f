"""Reading the audit trail. No route changes it."""

from collections.abc import AsyncIterator
from typing import Annotated

import polars as pl
from fastapi import APIRouter, Depends, Response
from fastapi.responses import StreamingResponse

from phasewatch.data.writing import csv_text
from phasewatch.live.domain.callers import Role
from phasewatch.live.domain.samples import Record
from phasewatch.live.store import audit, history
from phasewatch.live.web.access import needs
from phasewatch.live.web.answers import Count, Json, Limit, TheJobs, ThePlant

BLOCK = 2000  # entries exported at once

Wanted = Annotated[audit.Filter, Depends()]
router = APIRouter(prefix="/api/audit")


@router.get("")
@needs(Role.VIEWER)
async def entries(
    plant: ThePlant, wanted: Wanted, before: Count = history.LAST_ID, limit: Limit = 100
) -> Response:
    return Json(await plant.database.read(audit.entries_before, wanted, before, limit))


@router.get("/check")
@needs(Role.VIEWER)
async def check(_: ThePlant, jobs: TheJobs) -> Response:
    return Json(await jobs.run(audit.check))


@router.get("/trail.csv")
@needs(Role.VIEWER)
async def export(plant: ThePlant, wanted: Wanted) -> Response:
    async def parts(rows: list[Record]) -> AsyncIterator[str]:
        yield _as_csv(rows, header=True)
        while len(rows) == BLOCK:
            rows = await plant.database.read(audit.rows_after, wanted, rows[-1]["id"], BLOCK)
            yield _as_csv(rows, header=False)

    first = await plant.database.read(audit.rows_after, wanted, 0, BLOCK)
    return StreamingResponse(parts(first), media_type="text/csv")


def _as_csv(rows: list[Record], header: bool) -> str:
    cells = [[cell or None for cell in (*audit.cells(row), row["digest"])] for row in rows]
    frame = pl.DataFrame(cells, dict.fromkeys((*audit.COVERED, "digest"), pl.String), orient="row")
    return csv_text(frame, header=header)

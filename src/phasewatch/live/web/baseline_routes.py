"""A unit's baseline: its drift, and accepting a sudden change as the new normal."""

from fastapi import APIRouter, Response

from phasewatch.live.app.intake import Intake
from phasewatch.live.app.plant import Plant
from phasewatch.live.domain.callers import Role
from phasewatch.live.domain.refusals import Conflict
from phasewatch.live.domain.samples import Record
from phasewatch.live.store import ledger
from phasewatch.live.web.access import Reason, TheCaller, needs
from phasewatch.live.web.answers import Body, Json, TheIntake, ThePlant
from phasewatch.report.drift_charts import drift_chart
from phasewatch.report.plant_wording import change_words, drift_words

BASELINE = "/api/units/{unit}/baseline"
MOST_CHARTED = 5000  # batches

router = APIRouter()


class Acceptance(Body):
    batches: list[str] | None = None  # those that the caller has seen, so that no later one slips in
    reason: Reason = None


@router.get(BASELINE)
@needs(Role.VIEWER)
async def baseline(intake: TheIntake) -> Response:
    return Json(await _described(intake))


@router.get(f"{BASELINE}/course")
@needs(Role.VIEWER)
async def course(plant: ThePlant, intake: TheIntake) -> Response:
    return Json(await _course(plant, intake))


@router.get(f"{BASELINE}/chart")
@needs(Role.VIEWER)
async def chart(plant: ThePlant, intake: TheIntake) -> Response:
    rows = await _course(plant, intake)
    columns = ([row[name] for row in rows] for name in ("batch", "drift", "drift_tag", "alarm"))
    return Json(drift_chart(*columns) if rows else None)


@router.post(f"{BASELINE}/accept")
@needs(Role.ENGINEER)
async def accept(intake: TheIntake, caller: TheCaller, given: Acceptance | None = None) -> Response:
    given = given or Acceptance()
    await intake.following.for_a_while()
    if not (change := (await _described(intake))["change"]):
        raise Conflict(f"unit {intake.name} shows no sudden change")
    names = [name for name in change["batches"] if given.batches is None or name in given.batches]
    if not names:
        raise Conflict(f"none of these batches is part of the sudden change on unit {intake.name}")
    await intake.change(intake.accept, names, change["words"], caller, given.reason)
    await intake.following.for_a_while()
    return Json(await _described(intake) | {"accepted": names})


async def _course(plant: Plant, intake: Intake) -> list[Record]:
    return await plant.database.read(
        ledger.course, intake.name, intake.unit.ledger.marks.origin, MOST_CHARTED
    )


async def _described(intake: Intake) -> Record:
    book = intake.unit.ledger
    marks, backlog, latest = book.marks, book.backlog, await intake.following.latest()
    described: Record = {
        "unit": intake.name,
        "frozen": intake.frozen,
        "baseline": marks.head.baseline if marks.head else None,
        "batches": marks.last - marks.origin,
        "backlog": backlog,
        "alarm_share": book.alarm_share,
        "drifted": bool(marks.head and marks.head.drifted),
        "drift": None,
        "change": None,
    }
    if latest and (drift := latest.drift):
        words = drift_words(drift, latest.judge.schema, "The unit") if drift.score > 1 else None
        moves = [move._asdict() for move in drift.moves]
        described["drift"] = {"score": drift.score, "tag": drift.tag, "moves": moves, "words": words}
    if latest and (change := latest.change):
        described["change"] = change._asdict() | {"words": change_words(change, latest.judge.schema)}
    return described

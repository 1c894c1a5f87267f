"""How the plant and the service are doing."""

import time
from collections import Counter

from fastapi import APIRouter, Response

from phasewatch.live.app.overview import Condition, alarm_counts, overview, standing, with_outlook
from phasewatch.live.domain.callers import Role
from phasewatch.live.store import history
from phasewatch.live.web.access import TheCaller, needs, public
from phasewatch.live.web.answers import AnyPlant, Json, Limit, ThePlant

router = APIRouter()


@router.get("/health")
@public
async def health(plant: AnyPlant) -> Response:
    if not plant.committer.trouble:
        return Json({"status": "ok"})
    return Json({"status": "cannot store" if plant.committer.active else "standby"}, 503)


@router.get("/api/status")
@needs(Role.VIEWER)
async def status(plant: AnyPlant, caller: TheCaller) -> Response:
    active, trouble = plant.committer.active, plant.committer.trouble
    troubles = [f"Nothing is being judged or stored{'' if active else ' here'}: {trouble}."] * bool(trouble)
    troubles += [outlet.trouble for outlet in plant.outlets if outlet.trouble]
    troubles += [f"{name} has no model yet, so nothing is judged there." for name in plant.waiting]
    alarms = alarm_counts(plant)
    return Json(
        {
            "time": time.time(),
            "operator": caller.name,
            "role": caller.role,
            "active": active,
            "alarms": alarms,
            "troubles": troubles,
        }
    )


@router.get("/api/units")
@needs(Role.VIEWER)
async def units(plant: ThePlant) -> Response:
    return Json(
        [
            {"unit": name, "source": intake.config.source, "running": list(intake.unit.running)}
            | standing(intake)
            | {"alarm_share": intake.unit.ledger.alarm_share}
            for name, intake in plant.units.items()
        ]
    )


@router.get("/api/overview")
@needs(Role.VIEWER)
async def at_a_glance(plant: ThePlant, search: str = "", limit: Limit = 120) -> Response:
    entries = overview(plant)
    counts = Counter(each["condition"] for each in entries)
    found = [
        each for each in entries if search.casefold() in f"{each['unit']} {each['batch'] or ''}".casefold()
    ]
    return Json(
        {
            "counts": {each.value: counts[each] for each in Condition},
            "found": len(found),
            "entries": [with_outlook(plant, each) for each in found[:limit]],
        }
    )


@router.get("/api/rejects")
@needs(Role.VIEWER)
async def rejects(plant: ThePlant) -> Response:
    return Json(await plant.database.read(history.latest_rejects))

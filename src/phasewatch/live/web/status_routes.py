"""How the plant and the service are doing."""

import time
from collections import Counter

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from phasewatch.live import metrics
from phasewatch.live.plant.overview import Condition, alarm_counts, overview
from phasewatch.live.plant.plant import silence
from phasewatch.live.store import history
from phasewatch.live.web.answers import Json, Limit, Operator, ThePlant

router = APIRouter()


@router.get("/health")
async def health(plant: ThePlant) -> Response:
    return Json({"status": "cannot store"}, 503) if plant.database.trouble else Json({"status": "ok"})


@router.get("/api/status")
async def status(request: Request, plant: ThePlant, operator: Operator) -> Response:
    outlets = [outlet for outlet in request.app.state.outlets if outlet.trouble]
    troubles = [f"Alarms are not reaching {outlet.name}: {outlet.trouble}." for outlet in outlets]
    if plant.database.trouble:
        troubles.insert(0, f"Nothing is being judged or stored: {plant.database.trouble}.")
    return Json(
        {"time": time.time(), "operator": operator, "alarms": alarm_counts(plant), "troubles": troubles}
    )


@router.get("/api/units")
async def units(plant: ThePlant) -> Response:
    return Json(
        [
            {"unit": name, "source": unit.config.source, "running": list(unit.running)}
            for name, unit in plant.units.items()
        ]
    )


@router.get("/api/overview")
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
            "entries": found[:limit],
        }
    )


@router.get("/api/rejects")
async def rejects(plant: ThePlant) -> Response:
    return Json(await plant.database.read(history.rejects))


@router.get("/metrics")
async def prometheus(request: Request, plant: ThePlant) -> Response:
    metrics.STORING.set(not plant.database.trouble)
    metrics.OPEN_BATCHES.set(sum(len(unit.running) for unit in plant.units.values()))
    for state, count in alarm_counts(plant).items():
        metrics.ALARMS.labels(state).set(count)
    for outlet in request.app.state.outlets:
        metrics.UNSENT.labels(outlet.name).set(outlet.unsent)
    for name, unit in plant.units.items():
        scores = [batch.scores[-1] for batch in unit.running.values() if batch.scores]
        metrics.SCORE.labels(name).set(
            max((score for score in scores if score is not None), default=float("nan"))
        )
        metrics.SILENT.labels(name).set(bool(silence(unit, time.time())))
    return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)

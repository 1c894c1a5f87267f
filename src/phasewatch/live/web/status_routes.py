"""How the plant and the service are doing."""

import time
from collections import Counter

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from phasewatch.live import metrics
from phasewatch.live.app.overview import Condition, alarm_counts, entry, overview, standing, with_outlook
from phasewatch.live.app.plant import Plant
from phasewatch.live.domain.callers import Role
from phasewatch.live.domain.ledger import Ledger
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


@router.get("/metrics")
@needs(Role.VIEWER)
async def prometheus(plant: AnyPlant) -> Response:
    metrics.ACTIVE.set(plant.committer.active)
    metrics.STORING.set(not plant.committer.trouble)
    metrics.OPEN_BATCHES.set(plant.open_batches())
    for state, count in alarm_counts(plant).items():
        metrics.ALARMS.labels(state).set(count)
    metrics.UNSENT.clear()
    for outlet in plant.outlets:
        metrics.UNSENT.labels(outlet.name).set(outlet.unsent)
    for name, intake in plant.units.items():
        scores = [batch.scores[-1] for batch in intake.unit.running.values() if batch.scores]
        metrics.SCORE.labels(name).set(
            max((score for score in scores if score is not None), default=float("nan"))
        )
        metrics.SILENT.labels(name).set(
            plant.committer.active and bool(intake.liveness.silence(intake.unit, time.time()))
        )
        _measure_baseline(name, intake.unit.ledger)
    _measure_forecasts(plant)
    return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)


def _measure_forecasts(plant: Plant) -> None:
    """Of each unit's latest running batch. A series ends with its batch."""
    for gauge in (*metrics.FORECASTS.values(), metrics.OFF_SPEC, metrics.TIME_LEFT):
        gauge.clear()
    for name, intake in plant.units.items():
        told = with_outlook(plant, entry(plant, intake, intake.unit.current, time.time()))
        if left := told["time_left"]:
            metrics.TIME_LEFT.labels(name).set(left["forecast"])
        for target, forecast in told["forecasts"].items():
            for part, gauge in metrics.FORECASTS.items():
                if forecast[part] is not None:
                    gauge.labels(name, target).set(forecast[part])
            if forecast["in_spec"] is not None:
                metrics.OFF_SPEC.labels(name, target).set(forecast["off_spec"])


def _measure_baseline(unit: str, ledger: Ledger) -> None:
    head = ledger.marks.head
    for gauge, value in (
        (metrics.DRIFT, head.drift if head else None),
        (metrics.ALARM_SHARE, ledger.alarm_share),
        (metrics.SUDDEN_CHANGE, bool(head and head.change)),
        (metrics.BACKLOG, ledger.backlog),
    ):
        gauge.labels(unit).set(float("nan") if value is None else value)

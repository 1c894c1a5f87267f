"""The plant as Prometheus sees it. The gauges are set when they are asked for."""

import time

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from phasewatch.live import metrics
from phasewatch.live.app.overview import alarm_counts, entry, with_outlook
from phasewatch.live.app.plant import Plant
from phasewatch.live.domain.callers import Role
from phasewatch.live.domain.ledger import Ledger
from phasewatch.live.web.access import needs
from phasewatch.live.web.answers import AnyPlant

router = APIRouter()


@router.get("/metrics")
@needs(Role.VIEWER)
async def prometheus(plant: AnyPlant) -> Response:
    metrics.ACTIVE.set(plant.committer.active)
    metrics.STORING.set(not plant.committer.trouble)
    metrics.OPEN_BATCHES.set(plant.open_batches())
    for state, count in alarm_counts(plant).items():
        metrics.ALARMS.labels(state).set(count)
    for gauge in metrics.PASSING:
        gauge.clear()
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
    """Of each unit's latest running batch."""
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

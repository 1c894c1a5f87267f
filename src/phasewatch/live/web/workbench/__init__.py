"""The workbench's routes. Anyone who is signed in may look, and an engineer may change."""

from fastapi import APIRouter

from phasewatch.live.web.workbench import dataset_routes, model_routes, overview_routes

router = APIRouter()
for routes in (dataset_routes, model_routes, overview_routes):
    router.include_router(routes.router)

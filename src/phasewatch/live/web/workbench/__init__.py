"""The workbench's routes and pages. Anyone who is signed in may look, and an engineer may change."""

from fastapi import APIRouter

from phasewatch.live.web.workbench import dataset_routes, model_routes, pages

router = APIRouter()
for routes in (dataset_routes, model_routes, pages):
    router.include_router(routes.router)

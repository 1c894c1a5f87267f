"""Exploring a data set, and making and testing models of it."""

import time
from dataclasses import replace
from functools import partial

from phasewatch.errors import InputError
from phasewatch.live.app.workbench.labelling import Labelling
from phasewatch.live.app.workbench.placing import Placing
from phasewatch.live.app.workbench.running import Call, Job, Runner
from phasewatch.live.app.workbench.shelf import Shelf, audited
from phasewatch.live.app.workbench.work import exploring, fitting
from phasewatch.live.app.workbench.work.fitting import Rival, Study
from phasewatch.live.domain.callers import Caller
from phasewatch.live.domain.refusals import Conflict, TooMany
from phasewatch.live.domain.workbench import (
    MOST_CANDIDATES,
    Candidate,
    Dataset,
    Holds,
    Recipe,
    Upload,
    new_id,
)
from phasewatch.live.store.workbench import records


class Candidates:
    def __init__(self, shelf: Shelf, runner: Runner, placing: Placing) -> None:
        self._shelf = shelf
        self._runner = runner
        self._placing = placing

    async def explore(self, dataset_id: str, by: Caller) -> Job:
        async with self._shelf.turn:
            dataset, study = await self._study(dataset_id)
            steps = partial(self._explore, dataset, study)
            return self._runner.start("explore", dataset_id, f"Exploring {dataset.name}", by, steps)

    async def fit(self, dataset_id: str, name: str, recipe: Recipe, why: str | None, by: Caller) -> Job:
        if recipe.learn and not recipe.unit:
            raise InputError("learn: needs the unit whose model is to go on learning")
        rival = await self._rival(recipe.unit) if recipe.unit else None
        async with self._shelf.turn:
            if await self._shelf.database.read(records.count, Candidate) >= MOST_CANDIDATES:
                raise TooMany(f"there are {MOST_CANDIDATES} models already; delete one first")
            dataset, study = await self._study(dataset_id)
            steps = partial(self._fit, dataset, name, study, recipe, rival, by)
            job = self._runner.start("fit", dataset_id, f"Making {name}", by, steps)
            old, new = Recipe(**dataset.recipe).model_dump(mode="json"), recipe.model_dump(mode="json")
            keys = [key for key in new if new[key] != old[key]]
            old, changed = {key: old[key] for key in keys}, {key: new[key] for key in keys}
            events = [audited(by, "settings changed", dataset.name, old=old, new=changed, why=why)]
            await self._shelf.change([replace(dataset, recipe=new)], events=events if keys else [])
        return job

    async def delete(self, candidate_id: str, by: Caller) -> None:
        """A unit keeps its own copy of any model that it has had."""
        async with self._shelf.turn:
            candidate = await self._shelf.get(Candidate, candidate_id)
            gone = audited(by, "candidate deleted", candidate.name, old={"model": candidate.digest})
            await self._shelf.change(remove=[candidate], events=[gone])

    async def _study(self, dataset_id: str) -> tuple[Dataset, Study]:
        dataset = await self._shelf.get(Dataset, dataset_id)
        if not dataset.batches:
            raise Conflict("this data set has not been read yet")
        uploads = await self._shelf.find(Upload, dataset=dataset_id)
        # Reviewed batches bring their own, and a table that was uploaded takes the place of that one.
        own = {holds: f"{holds}.csv" for holds in (Holds.QUALITY, Holds.CONDITIONS)}
        tables = {holds: (dataset.parts[name], name) for holds, name in own.items() if name in dataset.parts}
        tables |= {each.holds: (each.id, each.name) for each in uploads if each.holds in own}
        labels = await Labelling(self._shelf).of(dataset_id)
        return dataset, Study(dataset.parts["batches"], labels, tables)

    async def _rival(self, unit: str) -> Rival:
        edition, name = await self._placing.current(unit)
        return Rival(unit, name, edition.digest, edition.content)

    async def _explore(self, dataset: Dataset, study: Study, call: Call) -> None:
        await call(exploring.explore_batches, study, Recipe(**dataset.recipe))
        async with self._shelf.storing(call.out) as parts, self._shelf.turn:
            await self._shelf.change([replace(dataset, parts=dataset.parts | parts)])

    async def _fit(
        self,
        dataset: Dataset,
        name: str,
        study: Study,
        recipe: Recipe,
        rival: Rival | None,
        by: Caller,
        call: Call,
    ) -> str:
        digest = await call(fitting.make_candidate, study, recipe, rival)
        async with self._shelf.storing(call.out) as parts, self._shelf.turn:
            name = await self._shelf.free_name(Candidate, name)
            origin, settings = (dataset.id, dataset.name, dataset.origin), recipe.model_dump(mode="json")
            candidate = Candidate(new_id(), name, digest, *origin, time.time(), by.name, settings, parts)
            facts = {"model": digest, "data set": dataset.name, "settings": settings}
            parent = {"model": rival.digest} if rival and recipe.learn else None
            await self._shelf.change(
                [candidate], events=[audited(by, "candidate made", name, old=parent, new=facts)]
            )
        return candidate.id

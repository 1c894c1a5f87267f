"""The workbench: from past batches to a model on a unit, without a terminal.

`datasets`, `labelling`, `candidates` and `placing` make its changes, which `shelf` stores. Whatever takes
long is a function in `work/`, which `running` calls in a process of its own.
"""

import asyncio
from pathlib import Path
from typing import NoReturn

from phasewatch.live.app.jobs import Jobs
from phasewatch.live.app.plant import Plant
from phasewatch.live.app.workbench.candidates import Candidates
from phasewatch.live.app.workbench.datasets import Datasets
from phasewatch.live.app.workbench.labelling import Labelling
from phasewatch.live.app.workbench.placing import Placing
from phasewatch.live.app.workbench.running import Runner
from phasewatch.live.app.workbench.shelf import Shelf
from phasewatch.live.app.workbench.trials import Trials


class Workbench:
    def __init__(self, plant: Plant, plant_file: Path | None, views: Jobs) -> None:
        self.views = views  # not the dashboard's process, whose charts must not wait for a large data set
        self.shelf = Shelf(plant.database)
        self.runner = Runner(self.shelf)
        self.placing = Placing(self.shelf, plant)
        self.labelling = Labelling(self.shelf)
        self.datasets = Datasets(self.shelf, self.runner, plant, plant_file)
        self.candidates = Candidates(self.shelf, self.runner, self.placing)
        self.trials = Trials(plant, self.placing)

    async def restore(self) -> None:
        await self.placing.restore()

    async def run(self) -> NoReturn:
        """While this instance is the active one."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.shelf.sweep())
            tasks.create_task(self.placing.watch())
            tasks.create_task(self.trials.run())
            await self.runner.run()

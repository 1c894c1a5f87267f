"""A simulated history and held-out new batches, as files."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np
import polars as pl

from phasewatch.data.writing import table_writer, tidy
from phasewatch.errors import InputError
from phasewatch.files import make_folder
from phasewatch.simulate.faults import FAULTS, VARIED_ONSETS, draw_faults
from phasewatch.simulate.fermentation import ATTRIBUTE_UNITS, penicillin
from phasewatch.simulate.plants import PLANTS
from phasewatch.simulate.simulation import Simulation
from phasewatch.simulate.transition import multiphase


def write_example(
    process: str,
    folder: Path,
    history: tuple[int, int],
    new: tuple[int, int],
    seed: int,
    plant: str = "steady",
) -> dict[Path, str]:
    """Write the tables and say what each holds. The counts are of good batches, and of each fault's."""
    make_folder(folder)
    past = _simulate(process, *history, 2 * seed, plant, 0)
    later = _simulate(process, *new, 2 * seed + 1, plant, len(past.batches))
    tables = {
        "batches.csv": (tidy(past.batches), f"{len(past.batches)} batches to fit on"),
        "labels.csv": (_labels(past), "their labels, and each fault's onset"),
        "new.csv": (tidy(later.batches), f"{len(later.batches)} other batches to monitor"),
        "new_labels.csv": (_labels(later), "their labels, to check the verdicts against"),
        "phases.csv": (pl.concat([_phases(past), _phases(later)]), "when each batch's phases truly begin"),
    }
    if past.quality:
        for prefix, own, whose in (("", past, "the first batches'"), ("new_", later, "the other batches'")):
            tables[f"{prefix}quality.csv"] = (with_units(own.quality), f"{whose} final titre")
            tables[f"{prefix}conditions.csv"] = (with_units(own.conditions), f"{whose} charge")
    with ExitStack() as files:  # none replaces an old file until all are written
        for name, (table, _) in tables.items():
            files.enter_context(table_writer(folder / name))(table)
    return {folder / name: holds for name, (_, holds) in tables.items()}


def _simulate(process: str, good: int, each: int, seed: int, plant: str, first: int) -> Simulation:
    if process == "multiphase" and plant != "steady":
        raise InputError(f"the {plant} plant is for penicillin only")
    if process == "multiphase":
        return multiphase(good, each, seed)
    return penicillin(good, draw_faults(FAULTS, each, seed, onset=VARIED_ONSETS), seed, PLANTS[plant], first)


def with_units(attributes: dict[str, dict[str, float]]) -> pl.DataFrame:
    """The fermenter's quality or conditions, as a table whose header gives their units."""
    table = pl.DataFrame([{"batch": batch} | own for batch, own in attributes.items()])
    return table.rename({name: f"{name} [{ATTRIBUTE_UNITS[name]}]" for name in table.columns[1:]})


def _labels(simulation: Simulation) -> pl.DataFrame:
    rows = [(batch, *label) for batch, label in simulation.labels.items()]
    return pl.DataFrame(rows, {"batch": pl.String, "label": pl.String, "onset": pl.Float64}, orient="row")


def _phases(simulation: Simulation) -> pl.DataFrame:
    """Phases are counted from 1 here, as in verdicts."""
    rows = [
        (batch.id, int(phase) + 1, float(batch.time[first]))
        for batch in simulation.batches
        for phase, first in zip(*np.unique(simulation.phases[batch.id], return_index=True), strict=True)
    ]
    return pl.DataFrame(rows, ["batch", "phase", "start"], orient="row")

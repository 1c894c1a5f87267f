"""`phasewatch simulate`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from phasewatch.cli.console import say
lazy from phasewatch.simulate.examples import write_example

MOST_BATCHES = 10_000


def simulate(
    process: Annotated[Literal["penicillin", "multiphase"], Argument(help="The process to simulate.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write to.")],
    good: Annotated[int, Option(min=1, max=MOST_BATCHES, help="Good batches in the history.")] = 40,
    faulty: Annotated[
        int, Option(min=0, max=MOST_BATCHES // 10, help="Batches of each fault in the history.")
    ] = 3,
    new_good: Annotated[int, Option(min=1, max=MOST_BATCHES, help="Good batches among the new ones.")] = 10,
    new_faulty: Annotated[
        int, Option(min=0, max=MOST_BATCHES // 10, help="Batches of each fault among the new ones.")
    ] = 1,
    seed: Annotated[int, Option(min=0, help="The same seed gives the same files.")] = 0,
    plant: Annotated[
        Literal["steady", "fouling", "seasons", "maintenance", "sister-units"],
        Option(help="How the fermenter changes from batch to batch."),
    ] = "steady",
) -> None:
    """Write a simulated history to fit on and new batches to monitor, with their true labels and phases."""
    for path, holds in write_example(
        process, out, (good, faulty), (new_good, new_faulty), seed, plant
    ).items():
        say(f"{path}: {holds}")

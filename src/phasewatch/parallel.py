"""Independent tasks, run on the local cores or on a Dask cluster."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from phasewatch.progress import track

Task = TypeVar("Task")
Answer = TypeVar("Answer")


def run_tasks(work: Callable[[Task], Answer], tasks: Sequence[Task], doing: str) -> list[Answer]:
    """`work` applied to each task, in order. It must be picklable, and free of side effects."""
    return [work(task) for task in track(tasks, doing, len(tasks))]

"""A way of making a model against the model in use, in order, on batches that neither was fitted on."""

from collections.abc import Callable
from dataclasses import asdict
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from phasewatch.data.batches import Batches
from phasewatch.data.labels import Labels
from phasewatch.errors import InputError
from phasewatch.evaluation.in_order import halfway, outcomes_in_order, split_in_time
from phasewatch.evaluation.outcomes import Outcome
from phasewatch.model.fitting import fit
from phasewatch.model.model import Model
from phasewatch.model.sequence import in_order
from phasewatch.model.tables import Tables

FEWEST_UNSEEN = 6  # with fewer batches after all that the model in use knows, it is fitted again instead


class Standing(StrEnum):
    """How the model in use took part."""

    ABSENT = "absent"
    ITSELF = "itself"
    REFITTED = "refitted"  # it knows the later batches, so its settings were fitted on the earlier ones


class Contest(NamedTuple):
    earlier: int = 0  # batches that the challenger was made of
    challenger: list[Outcome] | None = None  # of the later ones, in order
    incumbent: list[Outcome] | None = None
    standing: Standing = Standing.ABSENT
    obstacle: str | None = None  # why either is missing


def contest(
    batches: Batches,
    labels: Labels,
    tables: Tables,
    make: Callable[[Batches], Model],
    current: Model | None,
    learns: bool,
) -> Contest:
    """Judge the later batches by `make` of the earlier ones, and by the `current` model.

    Args:
        batches, labels, tables: Every batch has a label. That and its quality count once it has ended.
        make: Fits the challenger on some of the batches or, if it `learns`, teaches them to `current`.
        current: The model in use, if there is one.

    Returns:
        The outcomes of both on the same batches, or what stood in the way.

    Example:
        >>> found = contest(batches, labels, tables, partial(fit, labels=labels), model, False)
    """
    ordered, obstacle = [batch.id for batch in in_order(batches)], None
    try:
        known = _known(current, batches) if current else set()
    except InputError as error:
        current, known, obstacle = None, set(), str(error)
    unseen = max((place + 1 for place, batch in enumerate(ordered) if batch in known), default=0)
    refits = bool(known) and not learns and len(ordered) - unseen < FEWEST_UNSEEN
    if learns:
        cut = (unseen + len(ordered) + 1) // 2
    else:
        cut = max(halfway(batches, labels), 0 if refits else unseen)
    earlier, later = batches.select(ordered[:cut]), split_in_time(batches, cut).later
    if not later:
        what = "that the model in use was fitted on" if known and not refits else "needed to fit on"
        return Contest(obstacle=f"too few batches ran after those {what}")

    def judged(model: Model, first: int) -> list[Outcome]:
        """From `first` on, so that a baseline follows the plant up to the later batches as it would have."""
        run = batches.select([*ordered[first:cut], *later])
        found = {each.batch: each for each in outcomes_in_order(model, run, labels, False, tables)}
        return [found[batch] for batch in later]

    try:
        challenger = judged(make(earlier), cut)
    except InputError as error:
        return Contest(obstacle=f"the earlier batches alone make no model ({error})")
    if not current:
        return Contest(cut, challenger, obstacle=obstacle)
    try:
        if refits:
            own = {batch: labels[batch] for batch in earlier.ids}
            specs = {tag: spec for tag, spec in current.schema.specs.items() if tag in current.tags}
            again = fit(
                earlier,
                own,
                specs,
                conditions=tables.conditions if current.conditions else None,
                **asdict(current.settings),
            )
            return Contest(cut, challenger, judged(again, cut), Standing.REFITTED)
        return Contest(cut, challenger, judged(current, unseen), Standing.ITSELF)
    except InputError as error:
        return Contest(cut, challenger, obstacle=str(error))


def _known(model: Model, batches: Batches) -> set[str]:
    """The batches that a model was given: by their ids, or under other ids by their readings."""
    named = {batch for lesson in model.provenance.lineage for batch in lesson.batches}
    kept: dict[int, list[np.ndarray]] = {}
    for case in model.memory.cases().values():
        kept.setdefault(len(case.samples.values), []).append(case.samples.values)
    return {
        batch
        for batch, samples in model.schema.samples(batches).items()
        if batch in named or any(_alike(each, samples.values) for each in kept.get(len(samples.values), ()))
    }


def _alike(kept: np.ndarray, given: np.ndarray) -> bool:
    """To the single precision that a model keeps, on a few rows."""
    rows = slice(None, None, 1 + len(kept) // 16)
    scale = np.nan_to_num(np.fmax.reduce(np.abs(kept[rows])))
    return bool(np.isclose(kept[rows], given[rows], 1e-5, 1e-5 * scale, equal_nan=True).all())

"""The test that a plant makes: fit on the earlier batches, and judge the later ones in order."""

from typing import NamedTuple

from phasewatch.data.batches import Batches
from phasewatch.data.labels import NORMAL, Labels
from phasewatch.evaluation.outcomes import Outcome, outcome
from phasewatch.model.fitting import FEWEST_GOOD, cases_of
from phasewatch.model.model import Model
from phasewatch.model.sequence import Succession, by_unit, in_order
from phasewatch.model.tables import Tables


class Split(NamedTuple):
    earlier: list[str]
    later: list[str]


def halfway(batches: Batches, labels: Labels) -> int:
    """How many batches, in order, hold the first half of the good ones, and enough of them to fit on."""
    good = [place for place, batch in enumerate(in_order(batches), 1) if labels[batch.id].name == NORMAL]
    return max(good[: max(FEWEST_GOOD, (len(good) + 1) // 2)], default=len(batches))


def split_in_time(batches: Batches, cut: int) -> Split:
    """After the first `cut` batches. One that overlaps those is in neither part."""
    ordered = in_order(batches)
    ended = max(batch.time[-1] for batch in ordered[:cut])
    later = [batch.id for batch in ordered[cut:] if not batches.dated or batch.time[0] >= ended]
    return Split([batch.id for batch in ordered[:cut]], later)


def outcomes_in_order(
    model: Model, batches: Batches, labels: Labels, frozen: bool, tables: Tables
) -> list[Outcome]:
    """Each batch's label is known once it has ended."""
    cases = cases_of(
        batches, {batch: labels[batch] for batch in batches.ids}, model.schema, tables.conditions
    )
    names, outcomes = {batch: label.name for batch, label in labels.items()}, []
    for own in by_unit(batches).values():
        unit = Succession(model.baseline, frozen, names, batches.dated, tables.quality)
        for batch in own:
            unit.end_before(batch)
            outcomes.append(outcome(unit.judge(batch, cases[batch.id].samples), cases[batch.id].label))
    return outcomes

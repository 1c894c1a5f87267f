"""What `explore` gives."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from phasewatch.arrays import Floats
from phasewatch.data.names import counted, listed
from phasewatch.errors import InputError
from phasewatch.exploration.alignment import Aligned
from phasewatch.exploration.findings import Campaign, Contrast, Drift, Lead, Problem, Symptom
from phasewatch.exploration.parameters import Parameters
from phasewatch.notebook import Displayable
from phasewatch.phases.profile import zone_means


class Trajectories(NamedTuple):
    time: Floats  # (points,) in a usual batch
    values: Floats  # (batches, points) in the order of `Exploration.batches`; NaN where there is no reading


@dataclass(frozen=True, eq=False, repr=False)
class Exploration(Displayable):
    """What a history holds.

    `batches` has a row for each, oldest first, and these columns:

    - `batch`; `order`, from 1; `start`, if the data has timestamps; `duration`.
    - `oddness`, whose limit is 1, and `odd`. A mere fragment of a batch is odd, and has no oddness.
    - `campaign`, and `group`: the problem's name, `unknown` if odd and alone, or `normal`.
    - `tag` and `finding`: what is wrong with an odd batch.
    - `x` and `y`, its place on the map.
    - `given`, the label that it came with, and its `onset` if any label had one.
    - `out_of_spec`, the names of the specs that it broke.
    - `label`, its label in the draft.
    """

    batches: pl.DataFrame
    problems: tuple[Problem, ...]  # largest first
    symptoms: Mapping[str, Symptom]  # of each odd batch
    campaigns: tuple[Campaign, ...]  # as they first appear; always at least one
    drifts: tuple[Drift, ...]  # clearest first
    contrasts: tuple[Contrast, ...]  # one for each outcome
    map_tags: tuple[tuple[str, ...], ...]  # those that weigh most on the map's x and y
    units: Mapping[str, str]  # of measure, for every tag
    time_unit: str | None
    notes: tuple[str, ...]
    parameters: Parameters
    aligned: Aligned

    @property
    def tags(self) -> list[str]:
        return list(self.units)

    @property
    def labels(self) -> pl.DataFrame:
        """The draft labels, as `fit` takes them."""
        return self.batches.select("batch", "label", pl.selectors.by_name("onset", require_all=False))

    @property
    def leads(self) -> tuple[Lead, ...]:
        """Of every outcome in turn."""
        return tuple(lead for contrast in self.contrasts for lead in contrast.leads)

    @property
    def headline(self) -> str:
        odd = int(self.batches["odd"].sum())
        start = f"{f'{odd:,}' if odd else 'None'} of {counted(len(self.batches), 'batch')}"
        problems = f", with {counted(len(self.problems), 'recurring problem')}" * bool(self.problems)
        return f"{start} {'are' if odd > 1 else 'is'} odd{problems}"

    def trajectories(self, tag: str, points: int = 200) -> Trajectories:
        """One tag in every batch, aligned, to lay batches over each other.

        Args:
            tag: Its name.
            points: At most so many, each the mean of the readings in an equal part of the course.

        Example:
            >>> time, values = found.trajectories("pH")
        """
        if tag not in self.units:
            raise InputError(f"there is no tag {tag!r}; the tags are {listed(self.tags, 10)}")
        aligned, column = self.aligned, self.tags.index(tag)
        points = min(points, aligned.cells)
        middles = (np.arange(points) + 0.5) * aligned.zones / points
        values = [
            zone_means(each.values[:, column, None].copy(), each.position / aligned.zones, points)[:, 0]
            for each in aligned.placed
        ]
        return Trajectories(np.interp(middles, np.arange(aligned.zones + 1), aligned.edges), np.array(values))

    def summary(self) -> dict[str, Any]:
        """Everything but the readings, as `--json` prints it."""
        return {
            "batches": self.batches.to_dicts(),
            "problems": [
                {name: getattr(each, name) for name in ("name", "members", "tag", "description")}
                for each in self.problems
            ],
            "campaigns": [
                {name: getattr(each, name) for name in ("name", "members", "description")}
                for each in self.campaigns
            ],
            "drifts": [each._asdict() for each in self.drifts],
            "contrasts": list(map(_contrast, self.contrasts)),
            "time_unit": self.time_unit,
            "notes": list(self.notes),
        }

    def __repr__(self) -> str:
        problems = (f"{each.name} ({len(each.members)}): {each.description}" for each in self.problems)
        contrasts = (f"{each.outcome}: {each.description}" for each in self.contrasts)
        return "\n".join([self.headline, *problems, *contrasts])


def _contrast(contrast: Contrast) -> dict[str, Any]:
    shown = ("unit", "value", "others", "strength", "p_value", "shows_by", "description")
    return {
        **{
            name: getattr(contrast, name)
            for name in ("outcome", "metric", "score", "bunched", "confounded", "description")
        },
        "held_out": [{"share": share, "score": score} for share, score in contrast.held_out.items()],
        "leads": [
            lead.feature._asdict() | {name: getattr(lead, name) for name in shown} for lead in contrast.leads
        ],
    }

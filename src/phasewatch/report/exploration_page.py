"""What the page of an exploration shows."""

from typing import Any

import numpy as np
import polars as pl

from phasewatch.data.labels import UNKNOWN
from phasewatch.exploration import Exploration
from phasewatch.report.exploration_charts import exploration_charts, overlay_chart, resolution
from phasewatch.report.style import FAULT_COLOURS, as_text

NO_PROOF = (
    "These are leads, not proven causes: each may be a cause, an effect, or share a cause with the outcome."
)
MOST_VALUES = 2_500_000  # of all batches and tags, for the overlay; about 6 MB
FEWEST_POINTS, MOST_POINTS = 40, 200


def exploration_context(found: Exploration, most_rows: int, charted: bool = False) -> dict[str, Any]:
    return {
        "found": found,
        "rows": _oddest_first(found.batches).head(most_rows).to_dicts(),
        "odd_and_alone": odd_and_alone(found),
        "charts": exploration_charts(found) if charted else {},
        "overlay": _overlay(found) if charted else None,
        "colours": FAULT_COLOURS,
        "no_proof": NO_PROOF,
    }


def odd_and_alone(found: Exploration) -> list[dict[str, Any]]:
    """The rows of the odd batches that belong to no problem."""
    return _oddest_first(found.batches.filter(pl.col("group") == UNKNOWN)).to_dicts()


def _oddest_first(table: pl.DataFrame) -> pl.DataFrame:
    return table.sort("oddness", descending=True, maintain_order=True)


def _overlay(found: Exploration) -> dict[str, Any]:
    """For each tag, its envelope and every batch, in whole steps from one point to the next.

    If there is no room for all tags, those that the findings name come first.
    """
    count = len(found.batches)
    points = int(np.clip(MOST_VALUES / count / len(found.tags), FEWEST_POINTS, MOST_POINTS))
    named = [
        *(each.tag for each in found.symptoms.values()),
        *(lead.feature.name for lead in found.leads),
        *(each.tag for each in found.drifts),
    ]
    ranked = [tag for tag in dict.fromkeys([*named, *found.tags]) if tag in found.units]
    kept = set(ranked[: max(1, MOST_VALUES // count // points)])
    tags = {}
    for tag in filter(kept.__contains__, found.tags):
        time, values = trajectories = found.trajectories(tag, points)
        step, missing = 10 ** np.floor(np.log10(resolution(values) or 1e-6)), np.isnan(values)
        last_read = np.maximum.accumulate(np.where(missing, 0, np.arange(len(time))), axis=1)
        levels = np.take_along_axis(np.nan_to_num(np.round(values / step)), last_read, 1)
        changes = np.diff(levels, prepend=0).astype(np.int64).astype(object)
        changes[missing] = None
        chart = overlay_chart(found, tag, trajectories=trajectories)
        tags[tag] = {
            "chart": chart,
            "time": time.round(6).tolist(),
            "step": step,
            "changes": changes.tolist(),
        }
    batches = [
        {"name": as_text(batch), "campaign": campaign, "group": group, "tag": tag}
        for batch, campaign, group, tag in found.batches.select("batch", "campaign", "group", "tag").rows()
    ]
    return {"tags": tags, "first": ranked[0], "batches": batches}

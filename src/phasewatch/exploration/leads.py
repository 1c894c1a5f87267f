"""What sets bad batches apart from good ones, or goes with a quality attribute."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from phasewatch.arrays import Floats, Ints
from phasewatch.exploration.association import Association, associate, ranks
from phasewatch.exploration.features import Features
from phasewatch.exploration.findings import Contrast, Lead
from phasewatch.exploration.held_out import auc, held_out
from phasewatch.exploration.outcomes import Outcome
from phasewatch.exploration.parameters import Parameters
from phasewatch.exploration.tables import mean, median
from phasewatch.exploration.wording import Wording

MOST_LEADS = 10
SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)
EARLY_SIGN = 3.0  # z-score at which an earlier stretch of a lead already shows it
STREAKY = 3.0  # standard errors of the outcome's autocorrelation
CLEAR_ENOUGH = 0.1  # of the AUC above a half, or of the rank correlation, over all batches


@dataclass(frozen=True, eq=False)
class Study:
    features: Features
    campaign: Ints
    ids: Sequence[str]
    wording: Wording
    p: Parameters

    def contrast(self, task: tuple[Outcome, float]) -> Contrast:
        """For an outcome, and its share of the chance of a false lead."""
        rows, share = np.flatnonzero(~np.isnan(task[0].values)), task[1]
        outcome, ids = task[0].of(rows), [self.ids[row] for row in rows.tolist()]
        table, about, chance = self.features.table[rows], self.features.about, share * self.p.false_leads
        links = associate(table, outcome.values, self.campaign[rows], chance, self.p)
        passed = (links.p_value <= chance) & (links.beyond_drift <= share * self.p.drifting_leads)
        leads: dict[str, Lead] = {}
        for column in np.argsort(-np.abs(links.z), kind="stable").tolist():
            wanted = passed[column] and about[column].name not in leads and len(leads) < MOST_LEADS
            if wanted and (lead := self._lead(column, table[:, column], links, outcome, ids)):
                leads[about[column].name] = lead
        differing = np.argsort(links.pooled, kind="stable")[: np.count_nonzero(links.pooled <= chance)]
        explained = {about[column].name for column in np.flatnonzero(passed)}
        ranked = ranks(outcome.values)
        found = Contrast(
            outcome=outcome.name,
            metric="AUC" if outcome.two_classes else "Q²",
            values=dict(zip(ids, outcome.values.tolist(), strict=True)),
            leads=tuple(leads.values()),
            confounded=tuple(
                {about[each].name: 0 for each in differing if about[each].name not in explained}
            ),
            held_out=self._held_out(outcome, rows),
            compared=len(about),
            bunched=bool(_correlation(ranked[1:], ranked[:-1]) * np.sqrt(len(rows)) > STREAKY),
            description="",
        )
        return replace(found, description=self.wording.contrast(found))

    def _held_out(self, outcome: Outcome, rows: Ints) -> dict[float, float]:
        known = ((share, *self.features.known(share)) for share in SHARES)
        return {
            share: held_out(table[rows], broad, outcome, self.p) for share, table, broad in known if broad
        }

    def _lead(
        self, column: int, values: Floats, links: Association, outcome: Outcome, ids: list[str]
    ) -> Lead | None:
        """None if it shows only once drift is taken out, as the figures quoted would not bear it out."""
        feature, known, way = self.features.about[column], ~np.isnan(values), np.sign(links.z[column])
        values, result = values[known], outcome.values[known]
        if outcome.two_classes:
            (low, high), strength = (0, 1), auc(values, result == 1) - 0.5
        else:
            (low, high), strength = (
                np.quantile(result, [1 / 3, 2 / 3]),
                _correlation(ranks(values), ranks(result)),
            )
        typical = mean if feature.measure == "category" else median
        value, others = float(typical(values[result >= high])), float(typical(values[result <= low]))
        if not (strength * way > CLEAR_ENOUGH and (value - others) * way > 0):
            return None
        lead = Lead(
            outcome=outcome.name,
            feature=feature,
            unit=self.wording.unit_of(feature),
            value=value,
            others=others,
            strength=0.5 + abs(strength) if outcome.two_classes else strength,
            p_value=float(max(links.p_value[column], links.beyond_drift[column])),
            shows_by=self._shows_by(column, links.z),
            values=dict(zip(compress(ids, known), values.tolist(), strict=True)),
            description="",
        )
        return replace(lead, description=self.wording.lead(lead, outcome.two_classes))

    def _shows_by(self, column: int, z: Floats) -> float:
        """The end of the earliest stretch from which the same measure of this tag differs in the same way."""
        lead = self.features.about[column]
        if lead.measure in ("duration", "condition", "category"):
            return lead.end
        measure = "mean" if lead.measure in ("highest", "lowest") else lead.measure
        stretches = [
            (feature.end, z[index] * np.sign(z[column]) > EARLY_SIGN)
            for index, feature in enumerate(self.features.about)
            if feature[:2] == (measure, lead.name) and feature.phase and feature.end <= lead.end
        ]
        return next((end for end, shows in stretches if shows), lead.end)


def _correlation(first: Floats, second: Floats) -> float:
    return float(np.corrcoef(first, second)[0, 1]) if np.ptp(first) and np.ptp(second) else 0.0

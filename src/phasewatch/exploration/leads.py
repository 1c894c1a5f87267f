"""What sets bad batches apart from good ones, or goes with a quality attribute."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from phasewatch.arrays import Floats, Ints
from phasewatch.exploration.association import associate, ranks
from phasewatch.exploration.features import Features
from phasewatch.exploration.findings import Contrast, Feature, Lead, Metric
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
        """For an outcome, and the chance of a false lead that it may have."""
        outcome, chance = task
        rows = np.flatnonzero(~np.isnan(outcome.values))
        table, values, ids = (
            self.features.table[rows],
            outcome.values[rows],
            [self.ids[row] for row in rows.tolist()],
        )
        z, p_value = associate(table, values, self.campaign[rows], chance, self.p)
        leads: dict[str, Lead] = {}
        for column in np.argsort(-np.abs(z), kind="stable"):
            feature = self.features.about[column]
            if p_value[column] > chance or len(leads) == MOST_LEADS:
                break
            if feature.name in leads:
                continue
            own = table[:, column]
            value, others, strength = _compared(own, values, outcome.two_classes, feature)
            # What shows only once drift is taken out could not be seen in the figures that are quoted.
            if min(strength * np.sign(z[column]) - CLEAR_ENOUGH, (value - others) * z[column]) > 0:
                by_batch = {
                    batch: each for batch, each in zip(ids, own.tolist(), strict=True) if each == each
                }
                strength = 0.5 + abs(strength) if outcome.two_classes else strength
                facts = (value, others, strength, float(p_value[column]), self._shows_by(column, z), by_batch)
                lead = Lead(outcome.name, feature, self.wording.unit_of(feature), *facts, "")
                leads[feature.name] = replace(lead, description=self.wording.lead(lead, outcome.two_classes))
        known_by = self.features.known_by
        scores = {
            share: held_out(table[:, known], values, outcome.two_classes, self.p)
            for share in SHARES
            if (known := known_by <= share + 1e-9).any()
        }
        bunched = np.corrcoef(ranks(values)[1:], ranks(values)[:-1])[0, 1] * np.sqrt(len(rows)) > STREAKY
        metric: Metric = "AUC" if outcome.two_classes else "Q²"
        by_batch = dict(zip(ids, values.tolist(), strict=True))
        found = Contrast(
            outcome.name, metric, by_batch, tuple(leads.values()), scores, len(z), bool(bunched), ""
        )
        return replace(found, description=self.wording.contrast(found))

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


def _compared(
    values: Floats, outcome: Floats, two_classes: bool, feature: Feature
) -> tuple[float, float, float]:
    """The typical value at either end of the outcome, and the AUC less a half, or the rank correlation."""
    values, outcome = values[~np.isnan(values)], outcome[~np.isnan(values)]
    low, high = (0, 1) if two_classes else np.quantile(outcome, [1 / 3, 2 / 3])
    typical = mean if feature.measure == "category" else median
    strength = (
        auc(values, outcome == 1) - 0.5 if two_classes else np.corrcoef(ranks(values), ranks(outcome))[0, 1]
    )
    return float(typical(values[outcome >= high])), float(typical(values[outcome <= low])), float(strength)

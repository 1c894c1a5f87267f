"""Findings in plain words. They are text, not markup: whoever shows them escapes them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from phasewatch.data.names import counted, some
from phasewatch.data.quantities import has_true_zero, percent, quantity
from phasewatch.exploration.findings import Contrast, Difference, Drift, Feature, Lead, Symptom

LEAST_SHARE = 0.005  # a smaller percentage says less than the difference itself
NEARLY = 0.1  # of the best held-out figure's margin over chance
_NAMES = {
    "offset": ("low", "high"),
    "step": ("step down", "step up"),
    "ramp": ("ramp down", "ramp up"),
    "spell": ("low", "high"),
    "relation": ("out of step", "out of step"),
    "roughness": ("flat", "noisy"),
    "duration": ("short", "long"),
}
_MEASURES = {
    "mean": "The mean of",
    "spread": "The standard deviation of",
    "change": "The change in",
    "highest": "The highest reading of",
    "lowest": "The lowest reading of",
}


@dataclass(frozen=True)
class Wording:
    units: Mapping[str, str]  # of tags
    condition_units: Mapping[str, str]
    time_unit: str | None
    by_clock: bool  # or else a stretch of the course comes at a different time in each batch

    def symptoms(self, symptoms: Sequence[Symptom]) -> str:
        """Of one tag in one batch or several, such as "feed rate steps down 12% at 132 h, in phase 3"."""
        alike = _same_way(symptoms)
        first, up, shape = alike[0], alike[0].size > 0, _common_shape(alike)
        tag, side, way = first.tag, "above" if up else "below", "up" if up else "down"
        starts, ends = ([getattr(each, edge) for each in alike] for edge in ("start", "end"))
        at = self._when(starts)
        together = all(quantity(min(times)) == quantity(max(times)) for times in (starts, ends))
        during = (
            self._when([starts[0], ends[0]], "from {} to {}")
            if together
            else f"over a stretch that starts {at}"
        )
        phases = _phases(alike)
        if shape == "duration":
            what = f"phase {first.phase}" if first.phase else "the batch"
            usual = self._times([each.normal for each in alike])
            words = f"{what} lasts {self._times([each.value for each in alike])}, where {usual} is usual"
        elif shape == "relation":
            words = f"{tag} is out of step with the other tags {during}"
        elif shape == "roughness":
            unit = self.units[tag or ""]
            moves, usual = (
                _range([getattr(each, name) for each in alike], unit) for name in ("value", "normal")
            )
            words = f"{tag} moves by {moves} between readings {during}, where {usual} is usual"
            words = words if any(each.value for each in alike) else f"{tag} is stuck {during}"
        else:
            size = self._sizes(alike)
            words = {
                "offset": f"{tag} averages {size} {side} normal over the whole batch",
                "step": f"{tag} steps {way} {size} {at}, {phases}",
                "ramp": f"{tag} ramps {way}, starting {at}, {phases}, and ends {size} {side} normal",
                "spell": f"{tag} averages {size} {side} normal {during}, {'beginning ' * together}{phases}",
            }.get(shape, f"{tag} goes {size} {side} normal, starting {at}, {phases}")
        return words + f" (in {len(alike)} of the {len(symptoms)})" * (len(alike) < len(symptoms))

    def problem(self, symptoms: Sequence[Symptom], also: Sequence[tuple[str, bool]]) -> str:
        others = _joined([f"{tag} goes {'high' if up else 'low'}" for tag, up in also])
        return self.symptoms(symptoms) + f"; in most of them {others}" * bool(also)

    def campaign(self, differences: Sequence[Difference]) -> str:
        return "; ".join(
            f"{tag} averages {', against '.join(_pair(value, others, self.units[tag]))} in the others"
            for tag, value, others in differences
        )

    def drift(self, drift: Drift, campaign: str | None) -> str:
        before, after = _pair(drift.before, drift.after, self.units[drift.tag])
        earlier, later = (f"{each[0]} to {each[-1]}" for each in (drift.earlier, drift.later))
        within = f", all of campaign {campaign}" if campaign else ""
        return f"{drift.tag} averages {before} in batches {earlier}, and {after} in {later}{within}"

    def unit_of(self, feature: Feature) -> str:
        if feature.measure == "duration":
            return self.time_unit or ""
        units = self.condition_units if feature.measure in ("condition", "category") else self.units
        return units.get(feature.name, "")

    def feature(self, feature: Feature) -> str:
        """Such as "The mean of pH from 100 to 150 h, in phase 3"."""
        if feature.measure in ("condition", "category"):
            return feature.name + f" is {feature.category}" * (feature.category is not None)
        if feature.measure == "duration":
            return f"The duration of phase {feature.phase}" if feature.phase else "The batch's duration"
        what = f"{_MEASURES[feature.measure]} {feature.name}"
        if not feature.phase:
            return f"{what} over the whole batch"
        times = self._when([feature.start, feature.end], "{} to {}")
        return f"{what} in phase {feature.phase} ({'' if self.by_clock else 'in a usual batch, '}{times})"

    def lead(self, lead: Lead, two_classes: bool) -> str:
        what = self.feature(lead.feature)
        groups = (
            ("bad batches", "good ones")
            if two_classes
            else (f"the third with the highest {lead.outcome}", "the third with the lowest")
        )
        if lead.feature.measure == "category":
            return (
                f"{what} in {percent(lead.value)} of {groups[0]}, and {percent(lead.others)} of {groups[1]}"
            )
        value, others = _pair(lead.value, lead.others, lead.unit)
        return f"{what} is typically {value} in {groups[0]}, against {others} in {groups[1]}"

    def contrast(self, contrast: Contrast) -> str:
        count, two_classes = len(contrast.values), contrast.metric == "AUC"
        bad = int(sum(contrast.values.values()))
        among = (
            f"{bad:,} bad batches and {count - bad:,} good ones" if two_classes else counted(count, "batch")
        )
        found = counted(len(contrast.leads), "lead") if contrast.leads else "No lead"
        margins = {share: score - 0.5 * two_classes for share, score in contrast.held_out.items()}
        share = next(each for each in margins if margins[each] >= (1 - NEARLY) * margins[1.0] or each == 1)
        when = f"from their first {share:.0%}" if share else "from their conditions alone"
        early = f", and {contrast.held_out[share]:.2f} {when}" * (share < 1 and bool(contrast.leads))
        sentences = [
            f"{found} among {contrast.compared:,} features, from {among}.",
            f"The held-out {contrast.metric} is {contrast.score:.2f} for whole batches{early}.",
        ]
        if contrast.bunched:
            sentences.append("The outcome comes in streaks, so whatever drifts can raise that figure.")
        if contrast.confounded:
            sentences.append(
                f"Drift or campaigns could explain its link with {some(contrast.confounded, 6)}."
            )
        return " ".join(sentences)

    def _when(self, times: Sequence[float], span: str = "between {} and {}") -> str:
        """Such as "at about 132 h". A bare number is called a time."""
        first, last = quantity(min(times)), quantity(max(times))
        before, after = ("", f" {self.time_unit}") if self.time_unit else ("time ", "")
        return (f"at about {before}{first}" if first == last else span.format(before + first, last)) + after

    def _times(self, times: Sequence[float]) -> str:
        return _range(times, self.time_unit or "")

    def _sizes(self, symptoms: Sequence[Symptom]) -> str:
        tag, sizes = symptoms[0].tag or "", np.abs([each.size for each in symptoms])
        normal, unit = np.array([each.normal for each in symptoms]), self.units[tag]
        relative = ((sizes >= LEAST_SHARE * normal) & (sizes <= normal)).all() and normal.all()
        if relative and has_true_zero(tag, unit):
            return " to ".join(dict.fromkeys(percent(each(sizes / normal)) for each in (min, max)))
        low, high = (quantity(each(sizes), "", each(sizes)) for each in (min, max))
        return f"{' to '.join(dict.fromkeys([low, high]))} {unit}".rstrip()


def problem_name(symptoms: Sequence[Symptom]) -> str:
    """Such as "feed rate step down"."""
    alike = _same_way(symptoms)
    first = alike[0]
    subject = first.tag or (f"phase {first.phase}" if first.phase else "batch")
    return f"{subject} {_NAMES[_common_shape(alike) or 'spell'][first.size > 0]}"


def _same_way(symptoms: Sequence[Symptom]) -> list[Symptom]:
    if symptoms[0].shape == "relation":
        return list(symptoms)
    ((up, _),) = Counter(each.size > 0 for each in symptoms).most_common(1)
    return [each for each in symptoms if (each.size > 0) == up]


def _common_shape(symptoms: Sequence[Symptom]) -> str:
    """Empty if they differ. An offset is a step at the start."""
    shapes = {each.shape for each in symptoms}
    return "step" if shapes == {"step", "offset"} else shapes.pop() if len(shapes) == 1 else ""


def _phases(symptoms: Sequence[Symptom]) -> str:
    first, last = (extreme(each.phase or 0 for each in symptoms) for extreme in (min, max))
    return f"in phase {first}" if first == last else f"in phases {first} to {last}"


def _range(values: Sequence[float], unit: str) -> str:
    return f"{' to '.join(dict.fromkeys(quantity(each(values)) for each in (min, max)))} {unit}".rstrip()


def _pair(first: float, second: float, unit: str) -> tuple[str, str]:
    """With enough digits to show how they differ."""
    scale = abs(first - second) or None
    return quantity(first, unit, scale), quantity(second, unit, scale)


def _joined(phrases: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(phrases[:-1]), *phrases[-1:]]))

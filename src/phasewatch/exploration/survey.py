"""What the readings alone show: campaigns, drift, odd batches and their problems. No label plays a part."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from phasewatch.arrays import Flags, Floats, Ints
from phasewatch.exploration import campaigns
from phasewatch.exploration.alignment import Aligned, align
from phasewatch.exploration.findings import Campaign, Drift, Problem, Symptom
from phasewatch.exploration.oddness import Oddness, search
from phasewatch.exploration.parameters import Parameters
from phasewatch.exploration.problems import Group, gather
from phasewatch.exploration.record import Record
from phasewatch.exploration.symptoms import CLEAR, Examiner
from phasewatch.exploration.wording import Wording, problem_name
from phasewatch.model.schema import Schema

TIMED = 0.02  # share by which durations may differ, in a process that runs by the clock
MOST_ALSO = 3  # further tags named for a problem
ORDINARY_WEIGHT = 0.2  # in choosing the axes of the map


@dataclass(frozen=True, eq=False)
class Survey:
    ids: list[str]
    schema: Schema
    aligned: Aligned
    campaign: Ints
    oddness: Oddness
    usable: Flags  # not a fragment
    p: Parameters

    @classmethod
    def of(cls, record: Record, p: Parameters) -> Survey:
        """Warping explains faults away, and faults make it seem needed. So it is learned without them."""
        history, fragments, schema = record.history, set(record.fragments), record.schema
        ids = list(history.batches)
        usable = np.array([batch not in fragments for batch in ids])

        def surveyed(left_out: set[str], warp: bool) -> Survey:
            aligned = align(history, left_out, record.origin, p, warp)
            campaign = campaigns.settle_campaigns(aligned, p)
            return cls(ids, schema, aligned, campaign, search(aligned, campaign, usable, p), usable, p)

        rigid = surveyed(fragments, warp=False)
        short, long = np.quantile(rigid.aligned.durations[~rigid.odd, -1], [0.1, 0.9])
        if not rigid.aligned.would_warp or long - short <= TIMED * long:
            return rigid
        return surveyed({batch for batch, odd in zip(ids, rigid.odd, strict=True) if odd}, warp=True)

    @property
    def odd(self) -> Flags:
        return (self.oddness.value > 1) | ~self.usable

    def problems(self, wording: Wording, taken: Collection[str]) -> tuple[list[Problem], dict[str, Symptom]]:
        """The problems, under names that are not `taken`, and the symptom of every odd batch."""
        odd = np.flatnonzero(self.odd & self.usable)
        if not len(odd):
            return [], {}
        examiner = Examiner(self.aligned, self.oddness, self.campaign, self.schema.tags, self.p)
        problems, symptoms, names = [], dict[str, Symptom](), Counter(map(str.casefold, taken))
        for group in gather(examiner, odd, self.p):
            own = {self.ids[batch]: examiner.symptom(batch, group.sign) for batch in group.members.tolist()}
            name, also = problem_name(list(own.values())), self._also(group)
            names[name.casefold()] += 1
            name += f" {names[name.casefold()]}" * (names[name.casefold()] > 1)
            problems.append(Problem(name, tuple(own), own, also, wording.problem(list(own.values()), also)))
            symptoms |= own
        alone = (batch for batch in odd.tolist() if self.ids[batch] not in symptoms)
        return problems, symptoms | {
            self.ids[each]: examiner.symptom(each, examiner.leading(each)) for each in alone
        }

    def campaigns(self, means: Floats, wording: Wording) -> list[Campaign]:
        """Each has the name that the data gives it, or a number; a number too if a name covers several."""
        found, count = [], self.campaign.max() + 1
        codes = [self.aligned.named[self.campaign == group][0] for group in range(count)]
        for group, code in enumerate(codes):
            own, number = self.campaign == group, codes[: group + 1].count(code)
            name = (
                str(number)
                if code < 0
                else self.schema.campaigns[code] + f" ({number})" * (codes.count(code) > 1)
            )
            sides = (own & ~self.odd, ~own & ~self.odd)
            differences = campaigns.differences(means, *sides, self.aligned.floor, self.schema.tags)
            members = tuple(self.ids[batch] for batch in np.flatnonzero(own))
            found.append(Campaign(name, members, differences, wording.campaign(differences)))
        return found

    def drifts(self, means: Floats, known: list[Campaign], wording: Wording) -> list[Drift]:
        tags = {int(tag): self.schema.tags[tag] for tag in np.flatnonzero(self.oddness.drifting)}
        found = campaigns.drifts(means, self.campaign, ~self.odd, self.aligned.floor, tags, self.ids)
        names = {batch: each.name for each in known for batch in each.members} if len(known) > 1 else {}
        return [each._replace(description=wording.drift(each, names.get(each.later[0]))) for each in found]

    def map(self) -> tuple[Floats, tuple[tuple[str, ...], ...]]:
        """Each batch's place, and the tags that weigh most on each axis.

        Its direction is that of its scores on two principal components. Two cannot show every problem, so
        an odd batch's distance is set by its oddness, which keeps it outside the unit circle.
        """
        scores, tags = self.oddness.evidence.scores / self.oddness.limit, self.schema.tags
        table = np.sign(scores) * np.log1p(scores**2)
        table /= np.linalg.norm(table, axis=1, keepdims=True) + 1e-12
        weighted = table * np.where(self.odd, 1, ORDINARY_WEIGHT)[:, None]
        loadings = np.linalg.svd(weighted - weighted.mean(axis=0), full_matrices=False)[2][:2]
        loadings *= np.sign(loadings[[0, 1], np.abs(loadings).argmax(axis=1)])[:, None]
        places = table @ loadings.T
        length = np.linalg.norm(places, axis=1, keepdims=True) + 1e-12
        radius = np.log2(1 + self.oddness.value[:, None]) * np.where(self.odd[:, None], 1, np.sqrt(length))
        heaviest = (
            [tag for tag in np.argsort(-own, kind="stable")[:2] if own[tag] >= own.max() / 3]
            for own in np.square(loadings[:, : len(tags)])
        )
        return places / length * radius, tuple(tuple(tags[tag] for tag in own) for own in heaviest)

    def _also(self, group: Group) -> tuple[tuple[str, bool], ...]:
        scores = self.oddness.evidence.level.score[group.members] / self.oddness.limit
        middle = np.median(scores, axis=0)
        clear = (scores * np.sign(middle) >= CLEAR).mean(axis=0) > 0.5
        if group.sign.kind != "timing":
            clear[group.sign.column] = False
        strongest = [tag for tag in np.argsort(-np.abs(middle), kind="stable") if clear[tag]]
        return tuple((self.schema.tags[tag], bool(middle[tag] > 0)) for tag in strongest[:MOST_ALSO])

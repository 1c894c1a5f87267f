"""Gathering odd batches into problems, by which tags depart and which way, whenever that began."""

from collections import Counter
from typing import NamedTuple

import numpy as np
lazy from scipy.cluster.hierarchy import fcluster, linkage

from phasewatch.arrays import Floats, Ints
from phasewatch.exploration.parameters import Parameters
from phasewatch.exploration.symptoms import Examiner, Sign
from phasewatch.exploration.tables import members_of

UNREMARKABLE = 0.6  # of the limit; ordinary batches often score so much
SHARED = 0.5  # of the limit, that each member must score for the sign that names its problem


class Group(NamedTuple):
    members: Ints
    sign: Sign  # that leads in most of them


def gather(examiner: Examiner, odd: Ints, p: Parameters) -> list[Group]:
    """Groups of two or more, largest first."""
    if len(odd) < 2:
        return []
    leading = {batch: examiner.leading(batch) for batch in odd.tolist()}
    tree = linkage(_signatures(examiner, leading, p), "average", "cosine").clip(0)
    groups = []
    for rows in members_of(fcluster(tree, 1 - p.likeness, "distance")):
        members = odd[rows]
        ((sign, _),) = Counter(leading[batch] for batch in members).most_common(1)
        members = members[np.abs(examiner.score(members, sign)) >= SHARED]
        parts = _by_shape(examiner, members, sign.column, p) if sign.kind == "level" else [members]
        groups += [Group(part, sign) for part in parts if len(part) > 1]
    return sorted(groups, key=lambda group: (-len(group.members), group.members[0]))


def _signatures(examiner: Examiner, leading: dict[int, Sign], p: Parameters) -> Floats:
    """Scores in logs, so that a tag which is far out does not drown the others; and which one leads.

    A fault that begins early reaches more tags than the same one late, but the same tag leads.
    """
    scores = examiner.oddness.evidence.scores[list(leading)] / examiner.oddness.limit
    scores = np.sign(scores) * np.log(np.maximum(np.abs(scores) / UNREMARKABLE, 1))
    ways = [(sign, bool(examiner.score(batch, sign) > 0)) for batch, sign in leading.items()]
    leads = np.array([[way == each for each in dict.fromkeys(ways)] for way in ways])
    scores /= np.linalg.norm(scores, axis=1, keepdims=True)
    return np.hstack([np.sqrt(1 - p.lead_weight) * scores, np.sqrt(p.lead_weight) * leads])


def _by_shape(examiner: Examiner, members: Ints, tag: int, p: Parameters) -> list[Ints]:
    """Steps and ramps of one tag are two problems, if there plainly are both."""
    steplike = np.array([examiner.fit(batch, tag).steplike for batch in members])
    if min((steplike > p.decisive).sum(), (steplike < 1 / p.decisive).sum()) < 2:
        return [members]
    return [members[steplike >= 1], members[steplike < 1]]

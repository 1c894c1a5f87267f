"""Gathering odd batches into problems, by which tags depart and which way, whenever that began."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from phasewatch.arrays import Floats, Ints
from phasewatch.exploration.oddness import Oddness
from phasewatch.exploration.parameters import Parameters
from phasewatch.exploration.symptoms import Examiner
from phasewatch.exploration.tables import members_of

UNREMARKABLE = 0.6  # of the limit; ordinary batches often score so much


class Group(NamedTuple):
    members: Ints
    kind: str  # of the evidence that leads in most of them
    column: int


def gather(examiner: Examiner, odd: Ints, p: Parameters) -> list[Group]:
    """Groups of two or more, largest first."""
    from scipy.cluster.hierarchy import fcluster, linkage

    if len(odd) < 2:
        return []
    signatures = _signatures(examiner.oddness, odd)
    clusters = fcluster(linkage(signatures, "average", "cosine").clip(0), 1 - p.likeness, "distance")
    leading = {batch: examiner.leading(batch) for batch in odd.tolist()}
    groups = []
    for rows in members_of(clusters):
        members = odd[rows]
        ((kind, column), _), *_ = Counter(leading[batch] for batch in members).most_common()
        parts = _by_shape(examiner, members, column, p) if kind == "level" else [members]
        groups += [Group(part, kind, column) for part in parts if len(part) > 1]
    return sorted(groups, key=lambda group: (-len(group.members), group.members[0]))


def _signatures(oddness: Oddness, odd: Ints) -> Floats:
    """Scores in logs, so that a tag which is far out does not drown the others."""
    scores = oddness.evidence.scores[odd] / oddness.limit
    return np.sign(scores) * np.log(np.maximum(np.abs(scores) / UNREMARKABLE, 1))


def _by_shape(examiner: Examiner, members: Ints, tag: int, p: Parameters) -> list[Ints]:
    """Steps and ramps of one tag are two problems, if there plainly are both."""
    steplike = np.array([examiner.fit(batch, tag).steplike for batch in members])
    if min((steplike > p.decisive).sum(), (steplike < 1 / p.decisive).sum()) < 2:
        return [members]
    return [members[steplike >= 1], members[steplike < 1]]

"""Which groups of batches are campaigns, and what moves from batch to batch within them."""

from collections.abc import Sequence

import numpy as np

from phasewatch.arrays import Flags, Floats, Ints
from phasewatch.exploration.alignment import Aligned
from phasewatch.exploration.findings import Difference, Drift
from phasewatch.exploration.parameters import Parameters
from phasewatch.exploration.tables import centred, mean, median, members_of, robust_spread

MOST_BAD = 0.36  # of the batches
OPENING = 0.1  # of the course
APART = 3.0  # spreads between two medians
MOVED = 2.0  # spreads that a drift must cover
BLOCKS = 5  # that a campaign is cut into, to measure its drift
FEWEST_IN_BLOCK = 3
MOST_DIFFERENCES = 3


def settle_campaigns(aligned: Aligned, p: Parameters) -> Ints:
    """Each batch's campaign, numbered as they first appear.

    A frequent fault makes a cluster too. So a cluster is a campaign only if it is nearly as large as any, or
    else if its batches run one after another and differ from their start on.
    """
    campaign = aligned.cluster.copy()
    for rows in members_of(aligned.named):
        cluster, level = aligned.cluster[rows], aligned.level[rows]
        spread = np.fmax(robust_spread(centred(level, cluster)), aligned.floor)
        sizes = np.bincount(cluster)
        usual = {each: median(level[cluster == each]) for each in np.flatnonzero(sizes)}
        doubtful = [each for each in usual if sizes[each] <= p.rival * sizes.max()]
        opening = slice(int(np.ceil(OPENING * aligned.zones)))
        faults = [
            each
            for each in doubtful
            if not _in_runs(cluster == each)
            or not (np.abs(mean(((usual[each] - usual[sizes.argmax()]) / spread)[opening])) > APART).any()
        ]
        if sizes[faults].sum() > MOST_BAD * len(rows):  # grades that take turns
            continue
        kept = [each for each in usual if each not in faults]
        for index in np.flatnonzero(np.isin(cluster, faults)):
            distances = [np.nansum(np.log1p(((level[index] - usual[each]) / spread) ** 2)) for each in kept]
            campaign[rows[index]] = kept[np.argmin(distances)]
    _, firsts, inverse = np.unique(campaign, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[inverse]


def _in_runs(member: Flags) -> bool:
    follows = (member[1:] & member[:-1]).sum() / member.sum()
    return bool(follows > (1 + member.mean()) / 2)


def differences(
    means: Floats, own: Flags, others: Flags, floor: Floats, tags: Sequence[str]
) -> tuple[Difference, ...]:
    """The tags whose batch means, (batches, tags), set some batches furthest apart from the others."""
    here, there = median(means[own]), median(means[others])
    spread = np.fmax(np.fmin(robust_spread(means[own]), robust_spread(means[others])), floor)
    apart = np.nan_to_num(np.abs(here - there) / spread)
    furthest = np.argsort(-apart, kind="stable")[:MOST_DIFFERENCES]
    return tuple(Difference(tags[tag], here[tag], there[tag]) for tag in furthest if apart[tag] > APART)


def drifts(
    means: Floats, campaign: Ints, ordinary: Flags, floor: Floats, tags: dict[int, str], ids: Sequence[str]
) -> tuple[Drift, ...]:
    """For each of these tags, the two stretches of one campaign that differ most. The clearest come first."""
    found: dict[str, tuple[float, Drift]] = {}
    for rows in members_of(campaign):
        rows = rows[ordinary[rows]]
        if len(rows) < BLOCKS * FEWEST_IN_BLOCK:
            continue
        blocks = np.array_split(rows, BLOCKS)
        levels = np.array([median(means[block]) for block in blocks])
        noise = np.fmax(robust_spread(np.diff(means[rows], axis=0)) / np.sqrt(2), floor)
        for tag, name in tags.items():
            own = levels[:, tag]
            moved = np.ptp(own) / noise[tag]
            if moved > found.get(name, (MOVED,))[0]:
                first, last = sorted([own.argmin(), own.argmax()])
                earlier, later = (tuple(ids[row] for row in blocks[each]) for each in (first, last))
                found[name] = moved, Drift(name, earlier, later, own[first], own[last])
    return tuple(drift for _, drift in sorted(found.values(), key=lambda each: -each[0]))

"""Finding the campaigns, grades or units of a history: groups of batches with a clear gap between them."""

import numpy as np

from phasewatch.arrays import Floats, Ints

FEWEST = 5  # batches in a campaign
MOST = 12  # campaigns
LATE_SHARE = 0.2  # a small group that differs only later in the batch is more likely a fault
CHANCE = 0.002  # of splitting a history that has no campaigns


def find_campaigns(early: Floats, late: Floats) -> Ints:
    """Each batch's campaign, from (batches, features) summaries of its beginning and of the rest."""
    campaign = np.zeros(len(early), np.int64)
    fewest = max(FEWEST, min(len(early) // 6, 10), len(early) // 25)
    sizes = fewest, max(fewest, int(LATE_SHARE * len(early)))
    undecided = [0]
    while undecided and campaign.max() + 1 < MOST:
        members = np.flatnonzero(campaign == undecided[-1])
        splits = (_widest_gap(table[members], size) for table, size in zip((early, late), sizes, strict=True))
        surprise, above = max(splits, key=lambda split: split[0])
        if surprise < np.log(len(members) * (early.shape[1] + late.shape[1]) / CHANCE):
            undecided.pop()
            continue
        campaign[members[above]] = campaign.max() + 1
        undecided.append(campaign.max())
    _, firsts, inverse = np.unique(campaign, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[inverse]


def _widest_gap(features: Floats, fewest: int) -> tuple[float, np.ndarray]:
    """The least likely gap in any feature, as minus the log of its chance, and who lies above it.

    Within one population neighbouring spacings are about exponential, so a gap that is c times the
    k spacings around it has a chance of (1 + c) ** -k.
    """
    count = len(features)
    best = (0.0, np.zeros(count, bool))
    if count < 2 * fewest:
        return best
    centred = features - features.mean(axis=0)
    leading = np.linalg.svd(centred, full_matrices=False)[2][:2]
    features = np.hstack([features, centred @ leading.T])
    ordered = np.sort(features, axis=0)
    split = np.arange(fewest, count - fewest + 1)
    gap = ordered[split] - ordered[split - 1]
    for reach in (4, 8, 16, 32):
        low, high = np.maximum(split - 1 - reach, 1), np.minimum(split + reach, count - 2)
        around = ordered[high] - ordered[low] - gap + 0.1  # ties in a coarse tag prove nothing
        surprise = (high - low - 1)[:, None] * np.log1p(gap / around) * (gap > 0.4)
        at, feature = np.unravel_index(surprise.argmax(), surprise.shape)
        if surprise[at, feature] > best[0]:
            best = (surprise[at, feature], features[:, feature] >= ordered[split[at], feature])
    return best

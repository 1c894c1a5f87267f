"""Finding the campaigns, grades or units of a history: groups of batches with a clear gap between them.

A recurring fault makes a group too. But it is a small one, it mostly begins as the others do, and its
members differ among themselves.
"""

from collections.abc import Callable

import numpy as np

from phasewatch.arrays import Flags, Floats, Ints

FEWEST = 5  # batches in a campaign
EARLY_SHARE, ENOUGH = 0.2, 12  # of the batches, or so many, for a group that differs from the start
LATE_SHARE = 0.3  # for one that differs only later
MOST = 12  # campaigns
CHANCE = 0.002  # of splitting a history that has no campaigns
SCATTERED = 3.0  # times as far apart as the others that the members of a small group may be


def find_campaigns(count: int, deviations: Callable[[Ints], Floats]) -> Ints:
    """Each batch's campaign. `deviations` gives some batches' (batches, tenths, tags) from their own mean."""
    campaign, undecided = np.zeros(count, np.int64), [0]
    fewest = max(FEWEST, min(int(EARLY_SHARE * count), ENOUGH), count // 25)
    while undecided and campaign.max() + 1 < MOST:
        members = np.flatnonzero(campaign == undecided[-1])
        above = _split(deviations(members), fewest) if len(members) >= 2 * fewest else None
        if above is None:
            undecided.pop()
            continue
        campaign[members[above]] = campaign.max() + 1
        undecided.append(int(campaign.max()))
    _, firsts, inverse = np.unique(campaign, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[inverse]


def _split(tenths: Floats, fewest: int) -> Flags | None:
    count = len(tenths)
    early, late = tenths[:, 0], tenths[:, 1:].reshape(count, 3, 3, -1).mean(axis=2).reshape(count, -1)
    splits = _widest_gap(early, fewest), _widest_gap(late, max(fewest, int(np.ceil(LATE_SHARE * count))))
    unlikeliness, above = max(splits, key=lambda split: split[0])
    if unlikeliness < np.log(count * (early.shape[1] + late.shape[1]) / CHANCE):
        return None
    smaller = above if above.mean() < 0.5 else ~above
    if smaller.mean() < LATE_SHARE and smaller.sum() < 2 * ENOUGH:
        features = np.hstack([early, late])
        offsets = [np.abs(part - np.median(part, axis=0)) for part in (features[smaller], features[~smaller])]
        usual = np.maximum(np.median(offsets[1], axis=0), 0.1)
        own, others = (np.quantile((each / usual).max(axis=1), 0.75) for each in offsets)
        if own > SCATTERED * others:
            return None
    return above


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
        unlikeliness = (high - low - 1)[:, None] * np.log1p(gap / around) * (gap > 0.4)
        at, feature = np.unravel_index(unlikeliness.argmax(), unlikeliness.shape)
        if unlikeliness[at, feature] > best[0]:
            best = (unlikeliness[at, feature], features[:, feature] >= ordered[split[at], feature])
    return best

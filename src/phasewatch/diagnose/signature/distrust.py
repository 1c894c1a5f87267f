"""Which precedents mislead. One bad one would otherwise lend its fault's name to everything like it."""

import numpy as np

from phasewatch.arrays import Floats, Singles
from phasewatch.diagnose.signature.symptoms import CREPT_UP, NOISY

ALIKE = 0.7  # cosine of two signatures that show the same thing
WRONG_SHAPE = 0.5  # the most taken off a cosine for a misleading shape
VOUCHING = 0.35  # the share of its kin that must agree with a precedent's shape
RARITY = 0.017  # takes 0.09 off for a pattern that one of a fault's 10 batches shows, and 0.36 for one of 100


def oddness(signatures: Singles) -> Floats:
    """(batches, moments) What to take off the cosine with each precedent of one fault, going by the others.

    A step too small to see looks like a drift, and must not teach that drifts are that step.
    """
    merged = np.hypot(signatures[..., :CREPT_UP], signatures[..., CREPT_UP:NOISY])
    likeness = _cosines(signatures).max(axis=3)
    # Kin show the same tags moving the same way, whether they jumped or crept.
    kinship = _cosines(np.concatenate([merged, signatures[..., NOISY:]], axis=3)).max(axis=3)
    kin = kinship > ALIKE
    misfits = np.sort(np.where(kin, kinship - likeness, 1), axis=2)
    last_to_vouch = (VOUCHING * np.maximum(kin.sum(axis=2, keepdims=True) - 1, 0)).astype(int)
    misfit = np.take_along_axis(misfits, last_to_vouch, axis=2)[..., 0]
    # Where kin are split, each half yields to a fault whose batches all agree.
    dissent = np.where(kin, np.minimum(kinship - likeness, WRONG_SHAPE), 0).sum(axis=2)
    misfit = np.maximum(misfit, dissent / np.maximum(kin.sum(axis=2), 1) / 3)
    rarity = np.log(len(signatures) / np.maximum((likeness > ALIKE).sum(axis=2), 1))
    return np.maximum(np.minimum(2 * misfit, WRONG_SHAPE), RARITY * rarity**2)


def staleness(signatures: Singles, age: Floats) -> Floats:
    """(batches, moments) What to take off once an alarm is older than the precedent, going by its own batch.

    A steep drift begins like a step, and so does noise. They must not teach that an old step is one of them.
    """
    by_tag = np.linalg.norm(signatures, axis=3)
    same_tags, likeness = (
        each @ each.transpose(0, 2, 1) for each in (by_tag, signatures.reshape(*age.shape, -1))
    )
    later = (same_tags > ALIKE) & (age[:, None, :] > age[:, :, None])
    return np.minimum(2 * np.where(later, same_tags - likeness, 0).max(axis=2), WRONG_SHAPE)


def _cosines(signatures: Singles) -> Singles:
    """(batches, moments, batches, moments)"""
    batches, moments = signatures.shape[:2]
    rows = signatures.reshape(batches * moments, -1)
    return (rows @ rows.T).reshape(batches, moments, batches, moments)

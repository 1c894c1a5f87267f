"""Which prototypes mislead. One bad one would otherwise lend its fault's name to everything like it."""

import numpy as np

from phasewatch.arrays import Floats, Singles
from phasewatch.diagnose.signature.parameters import Parameters
from phasewatch.diagnose.signature.symptoms import DRIFT_UP, NOISY


def outlying(p: Parameters, signatures: Singles) -> Floats:
    """(batches, moments) What to take off the cosine with each prototype of one fault, going by the others.

    A step too small to see looks like a drift, and must not teach that drifts are that step.
    """
    merged = np.hypot(signatures[..., :DRIFT_UP], signatures[..., DRIFT_UP:NOISY])
    likeness = _nearest_moments(signatures)
    # Neighbours show the same tags moving the same way, whether they stepped or drifted.
    shapeless = _nearest_moments(np.concatenate([merged, signatures[..., NOISY:]], axis=3))
    neighbour = shapeless > p.alike
    misfits = np.sort(np.where(neighbour, shapeless - likeness, 1), axis=2)
    quorum = (p.quorum * np.maximum(neighbour.sum(axis=2, keepdims=True) - 1, 0)).astype(int)
    misfit = np.take_along_axis(misfits, quorum, axis=2)[..., 0] * neighbour.any(axis=2)
    # Where the neighbours are split, each half yields to a fault whose batches all agree.
    dissent = np.where(neighbour, np.minimum(shapeless - likeness, p.wrong_shape), 0).sum(axis=2)
    misfit = np.maximum(misfit, dissent / np.maximum(neighbour.sum(axis=2), 1) / 3)
    rarity = np.log(len(signatures) / np.maximum((likeness > p.alike).sum(axis=2), 1))
    return np.maximum(np.minimum(2 * misfit, p.wrong_shape), p.rarity * rarity**2)


def transient(p: Parameters, signatures: Singles, age: Floats) -> Floats:
    """(batches, moments) What to take off once an alarm is older than the prototype, going by its own batch.

    A steep drift begins like a step, and so does noise. They must not teach that an old step is one of them.
    """
    by_tag = np.linalg.norm(signatures, axis=3)
    same_tags, likeness = (
        each @ each.transpose(0, 2, 1) for each in (by_tag, signatures.reshape(*age.shape, -1))
    )
    later = (same_tags > p.alike) & (age[:, None, :] > age[:, :, None])
    return np.minimum(2 * np.where(later, same_tags - likeness, 0).max(axis=2), p.wrong_shape)


def _nearest_moments(signatures: Singles) -> Singles:
    """(batches, moments, batches) Each prototype's largest cosine with those of each batch."""
    batches, moments = signatures.shape[:2]
    rows = signatures.reshape(batches * moments, -1)
    others = signatures.swapaxes(0, 1).reshape(batches * moments, -1)
    return (rows @ others.T).reshape(batches, moments, moments, batches).max(axis=2)

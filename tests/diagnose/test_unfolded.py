import numpy as np
import pytest
import scipy.linalg
from diagnose.examples import diagnose, faulty, judged, names, noise

from phasewatch.diagnose.unfolded import Unfolded, correction, discriminant, library
from phasewatch.settings import Settings

LABELS = ["step 0", "step 1", "drift 2"]


def taught(rng, each=5):
    return [faulty(rng, label, onset=10, count=30) for label in LABELS for _ in range(each)]


def plain_scores(examples, settings, batch):
    """Filtered KFDA on explicit rows: complete the batch at every sample, correct it, project it."""
    past = np.array([each.samples.values - 50 for each in examples])
    mean = past.mean(axis=0)
    completed = np.repeat(batch[None], len(batch), axis=0)
    for now, row in enumerate(completed):
        nearest = np.square(past - batch)[:, : now + 1].sum(axis=(1, 2)).argmin()
        futures = {"library": past[nearest, now + 1 :], "deviation": batch[now], "mean": 0}
        row[now + 1 :] = futures[settings.future]
    rows, new = ((each - mean).reshape(len(each), -1) for each in (past, completed))

    labels = np.array([each.label for each in examples])
    same = (labels[:, None] == labels) / (labels[:, None] == labels).sum(axis=0)
    unrelated = np.linalg.svd(rows - same @ rows).U[:, : settings.corrections]
    ridge = correction.RIDGE * np.square(rows).sum(axis=1).mean() * np.eye(rows.shape[1])
    weights = np.linalg.solve(rows.T @ rows + ridge, rows.T @ unrelated)
    loadings = np.linalg.pinv(rows @ weights) @ rows
    rows, new = (each - each @ weights @ loadings for each in (rows, new))

    def kernel(left):
        size = np.square(rows).sum(axis=1).mean()
        if settings.kernel == "rbf":
            return np.exp(-np.square(left[:, None] - rows).sum(axis=2) / (2 * size))
        return left @ rows.T / size if settings.kernel == "linear" else (1 + left @ rows.T / size) ** 2

    centring = np.eye(len(rows)) - 1 / len(rows)
    variances, vectors = np.linalg.eigh(centring @ kernel(rows) @ centring)
    basis = vectors[:, 1:] / np.sqrt(variances[1:])
    features, new = ((kernel(each) - kernel(rows).mean(axis=0)) @ centring @ basis for each in (rows, new))
    total = features.T @ features + discriminant.RIDGE * variances.mean() * np.eye(len(rows) - 1)
    return new @ scipy.linalg.eigh(features.T @ same @ features, total)[1][:, :-3:-1]


@pytest.mark.parametrize("future", ["library", "deviation", "mean"])
@pytest.mark.parametrize(("kernel", "corrections"), [("polynomial", 1), ("rbf", 2), ("linear", 0)])
def test_the_incremental_form_equals_the_plain_one(future, kernel, corrections):
    rng = np.random.default_rng(0)
    settings, examples = Settings(future=future, kernel=kernel, corrections=corrections), taught(rng)
    batch = faulty(rng, "step 1", onset=10, count=30)._replace(alarm=np.ones(30, bool))
    fast = diagnose(Unfolded.fit(examples, [], settings), batch).plane
    plain = plain_scores(examples, settings, batch.samples.values - 50)
    np.testing.assert_allclose(fast * np.sign(fast[-1] * plain[-1]), plain, atol=1e-5)


@pytest.mark.parametrize("scheme", ["kfda", "fda", "kpca", "pca"])
@pytest.mark.parametrize("future", ["library", "deviation"])
def test_every_scheme_names_plain_faults(scheme, future):
    rng = np.random.default_rng(1)
    diagnoser = Unfolded.fit(taught(rng, 10), [], Settings(scheme=scheme, future=future))
    assert np.mean([names(diagnoser, each)[-1] == each.label for each in taught(rng)]) >= 0.9


def test_correction_removes_the_variation_that_says_nothing_of_the_fault():
    rng = np.random.default_rng(2)
    membership = np.eye(2)[np.arange(20) % 2]
    nuisance = np.repeat(rng.normal(size=10), 2)
    rows = np.outer(membership[:, 0], [1, 0, 0]) + np.outer(nuisance, [0, 10, 10])
    rows -= rows.mean(axis=0)
    gram = rows @ rows.T
    corrected = correction.Correction.fit(gram, membership, 1).apply(correction.Products.of(gram))
    np.testing.assert_allclose(corrected.inner, np.outer(rows[:, 0], rows[:, 0]), atol=1e-8)


def test_long_batches_share_slots_so_that_the_model_stays_small(monkeypatch):
    monkeypatch.setattr(library, "MOST_CELLS", 4000)
    rng = np.random.default_rng(3)
    examples = [faulty(rng, label, onset=100, count=600) for label in LABELS * 5]
    diagnoser = Unfolded.fit(examples, [], Settings())
    assert len(diagnoser.library.rows) == 12
    # A taught batch, once complete, lands on its own landmark.
    np.testing.assert_allclose(diagnose(diagnoser, examples[0]).plane[-1], diagnoser.scores[0], atol=1e-5)


def test_it_never_answers_unknown():
    rng = np.random.default_rng(4)
    diagnoser = Unfolded.fit(taught(rng), [], Settings())
    assert set(names(diagnoser, judged(noise(rng, 30), alarm=np.ones(30, bool)))) <= set(LABELS)

import numpy as np

from phasewatch.simulate import multiphase


def test_it_has_the_papers_shape():
    simulation = multiphase(40)
    values = np.array([batch.values for batch in simulation.batches])
    assert values.shape == (40, 200, 20)
    assert np.bincount(simulation.phases["B0-001"]).tolist() == [120, 30, 50]
    strengths = np.linalg.svd((values - values.mean(axis=0)).reshape(-1, 20), compute_uv=False)
    assert (strengths > 2 * strengths[-1]).sum() == 5


def test_the_fault_is_the_papers():
    faulty = multiphase(0, 1, seed=4)
    shift = faulty.batches.items[0].values - multiphase(1, seed=4).batches.items[0].values
    expected = np.zeros((200, 20))
    expected[50:, 7] = np.repeat([5, 25, 5], [70, 30, 50])
    assert np.allclose(shift, expected)
    assert faulty.labels["B4-001"].onset == faulty.batches.items[0].time[50]

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from phasewatch.data.samples import Samples
from phasewatch.evaluation import sensor_faults


@pytest.fixture
def samples():
    values = np.array([[1.0, 10], [2, 20], [3, 30], [4, np.nan], [5, 50]])
    values.flags.writeable = False
    return Samples(np.array([0.0, 1, 2, 3, 6]), values, np.zeros(5, np.int64))


@pytest.mark.parametrize(
    ("fault", "size", "expected"),
    [
        (sensor_faults.bias, [-2], [10, 20, 28, np.nan, 48]),
        (sensor_faults.drift, [8], [10, 20, 30, np.nan, 58]),
        (sensor_faults.frozen, [], [10, 20, 30, np.nan, 30]),
    ],
)
def test_a_fault_changes_one_tag_from_its_onset(samples, fault, size, expected):
    faulty = fault(samples, 1, 2.0, *size)
    assert_array_equal(faulty.values[:, 1], expected)
    assert_array_equal(faulty.values[:, 0], samples.values[:, 0])

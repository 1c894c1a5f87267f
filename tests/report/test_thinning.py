import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from phasewatch.report.thinning import extremes, gaps, spells, telling_rows

SERIES = arrays(float, st.integers(1, 200), elements=st.floats(-9, 9) | st.just(np.nan))


@given(SERIES, st.integers(2, 40))
def test_thinning_keeps_the_ends_and_the_peaks(series, most):
    rows = telling_rows(series, most)
    assert len(rows) <= most + 2
    assert (rows[0], rows[-1]) == (0, len(series) - 1)
    for peak in (np.fmax.reduce, np.fmin.reduce):
        np.testing.assert_equal(peak(series[rows]), peak(series))


@given(SERIES, st.integers(1, 40))
def test_each_stretch_keeps_its_value_furthest_from_zero(series, most):
    starts, cells = extremes(series[:, None], most)
    assert len(starts) <= most
    assert cells[:, 0].tolist() == [
        max(part, key=abs) for part in np.split(np.nan_to_num(series), starts[1:])
    ]


def test_spells():
    assert spells(np.array([1, 1, 0, 0, 1], bool)).tolist() == [[0, 2], [4, 5]]


def test_a_gap_is_long_beside_the_sampling_on_both_its_sides():
    steps = [*[1] * 10, 30, *[1] * 10, 0, 1, 1, *[60] * 10, 600, *[60] * 10]
    assert gaps(np.cumsum([0.0, *steps])).tolist() == [steps.index(30), steps.index(600)]
    assert [gaps(np.arange(float(count))).size for count in (1, 2, 50)] == [0, 0, 0]
